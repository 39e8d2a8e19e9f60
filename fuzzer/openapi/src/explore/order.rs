//! Which operations are tried together. One waits for those that may make what it needs.

use std::collections::HashMap;

use super::draft::Call;
use super::supply::link_heading;
use crate::description::Place;
use crate::sample::{Fill, Recipe};

/// After this many waves, nothing waits any more.
const MAX_WAVES: usize = 32;

/// What an operation may give, and what it would rather have, by heading.
struct Trade {
    gives: Vec<String>,
    wants: Vec<String>,
    /// Where operations wait for each other, the least of these goes first.
    rank: (bool, usize, bool),
}

impl Trade {
    fn of(call: &Call) -> Self {
        let (subject, method) = (&call.subject, &*call.operation.method);
        let made = subject.nouns.iter().chain([&subject.collection]).filter(|_| call.is_create()).cloned();
        let put = (method == "PUT" && call.may_put()).then(|| subject.collection.clone());
        let listed = call.is_list().then(|| format!("?{}", subject.collection));
        let linked = call.operation.links.iter().map(|link| link_heading(link.operation));
        let mut wants: Vec<String> = call.listed().map(String::from).collect();
        for need in call.needs(&Recipe::filled(Fill::Full)).iter().filter(|need| !call.is_own(need)) {
            wants.extend(need.headings());
            let in_path =
                need.meaning.collection.iter().filter(|_| need.slot.place == Place::Path && put.is_none());
            wants.extend(in_path.map(|collection| format!("?{collection}")));
        }
        let variables = call.operation.parameters.iter().filter(|it| it.place == Place::Path).count();
        let gives = made.chain(put).chain(listed).chain(linked).collect();
        Self { gives, wants, rank: (method == "DELETE", variables, !call.is_create()) }
    }
}

/// The operations' numbers. Deletes come last, since they may take what others have only looked up.
pub fn waves(calls: &[Call]) -> Vec<Vec<usize>> {
    let trades: Vec<Trade> = calls.iter().map(Trade::of).collect();
    let (mut waiting, deletes): (Vec<usize>, Vec<usize>) =
        (0..calls.len()).partition(|&it| !trades[it].rank.0);
    let mut waves = Vec::new();
    while !waiting.is_empty() && waves.len() < MAX_WAVES {
        let mut coming: HashMap<&String, usize> = HashMap::new();
        waiting
            .iter()
            .flat_map(|&it| &trades[it].gives)
            .for_each(|heading| *coming.entry(heading).or_default() += 1);
        let is_free = |number: &usize| {
            let Trade { gives, wants, .. } = &trades[*number];
            let own = |heading| gives.iter().filter(|given| *given == heading).count();
            wants.iter().all(|heading| coming.get(heading).is_none_or(|count| *count == own(heading)))
        };
        let (mut wave, mut rest): (Vec<usize>, Vec<usize>) = waiting.iter().partition(|it| is_free(it));
        if wave.is_empty() {
            let least = rest.iter().map(|&it| trades[it].rank).min();
            (wave, rest) = rest.iter().partition(|&&it| Some(trades[it].rank) == least);
        }
        waves.push(wave);
        waiting = rest;
    }
    waves.extend([waiting, deletes]);
    waves
}
