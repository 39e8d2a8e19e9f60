//! One `[[known]]` table.

use spanfuzz_observation::text::one_line;
use spanfuzz_observation::{FaultPosition, Finding, NEEDS_EARLIER_WRITES};
use toml_edit::{Item, Key, Table, Value, value};
use xxhash_rust::xxh3::xxh3_64;

use crate::Day;

const KEYS: [&str; 10] =
    ["id", "kind", "service", "operation", "file", "message", "spot", "gist", "reason", "expires"];

/// The words that [`gist`] hashes in place of [`NEEDS_EARLIER_WRITES`]. Stored baselines have the hash of these words,
/// and such a finding often has no other stable identity.
const EARLIER_WRITES_AS_HASHED: &str = "It comes of what earlier requests stored. The steps hold the writes from the time when it was first seen.";

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The finding's fingerprint.
    pub id: String,
    pub kind: String,
    pub operation: String,
    pub reason: String,
    /// The last day on which the entry applies.
    pub expires: Option<Day>,
    pub(crate) spot: Option<FaultPosition>,
    pub(crate) gist: String,
}

pub(crate) struct SyntaxError {
    pub span: Option<std::ops::Range<usize>>,
    pub why: String,
}

impl Entry {
    pub fn title(&self) -> String {
        one_line(format!("{} {} {}", self.id, self.kind, self.operation).trim_end())
    }

    pub fn has_expired(&self, today: &Day) -> bool {
        self.expires.as_ref().is_some_and(|last| last < today)
    }

    pub(crate) fn read(table: &Table) -> Result<Self, SyntaxError> {
        let error = |key: &str, why: String| SyntaxError {
            span: table.key(key).and_then(Key::span).or(table.span()),
            why,
        };
        if let Some((key, _)) = table.iter().find(|(key, _)| !KEYS.contains(key)) {
            return Err(error(key, format!("unknown key `{key}`\nThe keys are {}.", KEYS.join(", "))));
        }
        let text = |key| match table.get(key).map(Item::as_str) {
            Some(None) => Err(error(key, format!("`{key}` must be text in quotes"))),
            // A multi-line string must not depend on the line endings of the file.
            given => Ok(given.flatten().unwrap_or_default().replace('\r', "")),
        };
        let id = text("id")?.trim().to_ascii_lowercase();
        if id.len() != 16 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let why = "`id` must be 16 hexadecimal digits\nLet `spanfuzz baseline update` write the entry.";
            return Err(error("id", why.into()));
        }
        let spot = match text("spot")?.as_str() {
            "" => None,
            spot => {
                let why = "`spot` is damaged\nDelete the entry, and run `spanfuzz baseline update`.";
                Some(read_spot(spot.trim()).ok_or_else(|| error("spot", why.into()))?)
            }
        };
        let expires = table.get("expires").map(|date| {
            let written = date.as_datetime().map(ToString::to_string).or(date.as_str().map(String::from));
            written
                .and_then(|date| Day::parse_date(date.trim()))
                .ok_or_else(|| error("expires", "`expires` must be a date such as 2027-01-31".into()))
        });
        Ok(Self {
            id,
            kind: text("kind")?,
            operation: text("operation")?,
            reason: text("reason")?,
            expires: expires.transpose()?,
            spot,
            gist: text("gist")?,
        })
    }

    pub(crate) fn of(finding: &Finding, reason: &str, expires: Option<&Day>) -> Self {
        Self {
            id: finding.fingerprint.clone(),
            kind: finding.kind.to_string(),
            operation: one_line(&finding.operation),
            reason: reason.replace('\r', ""),
            expires: expires.cloned(),
            spot: finding.spot,
            gist: gist(finding),
        }
    }

    /// The table has no line number, so that it need not change whenever the service is edited.
    pub(crate) fn table(&self, finding: &Finding) -> Table {
        let texts = [
            ("id", self.id.clone()),
            ("kind", self.kind.clone()),
            // Without an agent, the service's name is only the address that it had in that run.
            ("service", if finding.calls.is_empty() { String::new() } else { one_line(&finding.service) }),
            ("operation", self.operation.clone()),
            ("file", finding.location.as_ref().map(|at| one_line(&at.file)).unwrap_or_default()),
            ("message", finding.headline()),
            ("spot", self.spot.map(spot_text).unwrap_or_default()),
            ("gist", self.gist.clone()),
        ];
        let mut table: Table = texts.into_iter().filter(|(_, text)| !text.is_empty()).collect();
        table["reason"] = value(&self.reason);
        if let Some(date) = self.expires.as_ref().and_then(|day| day.to_string().parse::<Value>().ok()) {
            table["expires"] = value(date);
        }
        table
    }

    /// Updates the entry if its fault has moved, and returns whether it had. A change of wording alone is not worth a
    /// diff.
    pub(crate) fn follow(&mut self, finding: &Finding, table: &mut Table) -> bool {
        let Some(spot) = finding.spot else { return false };
        if self.id == finding.fingerprint && self.spot.is_some_and(|old| old.offset == spot.offset) {
            return false;
        }
        self.id = finding.fingerprint.clone();
        self.spot = Some(spot);
        for (key, text) in [("id", self.id.clone()), ("spot", spot_text(spot))] {
            let mut new = Value::from(text);
            if let Some(old) = table.get(key).and_then(Item::as_value) {
                new.decor_mut().clone_from(old.decor());
            }
            table[key] = Item::Value(new);
        }
        true
    }
}

fn spot_text(FaultPosition { offset, wording }: FaultPosition) -> String {
    format!("{offset}:{wording:08x}")
}

fn read_spot(text: &str) -> Option<FaultPosition> {
    let (offset, wording) = text.split_once(':')?;
    Some(FaultPosition { offset: offset.parse().ok()?, wording: u32::from_str_radix(wording, 16).ok()? })
}

/// Hashes the words of a finding's message, without its numbers. A stack depends on the route, so it is left out.
///
/// Baselines store this hash. It matters where an ID can change while the message stays the same, as for a 5xx without
/// an agent. The IDs of hangs, slow responses and the checkers' findings do not depend on any wording.
pub(crate) fn gist(finding: &Finding) -> String {
    let message = finding.message.replace(NEEDS_EARLIER_WRITES, EARLIER_WRITES_AS_HASHED);
    let (place, evidence) = match &finding.location {
        Some(at) => (&at.file, message.lines().next().unwrap_or_default()),
        None => (&finding.operation, &*message),
    };
    let words = evidence.split(|letter: char| !letter.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && word.chars().all(char::is_alphabetic));
    let status = finding.status.to_string();
    let parts: Vec<&str> = [finding.kind.name(), place, &status].into_iter().chain(words).collect();
    format!("{:08x}", xxh3_64(parts.join(" ").as_bytes()) as u32)
}
