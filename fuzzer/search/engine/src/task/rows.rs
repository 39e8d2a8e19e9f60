//! Steers writes toward the rows that SQL queries ask for and do not find. Rows are made only through the API.

use spanfuzz_executor::{Execute, TraceFlags};
use spanfuzz_ir::sql::{Statement, Term};
use spanfuzz_ir::{Codec, Sequence, Value};
use spanfuzz_mutate::{EmptyQuery, Site, Writer, related_steps, sites};
use spanfuzz_observation::{Exchange, Payload};

use super::analysis::{Analysis, QueuedExecutor};
use super::interface::{Created, TaskSetup};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;

const WITH_PAYLOADS: TraceFlags = TraceFlags { comparisons: false, payloads: true };

/// The statements of an operation are looked at in its seeds, and in this many other entries.
const MAX_ENTRIES_PER_OPERATION: u8 = 6;

pub fn create(setup: &TaskSetup) -> Created {
    if !setup.has_agents {
        return Ok(None);
    }
    Analysis::create(setup, steer)
}

async fn steer(executor: &QueuedExecutor, context: &TaskContext, entry: &CorpusEntry) -> Option<()> {
    let sequence = &entry.sequence;
    let last = &sequence.steps.last()?.operation;
    if !entry.origin.is_seed
        && (entry.new_edges == 0 || !context.try_attempt(("rows", last), MAX_ENTRIES_PER_OPERATION))
    {
        return None;
    }
    let run = executor.execute_with_flags(sequence, WITH_PAYLOADS).await;
    for (position, step) in sequence.steps.iter().enumerate() {
        let Some(exchange) = run.exchange(step.id) else { continue };
        let mut stores_something_new = false;
        for (payload, statement) in statements(exchange) {
            if !statement.is_query {
                stores_something_new |= exchange.succeeded()
                    && context.try_attempt(("writer", &step.operation, &statement.tables), 1);
            } else if payload.response.bytes == b"[]"
                && context.try_attempt(("empty query", &step.operation, &payload.operation), 1)
            {
                let mut excerpt = related_steps(sequence, position);
                excerpt.sequence.steps.truncate(excerpt.position + 1);
                add_query(context, excerpt.sequence, exchange, statement);
            }
        }
        if stores_something_new {
            learn_columns(executor, context, sequence.slice(position), exchange).await;
        }
    }
    let mutants = context.knowledge.borrow_mut().tables.take_mutants(&mut context.rng.borrow_mut());
    executor.run_all(mutants).await;
    Some(())
}

fn statements(exchange: &Exchange) -> impl Iterator<Item = (&Payload, Statement)> {
    let payloads = exchange.trace.spans.iter().flat_map(|span| &span.payloads);
    payloads.filter(|payload| payload.protocol == "sql").filter_map(|payload| {
        let parameters = Codec::Json.decode(&payload.request.bytes)?;
        Some((payload, Statement::read(&payload.operation, parameters.as_items())?))
    })
}

/// The sites of the last step whose value, as it was sent, is this one.
fn sources(sequence: &Sequence, exchange: &Exchange, value: &Value) -> Vec<Site> {
    let is_source = |site: &Site| {
        let sent = exchange.bound.at(&site.path).filter(|_| site.step + 1 == sequence.steps.len());
        sent.is_some_and(|sent| !sent.bytes().is_empty() && sent.bytes().eq_ignore_ascii_case(&value.bytes()))
    };
    sites(sequence).into_iter().filter(is_source).collect()
}

fn add_query(context: &TaskContext, sequence: Sequence, exchange: &Exchange, mut statement: Statement) {
    let may_use_any = context.knowledge.borrow().may_roam;
    statement.terms.retain_mut(|Term { value, .. }| {
        if let Some(site) = sources(&sequence, exchange, value).first() {
            // A fresh value or a reference differs in the next run, so its mark is what the write needs.
            *value = site.value(&sequence).clone();
            return true;
        }
        // Any other text that is no constant may be somebody's data.
        let bytes = value.bytes();
        !matches!(value, Value::Text(_))
            || context.redactor.is_public(&bytes)
            || (may_use_any && context.redactor.learn_operand(&bytes))
    });
    if !statement.terms.is_empty() {
        context.knowledge.borrow_mut().tables.add_query(EmptyQuery { sequence, statement });
    }
}

/// Finds the fields of the last step that its statements store. Fields with equal values are first made to differ.
async fn learn_columns(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: Sequence,
    exchange: &Exchange,
) {
    let mut distinct = sequence.clone();
    let writes = |exchange| {
        statements(exchange).map(|(_, statement)| statement).filter(|it| !it.is_query).collect::<Vec<_>>()
    };
    for term in writes(exchange).iter().flat_map(|statement| &statement.terms) {
        for (offset, site) in (0..).zip(sources(&sequence, exchange, &term.value)).skip(1) {
            match site.value(&sequence) {
                Value::Integer(number) => {
                    site.put(&mut distinct, Value::Integer(number.saturating_add(offset)))
                }
                Value::Text(text) => {
                    site.put(&mut distinct, Value::text(format!("{text}{offset}").as_bytes()))
                }
                _ => {}
            }
        }
    }
    let run = if distinct == sequence {
        None
    } else {
        Some(executor.execute_with_flags(&distinct, WITH_PAYLOADS).await)
    };
    let accepted = run.as_ref().and_then(|run| run.exchange(exchange.step.id)).filter(|it| it.succeeded());
    let (sequence, exchange) = accepted.map_or((&sequence, exchange), |exchange| (&distinct, exchange));

    for Statement { tables, terms, .. } in writes(exchange) {
        let of_term = |term: &Term| {
            sources(sequence, exchange, &term.value)
                .into_iter()
                .map(|site| (term.column.clone(), site.field))
                .collect::<Vec<_>>()
        };
        let writer = Writer { sequence: sequence.clone(), columns: terms.iter().flat_map(of_term).collect() };
        if let Some(table) = tables.first() {
            context.knowledge.borrow_mut().tables.add_writer(table, writer);
        }
    }
}
