//! The search for requests that one operation accepts.

use std::collections::{HashSet, VecDeque};

use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::Response;

use super::draft::{Call, Draft, Plan};
use super::refusal::Refusal;
use super::supply::{Source, Supply};
use crate::sample::{Fill, Freshness, Recipe, Slot, Steer};

/// How many tries an operation gets at a time, and how many refusals in a row steer one plan.
const MAX_TRIES: usize = 48;
const MAX_TURNS: usize = 12;

/// Once a plan has succeeded, this many tries look for others.
const FURTHER_TRIES: usize = 16;

/// An operation that keeps failing is taken up this often, when there are new prefixes to try it after.
const MAX_VISITS: usize = 5;

#[derive(Default)]
pub struct Search {
    /// Each plan with the number of refusals that led to it.
    queue: VecDeque<(Plan, usize)>,
    tried: HashSet<Plan>,
    tries_left: usize,
    known_sources: HashSet<Source>,
    pub visits: usize,
    pub has_succeeded: bool,
    /// The first refused sequence, and the one that got furthest.
    first: Option<Sequence>,
    best: Option<(usize, Plan, Sequence)>,
    /// The first sequence that got no answer. The service may have died of it.
    unanswered: Option<Sequence>,
}

impl Search {
    /// Queues what is worth trying now, and says whether anything is.
    pub fn resume(&mut self, call: &Call, supply: &Supply) -> bool {
        if self.has_succeeded || self.visits >= MAX_VISITS {
            return false;
        }
        let best = self.best.as_ref().map(|(_, plan, _)| plan.clone()).unwrap_or_default();
        self.queue.clear();
        for need in call.needs(&best.recipe).iter().filter(|need| !call.is_own(need)) {
            for source in supply.sources(need).into_iter().filter(|source| self.known_sources.insert(*source))
            {
                let plans = [&best, &Plan::filled(Fill::Least)]
                    .map(|it| (it.with_source(&need.slot, Some(source)), 0));
                self.queue.extend(plans);
            }
        }
        if self.visits == 0 {
            let (full, least) = (Recipe::filled(Fill::Full), Recipe::filled(Fill::Least));
            let as_given = Recipe { freshness: Freshness::Nothing, ..full.clone() };
            let made_up = Recipe { without_examples: true, ..least.clone() };
            let bodies = (1..call.operation.bodies.len()).map(|body| Recipe { body, ..least.clone() });
            let recipes =
                [full, least.clone(), as_given, made_up, Recipe::filled(Fill::All)].into_iter().chain(bodies);
            self.queue = recipes.map(|recipe| (Plan::default().with_recipe(recipe), 0)).collect();
        }
        self.tries_left = MAX_TRIES;
        self.visits += usize::from(!self.queue.is_empty());
        !self.queue.is_empty()
    }

    pub fn next(&mut self) -> Option<(Plan, usize)> {
        self.tries_left = self.tries_left.checked_sub(1)?;
        std::iter::from_fn(|| self.queue.pop_front()).find(|(plan, _)| self.tried.insert(plan.clone()))
    }

    /// A request may be withheld, or hang, because of one optional field. So the least one is still tried.
    pub fn got_no_answer(&mut self, plan: &Plan, sequence: Sequence) {
        if self.has_succeeded {
            return self.give_up();
        }
        self.unanswered.get_or_insert(sequence);
        if plan.recipe.fill == Fill::Least {
            return self.give_up();
        }
        self.queue = [(Plan::filled(Fill::Least), 0)].into();
        self.visits = MAX_VISITS;
    }

    /// The sequences that are worth a seed though they did not succeed. Every operation has one at least.
    pub fn leftovers(self, untried: impl FnOnce() -> Sequence) -> Vec<Sequence> {
        let refused = [self.first, self.best.map(|(.., best)| best)].into_iter().flatten();
        let mut sequences: Vec<_> = refused.filter(|_| !self.has_succeeded).chain(self.unanswered).collect();
        sequences.dedup();
        if sequences.is_empty() && !self.has_succeeded {
            sequences.push(untried());
        }
        sequences
    }

    fn give_up(&mut self) {
        (self.tries_left, self.visits) = (0, MAX_VISITS);
    }

    /// `prefix` is what the first success has become, if others can follow it.
    pub fn accepted(
        &mut self,
        call: &Call,
        plan: &Plan,
        draft: &Draft,
        supply: &Supply,
        prefix: Option<usize>,
    ) {
        if std::mem::replace(&mut self.has_succeeded, true) {
            // What is left of this plan's steering is of no more use.
            return self.queue.retain(|(_, turns)| *turns == 0);
        }
        let recipe = &plan.recipe;
        let fills = [Fill::Least, Fill::Full].map(|fill| Recipe { fill, ..recipe.clone() });
        let arms = (0..draft.arms).map(|arm| Recipe { arm, ..recipe.clone() });
        let bodies = (0..call.operation.bodies.len()).map(|body| Recipe { body, ..recipe.clone() });
        let recipes = fills.into_iter().chain(arms).chain(bodies);
        self.queue = recipes.map(|recipe| (plan.with_recipe(recipe), 0)).collect();
        // A create that is given the ID of what it made may update it.
        for need in call.needs(&Recipe::filled(Fill::All)).iter().filter(|it| call.is_own(it)) {
            let own = supply.sources(need).into_iter().find(|source| Some(source.0) == prefix);
            if own.is_some() && need.meaning.by == Some("id") {
                let again = plan.with_recipe(recipe.steered(&need.slot, Steer::Nth(0)));
                self.queue.push_back((again.with_source(&need.slot, own), 0));
            }
        }
        self.tries_left = FURTHER_TRIES;
    }

    pub fn refused(
        &mut self,
        call: &Call,
        (plan, turns): (Plan, usize),
        draft: Draft,
        response: &Response,
        supply: &Supply,
    ) {
        let refusal = Refusal::new(response);
        let steered = refusal.steer(&plan.recipe, &draft.fields, !call.operation.bodies.is_empty());
        let mut soon: Vec<Plan> = steered.into_iter().map(|recipe| plan.with_recipe(recipe)).collect();
        if !self.has_succeeded {
            let (named, mut others) =
                (refusal.named(&draft.fields), call.other_sources(&plan, &draft, supply));
            let is_named = |slot: &Slot| named.iter().any(|field| field.slot == *slot);
            others.sort_by_key(|(slot, _)| !is_named(slot));
            let is_urgent =
                refusal.is_about_objects() || others.first().is_some_and(|(slot, _)| is_named(slot));
            let mut others =
                others.into_iter().map(|(_, plan)| plan).filter(|plan| !self.tried.contains(plan));
            soon.splice(..0, others.by_ref().take(usize::from(is_urgent)));
            let arms = (1..draft.arms).map(|arm| plan.with_recipe(Recipe { arm, ..plan.recipe.clone() }));
            self.queue.extend(others.take(MAX_TRIES).chain(arms).map(|plan| (plan, turns)));
        }
        for plan in soon.into_iter().rev().filter(|_| turns < MAX_TURNS) {
            self.queue.push_front((plan, turns + 1));
        }
        // However far refusals steer the full request, the least one gets its turn.
        if self.tries_left == MAX_TRIES / 2 && self.visits == 1 {
            self.queue.push_front((Plan::filled(Fill::Least), 0));
        }
        if refusal.is_final() {
            self.give_up();
        }
        // A mended value is progress, while another source is only another guess.
        let mended = plan.recipe.steers.len() + plan.recipe.extras.len();
        let progress = mended + if response.status == 404 { 0 } else { MAX_TURNS };
        self.first.get_or_insert_with(|| draft.sequence.clone());
        if self.best.as_ref().is_none_or(|(best, ..)| progress > *best) {
            self.best = Some((progress, plan, draft.sequence));
        }
    }
}
