use std::any::TypeId;
use std::time::Duration;

use clap::ArgAction;
use tempfile::TempDir;

use super::*;

const SAMPLE: &str = "url = 'http://127.0.0.1:1'\nagent = ['a:1', 'b:2']\ntime = '1m 30s'\ntimeout = 2.5\n";

/// A configuration file in a temporary folder.
struct File(TempDir);

impl File {
    fn new(contents: impl AsRef<[u8]>) -> Self {
        let file = Self(tempfile::tempdir().unwrap());
        std::fs::write(file.path(), contents).unwrap();
        file
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("test.toml")
    }

    fn load(&self, flags: &str) -> Result<Settings, Failure> {
        let extensions = Extensions::default();
        let mut words: Vec<String> = flags.split_whitespace().map(String::from).collect();
        words.push(format!("--config={}", self.path().display()));
        Flags::parse(&words, &extensions)?.load(&extensions)
    }

    /// Returns the values of one flag after the file is merged with these words.
    fn merged(&self, flag: &Arg, words: &[String]) -> Vec<String> {
        let extensions = Extensions::default();
        let mut command = definitions(&extensions);
        let file = ConfigFile::read(Some(&self.path()), &mut command).unwrap();
        let matches = Flags::parse(words, &extensions).unwrap().merged_matches(&file, command).unwrap();
        matches.get_raw(flag.get_id().as_str()).unwrap().map(|value| value.to_str().unwrap().into()).collect()
    }
}

/// Returns the error for a file, without the file's path.
fn error(contents: impl AsRef<[u8]>) -> String {
    let file = File::new(contents);
    file.load("").err().unwrap().to_string().replace(&format!("{}:", file.path().display()), "")
}

/// Returns two different values that a flag accepts.
fn two_values(flag: &Arg) -> [String; 2] {
    let mut candidates: Vec<String> = ["1", "0", "low", "high"].map(String::from).into();
    candidates.extend(flag.get_possible_values().iter().map(|value| value.get_name().to_owned()));
    let extensions = Extensions::default();
    let long = flag.get_long().unwrap();
    candidates.retain(|value| Flags::parse(&[format!("--{long}={value}")], &extensions).is_ok());
    assert!(candidates.len() >= 2, "add two valid values of --{long} to the candidates");
    [candidates[0].clone(), candidates[1].clone()]
}

#[test]
fn every_flag_is_a_key_and_is_merged_and_resolved() {
    let command = definitions(&Extensions::default());
    let listed_keys = error("nonsense = 1");
    let mut additive = Vec::new();
    for flag in command.get_arguments().filter(|flag| flag.get_id() != "config") {
        let key = flag.get_long().unwrap();
        assert!(listed_keys.contains(&format!("`{key}`")), "{key} is not in {listed_keys}");
        if !flag.get_action().takes_values() {
            assert_eq!(File::new(format!("{key} = true")).merged(flag, &[]), ["true"], "{key}");
            let off = File::new(format!("{key} = false"));
            assert_eq!(off.merged(flag, &[]), ["false"], "{key}");
            assert_eq!(off.merged(flag, &[format!("--{key}")]), ["true"], "{key}");
            continue;
        }

        let [mut in_file, in_flag] = two_values(flag);
        let file = File::new(format!("{key} = '{in_file}'"));
        if flag.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
            in_file = file.0.path().join(in_file).display().to_string();
        }
        if flag.get_env().and_then(std::env::var_os).is_none() {
            assert_eq!(file.merged(flag, &[]), [&*in_file], "{key}");
        }
        let words = [format!("--{key}={in_flag}")];
        assert_eq!(File::new("").merged(flag, &words), [&*in_flag], "{key}");
        if is_additive(flag, &command) {
            assert!(matches!(flag.get_action(), ArgAction::Append), "{key}");
            assert_eq!(file.merged(flag, &words), [in_file, in_flag], "{key}");
            additive.push(key);
        } else {
            assert_eq!(file.merged(flag, &words), [in_flag], "{key}");
        }
    }
    assert_eq!(additive, ["header", "exclude", "pin"]);
}

#[test]
fn a_key_replaces_a_default_and_a_flag_that_equals_the_default_replaces_the_key() {
    let file = File::new("cores = 0x10\nrequests = 1_000\nrequire-success = 0.5");
    assert_eq!(file.load("").unwrap().campaign.cores, 16);
    let settings = file.load("--cores 1 --require-success").unwrap();
    assert_eq!((settings.campaign.cores, settings.campaign.requests), (1, Some(1000)));
    assert_eq!(settings.gate.require_success.unwrap().to_string(), "80%");
    assert_eq!(settings.campaign.out, Path::new("spanfuzz-out"));
}

#[test]
fn paths_are_relative_to_the_file_but_urls_and_standard_input_are_not() {
    let file = File::new("seeds = ['a.har', '-', 'https://api.test/openapi.yaml']\n[tls]\ncert = 'c.pem'");
    let settings = file.load("").unwrap();
    let expected = [file.0.path().join("a.har"), "-".into(), "https://api.test/openapi.yaml".into()];
    assert_eq!(settings.campaign.seeds, expected);
    assert_eq!(settings.tables.tls.cert, Some(file.0.path().join("c.pem")));
}

#[test]
fn black_box_removes_the_agents_from_either_source() {
    assert!(File::new(SAMPLE).load("--black-box").unwrap().agents.agent.is_empty());
    assert!(File::new("black-box = true").load("--agent a:1").unwrap().agents.agent.is_empty());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = format!("{SAMPLE}restart = '''\nstop\nstart'''");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    for bytes in [text.into(), windows.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let settings = File::new(bytes).load("").unwrap();
        assert_eq!((settings.target.url.len(), settings.agents.agent.len()), (1, 2));
        assert_eq!(settings.campaign.time, Some(Time(Duration::from_secs(90))));
        assert_eq!(settings.target.timeout, Time(Duration::from_millis(2500)));
        assert_eq!(settings.campaign.restart.unwrap(), "stop\nstart");
    }
}

#[test]
fn an_error_names_its_place_and_its_cause() {
    for (text, start, end) in [
        ("\ntime = 'soon'", "2:8: invalid value `soon` for `time`: expected a time", "10 years"),
        ("requests = '1,000'", "1:12: invalid value `1,000` for `requests`: expected a whole number", ""),
        ("rate = 'fast'", "1:8: invalid value `fast` for `rate`: expected a number", ""),
        ("without = ['sonar', 'radar']", "1:21: invalid value `radar` for `without`: expected one of", ""),
        ("token = 1e3", "1:9: invalid type for `token`", "expected text in quotes"),
        ("insecure = 'yes'", "1:12: invalid type for `insecure`", "expected true or false"),
        ("out = ['a', 'b']", "1:7: invalid type for `out`", "expected a single value"),
        ("in_flight = 1", "1:1: unknown field `in_flight`", "Write it with hyphens: `in-flight`."),
        ("[[error_codes]]", "1:3: unknown field `error_codes`", "Write it with hyphens: `error-codes`."),
        ("config = 'other.toml'", "1:1: unknown field `config`\nThe keys are `url`", "`tls`"),
        ("[tls]\nurl = 'a'", "2:1: unknown field `url`", "`insecure`"),
        ("```toml\ncores = 2\n```", "1:", "Remove the Markdown code fence."),
        ("cores\u{a0}= 2", "1:", "Replace it with an ordinary space."),
    ] {
        let error = error(text);
        assert!(error.starts_with(start) && error.ends_with(end), "{text}: {error}");
    }
    assert!(error(b"\ntoken = '\xe9'").contains("invalid UTF-8 on line 2"));
    assert!(error("#".repeat(2 << 20)).contains("the limit of 1 MiB"));
}

#[test]
fn a_damaged_file_is_read_or_its_error_names_a_line() {
    let mut rng = fastrand::Rng::with_seed(10);
    let mut command = definitions(&Extensions::default());
    for _ in 0..2000 {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        bytes[rng.usize(..SAMPLE.len())] = rng.u8(..);
        let file = File::new(bytes);
        if let Err(error) = ConfigFile::read(Some(&file.path()), &mut command) {
            let error = error.to_string();
            let after_name = error.split_once("test.toml:").unwrap().1;
            assert!(
                after_name.starts_with(|c: char| c.is_ascii_digit()) || error.contains("on line"),
                "{error}"
            );
        }
    }
}
