//! Tries, once in each place, the fields and the words that the services have names for and an entry lacks.

use futures_util::future::join_all;
use spanfuzz_executor::TraceFlags;
use spanfuzz_ir::{Sequence, Value};
use spanfuzz_mutate::unseen::{self, Absent};
use spanfuzz_mutate::{Mutant, Site, around, sites};

use super::sonar::{LISTEN, since, sound};
use super::{Lab, Trials};

/// Of one text.
const MAX_SIBLINGS: usize = 96;

pub async fn try_unseen(trials: &impl Trials, lab: &Lab, sequence: &Sequence, position: usize) {
    let (seed, position) = with_next(sequence, position);
    let sites = sites(&seed).into_iter().filter(|site| site.step == position);
    join_all(sites.map(async |site| {
        let (absent, siblings) = untried(lab, site.value(&seed), &site);
        let fields = join_all(absent.into_iter().map(|absent| try_field(trials, lab, &seed, &site, absent)));
        tokio::join!(
            fields,
            trials.try_all(siblings.into_iter().map(|text| Mutant::with(&seed, &site, text)))
        );
    }))
    .await;
}

/// The steps that bear on one, and the next in any case: what a write stores may only be used under another path.
fn with_next(sequence: &Sequence, position: usize) -> (Sequence, usize) {
    let own = &sequence.steps[position];
    let next = sequence.steps.get(position + 1).filter(|_| !own.is_read());
    let short = sequence
        .with_needs(around(sequence, position).0.steps.iter().chain(next).map(|step| step.id).collect());
    let position = short.steps.iter().position(|step| step.id == own.id).unwrap_or_default();
    (short, position)
}

fn untried(lab: &Lab, node: &Value, site: &Site) -> (Vec<Absent>, Vec<Value>) {
    let knowledge = lab.knowledge.borrow();
    let mut absent = unseen::absent(node, site, &knowledge);
    // The pilot tries what a schema lists.
    let is_listed =
        |field: &Absent| site.hint.iter().flat_map(|hint| &hint.absent).any(|it| it.0 == field.key);
    absent.retain(|field| !is_listed(field) && lab.is_new(("field", site.field, &field.key), 1));
    let words = unseen::words(node, &knowledge)
        .into_iter()
        .filter(|word| lab.is_new(("word", site.field, word.set), 1));
    (absent, words.flat_map(|word| word.siblings().collect::<Vec<_>>()).take(MAX_SIBLINGS).collect())
}

/// Until a value is accepted. A plain one mostly opens no edge by itself, so sonar hears what it is compared with.
async fn try_field(
    trials: &impl Trials,
    lab: &Lab,
    seed: &Sequence,
    site: &Site,
    Absent { key, values }: Absent,
) {
    let (map, step) = (site.value(seed), seed.steps[site.step].id);
    for value in values {
        let is_plain = matches!(value, Value::Text(_) | Value::Integer(_));
        let mutant = Mutant::with(seed, site, unseen::with_field(map, &key, value.clone()));
        let fuller = mutant.sequence.clone();
        let run = trials.try_out(mutant, if is_plain { LISTEN } else { TraceFlags::default() }).await;
        let path = [&site.path[..], &[map.children().count() as u32]].concat();
        let own = sites(&fuller).into_iter().find(|own| own.step == site.step && own.path == path);
        if let Some(own) = own.filter(|_| is_plain && !run.cut_short) {
            sound(trials, lab, &fuller, &own, &value, &since(&run, step)).await;
        }
        // Either truth may be the default.
        if run.cut_short || run.exchange(step).is_some_and(|it| it.succeeded()) && value != Value::Bool(true)
        {
            return;
        }
    }
}
