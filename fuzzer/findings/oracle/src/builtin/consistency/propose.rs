//! Proposes consistency rules from runs of the seeds.
//!
//! Two fields are proposed as equal if their records occur in the same step, share an ID, and always agree on an
//! amount that varies. A field that is named like a quantity is proposed as never negative.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use spanfuzz_api::names::{KeyClass, Name};
use spanfuzz_api::shape::looks_variable;
use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{PathStep, TreePath, Value};
use spanfuzz_observation::text::json;
use spanfuzz_observation::{EdgeTable, Observation, ROOT_CALL};

use super::expression::Operand;
use crate::record::{self, Record, Row, without_literals};

/// Two fields that always have the same single value may agree by chance.
const MIN_DISTINCT_VALUES: usize = 2;

/// How many fields of a record, and how many rows of a step, are compared.
const MAX_FIELDS: usize = 64;
const MAX_ROWS: usize = 64;
const MAX_DEPTH: usize = 4;

const QUANTITIES: [&str; 10] =
    ["amount", "balance", "cost", "count", "fee", "price", "quantity", "stock", "sum", "total"];

/// A rule for the user to accept.
pub struct Proposal {
    /// The number of records for which it held.
    pub support: usize,
    /// A `[[consistency]]` table.
    pub toml: String,
}

/// Identifies the records of one route or statement.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    is_statement: bool,
    service: Option<String>,
    operation: String,
}

/// A record's scalars, by their paths such as `.request.amount`.
struct Sample {
    class: Class,
    fields: BTreeMap<String, Operand>,
}

pub fn propose(runs: &[Observation], edges: &EdgeTable) -> Vec<Proposal> {
    let mut steps: Vec<Vec<Sample>> = Vec::new();
    for run in runs {
        let records = record::collect(&run.exchanges);
        for step in records.chunk_by(|one, other| one.step == other.step) {
            let original = step.iter().enumerate().filter(|(at, record)| !is_relayed(record, &step[..*at]));
            let rows =
                original.filter(|(_, record)| succeeded(record.status)).flat_map(|(_, record)| record.rows());
            steps.push(rows.take(MAX_ROWS).map(|row| Sample::new(row, edges)).collect());
        }
    }
    let mut names = BTreeSet::new();
    let candidates = equalities(&steps).into_iter().chain(non_negative_rules(&steps));
    let write = |Candidate { name, support, body }| {
        let mut unused =
            (1..).map(|number| if number == 1 { name.clone() } else { format!("{name}-{number}") });
        let name = unused.find(|name| names.insert(name.clone())).unwrap_or_default();
        Proposal { support, toml: format!("[[consistency]]\nname = {}\n{body}", quoted(&name)) }
    };
    candidates.map(write).collect()
}

/// Returns whether the record only forwards the response of a call behind it.
fn is_relayed(record: &Record, earlier: &[Record]) -> bool {
    let calls = earlier.iter().filter(|other| !other.is_statement());
    let mut inner = calls.map(|other| other.response_bytes().trim_ascii()).filter(|body| body.len() > 2);
    !record.is_statement() && inner.any(|body| memchr::memmem::find(record.response_bytes(), body).is_some())
        || record.call == ROOT_CALL
            && earlier.iter().any(|other| !other.is_statement() && other.operation == record.operation)
}

struct Candidate {
    name: String,
    support: usize,
    body: String,
}

/// A call, and the records of one other class in the same step, nearest first.
type Cooccurrence<'a> = (&'a Sample, Vec<&'a Sample>);

/// Two fields that always agreed.
struct Equality<'a> {
    call: &'a Class,
    other: &'a Class,
    join: (&'a str, &'a str),
    check: (&'a str, &'a str),
    support: usize,
}

fn equalities(steps: &[Vec<Sample>]) -> Vec<Candidate> {
    let cooccurrences = cooccurrences(steps);
    let mut found: Vec<_> =
        cooccurrences.values().filter_map(|cooccurrences| Equality::among(cooccurrences)).collect();
    // One fault should violate only one rule, so each field of a service gets one. Prefer a comparison with a
    // database, and then a field of a request.
    found
        .sort_by_key(|it| (!it.other.is_statement, !it.check.0.starts_with(".request"), Reverse(it.support)));
    let mut covered = BTreeSet::new();
    found.retain(|Equality { call, other, check, .. }| {
        let fields = [(&call.service, last_name(check.0)), (&other.service, last_name(check.1))];
        let is_new = fields.iter().all(|field| !covered.contains(field));
        if is_new {
            covered.extend(fields);
        }
        is_new
    });
    found.iter().map(Equality::candidate).collect()
}

fn cooccurrences(steps: &[Vec<Sample>]) -> BTreeMap<(&Class, &Class), Vec<Cooccurrence<'_>>> {
    let mut cooccurrences = BTreeMap::<_, Vec<Cooccurrence>>::new();
    for step in steps {
        for (at, call) in step.iter().enumerate().filter(|(_, sample)| !sample.class.is_statement) {
            // A service's own database rows are compared only if it calls no other service.
            let is_alone = step.iter().all(|other| other.class.is_statement || other.class == call.class);
            let is_apart = |other: &&Sample| {
                other.class != call.class && (other.class.service != call.class.service || is_alone)
            };
            let mut by_class = BTreeMap::<_, Vec<_>>::new();
            for other in step[..at].iter().rev().chain(&step[at + 1..]).filter(is_apart) {
                by_class.entry(&other.class).or_default().push(other);
            }
            for (class, others) in by_class {
                cooccurrences.entry((&call.class, class)).or_default().push((call, others));
            }
        }
    }
    cooccurrences
}

impl<'a> Equality<'a> {
    fn among(cooccurrences: &[Cooccurrence<'a>]) -> Option<Self> {
        let (first, other) = cooccurrences.first().map(|(call, others)| (*call, others[0]))?;
        let candidates: Vec<(&str, &str)> = first
            .fields
            .keys()
            .flat_map(|left| other.fields.keys().map(move |right| (&**left, &**right)))
            .collect();
        let is_amount = |&&(left, right): &&(&str, &str)| {
            // It says little that a service returns what it has stored, but it should store what it is given.
            let is_informative = first.class.service != other.class.service || left.starts_with(".request");
            is_informative
                && !is_identifier(left)
                && !is_identifier(right)
                && first.fields[left].real().is_some()
        };
        let mut ids = candidates.iter().filter(|(left, right)| is_identifier(left) && is_identifier(right));
        ids.find_map(|&join| {
            let pairs = cooccurrences
                .iter()
                .map(|(call, others)| Some((*call, *others.iter().find(|it| call.equals(it, join))?)));
            let pairs = pairs.collect::<Option<Vec<_>>>().filter(|pairs| always_agree(pairs, join))?;
            let amounts = candidates.iter().filter(is_amount).filter(|fields| always_agree(&pairs, **fields));
            // Among the fields that agree, prefer one with the same name, and then the shortest name.
            let check = *amounts.min_by_key(|(left, right)| {
                (!left.starts_with(".request"), last_name(left) != last_name(right), last_name(right).len())
            })?;
            Some(Self { call: &first.class, other: &other.class, join, check, support: pairs.len() })
        })
    }

    fn candidate(&self) -> Candidate {
        let (one, mut two) = (self.call.name(), self.other.name());
        if one == two {
            two += if self.other.is_statement { "_row" } else { "_too" };
        }
        let compare = |(left, right)| quoted(&format!("{one}{left} == {two}{right}"));
        let body = format!(
            "each.{one} = {}\nwith.{two} = {}\nwithin = \"step\"\njoin = {}\ncheck = {}\n",
            self.call.selector(),
            self.other.selector(),
            compare(self.join),
            compare(self.check)
        );
        let name = format!("{one}-{}-is-{two}-{}", last_name(self.check.0), last_name(self.check.1));
        Candidate { name, support: self.support, body }
    }
}

/// Returns whether two fields are equal wherever both are present, and take several values.
fn always_agree(pairs: &[(&Sample, &Sample)], fields: (&str, &str)) -> bool {
    let mut values = BTreeSet::new();
    let mut both = pairs
        .iter()
        .filter(|(one, other)| one.fields.contains_key(fields.0) && other.fields.contains_key(fields.1));
    let always = both.all(|(one, other)| {
        values.insert(one.fields[fields.0].to_string());
        one.equals(other, fields)
    });
    always && values.len() >= MIN_DISTINCT_VALUES
}

struct Quantity<'a> {
    class: &'a Class,
    field: &'a str,
    number: f64,
}

/// Proposes one rule for each name of a quantity, on the first route that returns it.
fn non_negative_rules(steps: &[Vec<Sample>]) -> Vec<Candidate> {
    let mut seen = BTreeMap::<String, Vec<Quantity>>::new();
    for sample in steps.iter().flatten().filter(|sample| !sample.class.is_statement) {
        for (field, operand) in sample.fields.iter().filter(|(field, _)| field.starts_with(".response")) {
            let is_quantity = words(field.as_bytes()).pop().is_some_and(|word| QUANTITIES.contains(&&*word));
            if is_quantity && let Some(number) = operand.real() {
                let quantity = Quantity { class: &sample.class, field, number };
                seen.entry(last_name(field)).or_default().push(quantity);
            }
        }
    }
    seen.retain(|_, values| values.iter().all(|value| value.number >= 0.0));
    let candidate = |(name, values): (String, Vec<Quantity>)| {
        let Quantity { class, field, .. } = values[0];
        let support = values.iter().filter(|value| value.class == class && value.field == field).count();
        let role = class.name();
        let check = quoted(&format!("{role}{field} >= 0"));
        let body = format!("each.{role} = {}\ncheck = {check}\n", class.selector());
        Candidate { name: format!("{name}-is-not-negative"), support, body }
    };
    seen.into_iter().map(candidate).collect()
}

impl Sample {
    fn new(row: Row, edges: &EdgeTable) -> Self {
        let record = row.record;
        let mut fields = BTreeMap::new();
        let mut operation = without_literals(&record.operation);
        if !record.is_statement() {
            let segments = record.operation.split('/').enumerate().map(|(at, segment)| {
                // The name of a gRPC service has dots, and may have digits.
                let is_value = at > 0 && looks_variable(segment.as_bytes()) && !segment.contains('.');
                if !is_value {
                    return segment.into();
                }
                let name = if fields.is_empty() { "id".into() } else { format!("id{}", fields.len() + 1) };
                fields.insert(format!(".path.{name}"), Operand::of(&Value::text(segment)));
                format!("{{{name}}}")
            });
            operation = segments.collect::<Vec<String>>().join("/");
        }
        for (part, tree) in
            [("query", &record.query()), ("request", record.request()), ("response", row.response())]
        {
            scalars(tree, &mut TreePath(vec![PathStep::Field(part.into())]), &mut fields);
        }
        let service = record.service.map(|service| edges.name(service).to_string());
        Self { class: Class { is_statement: record.is_statement(), service, operation }, fields }
    }

    fn equals(&self, other: &Self, (left, right): (&str, &str)) -> bool {
        let both = self.fields.get(left).zip(other.fields.get(right));
        both.and_then(|(left, right)| left.compare(right)).is_some_and(Ordering::is_eq)
    }
}

fn scalars(value: &Value, path: &mut TreePath, fields: &mut BTreeMap<String, Operand>) {
    match value {
        _ if fields.len() >= MAX_FIELDS || path.0.len() > MAX_DEPTH => {}
        Value::Encoded(encoded) => scalars(&encoded.tree, path, fields),
        Value::Map(entries) => {
            for (key, value) in entries
                .iter()
                .filter(|(key, _)| key.as_str().is_some_and(|key| !key.contains([']', '\n', '\t'])))
            {
                path.0.push(PathStep::Field(key.to_string()));
                scalars(value, path, fields);
                path.0.pop();
            }
        }
        Value::Integer(_) | Value::Number(_) | Value::Text(_) if path.0.len() > 1 => {
            fields.entry(path.to_string()).or_insert_with(|| Operand::of(value));
        }
        _ => {}
    }
}

impl Class {
    /// Returns the table of a statement or the last word of a route, in the singular.
    fn name(&self) -> String {
        let tokens: Vec<String> = self.operation.split([' ', '/']).map(str::to_ascii_lowercase).collect();
        let after_keyword = tokens
            .windows(2)
            .find(|pair| ["from", "into", "update"].contains(&&*pair[0]) && !pair[1].starts_with('('));
        let last_word = || tokens.iter().rfind(|token| token.starts_with(char::is_alphabetic));
        let token = if self.is_statement { after_keyword.map(|pair| &pair[1]) } else { last_word() };
        let name = token
            .and_then(|token| {
                words(token.as_bytes()).pop().filter(|word| word.starts_with(char::is_alphabetic))
            })
            .unwrap_or("record".into());
        name.strip_suffix('s')
            .filter(|stem| stem.len() > 2 && !stem.ends_with(['s', 'u']))
            .unwrap_or(&name)
            .into()
    }

    fn selector(&self) -> String {
        // These two characters could make the pattern invalid.
        let operation = quoted(&self.operation.replace('\\', "\\\\").replace('[', "\\["));
        match &self.service {
            Some(service) => format!("{{ service = {}, operation = {operation} }}", quoted(service)),
            None => operation,
        }
    }
}

fn is_identifier(field: &str) -> bool {
    // Many records may share a name, so a name is not used to join them.
    let name = Name::new(field.as_bytes());
    field.starts_with(".path.")
        || matches!(name.class(), Some(KeyClass::Id | KeyClass::Code))
        || name.word() == Some("key")
}

fn last_name(field: &str) -> String {
    words(field.rsplit(['.', '[']).next().unwrap_or_default().as_bytes()).join("-")
}

/// Formats text as a TOML string. Every escape that `json` writes is valid in TOML too.
fn quoted(text: &str) -> String {
    json(&text).trim_end().into()
}
