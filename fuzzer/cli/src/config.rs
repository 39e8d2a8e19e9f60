//! Reads `spanfuzz.toml`.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use crate::failure::Failure;
use crate::settings::Settings;
use crate::sources::as_url;

pub const DEFAULT: &str = "spanfuzz.toml";
const MAX_SIZE: u64 = 1 << 20;
const MAX_TIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The given file, or the default one if it is there. Paths in it are relative to its folder.
pub fn read(given: Option<&Path>) -> Result<Settings, Failure> {
    let Some(path) = given.or(Some(Path::new(DEFAULT)).filter(|path| path.exists())) else {
        return Ok(Settings::default());
    };
    let mut settings: Settings = load(path)?;
    settings.folder = path.parent().unwrap_or(Path::new("")).into();
    let Settings {
        seeds,
        ca,
        agent_ca,
        cluster_ca,
        cluster_credentials,
        baseline,
        watch,
        out,
        tls,
        folder,
        ..
    } = &mut settings;
    let trust = [ca, agent_ca, cluster_ca, cluster_credentials, &mut tls.ca, &mut tls.cert, &mut tls.key];
    let files = trust.into_iter().chain([baseline, watch, out]).flatten();
    for path in files.chain(seeds.iter_mut().filter(|path| path.as_os_str() != "-" && as_url(path).is_none()))
    {
        *path = folder.join(&path);
    }
    Ok(settings)
}

/// Any TOML file, however it was saved.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|error| Failure::input(format!("cannot read {}: {error}", path.display())))?;
    parse(&bytes).map_err(|why| Failure::input(format!("{}:{why}", path.display())))
}

/// An error starts with its line and column. It does not quote the line, which may hold a secret.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    if bytes.len() as u64 > MAX_SIZE {
        return Err(format!("1:1: the file is over {MAX_SIZE} bytes"));
    }
    let text = decode(bytes)?;
    toml::from_str(&text).or_else(|_| toml::from_str(&unpasted(&text))).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("{}: {}", place(before), error.message().replacen(", expected one of", "\nThe keys are", 1))
    })
}

/// Editors on Windows add a byte order mark, and PowerShell writes UTF-16.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(String::from).map_err(|error| {
            let before = String::from_utf8_lossy(&rest[..error.valid_up_to()]);
            format!("{}: this is not UTF-8\nSave the file as UTF-8.", place(&before))
        })?,
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Without what a copy from a web page brings along: code fences, and no-break spaces outside quotes. Every
/// byte keeps its place.
fn unpasted(text: &str) -> String {
    let lines = text.split_inclusive('\n').map(|line| {
        let (bare, quoted) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
        let bare =
            if line.starts_with("```") { bare.replacen('`', "#", 1) } else { bare.replace('\u{a0}', "  ") };
        bare + quoted
    });
    lines.collect()
}

fn place(before: &str) -> String {
    let column = before.chars().rev().take_while(|&character| character != '\n').count();
    format!("{}:{}", before.matches('\n').count() + 1, column + 1)
}

/// A key that takes a list also takes one item.
pub fn one_or_more<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected text in quotes, or a list of such")]
    enum Given {
        One(String),
        More(Vec<String>),
    }
    Ok(match Given::deserialize(deserializer)? {
        Given::One(item) => vec![item.into()],
        Given::More(items) => items.into_iter().map(T::from).collect(),
    })
}

/// A number, with or without quotes.
pub fn number<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = scalar(deserializer)?;
    text.parse()
        .map(Some)
        .map_err(|why| D::Error::custom(format!("`{text}` is no number that fits here: {why}")))
}

fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    })
}

/// A length of time, such as `90s` or `1h 30m`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let time = seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|time| *time <= MAX_TIME);
        time.map(Self)
            .ok_or_else(|| format!("`{text}` is no time such as 500ms, 60s or 2h, of at most 10 years"))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use super::*;

    const SAMPLE: &str =
        "url = 'http://127.0.0.1:1'\nagent = ['a:1', 'b:2']\ntime = '1m 30s'\ntimeout = 2.5\n";

    fn parse(bytes: &[u8]) -> Result<Settings, String> {
        super::parse(bytes)
    }

    #[test]
    fn every_flag_is_a_key() {
        let keys = parse(b"nonsense = 1").err().unwrap();
        let command = Settings::augment_args(clap::Command::new("run"));
        for flag in
            command.get_arguments().filter_map(|flag| flag.get_long()).filter(|flag| *flag != "config")
        {
            assert!(keys.contains(&format!("`{flag}`")), "{flag} in {keys}");
        }
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
        let wide = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
        for bytes in [SAMPLE.into(), windows.clone().into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            let settings = parse(&bytes).unwrap();
            assert_eq!((settings.url.len(), settings.agent.len()), (1, 2));
            assert_eq!(settings.time, Some(Time(Duration::from_secs(90))));
            assert_eq!(settings.timeout, Some(Time(Duration::from_millis(2500))));
        }
    }

    #[test]
    fn a_pasted_file_is_read_and_its_text_is_left_alone() {
        let settings =
            parse("```toml\nin-flight\u{a0}= '16'\ntoken =\u{a0}'a\u{a0}b'\n```\n".as_bytes()).unwrap();
        assert_eq!((settings.in_flight, settings.token.as_deref()), (Some(16), Some("a\u{a0}b")));
    }

    #[test]
    fn an_error_names_its_place() {
        assert!(parse(b"\ntime = 'soon'").err().unwrap().starts_with("2:8: `soon` is no time"));
        let mut rng = fastrand::Rng::with_seed(10);
        for _ in 0..2000 {
            let mut bytes = SAMPLE.as_bytes().to_vec();
            bytes[rng.usize(..SAMPLE.len())] = rng.u8(..);
            assert!(parse(&bytes).err().is_none_or(|error| error.starts_with(|c: char| c.is_ascii_digit())));
        }
    }
}
