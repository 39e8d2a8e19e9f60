//! Puts an operation after the steps that give it what it needs.

use std::collections::BTreeMap;

use spanfuzz_ir::{Descend, Mark, Sequence, Step, StepId, Value};

use super::meaning::{Meaning, SURE, Subject};
use super::supply::{Need, Source, Supply};
use crate::description::{Description, Operation, Place};
use crate::request::make;
use crate::sample::{Field, Fill, Recipe, Slot, Tie, renewed};

/// No prefix is added that would make a sequence longer than this.
const MAX_STEPS: usize = 16;

/// The most steps that a draft adds to its prefixes: the operation's own, and those that make
/// a second object of one kind.
pub const NEW_STEPS: usize = 3;

/// One way to call an operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Plan {
    pub recipe: Recipe,
    /// Slots that do not take their likeliest source.
    pub sources: BTreeMap<Slot, Option<Source>>,
}

pub struct Draft {
    /// It ends with the operation.
    pub sequence: Sequence,
    pub fields: Vec<Field>,
    pub needs: Vec<Need>,
    /// The source that each need took.
    pub taken: BTreeMap<Slot, Source>,
    pub arms: usize,
}

/// An operation, and what its names say of it.
pub struct Call<'a> {
    pub description: &'a Description,
    pub number: usize,
    pub operation: &'a Operation,
    pub subject: Subject,
}

impl Call<'_> {
    pub fn is_create(&self) -> bool {
        self.operation.method == "POST" && !self.subject.ends_in_variable
    }

    pub fn is_list(&self) -> bool {
        self.operation.method == "GET" && !self.subject.ends_in_variable
    }

    /// The collections whose objects a list may show: its own, and for `/orders/open` that of `/orders`.
    pub fn listed(&self) -> impl Iterator<Item = &str> {
        let own = &*self.subject.collection;
        [own].into_iter().chain(own.rsplit_once('/').map(|(above, _)| above)).filter(|_| self.is_list())
    }

    /// The slots that may name an object. The innermost of the path comes first, since it brings its parents.
    pub fn needs(&self, recipe: &Recipe) -> Vec<Need> {
        let mut fields = make(self.description, self.operation, recipe, &BTreeMap::new()).fields;
        fields.retain(|field| field.is_open);
        let needs = fields.into_iter().map(|Field { slot, .. }| Need {
            operation: self.number,
            meaning: Meaning::of_slot(&slot, self.operation, &self.subject),
            slot,
        });
        let mut needs: Vec<Need> = needs.collect();
        let depth = |need: &Need| need.meaning.collection.as_ref().map_or(0, String::len);
        needs.sort_by_key(|need| (need.slot.place != Place::Path, std::cmp::Reverse(depth(need))));
        needs
    }

    /// Whether the slot names the very object that the request makes or renames, and so no earlier one.
    pub fn is_own(&self, Need { slot, meaning, .. }: &Need) -> bool {
        let renames = meaning.by != Some("id") && !meaning.is_state() && slot.place == Place::Body;
        let is_in_path =
            || self.operation.parameters.iter().any(|it| it.place == Place::Path && it.name == slot.name);
        slot.place != Place::Path && meaning.of_subject && (self.is_create() || (renames && !is_in_path()))
    }

    /// Its new steps take up to [`NEW_STEPS`] IDs.
    pub fn draft(&self, plan: &Plan, supply: &Supply, first_id: u32) -> Draft {
        let needs = self.needs(&plan.recipe);
        let mut joined = Joined { supply, prefixes: Vec::new(), steps: BTreeMap::new() };
        plan.sources.values().flatten().for_each(|source| _ = joined.add(source.0));
        let maker = self.listed().find_map(|collection| supply.makers.get(collection));
        if let Some(maker) = maker.filter(|_| plan.sources.is_empty()) {
            joined.add(*maker);
        }
        let (mut ties, mut taken) = (BTreeMap::new(), BTreeMap::new());
        let mut twins = Vec::new();
        for need in &needs {
            let source = match plan.sources.get(&need.slot) {
                Some(source) => *source,
                None if self.is_own(need) => None,
                None => {
                    joined.best(need).or_else(|| supply.sources(need).into_iter().find(|it| joined.add(it.0)))
                }
            };
            let is_id = need.meaning.by == Some("id") && need.slot.place != Place::Header;
            match source {
                Some(source) => {
                    let mut tie = supply.offer(source).tie.clone();
                    // `from_account` and `to_account` must not be the same one.
                    let is_second = need.meaning.has_role && taken.values().any(|other| *other == source);
                    let maker = supply.prefixes[source.0].steps.last().filter(|step| !step.is_read());
                    if let (Tie::Answer(reference), Some(maker)) = (&mut tie, maker)
                        && is_second
                        && twins.len() + 1 < NEW_STEPS
                    {
                        reference.step = StepId(first_id + twins.len() as u32);
                        twins.push(twin(maker, reference.step, twins.len() as u64));
                    }
                    taken.insert(need.slot.clone(), source);
                    ties.insert(need.slot.clone(), tie);
                }
                // A service mostly chooses the ID of what it makes, or takes one to mean an update.
                None if is_id && self.is_own(need) => _ = ties.insert(need.slot.clone(), Tie::New),
                None if need.slot.place == Place::Path && need.meaning.of_subject && self.may_put() => {
                    ties.insert(need.slot.clone(), Tie::New);
                }
                None if is_id || need.meaning.is_state() => _ = ties.insert(need.slot.clone(), Tie::Nothing),
                None => {}
            }
        }
        let made = make(self.description, self.operation, &plan.recipe, &ties);
        let id = StepId(first_id + twins.len() as u32);
        let mut steps: Vec<Step> = joined.steps.into_values().cloned().chain(twins).collect();
        let step = with_login(Step { id, ..made.step }, self.operation, &steps);
        steps.push(step);
        Draft { sequence: Sequence { steps }, fields: made.fields, needs, taken, arms: made.arms }
    }

    /// Whether it may make an object under a name that the path gives.
    pub fn may_put(&self) -> bool {
        matches!(&*self.operation.method, "PUT" | "POST") && self.subject.ends_in_variable
    }

    /// The plans that differ from this one in where one slot's value comes from.
    pub fn other_sources<'s>(
        &'s self,
        plan: &'s Plan,
        draft: &'s Draft,
        supply: &'s Supply,
    ) -> Vec<(&'s Slot, Plan)> {
        let mut ranked = Vec::new();
        for need in draft.needs.iter().filter(|need| !self.is_own(need)) {
            let taken = draft.taken.get(&need.slot).copied();
            let sources = supply.sources(need).into_iter().map(Some).chain([None]);
            for (rank, source) in sources.filter(|source| *source != taken).enumerate() {
                ranked.push((rank, &need.slot, plan.with_source(&need.slot, source)));
            }
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        ranked.into_iter().map(|(_, slot, plan)| (slot, plan)).collect()
    }
}

impl Plan {
    pub fn filled(fill: Fill) -> Self {
        Self::default().with_recipe(Recipe::filled(fill))
    }

    pub fn with_recipe(&self, recipe: Recipe) -> Self {
        Self { recipe, sources: self.sources.clone() }
    }

    pub fn with_source(&self, slot: &Slot, source: Option<Source>) -> Self {
        let mut plan = self.clone();
        plan.sources.insert(slot.clone(), source);
        plan
    }
}

/// The prefixes of one sequence.
struct Joined<'a> {
    supply: &'a Supply,
    prefixes: Vec<usize>,
    steps: BTreeMap<StepId, &'a Step>,
}

impl Joined<'_> {
    fn add(&mut self, prefix: usize) -> bool {
        let steps = &self.supply.prefixes[prefix].steps;
        let new = steps.iter().filter(|step| !self.steps.contains_key(&step.id)).count();
        let fits = self.steps.len() + new < MAX_STEPS;
        if fits {
            self.steps.extend(steps.iter().map(|step| (step.id, step)));
            self.prefixes.push(prefix);
        }
        fits
    }

    /// What the sequence has already is preferred, so that a child is asked for under its own parent.
    fn best(&self, need: &Need) -> Option<Source> {
        let offers =
            |prefix: usize| (0..self.supply.prefixes[prefix].offers.len()).map(move |at| (prefix, at));
        let sources = self.prefixes.iter().flat_map(|prefix| offers(*prefix));
        let fitting = sources.filter_map(|source| Some((self.supply.offer(source).fit(need)?, source)));
        fitting.filter(|(fit, _)| *fit >= SURE).min_by_key(|(fit, _)| -fit).map(|(_, source)| source)
    }
}

/// The same step, with fresh values of its own. Those of its path name its parents, and stay.
fn twin(step: &Step, id: StepId, nonce: u64) -> Step {
    let mut request = step.request.clone();
    step.request.walk(|node, place| {
        if let Value::Marked(marked) = node
            && marked.mark == Mark::Fresh
            && place.key.is_some_and(|key| key != "path")
            && let Some(node) = request.edit(place.path)
        {
            *node = renewed(&marked.value, nonce).marked(Mark::Fresh);
        }
        Descend::Yes
    });
    Step { id, request, ..step.clone() }
}

/// A step after recorded traffic carries the token that the traffic's own login gave.
fn with_login(mut step: Step, operation: &Operation, earlier: &[Step]) -> Step {
    let is_credential =
        |name: &[u8]| operation.credentials.iter().any(|it| name.eq_ignore_ascii_case(it.name.as_bytes()));
    let recorded =
        earlier.iter().filter_map(|step| step.request.field("headers")).flat_map(|it| it.bare().children());
    for (name, value) in
        recorded.filter_map(|(name, value)| Some((name.filter(|it| is_credential(it))?, value)))
    {
        let mut own = None;
        step.request.walk(|node, place| {
            if node.has_mark(&Mark::Secret) && place.key.is_some_and(|key| key.eq_ignore_ascii_case(name)) {
                own = Some(place.path.to_vec());
            }
            Descend::Yes
        });
        if let Some(node) = own.and_then(|path| step.request.edit(&path)) {
            node.clone_from(value);
        }
    }
    step
}
