//! Works out how a sequence uses the objects that its steps create.

use std::hash::{Hash, Hasher};

use spanfuzz_api::{Effect, Model, OperationId, request};
use spanfuzz_ir::{Descend, Mark, Part, Sequence, Step, Value};

use super::store::Pool;

/// One step, as the pool sees it.
#[derive(Default)]
pub struct StepPlan {
    /// A hash of the step and of the steps that it takes values from. Only a read or a reusable create has one.
    pub hash: Option<u64>,
    /// Whether its object may come from the pool.
    pub is_poolable: bool,
    /// The positions of the writes that it takes values from, directly or through reads.
    pub parents: Vec<usize>,
    /// Its parents, their parents, and so on.
    pub ancestors: Vec<usize>,
    /// What it does to its ancestors when it is sent, if it is a write.
    pub write: Option<WritePlan>,
}

pub struct WritePlan {
    /// The steps whose objects it changes or uses up.
    pub targets: Vec<usize>,
    /// Whether it creates something under or beside its ancestors.
    pub adds_child: bool,
    /// Whether the same operation can be applied to its targets again.
    pub is_repeatable: bool,
    pub operation_hash: u64,
}

/// Lets the creates of a seed be pooled.
pub fn allow_seed(pool: &Pool, seed: &Sequence, model: &Model) {
    plan_steps(seed, model, pool, true);
}

/// Returns `None` if no step of the sequence can be replaced by a pooled object.
pub fn plan_steps(sequence: &Sequence, model: &Model, pool: &Pool, is_seed: bool) -> Option<Vec<StepPlan>> {
    let (_, earlier) = sequence.steps.split_last()?;
    if !earlier.iter().any(|step| model.is_creator(&step.operation)) {
        return None;
    }

    let mut plans: Vec<StepPlan> = Vec::with_capacity(sequence.steps.len());
    for (position, step) in sequence.steps.iter().enumerate() {
        let earlier = &sequence.steps[..position];
        let suppliers = request::suppliers(&step.request, earlier);
        let id = model.id_of(&step.operation);
        let is_read = id.map_or(step.is_read(), |id| model.operations()[id].effect == Effect::Read);

        let mut plan = StepPlan { parents: writes_behind(&suppliers, &plans), ..StepPlan::default() };
        for &parent in &plan.parents {
            plan.ancestors.extend(plans[parent].ancestors.iter().chain([&parent]));
        }
        plan.ancestors.sort_unstable();
        plan.ancestors.dedup();
        if is_read || model.is_creator(&step.operation) {
            plan.hash =
                hash(step, &suppliers, &plans).filter(|hash| is_read || pool.is_reusable(*hash, is_seed));
        }
        if !is_read {
            plan.write = Some(plan_write(step, id, model, &plan.parents, |node| {
                writes_behind(&request::suppliers(node, earlier), &plans)
            }));
        }
        for &parent in &plan.parents {
            plans[parent].is_poolable = plans[parent].hash.is_some();
        }
        // A costly child that only fills a list for a later step need not be created again either.
        let is_last = position + 1 == sequence.steps.len();
        plan.is_poolable = !is_read
            && !is_last
            && plan.hash.is_some()
            && !plan.parents.is_empty()
            && pool.is_costly(&step.operation);
        plans.push(plan);
    }
    plans.iter().any(|plan| plan.is_poolable).then_some(plans)
}

/// Replaces each read among the suppliers by the writes that it takes values from.
fn writes_behind(suppliers: &[usize], plans: &[StepPlan]) -> Vec<usize> {
    let mut writes = Vec::new();
    for supplier in suppliers {
        let plan = &plans[*supplier];
        let own = if plan.write.is_some() { std::slice::from_ref(supplier) } else { &plan.parents };
        for write in own {
            if !writes.contains(write) {
                writes.push(*write);
            }
        }
    }
    writes
}

/// `writes_of` gives the writes that a node of the step takes values from.
fn plan_write(
    step: &Step,
    id: Option<OperationId>,
    model: &Model,
    parents: &[usize],
    writes_of: impl Fn(&Value) -> Vec<usize>,
) -> WritePlan {
    let Some(id) = id else {
        return WritePlan {
            targets: parents.into(),
            adds_child: false,
            is_repeatable: false,
            operation_hash: 1,
        };
    };
    let operation = &model.operations()[id];
    let is_repeatable = model.facts(id).is_repeatable;
    let last_variable = operation.segments.iter().rposition(|segment| segment.variable().is_some());
    let addressed = match last_variable.and_then(|index| request::segment(&step.request, index)) {
        Some(node) => writes_of(node),
        None => parents.into(),
    };

    let adds_child =
        operation.creates || (model.is_creator(&operation.name) && !operation.ends_in_variable());
    let targets = if !adds_child {
        addressed
    } else if is_repeatable == Some(true) {
        Vec::new()
    } else {
        // A create that cannot be repeated uses up the objects that its fields name, or else its parent.
        let in_path = Part::Path.of(&step.request).map(&writes_of).unwrap_or_default();
        let in_fields: Vec<usize> =
            parents.iter().copied().filter(|parent| !in_path.contains(parent)).collect();
        if in_fields.is_empty() && is_repeatable == Some(false) { addressed } else { in_fields }
    };
    let deletes_target = operation.deletes && operation.ends_in_variable();
    WritePlan {
        targets,
        adds_child,
        is_repeatable: is_repeatable == Some(true) && !deletes_target,
        operation_hash: operation.hash,
    }
}

/// Equal requests to the same objects get the same hash, whatever the IDs of their steps.
fn hash(step: &Step, suppliers: &[usize], earlier: &[StepPlan]) -> Option<u64> {
    let mut hasher = ahash::AHasher::default();
    step.operation.hash(&mut hasher);
    for &supplier in suppliers {
        earlier[supplier].hash?.hash(&mut hasher);
    }
    step.request.walk(|node, place| {
        (place.key, place.path.len()).hash(&mut hasher);
        match node {
            Value::Marked(marked) => match &marked.mark {
                Mark::Reference(reference) => {
                    reference.hops.hash(&mut hasher);
                    return Descend::No;
                }
                Mark::Hint(_) => {}
                other => other.hash(&mut hasher),
            },
            Value::Encoded(encoded) => encoded.codec.hash(&mut hasher),
            Value::List(_) | Value::Map(_) => std::mem::discriminant(node).hash(&mut hasher),
            scalar => scalar.hash(&mut hasher),
        }
        Descend::Yes
    });
    // Two equal creates in one sequence make two objects.
    let mut hash = hasher.finish();
    while earlier.iter().any(|plan| plan.hash == Some(hash)) {
        hash = hash.wrapping_add(1);
    }
    Some(hash)
}
