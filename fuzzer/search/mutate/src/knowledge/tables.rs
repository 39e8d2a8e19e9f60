//! Which fields of which writes end up in which columns, and the queries that have found no row.

use ahash::{AHashMap, AHashSet};
use fastrand::Rng;
use spanfuzz_ir::sql::{Relation, Statement, Term};
use spanfuzz_ir::{Operation, Sequence, Step, Value};

use super::names_host;
use crate::steps::{Position, graft};
use crate::{Field, Mutant, Target, sites};

const MAX_WRITERS_OF_TABLE: usize = 3;
const MAX_TABLES: usize = 4096;
const MAX_QUERIES: usize = 4096;

/// A write that stores some of its fields in one table.
pub struct Writer {
    /// The write is the last step.
    pub sequence: Sequence,
    pub columns: Vec<(String, Field)>,
}

/// A query that found no row.
pub struct EmptyQuery {
    /// The last step makes the query.
    pub sequence: Sequence,
    pub statement: Statement,
}

#[derive(Default)]
pub struct Tables {
    writers: AHashMap<String, Vec<Writer>>,
    queries: Vec<EmptyQuery>,
    /// The number of each query, with each operation that it has been tried after.
    tried: AHashSet<(usize, Operation)>,
}

impl Tables {
    pub fn add_writer(&mut self, table: &str, writer: Writer) {
        if writer.columns.is_empty() || self.writers.len() >= MAX_TABLES {
            return;
        }
        let known = self.writers.entry(table.into()).or_default();
        if known.len() < MAX_WRITERS_OF_TABLE {
            known.push(writer);
        }
    }

    pub fn add_query(&mut self, query: EmptyQuery) {
        if self.queries.len() < MAX_QUERIES {
            self.queries.push(query);
        }
    }

    /// Returns a mutant for each pair of a query and a writer of its table that has not been tried.
    pub fn take_mutants(&mut self, rng: &mut Rng) -> Vec<Mutant> {
        let mut mutants = Vec::new();
        for (number, query) in self.queries.iter().enumerate() {
            for writer in query.statement.tables.iter().filter_map(|table| self.writers.get(table)).flatten()
            {
                if let Some(write) = writer.sequence.steps.last()
                    && self.tried.insert((number, write.operation.clone()))
                {
                    mutants.extend(with_row(query, writer, rng));
                }
            }
        }
        mutants
    }
}

/// Makes the write store a row that the query asks for. The write is added if the query's sequence lacks it.
fn with_row(query: &EmptyQuery, writer: &Writer, rng: &mut Rng) -> Option<Mutant> {
    let (reader, earlier) = query.sequence.steps.split_last()?;
    let operation = &writer.sequence.steps.last()?.operation;
    let mut sequence = Sequence { steps: earlier.to_vec() };
    let position_in =
        |sequence: &Sequence| sequence.steps.iter().rposition(|step| step.operation == *operation);
    if position_in(&sequence).is_none() && !graft(&mut sequence, &writer.sequence, Position::Last, rng) {
        return None;
    }
    let position = position_in(&sequence)?;
    let mut target = None;
    for site in sites(&sequence).into_iter().filter(|site| site.step == position) {
        let is_stored_in = |term: &&Term| writer.columns.contains(&(term.column.clone(), site.field));
        let term = query.statement.terms.iter().find(is_stored_in);
        if let Some(value) = term.and_then(|term| satisfying(term, site.value(&sequence))) {
            site.put(&mut sequence, value);
            target = Some(Target { step: sequence.steps[position].id, field: site.field });
        }
    }
    let id = sequence.unused_id();
    sequence.steps.push(Step { id, ..reader.clone() });
    (sequence != query.sequence).then(|| Mutant { target, ..Mutant::of(sequence) })
}

/// Returns a value that meets the condition, in the type of the `old` one.
fn satisfying(Term { relation, value, .. }: &Term, old: &Value) -> Option<Value> {
    if names_host(&value.bytes()) {
        return None;
    }
    let shifted =
        |by: f64| Value::number((value.to_text().as_str()?.parse::<f64>().ok()? + by).to_string().as_bytes());
    let new = match (relation, value) {
        (Relation::Equal, Value::Marked(_)) => return Some(value.clone()),
        (Relation::Equal, _) => value.clone(),
        (Relation::NotEqual, Value::Bool(truth)) => Value::Bool(!truth),
        (Relation::NotEqual, _) if old.bytes() != value.bytes() => return None,
        (Relation::Less, _) => shifted(-1.0)?,
        (Relation::Greater | Relation::NotEqual, _) => {
            shifted(1.0).unwrap_or_else(|| Value::text([&value.bytes()[..], b"z"].concat()))
        }
        (Relation::Like, _) => Value::text(value.to_text().as_str()?.replace('%', "").as_bytes()),
    };
    Some(match (old.bare(), &new) {
        (Value::Bool(_), Value::Integer(number)) => Value::Bool(*number != 0),
        (Value::Text(_), _) => Value::Text(new.to_text()),
        _ => new,
    })
}
