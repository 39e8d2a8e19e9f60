//! Keeps a campaign from deleting, renaming or locking out the user that it is logged in as.

use spanfuzz_api::{Effect, Model, OperationId, request};
use spanfuzz_ir::Value;

use crate::survey::Survey;

/// Whether a write that is not to an object of the run's own may harm the logged-in user.
pub fn may_harm_user(model: &Model, id: OperationId, bound: &Value, found: &Survey) -> bool {
    let (user, operation) = (model.user(), &model.operations()[id]);
    if operation.is_profile {
        let body = bound.field("body").map(Value::bare);
        let fields = body.and_then(|body| body.at(&[0])).into_iter().flat_map(|tree| tree.bare().children());
        return fields.filter_map(|(name, _)| name).any(|name| user.is_name_field(name));
    }
    if found.strays {
        return request::segments(bound).iter().any(|segment| user.is_named_by(segment, None));
    }
    // A new repository or token of the user's does the user no harm.
    let adds_child = operation.creates || model.is_creator(&operation.name);
    if adds_child && !operation.ends_in_variable() {
        return false;
    }

    let is_in_path = model.objects_in_path(id, bound).iter().any(|object| {
        let noun = model.resources()[object.resource].noun.as_deref();
        matches!(&object.key[..], [key] if user.is_named_by(key, noun))
    });
    let is_in_field = || {
        let noun = operation.noun();
        let fields = found.mentions.iter().chain(&found.names).filter(|mention| mention.key.is_some());
        fields.into_iter().any(|mention| user.is_named_by(&mention.id, noun.as_deref()))
    };
    is_in_path || (operation.effect != Effect::Add && is_in_field())
}
