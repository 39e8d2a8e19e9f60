//! `[[consistency]]`: rules that the records of one run must satisfy.
//!
//! For `each` record of one kind, `join` finds the related records (the association rule), and `check` compares them
//! (the decision rule). A rule does not apply if a record or a field is missing.

mod expression;
mod parse;
mod propose;

use std::cell::Cell;

use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::{PathStep, TreePath, Value};
use spanfuzz_observation::{EdgeTable, Finding, FindingKind, ROOT_CALL, Severity};

use self::expression::{Condition, Field, FieldSource, Operand};
pub use self::propose::{Proposal, propose};
use crate::config::{Conditions, Consistency, Error, Records, Within};
use crate::fault::require_rule;
use crate::record::{Record, Row, Selector, without_literals};
use crate::site::Site;
use crate::{Oracle, Run, Symptom};

const MAX_ROLES: usize = 8;

/// How many records one rule may try to join in one run.
const MAX_TRIES: usize = 20_000;

/// How many values of a field a message shows.
const SHOWN_VALUES: usize = 16;

#[derive(Default)]
pub struct ConsistencyRules(Vec<Rule>);

struct Rule {
    name: String,
    /// The role of `each`, then those of `with`, then those of `all`.
    roles: Vec<Role>,
    within: Within,
    join: Vec<Condition>,
    when: Vec<Condition>,
    check: Vec<Condition>,
    severity: Severity,
}

/// A named record in a rule, such as `order` in `each.order`.
struct Role {
    name: String,
    records: Selector,
    /// Whether the role binds all records that join, and not only the nearest one.
    is_collection: bool,
    /// A rejected call changed nothing, so it counts only in a rule that reads its status.
    includes_rejections: bool,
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
        for (table, is_collection) in [(&rule.each, false), (&rule.with, false), (&rule.all, true)] {
            for (name, records) in table {
                let is_name =
                    name.starts_with(char::is_alphabetic) && name.chars().all(TreePath::is_name_character);
                if !is_name || roles.iter().any(|role| role.name == *name) {
                    return Err(format!(
                        "invalid record name `{name}`: expected a unique name of letters, digits and _"
                    ));
                }
                let records = match records {
                    Records::Anywhere(operation) => Selector::new(None, operation)?,
                    Records::In { service, operation } => Selector::new(service.as_deref(), operation)?,
                };
                roles.push(Role { name: name.clone(), records, is_collection, includes_rejections: false });
            }
        }
        if roles.len() > MAX_ROLES {
            return Err(format!("it names more than {MAX_ROLES} records\nSplit it into several rules."));
        }
        let read = |conditions: Option<&Conditions>| -> Result<Vec<Condition>, String> {
            conditions.iter().flat_map(|it| it.texts()).map(|text| parse::condition(text, &roles)).collect()
        };
        let join = read(rule.join.as_ref())?;
        let when = read(rule.when.as_ref())?;
        let check = read(Some(&rule.check))?;
        if check.is_empty() {
            return Err("it checks nothing\nGive `check` a comparison.".into());
        }
        for field in [&join, &when, &check].into_iter().flatten().flat_map(Condition::fields) {
            roles[field.role].includes_rejections |= field.part == FieldSource::Status;
        }
        let severity = rule.severity.unwrap_or(Severity::High);
        Ok(Self { name: rule.name.clone(), roles, within: rule.within, join, when, check, severity })
    }

    /// Each rule is one fault, so later violations are not reported.
    fn first_violation(&self, records: &[Record], edges: &EdgeTable) -> Option<Symptom> {
        let search = Search { rule: self, records, edges, tries: Cell::new(0) };
        let mut subjects =
            records.iter().enumerate().filter(|(_, record)| self.roles[0].accepts(record, edges));
        subjects.find_map(|(at, record)| {
            let message = record.rows().into_iter().find_map(|row| search.violation(at, row))?;
            let site = Site::named(self.name.clone()).in_any_service();
            let symptom =
                Symptom::at(site, FindingKind::Inconsistency, self.severity, record.exchange, message);
            Some(Symptom { service: record.service, status: record.status, ..symptom })
        })
    }
}

impl Role {
    fn accepts(&self, record: &Record, edges: &EdgeTable) -> bool {
        (self.includes_rejections || succeeded(record.status)) && self.records.selects(record, edges)
    }
}

/// The records that have been chosen so far, by role.
type Selection<'a> = Vec<Vec<Row<'a>>>;

struct Search<'a> {
    rule: &'a Rule,
    records: &'a [Record<'a>],
    edges: &'a EdgeTable,
    tries: Cell<usize>,
}

impl<'a> Search<'a> {
    /// Describes how the record at this position violates the rule, if it does.
    fn violation(&self, at: usize, subject: Row<'a>) -> Option<String> {
        let mut selection = vec![vec![subject]];
        if !self.joins(&selection) || !self.complete(at, &mut selection) {
            return None;
        }
        let lookup = |field: &Field| self.values(field, &selection);
        if !self.rule.when.iter().all(|condition| condition.evaluate(&lookup).contains(&true)) {
            return None;
        }
        let violated =
            self.rule.check.iter().find(|condition| condition.evaluate(&lookup).contains(&false))?;
        let values = violated.fields().into_iter().map(|field| {
            let values: Vec<String> =
                lookup(field).iter().flatten().take(SHOWN_VALUES).map(Operand::to_string).collect();
            let values = if values.is_empty() { "nothing".into() } else { values.join(", ") };
            format!("{} is {values}", field.source)
        });
        let mut message = format!("{}: {}", self.rule.name, values.collect::<Vec<_>>().join(" and "));
        message += &format!("\nexpected {}", violated.source);
        for (role, rows) in self.rule.roles.iter().zip(&selection) {
            for Row { record, .. } in rows.iter().take(SHOWN_VALUES) {
                let operation = if record.is_statement() {
                    without_literals(&record.operation)
                } else {
                    record.operation.to_string()
                };
                let service = record.service.map(|service| format!(", in {}", self.edges.name(service)));
                let (step, service) = (record.step + 1, service.unwrap_or_default());
                message += &format!("\n{}: {operation} (step {step}{service})", role.name);
            }
        }
        Some(message)
    }

    /// Chooses records for the remaining roles. Returns whether records that join were found for all of them.
    fn complete(&self, subject: usize, selection: &mut Selection<'a>) -> bool {
        let Some(role) = self.rule.roles.get(selection.len()) else { return true };
        let step = self.records[subject].step;
        let in_scope = |record: &&Record| {
            record.step == step || record.step < step && self.rule.within == Within::Sequence
        };
        // Try the nearest first: backwards from the subject, then the rest of its step, then earlier steps. `all` may
        // include the subject.
        let (before, after) = self.records.split_at(subject);
        let (same_step, earlier): (Vec<_>, Vec<_>) =
            before.iter().rev().partition(|record| record.step == step);
        let nearest =
            same_step.into_iter().chain(after.iter().skip(usize::from(!role.is_collection))).chain(earlier);
        let candidates = nearest.filter(in_scope).filter(|record| role.accepts(record, self.edges));

        let mut collected: Vec<Row> = Vec::new();
        for row in candidates.flat_map(Record::rows) {
            selection.push(vec![row]);
            let joins = self.joins(selection);
            if joins && !role.is_collection && self.complete(subject, selection) {
                return true;
            }
            selection.pop();
            if joins
                && role.is_collection
                && !collected.iter().any(|other| is_repeated(row.record, other.record))
            {
                collected.push(row);
            }
        }
        // A sum over only some of the records would look like a violation.
        let has_all = role.is_collection
            && self.tries.get() < MAX_TRIES
            && !collected.iter().any(|row| row.record.may_be_truncated())
            && self.records.iter().filter(in_scope).all(|record| record.exchange.trace.is_complete());
        selection.push(collected);
        let is_complete = has_all && self.complete(subject, selection);
        if !is_complete {
            selection.pop();
        }
        is_complete
    }

    /// Returns whether the most recently chosen record joins the earlier ones.
    fn joins(&self, selection: &Selection) -> bool {
        self.tries.set(self.tries.get() + 1);
        let is_decidable = |condition: &&Condition| {
            condition.fields().iter().map(|field| field.role).max().unwrap_or(0) + 1 == selection.len()
        };
        let holds = |condition: &Condition| {
            condition.evaluate(&|field| self.values(field, selection)).contains(&true)
        };
        self.tries.get() < MAX_TRIES && self.rule.join.iter().filter(is_decidable).all(holds)
    }

    fn values(&self, field: &Field, selection: &Selection) -> Option<Vec<Operand>> {
        let mut values = Vec::new();
        for row in &selection[field.role] {
            let tree = match &field.part {
                FieldSource::Request => row.record.request().clone(),
                FieldSource::Response => row.response().clone(),
                FieldSource::Query => row.record.query(),
                FieldSource::Status => Value::Integer(row.record.status.into()),
                FieldSource::Segment(name) => {
                    let segment =
                        self.rule.roles[field.role].records.operation.capture(name, &row.record.operation)?;
                    Value::text(percent_encoding::percent_decode(segment).collect::<Vec<u8>>())
                }
            };
            let found = field.path.values(&tree);
            // The sum of an empty list is 0, but the sum of a missing list is unknown.
            let list = || {
                TreePath(field.path.0.iter().take_while(|hop| **hop != PathStep::Every).cloned().collect())
            };
            if found.is_empty()
                && !matches!(&list().values(&tree)[..], [Value::List(items)] if items.is_empty())
            {
                return None;
            }
            values.extend(found.iter().map(Operand::of));
        }
        Some(values)
    }
}

/// Returns whether a record duplicates another: rows that were read again later, or a call that was forwarded.
fn is_repeated(record: &Record, other: &Record) -> bool {
    if record.is_statement() {
        !std::ptr::eq(record, other) && matches!(record.response(), Value::List(rows) if !rows.is_empty())
    } else {
        record.step == other.step
            && (record.service != other.service || other.call == ROOT_CALL || record.call == ROOT_CALL)
    }
}
