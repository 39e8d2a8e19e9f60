//! Varies an accepted request: it adds optional fields, and tries other forms and other objects.

use std::collections::VecDeque;

use spanfuzz_ir::Value;

use super::changes::{earlier_writes, other_forms, other_known_objects};
use super::graph::EndpointId;
use super::plan::{Plan, Source};
use super::sources::{GOOD, Sources};
use super::{Attempt, Explorer, RunOptions, Service};
use crate::description::Place;
use crate::sample::{Field, Fill, Override, Slot};
use crate::schema::Kind;

/// The request budgets of one operation for finding accepted optional fields, and for trying other forms.
const MAX_ENRICHING_TRIES: usize = 28;
const MAX_FORMS: usize = 12;
/// The maximum number of seeds kept in addition to the one for each operation.
const MAX_EXTRA_SEEDS: usize = 2000;

/// An optional field, with the ways to fill it in order of preference.
#[derive(Clone)]
struct Addition {
    slot: Slot,
    ways: VecDeque<Way>,
}

#[derive(Clone)]
enum Way {
    Value(usize),
    Bound(Source),
}

impl Addition {
    fn apply(&self, plan: Plan) -> Plan {
        match self.ways.front() {
            Some(Way::Value(nth)) => plan.with_override(&self.slot, Override::Nth(*nth)),
            Some(Way::Bound(source)) => plan.with_binding(&self.slot, source.clone()),
            None => plan,
        }
    }
}

/// Groups the fields that a request lacks, so that each group can be tried at once. Booleans come first, because they
/// can change the meaning of other fields. Plain values come next, and fields that may identify an object last.
fn additions(sources: &Sources, plan: &Plan, fields: &[Field]) -> VecDeque<Vec<Addition>> {
    let mut groups = [Vec::new(), Vec::new(), Vec::new()];
    for field in fields.iter().filter(|field| !field.required && field.slot.place != Place::Header) {
        let slot = field.slot.clone();
        if field.kind == Kind::Boolean && field.value.as_ref().is_none_or(|it| *it.bytes() != *b"true") {
            let ways = [Way::Bound(Source::Constant(Value::Bool(true)))].into();
            groups[0].push(Addition { slot, ways });
        } else if field.value.is_none() && !field.is_read_only {
            let mut ways = VecDeque::from([Way::Value(0)]);
            if field.may_name_object {
                let best =
                    sources.for_field(plan, field).into_iter().filter(|ranked| ranked.score >= GOOD).take(2);
                ways.extend(best.map(|ranked| Way::Bound(Source::Call(ranked.output_id))));
            }
            if plan.bindings.get(&slot) == Some(&Source::Nothing) {
                ways.pop_front();
            }
            if !ways.is_empty() && plan.bindings.get(&slot) != Some(&Source::New) {
                groups[if field.may_name_object { 2 } else { 1 }].push(Addition { slot, ways });
            }
        }
    }
    groups.into_iter().filter(|group| !group.is_empty()).collect()
}

impl<S: Service> Explorer<'_, S> {
    /// Adds as many optional fields to an accepted plan as the service accepts. A rejected group is bisected.
    pub(super) async fn enrich(
        &self,
        endpoint: EndpointId,
        base: &Plan,
        options: RunOptions,
    ) -> Option<(Plan, Attempt<S::Record>)> {
        let fields = self.draft(endpoint, base)?.fields;
        let mut groups = self.with_sources(endpoint, |sources| additions(sources, base, &fields));
        let (mut plan, mut accepted, mut spent) = (base.clone(), None, 0);
        while spent < MAX_ENRICHING_TRIES
            && let Some(mut group) = groups.pop_front()
        {
            let richer = group.iter().fold(plan.clone(), |plan, addition| addition.apply(plan));
            let attempt = self.attempt(endpoint, &richer, options).await;
            spent += attempt.as_ref().map_or(1, |attempt| attempt.cost.div_ceil(2));
            match attempt {
                Some(attempt)
                    if attempt.is_accepted() && attempt.reply().is_some_and(|reply| !reply.is_amended) =>
                {
                    plan = richer;
                    accepted = Some(attempt);
                }
                _ if group.len() > 1 => {
                    groups.push_front(group.split_off(group.len() / 2));
                    groups.push_front(group);
                }
                _ => {
                    group[0].ways.pop_front();
                    if !group[0].ways.is_empty() {
                        groups.push_back(group);
                    }
                }
            }
        }
        Some((self.with_explicit_keys(endpoint, &plan), accepted?))
    }

    /// Tries the variations of an operation that has succeeded. Each that is accepted may become a seed.
    pub(super) async fn try_variations(&self, endpoint: EndpointId, options: RunOptions) {
        self.searches[endpoint].borrow_mut().has_tried_variations = true;
        let Some((mut plan, draft)) = self.searches[endpoint].borrow().success.clone() else { return };
        self.confirm_bindings(endpoint, &plan, &Plan::default(), options).await;

        let own = &self.graph.endpoints[endpoint];
        let mut forms = other_forms(&plan, &draft, own.described.bodies.len());
        forms.push(plan.with_fill(Fill::Full));
        let enriched = self.searches[endpoint].borrow().enriched.clone();
        if let Some(enriched) = enriched {
            // Enrich it again, because its references to other objects may have had no source the first time.
            plan = enriched;
        } else if let Some((minimal, mut attempt)) = self.minimal_accepted(endpoint, &plan, options).await {
            self.keep_extra_seed(&mut attempt);
            plan = minimal;
        }
        if S::IS_LIVE {
            if let Some((richer, attempt)) = self.enrich(endpoint, &plan, options).await {
                self.confirm_bindings(endpoint, &richer, &plan, options).await;
                self.test_repeat(endpoint, richer, attempt).await;
            }
            let states = self.with_sources(endpoint, |sources| other_states(sources, &plan, &draft.fields));
            forms.splice(..0, states);
        }

        let (mut sent, mut spent) = (vec![draft.sequence], 0);
        for form in forms {
            if spent >= MAX_FORMS {
                break;
            }
            let Some(draft) = self.draft(endpoint, &form).filter(|draft| !sent.contains(&draft.sequence))
            else {
                continue;
            };
            sent.push(draft.sequence.clone());
            let Some(mut attempt) = self.send(endpoint, &form, draft, options).await else { break };
            spent += attempt.cost;
            if attempt.is_accepted() {
                self.keep_extra_seed(&mut attempt);
            }
        }
    }

    pub(super) fn keep_extra_seed(&self, attempt: &mut Attempt<S::Record>) {
        // An attempt whose record was taken has already been kept.
        if attempt.record.is_some() && self.extra_seeds.get() < MAX_EXTRA_SEEDS {
            self.extra_seeds.update(|count| count + 1);
            self.keep(attempt);
        }
    }
}

/// Returns plans that run the operation in another state. A read runs after writes that affect its result, and on
/// another object. A create is given the ID of an object that it created, which may turn it into an update.
fn other_states(sources: &Sources, plan: &Plan, fields: &[Field]) -> Vec<Plan> {
    let (own, supply) = (sources.own(), sources.supply);
    let mut plans = Vec::new();
    if own.is_read() {
        for call in earlier_writes(sources, plan).into_iter().take(2) {
            plans.push(Plan { after: [&plan.after[..], &[call]].concat(), ..plan.clone() });
        }
        plans.extend(other_known_objects(sources, plan).into_iter().take(1));
    }
    let is_new_id = |field: &&Field| plan.bindings.get(&field.slot) == Some(&Source::New) && !field.required;
    for field in fields.iter().filter(is_new_id) {
        let mut outputs = sources.for_field(plan, field).into_iter();
        if let Some(ranked) = outputs.find(|it| supply.calls[it.output_id.call].endpoint == sources.endpoint)
        {
            plans.push(plan.with_binding(&field.slot, Source::Call(ranked.output_id)));
        }
    }
    plans
}
