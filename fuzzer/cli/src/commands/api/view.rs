//! The API model as `spanfuzz api` shows it. The fields of these types are the fields of its JSON output.

use serde::Serialize;
use spanfuzz_api::{Binding, BindingEntry, Model, OperationId, Source, Status, Target, UNLISTED};
use spanfuzz_ir::Text;
use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::Summary;

#[derive(Serialize)]
pub struct ModelView {
    pub resources: Vec<ResourceView>,
    pub operations: Vec<OperationView>,
}

#[derive(Serialize)]
pub struct ResourceView {
    pub path: String,
    pub parent: Option<String>,
    pub key: Vec<String>,
    pub bindings: Vec<BindingView>,
}

#[derive(Serialize)]
pub struct OperationView {
    pub name: String,
    pub effect: &'static str,
    /// The resource that the last variable of its path names.
    pub resource: Option<String>,
    pub succeeded: bool,
    pub blocked_by: Option<String>,
    /// The bindings of its query parameters and body fields.
    pub bindings: Vec<BindingView>,
}

#[derive(Serialize)]
pub struct BindingView {
    pub slots: Vec<SlotView>,
    pub from: Option<String>,
    pub evidence: &'static str,
    /// Whether `from` creates the object.
    pub creates: bool,
}

#[derive(Serialize)]
pub struct SlotView {
    pub name: String,
    /// A place in the exchange of `from`, or a constant in quotes.
    pub value: String,
}

impl ModelView {
    /// The model knows only what exploration sent, so `summary` supplies the results of the other tasks.
    pub fn new(model: &Model, summary: &Summary) -> Self {
        let mut resources = Vec::new();
        for (id, resource) in model.resources().iter().enumerate() {
            let key: Vec<Text> = resource.key.iter().map(|slot| slot.name.clone()).collect();
            let stated =
                key.iter().filter_map(|slot| model.binding_entry(*resource.operations.first()?, slot));
            let learned = model.key_bindings(id).map(|binding| BindingView::new(binding, &key));
            resources.push(ResourceView {
                path: resource.template.clone(),
                parent: resource.parent.map(|parent| model.resources()[parent].template.clone()),
                bindings: stated.map(BindingView::stated).chain(learned).collect(),
                key: key.iter().map(Text::to_string).collect(),
            });
        }
        resources.sort_by(|one, other| one.path.cmp(&other.path));

        let mut ids: Vec<OperationId> = (0..model.operations().len()).collect();
        ids.retain(|id| *model.operations()[*id].name != *UNLISTED);
        ids.sort_by_key(|id| (model.operations()[*id].path(), model.operations()[*id].method()));
        Self {
            resources,
            operations: ids.into_iter().map(|id| OperationView::new(model, id, summary)).collect(),
        }
    }
}

impl OperationView {
    fn new(model: &Model, id: OperationId, summary: &Summary) -> Self {
        let operation = &model.operations()[id];
        let status = &model.facts(id).status;
        let sent = summary.operations.get(&*operation.name);
        let succeeded = *status == Status::Succeeded
            || sent.is_some_and(|sent| sent.statuses.keys().copied().any(succeeded));
        let blocked_by = match status {
            _ if succeeded => None,
            _ if let Some(withheld) = summary.withheld_operations.get(&*operation.name) => {
                Some(format!("withheld, since {}; allowed by {}", withheld.reason, withheld.allowed_by))
            }
            Status::NeedsKey(resource) => Some(format!("no object of {resource} is known")),
            Status::Rejected { status, message } => {
                Some(format!("rejected with {status} {message}").trim_end().into())
            }
            Status::Withheld => {
                Some("withheld by the guard, or left out by --exclude, --include or a rule".into())
            }
            Status::NoResponse => Some("no response arrived in time".into()),
            Status::NotSent | Status::Succeeded => sent.and_then(|sent| sent.first_response.clone()),
        };

        let binds_own_field = |entry: &&BindingEntry| {
            *entry.operation == *operation.name && !operation.has_variable(&entry.slot)
        };
        let mut bindings: Vec<BindingView> =
            model.corrections().binding.iter().filter(binds_own_field).map(BindingView::stated).collect();
        for binding in &model.knowledge().bindings {
            if let Target::Field { operation: own, name, .. } = &binding.target
                && *own == operation.name
            {
                bindings.push(BindingView::new(binding, std::slice::from_ref(name)));
            }
        }
        Self {
            name: operation.name.to_string(),
            effect: operation.effect.name(),
            resource: model.addressed_by(id).map(|resource| model.resources()[resource].template.clone()),
            succeeded,
            blocked_by,
            bindings,
        }
    }
}

impl BindingView {
    fn stated(entry: &BindingEntry) -> Self {
        Self {
            slots: vec![SlotView { name: entry.slot.clone(), value: entry.value.clone() }],
            from: Some(entry.from.clone()),
            evidence: "stated",
            creates: false,
        }
    }

    fn new(binding: &Binding, names: &[Text]) -> Self {
        let slot = |(name, source): (&Text, &Source)| SlotView {
            name: name.to_string(),
            value: match source {
                Source::Exchange { operation, place } if Some(operation) == binding.operation() => {
                    place.to_string()
                }
                Source::Exchange { operation, place } => format!("{place} of {operation}"),
                Source::Constant(value) => format!("{:?}", value.to_string()),
            },
        };
        Self {
            slots: names.iter().zip(&binding.sources).map(slot).collect(),
            from: binding.operation().map(ToString::to_string),
            evidence: binding.evidence.name(),
            creates: binding.creating_status.is_some(),
        }
    }
}
