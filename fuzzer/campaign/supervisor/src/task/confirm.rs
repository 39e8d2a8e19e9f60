//! Checks that a fault comes again, and makes its sequence as small as a fresh instance allows.

use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, Step, Value};
use spanfuzz_mutate::{Site, pilot, sites};
use spanfuzz_observation::{Exchange, Observation};
use spanfuzz_oracle::Fault;

use super::{Lab, minimise};

const ATTEMPTS: usize = 3;

/// A hang may itself engage the brake, which voids its run. So many such runs do not count as attempts.
const INTERRUPTIONS: usize = 3;

/// The runs that values may take to minimise, and the same where each run takes seconds.
const MAX_RUNS: usize = 150;
const MAX_SLOW_RUNS: usize = 6;

/// The sequence up to the failing step, and a run of it that `shows` the fault. Nothing if none did.
pub async fn confirm(
    system: &impl Execute,
    mut sequence: Sequence,
    fault: &Fault,
    shows: impl Fn(&Observation) -> bool,
) -> Option<(Sequence, Observation)> {
    sequence.steps.truncate(sequence.steps.iter().position(|step| step.id == fault.step)? + 1);
    let (may_be_overload, mut attempts) = (fault.may_be_overload(), 0);
    for _ in 0..ATTEMPTS + INTERRUPTIONS {
        let run = match may_be_overload {
            true => system.execute_alone(&sequence).await,
            false => system.execute(&sequence).await,
        };
        if run.cut_short && run.exchanges.iter().any(Exchange::timed_out) {
            continue;
        }
        attempts += 1;
        // Other clients may still be loading the service, so what may be overload must show every time.
        let has_shown = shows(&run);
        if has_shown != may_be_overload || attempts == ATTEMPTS {
            return has_shown.then_some((sequence, run));
        }
    }
    None
}

/// A smaller sequence that is confirmed too, if there is one. `run` is of the given sequence.
///
/// This instance still holds all that the sequence has ever written, so a run cannot always tell that a write is
/// needless. It can where the write and the failing step act on objects that each run makes anew.
pub async fn reduce(
    system: &impl Execute,
    lab: &Lab,
    (sequence, run): (&Sequence, &Observation),
    fault: &Fault,
    shows: impl Fn(&Observation) -> bool,
) -> Option<(Sequence, Observation)> {
    let failing = sequence.steps.last()?;
    let is_on_own_object = !failing.objects().is_empty();
    // What fails only the second time fails every time here.
    let is_twin = |step: &Step| step.id != failing.id && step.request == failing.request && !step.is_read();
    let is_repeat =
        !is_on_own_object && failing.fresh_values().is_empty() && sequence.steps.iter().any(is_twin);
    let may_go = |step: &Step| {
        if step.id == failing.id || (is_repeat && is_twin(step)) {
            return false;
        }
        let was_refused =
            run.exchange(step.id).is_none_or(|exchange| exchange.status() < 500 && !exchange.succeeded());
        let is_anew = !step.objects().is_empty()
            || !step.fresh_values().is_empty()
            || step.operation.starts_with("POST ");
        let is_beside = is_anew && (is_on_own_object || !failing.is_read()) && !shares_a_name(step, sequence);
        // The configured login can stand in for one whose token is all that is used.
        let logs_in = sequence
            .steps
            .iter()
            .any(|later| later.sources().contains(&step.id) && !later.objects().contains(&step.id));
        step.is_read() || was_refused || is_beside || logs_in
    };
    let short = minimise::steps(system, sequence.clone(), may_go, &shows).await;

    let grammar = || std::cell::Ref::map(lab.knowledge.borrow(), |knowledge| &knowledge.grammar);
    let (last, borrowed) = (short.steps.len() - 1, grammar().borrows(&short));
    let smaller = |node: &Value, site: &Site| match grammar().usual(site.field) {
        _ if is_repeat || (site.step != last && !is_on_own_object) => Vec::new(),
        _ if matches!(node, Value::List(_) | Value::Map(_) | Value::Encoded(_) | Value::Marked(_)) => {
            pilot::smaller(node, false)
        }
        // The seeds' own value reads better than a shorter one, and shows that this field is not the cause.
        Some(usual) if usual == node => Vec::new(),
        usual => usual.cloned().into_iter().chain(pilot::smaller(node, false)).collect(),
    };
    let holds = |trial: &Sequence, run: &Observation| shows(run) && (borrowed || !grammar().borrows(trial));
    let runs = if fault.is_slow() { MAX_SLOW_RUNS } else { MAX_RUNS };
    let small = minimise::values(system, short.clone(), smaller, holds, runs).await;
    // A step may have been needed only for a step or a field that has gone since.
    let small = minimise::steps(system, small, may_go, &shows).await;

    for candidate in [Some(small.clone()), Some(short).filter(|short| *short != small)].into_iter().flatten()
    {
        if candidate != *sequence
            && let Some(confirmed) = confirm(system, candidate, fault, &shows).await
        {
            return Some(confirmed);
        }
    }
    None
}

/// Whether a later step has a value of this one's, by which it may name what this one made. Two steps of one
/// operation have most values in common by their origin.
fn shares_a_name(step: &Step, sequence: &Sequence) -> bool {
    let position = sequence.steps.iter().position(|other| other.id == step.id);
    let texts = sites(sequence).into_iter().filter_map(|site| match site.value(sequence) {
        Value::Text(text) if text.len() >= 3 => Some((site.step, text)),
        _ => None,
    });
    let (own, later): (Vec<_>, Vec<_>) =
        texts.filter(|(at, _)| Some(*at) >= position).partition(|(at, _)| Some(*at) == position);
    later.iter().any(|(at, text)| {
        sequence.steps[*at].operation != step.operation && own.iter().any(|own| own.1 == *text)
    })
}
