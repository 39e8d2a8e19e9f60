//! Files, folders, encodings, compression and environments.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use spanfuzz_import::{import, import_bytes};
use spanfuzz_ir::stored::Stored;

use crate::samples::in_checkout;
use crate::traffic::{ALL, read, shown};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Returns the text of each importable file in `tests/cases`.
pub fn cases() -> Vec<String> {
    let mut paths: Vec<_> =
        fs::read_dir(in_checkout("tests/cases")).unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let texts = paths.iter().filter_map(|path| fs::read_to_string(path).ok());
    texts.filter(|text| import_bytes("", text.as_bytes(), &ALL).is_ok()).collect()
}

#[test]
fn the_way_that_a_file_was_saved_does_not_matter() {
    for text in cases() {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let windows = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let (first, second) = text.as_bytes().split_at(text.len() / 2);
        for saved in [
            windows.into(),
            gzip(&utf16),
            [gzip(first), gzip(second)].concat(),
            text.replace('\n', "\r").into(),
        ] {
            assert_eq!(read(saved).sequences, read(&text).sequences, "{text}");
        }
    }
}

#[test]
fn a_folder_gives_what_it_can_and_lists_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let stored = read("GET /stored").sequences.remove(0);
    fs::create_dir(folder.path().join("inner")).unwrap();
    for (name, bytes) in [
        ("inner/a.log.gz", gzip(b"curl a/packed")),
        ("notes.md", b"Get started here".to_vec()),
        (".hidden", b"GET /hidden".to_vec()),
        ("z", stored.seal()),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let import = import(&[folder.path().into()], &ALL).unwrap();
    assert_eq!(shown(&import), ["GET /packed", "GET /stored"]);
    assert_eq!(import.sequences[1], stored);
    assert!(import.skipped.len() == 1 && import.skipped[0].place.ends_with("notes.md"));
}

#[test]
fn stored_seeds_are_read_back_in_order_and_written_once() {
    let folder = tempfile::tempdir().unwrap();
    let first = read((0..100).map(|n| format!("GET /a?n={n}\n")).collect::<String>());
    for _ in 0..2 {
        first.store(&folder.path().join("new")).unwrap();
    }
    assert_eq!(import(&[folder.path().into()], &ALL).unwrap().sequences, first.sequences);
}

#[test]
fn environments_apply_wherever_they_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        (
            "a.json",
            r#"{"info":{"_postman_id":""},"variable":[{"key":"a","value":"x"},{"key":"b","value":"y"}],
            "item":[{"request":"/{{a}}/{{b}}/{{c}}?d={{d}}&e={{e}}"}]}"#,
        ),
        (
            "b.json",
            r#"{"values":[{"key":"a","value":"1"},{"key":"b","value":"2","enabled":false},
            {"key":"d","value":"hush","type":"secret"}]}"#,
        ),
        ("http-client.env.json", r#"{"dev":{"c":"3"},"prod":{"c":"4"}}"#),
        ("local.env", "export e='5'"),
    ];
    let paths = files.map(|(name, text)| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    assert_eq!(shown(&import(&paths, &ALL).unwrap()), ["GET /1/y/3?d=***&e=5"]);
    assert!(import(&paths[1..], &ALL).unwrap_err().to_string().contains("b.json: it is an environment"));
}

#[test]
fn a_dotenv_file_has_comments_and_quotes_and_never_reads_the_process_environment() {
    let folder = tempfile::tempdir().unwrap();
    let variables = "a=Old town  # a comment\nb=\"two\nlines\"\nbad=two\\words\nc=$PATH\nd=\"${PATH}\\$PATH\\\\$PATH\"\ne='$PATH' ";
    let files = [("a.http", "POST /\n\n{{a}}|{{b}}|{{c}}|{{d}}|{{e}}"), ("a.env", variables)];
    let paths = files.map(|(name, text)| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    let import = import(&paths, &ALL).unwrap();
    assert_eq!(shown(&import), ["POST / < Old town|two\nlines|$PATH|${PATH}$PATH\\$PATH|$PATH"]);
    let [skipped] = &import.skipped[..] else { panic!("{:?}", import.skipped) };
    assert!(skipped.place.ends_with("a.env, line 4") && !skipped.why.contains("words"), "{skipped:?}");
}

#[test]
fn a_stray_quote_in_a_dotenv_file_affects_no_other_entry() {
    let folder = tempfile::tempdir().unwrap();
    let variables = "a=1  # it's\nbad=O'Brien\n  # x='\n \nb = \"2  # \\\"\"\t\t# 5\" wide\nc=  # it's empty\n\
                     export d='4\n#5'\nopen=\"6\ne=7#8";
    let files = [("a.http", "POST /\n\n{{a}}|{{b}}|{{c}}|{{d}}|{{e}}"), (".ENV", variables)];
    let paths = files.map(|(name, text)| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    let import = import(&paths, &ALL).unwrap();
    assert_eq!(shown(&import), ["POST / < 1|2  # \"||4\n#5|7#8"]);
    let lines: Vec<_> = import.skipped.iter().filter_map(|it| it.place.rsplit(", ").next()).collect();
    assert_eq!(lines, ["line 2", "line 9"]);
}

#[test]
fn an_upload_that_names_a_file_contains_a_valid_file_of_that_type() {
    for text in [
        "curl http://a.test/a -F f=@me.png",
        "curl http://a.test/a -F 'f=@me;type=image/png'",
        "curl http://a.test/a -T me.PNG",
        "POST http://a.test/a\nContent-Type: image/png\n\n< ./me.png\n",
    ] {
        let import = read(text);
        let body = import.sequences[0].steps[0].request.field("body").unwrap().to_text();
        assert!(memchr::memmem::find(&body, spanfuzz_ir::files::PNG.bytes).is_some(), "{text}");
    }
}
