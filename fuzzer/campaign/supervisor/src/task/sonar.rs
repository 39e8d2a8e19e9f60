//! Reads what the services compare, and sends what would make each comparison come out otherwise.

use ahash::AHashSet;
use futures_util::future::join_all;
use spanfuzz_executor::TraceFlags;
use spanfuzz_ir::{Mark, Sequence, StepId, Value};
use spanfuzz_mutate::sonar::{Guess, nudged, solve, substitute};
use spanfuzz_mutate::{Mutant, Site, sites};
use spanfuzz_observation::{Comparison, Exchange, Observation};

use super::lab::excerpt;
use super::unseen::try_unseen;
use super::{Lab, Subject, Trials};

pub const LISTEN: TraceFlags = TraceFlags { comparisons: true, payloads: false };

/// How often one value is tried for one comparison. The second time, other values stand beside it.
const REPEATS: u8 = 2;

/// Of one step.
const MAX_SITES: usize = 128;

pub async fn sonar(trials: &impl Trials, lab: &Lab, Subject { sequence, .. }: &Subject) -> Option<()> {
    let run = Some(trials.execute_asking(sequence, LISTEN).await).filter(|run| !run.cut_short)?;
    let has_news = |exchange: &Exchange| {
        let places: AHashSet<u64> =
            comparisons(std::slice::from_ref(exchange)).iter().map(|it| it.site).collect();
        places.iter().filter(|place| lab.is_new(("sonar", &exchange.step.operation, place), 1)).count() > 0
    };
    let news: Vec<StepId> =
        run.exchanges.iter().filter(|exchange| has_news(exchange)).map(|exchange| exchange.step.id).collect();
    let last_news = sequence.steps.iter().rposition(|step| news.contains(&step.id));

    // What one step stores, a later one may compare.
    let mut positions = AHashSet::new();
    for site in sites(sequence) {
        let step = &sequence.steps[site.step];
        let may_matter = news.contains(&step.id) || (!step.is_read() && Some(site.step) < last_news);
        if lab.is_new(("sonar", site.field), 1) || may_matter {
            positions.insert(site.step);
        }
    }
    let soundings = positions.into_iter().map(|position| sound_step(trials, lab, sequence, position, &run));
    // A step that is refused mostly is so whatever is added to it.
    let was_accepted = |at: &usize| run.exchange(sequence.steps[*at].id).is_some_and(Exchange::succeeded);
    let additions =
        (0..sequence.steps.len()).filter(was_accepted).map(|at| try_unseen(trials, lab, sequence, at));
    tokio::join!(join_all(soundings), join_all(additions));
    Some(())
}

async fn sound_step(
    trials: &impl Trials,
    lab: &Lab,
    sequence: &Sequence,
    position: usize,
    run: &Observation,
) -> Option<()> {
    let (seed, position) = excerpt(trials, sequence, position, run).await?;
    let (id, run) = (seed.steps[position].id, trials.execute_asking(&seed, LISTEN).await);
    let (bound, plain) = (&run.exchange(id)?.bound, since(&run, id));
    let sites: Vec<Site> =
        sites(&seed).into_iter().filter(|site| site.step == position).take(MAX_SITES).collect();
    let sent = |site: &Site| match site.value(&seed) {
        Value::Marked(marked) if marked.mark == Mark::Fresh => bound.at(&site.path),
        Value::Marked(_) => None,
        // What stands under a fresh mark is not what was sent.
        node => bound.at(&site.path).map(|_| node),
    };
    join_all(sites.iter().filter_map(|site| Some(sound(trials, lab, &seed, site, sent(site)?, &plain))))
        .await;
    Some(())
}

pub async fn sound(
    trials: &impl Trials,
    lab: &Lab,
    seed: &Sequence,
    site: &Site,
    node: &Value,
    plain: &[Comparison],
) {
    let listen = async |value: &Value| {
        let run =
            trials.try_out(Mutant { word: None, ..Mutant::with(seed, site, value.clone()) }, LISTEN).await;
        since(&run, seed.steps[site.step].id)
    };
    let is_new = |guess: &Guess| lab.is_new((site.field, guess.site, &guess.value), REPEATS);
    let send = async |guess: Guess| {
        drop(trials.try_out(Mutant::with(seed, site, guess.value), TraceFlags::default()).await)
    };

    let mut guesses = substitute(node, plain);
    if let Some(other) = nudged(node) {
        // A value that is none of the known ones is compared with them all.
        let after = listen(&other).await;
        guesses.extend(substitute(&other, &after).into_iter().chain(solve(node, plain, &after)));
    }
    let mut seen = AHashSet::from([node.clone()]);
    guesses.retain(|guess| seen.insert(guess.value.clone()) && is_new(guess));
    let tries = guesses.into_iter().map(async |guess| {
        if guess.is_partial {
            let further = substitute(&guess.value, &listen(&guess.value).await);
            join_all(further.into_iter().filter(is_new).map(&send)).await;
        } else {
            send(guess).await;
        }
    });
    join_all(tries).await;
}

/// The comparisons of a step, and of those after it.
pub fn since(run: &Observation, step: StepId) -> Vec<Comparison> {
    let start = run.exchanges.iter().position(|exchange| exchange.step.id == step);
    comparisons(&run.exchanges[start.unwrap_or(run.exchanges.len())..])
}

/// With sites that are distinct across services.
fn comparisons(exchanges: &[Exchange]) -> Vec<Comparison> {
    let spans = exchanges.iter().flat_map(|exchange| &exchange.trace.spans);
    let all = spans.flat_map(|span| {
        span.comparisons
            .iter()
            .map(|it| Comparison { site: it.site ^ u64::from(span.service.0) << 56, ..it.clone() })
    });
    all.collect()
}
