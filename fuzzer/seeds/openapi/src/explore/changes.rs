//! Generates the plans to try after a rejection. Each differs from the rejected plan in one respect.

use spanfuzz_api::{Effect, Evidence, Place as ValuePlace, ResourceId};

use super::build::{Draft, part_of};
use super::keys;
use super::plan::{CallId, Plan, Source};
use super::rejection::Rejection;
use super::sources::{GOOD, Ranked, Sources};
use crate::description::Place;
use crate::sample::{Field, Fill, Freshness, Override, Recipe};

/// The maximum number of fields in a request for which sources are searched.
const MAX_FIELDS: usize = 24;
/// The same limit for the fields that a rejection names.
const MAX_NAMED: usize = 4;
/// The maximum number of changes of one kind.
const MAX_OF_A_KIND: usize = 64;
/// The maximum number of writes tried as a preceding step, and the maximum number of them in one plan.
const MAX_EARLIER_WRITES: usize = 12;
const MAX_AFTER: usize = 3;

/// Interleaves lists of plans. Each list starts at the turn `start` and then gets one turn in `every`.
#[derive(Default)]
struct Turns(Vec<(usize, Plan)>);

impl Turns {
    fn add(&mut self, start: usize, every: usize, plans: impl IntoIterator<Item = Plan>) {
        let plans = plans.into_iter().take(MAX_OF_A_KIND).enumerate();
        self.0.extend(plans.map(|(position, plan)| (start + position * every, plan)));
    }

    fn in_order(mut self) -> Vec<Plan> {
        self.0.sort_by_key(|(turn, _)| *turn);
        self.0.into_iter().map(|(_, plan)| plan).collect()
    }
}

/// Returns the plans to try next, most promising first. `rejection` is `None` if the request was withheld or got no
/// response.
pub fn after(sources: &Sources, plan: &Plan, draft: &Draft, rejection: Option<&Rejection>) -> Vec<Plan> {
    let endpoint = sources.own();
    let fields: Vec<Field> =
        draft.fields.iter().filter(|field| !sources.is_in_key(&field.slot)).cloned().collect();
    let mut turns = Turns::default();
    let Some(rejection) = rejection else {
        // The cause may be one optional field, or the addressed object.
        turns.add(0, 1, [plan.with_fill(Fill::Minimal)]);
        if let Some(resource) = endpoint.resource() {
            turns.add(1, 1, other_keys(sources, plan, draft, resource));
        }
        turns.add(4, 4, without_one_field(plan, &fields).take(8));
        return turns.in_order();
    };

    let is_about_objects = rejection.is_about_objects();
    let recipes = rejection.next_recipes(&plan.recipe, &fields, !endpoint.described.bodies.is_empty());
    // Treat a field that an earlier rejection asked for as required.
    let mut needed = fields.clone();
    for field in &mut needed {
        field.required |=
            plan.recipe.overrides.get(&field.slot).is_some_and(|choice| *choice != Override::Omit);
    }
    let ranked = ranked_sources(sources, plan, &needed);
    let named = rejection.named(&fields).into_iter().filter(|field| field.may_name_object).take(MAX_NAMED);
    let named: Vec<_> =
        named.map(|field| (field, sources.for_rejected_field(plan, field, &rejection.message()))).collect();

    if let Some(resource) = endpoint.resource() {
        let is_unbound = sources.supply.default_key(resource).is_none();
        let (start, every) = match (is_unbound, is_about_objects) {
            (true, true) => (0, 1),
            (true, false) => (3, 3),
            (false, true) => (4, 4),
            (false, false) => (12, 8),
        };
        turns.add(start, every, other_keys(sources, plan, draft, resource));
    }
    let (start, every) = if is_about_objects { (1, 3) } else { (5, 4) };
    turns.add(start, every, after_one_write(sources, plan, &fields));
    turns.add(start + 2, every, other_known_objects(sources, plan));
    turns.add(0, 1, recipes.into_iter().map(|recipe| plan.with_recipe(recipe)));
    turns.add(0, 1, [sources.with_likely_bindings(plan, &draft.fields)]);
    turns.add(1, 2, with_one_binding(sources, plan, &named));
    turns.add(2, 2, with_several_bindings(sources, plan, &ranked));
    turns.add(1, 4, other_fills(plan));
    turns.add(3, 2, other_forms(plan, draft, endpoint.described.bodies.len()));
    turns.add(4, 1, without_one_field(plan, &fields));
    turns.add(6, 1, with_one_binding(sources, plan, &ranked));
    turns.add(8, 2, with_one_more_field(plan, &fields));
    turns.add(16, 2, with_one_other_value(sources, plan, &fields));
    turns.in_order()
}

/// Returns the fields that may identify an object, each with its ranked sources. Required fields come first, and
/// absent ones last.
fn ranked_sources<'f>(sources: &Sources, plan: &Plan, fields: &'f [Field]) -> Vec<(&'f Field, Vec<Ranked>)> {
    let mut open: Vec<&Field> = fields.iter().filter(|field| field.may_name_object).collect();
    open.sort_by_key(|field| (!field.required, field.value.is_none()));
    open.into_iter().take(MAX_FIELDS).map(|field| (field, sources.for_field(plan, field))).collect()
}

fn other_keys(sources: &Sources, plan: &Plan, draft: &Draft, resource: ResourceId) -> Vec<Plan> {
    // If the object has a confirmed key, an operation below that object must be failing for another reason.
    let is_confirmed =
        sources.supply.default_key(resource).is_some_and(|default| default.evidence == Evidence::Confirmed);
    if is_confirmed && !sources.own().operation.ends_in_variable() && sources.supply.has_own_key(resource) {
        return Vec::new();
    }
    let current = sources.key_of(plan, resource);
    let others = keys::candidates(sources, resource, &draft.fields).into_iter();
    others.filter(|key| Some(key) != current).map(|key| plan.with_key(resource, key)).collect()
}

/// Returns plans that use another known object for one resource in the path, innermost resource first. An example is
/// an organisation's repository instead of the user's.
pub fn other_known_objects(sources: &Sources, plan: &Plan) -> Vec<Plan> {
    let mut ranked = Vec::new();
    for &resource in sources.own().resources.iter().rev() {
        let current = sources.key_of(plan, resource);
        let others = sources.supply.keys[resource].iter().filter(|known| Some(&known.key) != current);
        ranked.extend(others.map(|known| plan.with_key(resource, known.key.clone())).enumerate());
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, plan)| plan).collect()
}

/// Returns the writes that may put the operation's objects into the state that it needs, most similar path first.
pub fn earlier_writes(sources: &Sources, plan: &Plan) -> Vec<CallId> {
    let (graph, supply, own) = (sources.graph, sources.supply, sources.own());
    let path = |endpoint: usize| {
        let segments = graph.endpoints[endpoint].operation.path().split('/');
        segments.map(|it| if it.contains('{') { "{}" } else { it })
    };
    let shared = |call: &CallId| {
        let (other, own) = (path(supply.calls[*call].endpoint), path(sources.endpoint));
        other.zip(own).take_while(|(one, other)| one == other).count()
    };
    let is_useful = |call: &CallId| {
        let (endpoint, in_path) = (supply.calls[*call].endpoint, sources.in_path(plan));
        endpoint != sources.endpoint
            && graph.endpoints[endpoint].operation.effect != Effect::Delete
            && !plan.after.contains(call)
            && in_path.iter().all(|id| id.call != *call)
            && (own.resource().is_some() || shared(call) + 1 >= path(sources.endpoint).count())
    };
    let mut scopes: Vec<_> = own.resources.iter().rev().take(2).copied().map(Some).collect();
    if scopes.is_empty() {
        scopes.push(None);
    }
    let mut writes: Vec<CallId> =
        scopes.into_iter().flat_map(|scope| supply.writes_to(scope)).copied().filter(is_useful).collect();
    writes.sort_by_key(|call| (std::cmp::Reverse(shared(call)), path(supply.calls[*call].endpoint).count()));
    writes.truncate(MAX_EARLIER_WRITES);
    writes
}

/// Returns plans with one more preceding write. A request that undoes a write usually repeats its fields, so that
/// variant comes first.
fn after_one_write(sources: &Sources, plan: &Plan, fields: &[Field]) -> Vec<Plan> {
    if plan.after.len() >= MAX_AFTER {
        return Vec::new();
    }
    let mut plans = Vec::new();
    for call in earlier_writes(sources, plan) {
        let mut after = plan.clone();
        after.after.push(call);
        let mut repeating = after.clone();
        for field in fields {
            let Some(part) = part_of(field.slot.place) else { continue };
            let place = ValuePlace::Request(part, field.slot.name.clone());
            if let Some(output_id) = sources.supply.output_at(call, &place) {
                repeating = repeating.with_binding(&field.slot, Source::Call(output_id));
            }
        }
        if repeating != after {
            plans.push(repeating);
        }
        plans.push(after);
    }
    plans
}

/// Returns plans that bind one field to one source, best score first. If the source is an object in the path, a
/// second object of the same type is tried too.
fn with_one_binding(sources: &Sources, plan: &Plan, ranked: &[(&Field, Vec<Ranked>)]) -> Vec<Plan> {
    let in_path = sources.in_path(plan);
    let mut scored = Vec::new();
    for (field, outputs) in ranked {
        let bonus = match (field.required, &field.value) {
            (true, _) => 30,
            (false, Some(_)) => 10,
            (false, None) => 0,
        };
        for (rank, ranked) in outputs.iter().enumerate() {
            let score = ranked.score + bonus - 4 * rank as i32;
            scored.push((score, &field.slot, sources.unshared(plan, &field.slot, ranked.output_id)));
            if in_path.contains(&ranked.output_id) && sources.supply.is_new(ranked.output_id) {
                scored.push((score - 1, &field.slot, Source::SecondCall(ranked.output_id)));
            }
        }
        if field.value.is_some() {
            scored.push((bonus + 40, &field.slot, Source::New));
        }
    }
    scored.sort_by_key(|(score, ..)| -score);
    scored.into_iter().take(MAX_OF_A_KIND).map(|(_, slot, source)| plan.with_binding(slot, source)).collect()
}

/// Returns plans that bind several fields at once: all fields with a good source, and then each pair of them. A
/// service may reject two unknown references with the same response, so that no single change shows progress.
fn with_several_bindings(sources: &Sources, plan: &Plan, ranked: &[(&Field, Vec<Ranked>)]) -> Vec<Plan> {
    const MAX_PAIRED: usize = 5;
    let mut good: Vec<(&Field, Ranked)> = Vec::new();
    for (field, outputs) in ranked {
        let is_own_name =
            field.value.as_ref().is_some_and(spanfuzz_api::request::holds_fresh_value) && field.required;
        if !is_own_name
            && let Some(best) = outputs.first()
            && best.score >= GOOD
        {
            good.push((*field, *best));
        }
    }
    good.sort_by_key(|(field, best)| (!field.required, -best.score));

    let bound = |start: Plan, fields: &[(&Field, Ranked)]| {
        fields.iter().fold(start, |plan, (field, best)| {
            let source = sources.unshared(&plan, &field.slot, best.output_id);
            plan.with_binding(&field.slot, source)
        })
    };
    let required = good.iter().take_while(|(field, _)| field.required).count();
    let minimal = bound(plan.with_fill(Fill::Minimal), &good[..required]);
    let mut plans = vec![minimal.clone(), bound(plan.clone(), &good)];
    let optional = &good[required..good.len().min(required + MAX_PAIRED)];
    for second in 1..optional.len() {
        for first in 0..second {
            plans.push(bound(bound(plan.clone(), &good[..required]), &[optional[first], optional[second]]));
            plans.push(bound(minimal.clone(), &[optional[first], optional[second]]));
        }
    }
    plans
}

fn other_fills(plan: &Plan) -> Vec<Plan> {
    let (minimal, full) = (plan.with_fill(Fill::Minimal), plan.with_fill(Fill::Full));
    let as_given = Recipe { freshness: Freshness::Nothing, ..full.recipe.clone() };
    let made_up = Recipe { without_examples: true, ..minimal.recipe.clone() };
    vec![minimal, full, plan.with_recipe(as_given), plan.with_recipe(made_up), plan.with_fill(Fill::All)]
}

/// Returns plans with the other arms of unions and enums, and with the other media types.
pub fn other_forms(plan: &Plan, draft: &Draft, bodies: usize) -> Vec<Plan> {
    let arms = (0..draft.arms).map(|arm| Recipe { arm, ..plan.recipe.clone() });
    let bodies = (0..bodies).map(|body| Recipe { body, ..plan.recipe.clone() });
    let others = arms.chain(bodies).filter(|recipe| *recipe != plan.recipe);
    others.map(|recipe| plan.with_recipe(recipe)).collect()
}

fn without_one_field<'a>(plan: &'a Plan, fields: &'a [Field]) -> impl Iterator<Item = Plan> {
    let optional = fields.iter().filter(|field| !field.required && field.value.is_some());
    optional.map(|field| plan.with_override(&field.slot, Override::Omit))
}

fn with_one_more_field<'a>(plan: &'a Plan, fields: &'a [Field]) -> impl Iterator<Item = Plan> {
    let absent = fields.iter().filter(|field| field.value.is_none() && field.slot.place != Place::Header);
    absent.map(|field| plan.with_override(&field.slot, Override::Nth(0)))
}

fn with_one_other_value(sources: &Sources, plan: &Plan, fields: &[Field]) -> Vec<Plan> {
    const MAX_VALUES: usize = 16;
    let operation = &sources.own().operation.name;
    let mut plans = Vec::new();
    for nth in 1..MAX_VALUES {
        for field in fields.iter().filter(|field| field.value.is_some()) {
            let stated = sources.model.corrections().field_entry(operation, &field.slot.name);
            if nth < stated.map_or(field.values, |entry| entry.values.len()) && plans.len() < MAX_OF_A_KIND {
                plans.push(plan.with_override(&field.slot, Override::Nth(nth)));
            }
        }
    }
    plans
}
