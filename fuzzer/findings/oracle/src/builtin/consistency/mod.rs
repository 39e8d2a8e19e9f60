//! `[[consistency]]`: rules that the records of one run must keep.
//!
//! For `each` record of one kind, `join` finds the records that belong with it (the association rule), and `check`
//! compares them (the decision rule). Where a record or a field is missing, the rule says nothing.

mod expression;
mod parse;
mod propose;

use std::cell::Cell;

use spanfuzz_ir::Value;
use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::{EdgeTable, Finding, FindingKind, ROOT_CALL, Severity};

use self::expression::{Condition, Datum, Field, Part};
pub use self::propose::{Proposal, propose};
use crate::config::{Conditions, Consistency, Error, Records, Within};
use crate::fault::require_rule;
use crate::record::{Hop, Path, Record, Row, Selector, is_name_character, without_literals};
use crate::site::Site;
use crate::{Oracle, Run, Symptom};

const MAX_ROLES: usize = 8;

/// How many records one rule may try to join in one run.
const MAX_TRIES: usize = 20_000;

/// How many values of a field a message shows.
const SHOWN: usize = 16;

#[derive(Default)]
pub struct ConsistencyRules(Vec<Rule>);

struct Rule {
    name: String,
    /// `each`, then those of `with`, then those of `all`.
    roles: Vec<Role>,
    within: Within,
    join: Vec<Condition>,
    when: Vec<Condition>,
    check: Vec<Condition>,
    severity: Severity,
}

struct Role {
    name: String,
    records: Selector,
    /// Whether it stands for all the records that join, and not for the nearest.
    gathers: bool,
    /// A call that was refused changed nothing, so it counts only in a rule that reads its status.
    takes_refusals: bool,
}

impl ConsistencyRules {
    pub fn new(tables: &[Consistency]) -> Result<Self, Error> {
        let mut rules: Vec<Rule> = Vec::new();
        for table in tables {
            let error = |why| Error { rule: format!("the consistency rule `{}`", table.name), why };
            if rules.iter().any(|rule| rule.name == table.name) {
                return Err(error("another rule has this name\nGive each rule a unique name.".into()));
            }
            rules.push(Rule::new(table).map_err(error)?);
        }
        Ok(Self(rules))
    }
}

impl Oracle for ConsistencyRules {
    fn name(&self) -> &'static str {
        "inconsistency"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        self.0.iter().filter_map(|rule| rule.first_violation(run.records(), run.edges)).collect()
    }

    fn wants_payloads(&self) -> bool {
        !self.0.is_empty()
    }

    fn check_replayable(&self, finding: &Finding) -> Result<(), String> {
        require_rule(self.0.iter().map(|rule| &*rule.name), finding)
    }
}

impl Rule {
    fn new(rule: &Consistency) -> Result<Self, String> {
        if rule.each.len() != 1 {
            return Err("`each` must name one record\nName the others under `with` or `all`.".into());
        }
        let mut roles: Vec<Role> = Vec::new();
        for (table, gathers) in [(&rule.each, false), (&rule.with, false), (&rule.all, true)] {
            for (name, records) in table {
                let is_name = name.starts_with(char::is_alphabetic) && name.chars().all(is_name_character);
                if !is_name || roles.iter().any(|role| role.name == *name) {
                    return Err(format!(
                        "`{name}` cannot name a record\nGive each its own name, of letters, digits and _."
                    ));
                }
                let records = match records {
                    Records::Anywhere(operation) => Selector::new(None, operation),
                    Records::In { service, operation } => Selector::new(service.as_deref(), operation),
                };
                roles.push(Role { name: name.clone(), records, gathers, takes_refusals: false });
            }
        }
        if roles.len() > MAX_ROLES {
            return Err(format!("it names more than {MAX_ROLES} records\nSplit it into several rules."));
        }
        let read = |conditions: Option<&Conditions>| -> Result<Vec<Condition>, String> {
            conditions.iter().flat_map(|it| it.texts()).map(|text| parse::condition(text, &roles)).collect()
        };
        let (join, when, check) =
            (read(rule.join.as_ref())?, read(rule.when.as_ref())?, read(Some(&rule.check))?);
        if check.is_empty() {
            return Err("it checks nothing\nGive `check` a comparison.".into());
        }
        for field in [&join, &when, &check].into_iter().flatten().flat_map(Condition::fields) {
            roles[field.role].takes_refusals |= field.part == Part::Status;
        }
        let severity = rule.severity.unwrap_or(Severity::High);
        Ok(Self { name: rule.name.clone(), roles, within: rule.within, join, when, check, severity })
    }

    /// Each rule is one fault, so later violations are not reported.
    fn first_violation(&self, records: &[Record], edges: &EdgeTable) -> Option<Symptom> {
        let search = Search { rule: self, records, edges, tries: Cell::new(0) };
        let mut subjects =
            records.iter().enumerate().filter(|(_, record)| self.roles[0].takes(record, edges));
        subjects.find_map(|(at, record)| {
            let message = record.rows().into_iter().find_map(|row| search.breach(at, row))?;
            let site = Site::named(self.name.clone()).in_any_service();
            let symptom =
                Symptom::at(site, FindingKind::Inconsistency, self.severity, record.exchange, message);
            Some(Symptom { service: record.service, status: record.status, ..symptom })
        })
    }
}

impl Role {
    fn takes(&self, record: &Record, edges: &EdgeTable) -> bool {
        (self.takes_refusals || succeeded(record.status)) && self.records.selects(record, edges)
    }
}

/// The records that each role stands for, as far as they are chosen.
type Cast<'a> = Vec<Vec<Row<'a>>>;

struct Search<'a> {
    rule: &'a Rule,
    records: &'a [Record<'a>],
    edges: &'a EdgeTable,
    tries: Cell<usize>,
}

impl<'a> Search<'a> {
    /// Describes how the record at a position breaks the rule, if it does.
    fn breach(&self, at: usize, subject: Row<'a>) -> Option<String> {
        let mut cast = vec![vec![subject]];
        if !self.joins(&cast) || !self.complete(at, &mut cast) {
            return None;
        }
        let lookup = |field: &Field| self.values(field, &cast);
        if !self.rule.when.iter().all(|condition| condition.verdicts(&lookup).contains(&true)) {
            return None;
        }
        let broken = self.rule.check.iter().find(|condition| condition.verdicts(&lookup).contains(&false))?;
        let values = broken.fields().into_iter().map(|field| {
            let values: Vec<String> =
                lookup(field).iter().flatten().take(SHOWN).map(Datum::to_string).collect();
            format!(
                "{} is {}",
                field.written,
                if values.is_empty() { "nothing".into() } else { values.join(", ") }
            )
        });
        let mut message = format!("{}: {}", self.rule.name, values.collect::<Vec<_>>().join(" and "));
        message += &format!("\nexpected {}", broken.written);
        for (role, rows) in self.rule.roles.iter().zip(&cast) {
            for Row { record, .. } in rows.iter().take(SHOWN) {
                let operation = if record.is_statement() {
                    without_literals(&record.operation)
                } else {
                    record.operation.to_string()
                };
                let service = record.service.map(|service| format!(", in {}", self.edges.name(service)));
                message += &format!(
                    "\n{}: {operation} (step {}{})",
                    role.name,
                    record.step + 1,
                    service.unwrap_or_default()
                );
            }
        }
        Some(message)
    }

    /// Chooses records for the remaining roles. Returns whether there are any that join.
    fn complete(&self, subject: usize, cast: &mut Cast<'a>) -> bool {
        let Some(role) = self.rule.roles.get(cast.len()) else { return true };
        let step = self.records[subject].step;
        let in_scope = |record: &&Record| {
            record.step == step || record.step < step && self.rule.within == Within::Sequence
        };
        // The nearest first: back from the subject, and then the rest of its step. `all` may include the subject.
        let (before, after) = self.records.split_at(subject);
        let (same_step, earlier): (Vec<_>, Vec<_>) =
            before.iter().rev().partition(|record| record.step == step);
        let nearest =
            same_step.into_iter().chain(after.iter().skip(usize::from(!role.gathers))).chain(earlier);
        let candidates = nearest.filter(in_scope).filter(|record| role.takes(record, self.edges));

        let mut gathered: Vec<Row> = Vec::new();
        for row in candidates.flat_map(Record::rows) {
            cast.push(vec![row]);
            let joins = self.joins(cast);
            if joins && !role.gathers && self.complete(subject, cast) {
                return true;
            }
            cast.pop();
            if joins && role.gathers && !gathered.iter().any(|other| is_repeated(row.record, other.record)) {
                gathered.push(row);
            }
        }
        // A sum over only some of the records would look like a breach.
        let is_whole = role.gathers
            && self.tries.get() < MAX_TRIES
            && !gathered.iter().any(|row| row.record.is_cut_short())
            && self.records.iter().filter(in_scope).all(|record| record.exchange.trace.is_complete());
        cast.push(gathered);
        let is_complete = is_whole && self.complete(subject, cast);
        if !is_complete {
            cast.pop();
        }
        is_complete
    }

    /// Whether the role that was chosen last joins those before it.
    fn joins(&self, cast: &Cast) -> bool {
        self.tries.set(self.tries.get() + 1);
        let is_due = |condition: &&Condition| {
            condition.fields().iter().map(|field| field.role).max().unwrap_or(0) + 1 == cast.len()
        };
        let holds =
            |condition: &Condition| condition.verdicts(&|field| self.values(field, cast)).contains(&true);
        self.tries.get() < MAX_TRIES && self.rule.join.iter().filter(is_due).all(holds)
    }

    fn values(&self, field: &Field, cast: &Cast) -> Option<Vec<Datum>> {
        let mut values = Vec::new();
        for row in &cast[field.role] {
            let tree = match &field.part {
                Part::Request => row.record.request().clone(),
                Part::Response => row.response().clone(),
                Part::Query => row.record.query(),
                Part::Status => Value::Integer(row.record.status.into()),
                Part::Segment(name) => {
                    let segment =
                        self.rule.roles[field.role].records.operation.hole(name, &row.record.operation)?;
                    Value::text(percent_encoding::percent_decode(segment).collect::<Vec<u8>>())
                }
            };
            let found = field.path.values(&tree);
            // The sum of an empty list is 0, but that of a list that is not there is unknown.
            let list = || Path(field.path.0.iter().take_while(|hop| **hop != Hop::Every).cloned().collect());
            if found.is_empty()
                && !matches!(&list().values(&tree)[..], [Value::List(items)] if items.is_empty())
            {
                return None;
            }
            values.extend(found.iter().map(Datum::of));
        }
        Some(values)
    }
}

/// Whether a record tells again what another does: rows that were also read later, or a call that was passed on.
fn is_repeated(record: &Record, other: &Record) -> bool {
    if record.is_statement() {
        !std::ptr::eq(record, other) && matches!(record.response(), Value::List(rows) if !rows.is_empty())
    } else {
        record.step == other.step
            && (record.service != other.service || other.call == ROOT_CALL || record.call == ROOT_CALL)
    }
}
