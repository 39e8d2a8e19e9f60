//! Bad input gives a clear error and never panics.

use spanfuzz_import::{Options, import, import_bytes};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::stored::Stored;

use crate::inputs::{cases, gzip};
use crate::traffic::{ALL, har, read, shown};

fn error_message(file: impl AsRef<[u8]>) -> String {
    let error = import_bytes("f", file.as_ref(), &ALL).unwrap_err().to_string();
    error.lines().next().unwrap().strip_prefix("cannot import f").unwrap().into()
}

#[test]
fn an_error_names_the_file_the_place_and_the_cause() {
    for (file, expected) in [
        (" \n", ": it is empty"),
        ("<html>", ": its format is not recognised"),
        ("openapi: 3.0.0", ": it describes no operation under `paths`"),
        ("syntax = \"proto3\";", ": it describes no service"),
        ("// A comment.\nservice A {\n rpc B(C);\n}", ", line 3: expected 'returns', but found ';'"),
        (
            "\n\x40\n\x07a.proto",
            ": the descriptor set is damaged or truncated: failed to decode Protobuf message: FileDescriptorSet.file: buffer underflow",
        ),
        ("\x7fELF\x02\x01", ": it is an executable"),
        (r#"{"log":{"entries":[]}}"#, ": it contains no request"),
        (
            r#"{"log":{"entries":[{"req"#,
            ", entry 1 (line 1): the JSON is truncated, and no other entry is usable",
        ),
        ("{\"info\":{\"_postman_id\":1},\n\"item\":[}", ", line 2: the JSON is malformed: expected value"),
        ("SPFZ-SEQ\x01", ": it is cut short or damaged"),
        (
            r#"{"spanfuzz":2}"#,
            ", line 1: it has format 2, and this spanfuzz reads format 1, and no other entry is usable",
        ),
    ] {
        assert_eq!(error_message(file), expected);
    }
    let missing = import(&["no/such.har".into()], &ALL).unwrap_err();
    assert_eq!(missing.to_string(), "cannot import no/such.har: no such file or folder");
}

#[test]
fn invalid_utf_8_in_a_whole_file_is_an_error_with_its_line() {
    assert_eq!(error_message(b"POST /a\n\ncaf\xe9"), ": invalid UTF-8 on line 3; save the file as UTF-8");
    let without_bom: Vec<u8> = "GET /a\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(error_message(without_bom), ": its format is not recognised");
}

#[test]
fn invalid_utf_8_in_a_streamed_file_skips_only_its_entry() {
    let log = "::1 - - \"GET /a HTTP/1.1\" 200\n::1 - - \"GET /caf~ HTTP/1.1\" 200";
    let archive = r#"{"log":{"entries":[{"request":{"method":"GET","url":"/a"}},{"request":
        {"method":"GET","url":"/caf~"}}]}}"#;
    for (text, place) in [(log, "test, line 2"), (archive, "test, entry 2 (line 1)")] {
        let import =
            read(text.bytes().map(|byte| if byte == b'~' { 0xe9 } else { byte }).collect::<Vec<_>>());
        assert_eq!(shown(&import), ["GET /a"]);
        assert_eq!((&*import.skipped[0].place, &*import.skipped[0].why), (place, "invalid UTF-8 on line 2"));
    }
}

#[test]
fn malformed_utf_16_is_reported_like_invalid_utf_8() {
    // Each `~` becomes a lone surrogate.
    let saved = |text: &str| -> Vec<u8> {
        let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
        units
            .map(|unit| if unit == u16::from(b'~') { 0xd800 } else { unit })
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    let expected = ": invalid UTF-16LE on line 3; save the file as UTF-8";
    assert_eq!(error_message(saved("POST /a\n\nca~fe")), expected);
    assert_eq!(error_message([saved("POST /a\n\ncafe"), vec![b'!']].concat()), expected);
    assert_eq!(shown(&read(saved("POST /a\n\n\u{fffd}"))), ["POST /a < \u{fffd}"]);

    let import =
        read(saved(&["/a", "/b~", "/c"].map(|path| format!("::1 - - \"GET {path}\" 200\n")).concat()));
    assert_eq!(shown(&import), ["GET /a", "GET /c"]);
    assert_eq!(import.skipped[0].why, "invalid UTF-16LE on line 2");
}

#[test]
fn nesting_bombs_are_rejected() {
    let (open, close) = ("[".repeat(100_000), "]".repeat(100_000));
    for start in ["", r#"{"log":{"entries":["#, r#"{"info":{"_postman_id":1},"item":"#] {
        assert!(
            error_message(format!("{start}{open}{close}}}")).contains("nested more than 64 levels"),
            "{start}"
        );
    }
    // The same nesting inside a request body is treated as plain text.
    let request = format!("POST / < {open}{close}");
    assert_eq!(shown(&read(har(&[(&request, "200")]))), [request]);
}

#[test]
fn compression_and_variable_bombs_are_rejected() {
    let megabyte = gzip(&[b' '; 1 << 20]);
    assert!(error_message([gzip(b"GET /a\n"), megabyte.repeat(1000)].concat()).contains("compression bomb"));
    assert!(error_message(gzip(&gzip(&gzip(b"GET /a")))).contains("compressed more than 2 times"));
    let doubling: String =
        (0..12).map(|n| format!("@v{n} = {}\n", format!("{{{{v{}}}}}", n + 1).repeat(9))).collect();
    assert!(
        error_message(format!("{doubling}@v12 = {}\nGET /{{{{v0}}}}", "x".repeat(999)))
            .contains("variables expand past")
    );
}

#[test]
fn damaged_files_give_storable_seeds_or_an_error() {
    let mut files = cases();
    files.extend([
        r#"A=1; curl $'a/\u00e9\x41\101' -H "b: ${A:-c} $(d)" -F 'e=@f;type=g' -d @- <<E"#.to_owned() + "\nh\nE",
        "# @name a\nPOST /{{$guid}}\n\n{\"password\":\"{{b}}\"}\n> {% client.global.set('b', response.body.c[0]) %}\nGET /{{a.d}}".into(),
    ]);
    let splices =
        ["\"", "'", "\\", "{{", "}}", "\n", "é", "^", "$", ":", "%", "[", "{", " ", "://", "token=", "\0"];
    let mut rng = fastrand::Rng::with_seed(1);
    let rounds = std::env::var("SPANFUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    let mut imported = 0;
    for _ in 0..rounds {
        let mut file = files[rng.usize(..files.len())].clone().into_bytes();
        for _ in 0..rng.usize(1..6) {
            let at = rng.usize(..=file.len());
            file.splice(
                at..(at + rng.usize(..4)).min(file.len()),
                splices[rng.usize(..splices.len())].bytes(),
            );
        }
        if let Ok(import) = import_bytes("f", &file, &Options { keep_all: rng.bool() }) {
            imported += 1;
            for sequence in import.sequences {
                assert_eq!(Sequence::open(&sequence.seal()).as_ref(), Ok(&sequence));
            }
        }
    }
    assert!(imported > rounds / 4);
}
