//! One `[[known]]` table.

use spanfuzz_observation::text::one_line;
use spanfuzz_observation::{FaultPosition, Finding, FormerFinding, GROUPING, NEEDS_EARLIER_WRITES};
use toml_edit::{Item, Key, Table, Value, value};
use xxhash_rust::xxh3::xxh3_64;

use crate::Day;

const KEYS: [&str; 12] = [
    "id",
    "kind",
    "service",
    "operation",
    "file",
    "message",
    "spot",
    "gist",
    "grouping",
    "in-seeds",
    "reason",
    "expires",
];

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
    /// Whether an unmutated seed caused the fault. Release 0.1.0 did not record this.
    pub(crate) in_seeds: Option<bool>,
    /// The version of the rules that computed its ID.
    grouping: u32,
    pub(crate) file: String,
    message: String,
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

    /// Returns its description, if its ID was computed by the rules of an earlier release.
    pub(crate) fn as_former(&self) -> Option<FormerFinding<'_>> {
        (self.grouping < GROUPING).then(|| FormerFinding {
            kind: &self.kind,
            operation: &self.operation,
            headline: self.message.clone(),
            wording: self.spot.map(|spot| spot.wording),
            file: (!self.file.is_empty()).then_some(&self.file),
        })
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
        let in_seeds = table.get("in-seeds").map(|item| {
            item.as_bool().ok_or_else(|| error("in-seeds", "`in-seeds` must be true or false".into()))
        });
        let grouping = table.get("grouping").map(|item| {
            let number = item.as_integer().and_then(|number| u32::try_from(number).ok());
            number.ok_or_else(|| error("grouping", format!("`grouping` must be a number such as {GROUPING}")))
        });
        Ok(Self {
            id,
            kind: text("kind")?,
            operation: text("operation")?,
            reason: text("reason")?,
            expires: expires.transpose()?,
            spot,
            gist: text("gist")?,
            in_seeds: in_seeds.transpose()?,
            grouping: grouping.transpose()?.unwrap_or(1),
            file: text("file")?,
            message: text("message")?,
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
            in_seeds: Some(finding.in_seeds),
            grouping: finding.grouping,
            file: finding.location.as_ref().map(|at| one_line(&at.file)).unwrap_or_default(),
            message: finding.headline(),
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
            ("file", self.file.clone()),
            ("message", self.message.clone()),
            ("spot", self.spot.map(spot_text).unwrap_or_default()),
            ("gist", self.gist.clone()),
        ];
        let mut table: Table = texts.into_iter().filter(|(_, text)| !text.is_empty()).collect();
        table["grouping"] = value(i64::from(self.grouping));
        table["in-seeds"] = value(finding.in_seeds);
        table["reason"] = value(&self.reason);
        if let Some(date) = self.expires.as_ref().and_then(|day| day.to_string().parse::<Value>().ok()) {
            table["expires"] = value(date);
        }
        table
    }

    /// Updates the entry if its fault has moved or has got a new identity, and returns whether it had. A change of
    /// wording alone is not worth a diff.
    pub(crate) fn follow(&mut self, finding: &Finding, table: &mut Table) -> bool {
        let is_migrated = self.grouping < finding.grouping;
        let has_moved = finding.spot.is_some_and(|spot| {
            self.id != finding.fingerprint || self.spot.is_none_or(|old| old.offset != spot.offset)
        });
        if !is_migrated && !has_moved {
            return false;
        }
        self.id = finding.fingerprint.clone();
        self.spot = finding.spot;
        set(table, "id", &*self.id);
        match finding.spot {
            Some(spot) => set(table, "spot", spot_text(spot)),
            None => drop(table.remove("spot")),
        }
        if is_migrated {
            *self = Self::of(finding, &self.reason, self.expires.as_ref());
            if !self.file.is_empty() {
                set(table, "file", &*self.file);
            }
            set(table, "gist", &*self.gist);
            set(table, "grouping", i64::from(self.grouping));
            set(table, "in-seeds", finding.in_seeds);
        }
        true
    }
}

/// Changes a value, and keeps the comments around it.
fn set(table: &mut Table, key: &str, new: impl Into<Value>) {
    let mut new = new.into();
    if let Some(old) = table.get(key).and_then(Item::as_value) {
        new.decor_mut().clone_from(old.decor());
    }
    table[key] = Item::Value(new);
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
