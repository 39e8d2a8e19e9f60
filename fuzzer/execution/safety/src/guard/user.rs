//! Keeps a campaign from deleting, renaming or locking out the user that it is logged in as.

use spanfuzz_api::{Effect, Model, OperationId, request};
use spanfuzz_ir::{Part, Value};

use crate::scan::Scan;

/// Whether a write that does not target one of the run's own objects may harm the logged-in user.
pub fn may_harm_user(model: &Model, id: OperationId, bound: &Value, scan: &Scan) -> bool {
    let (user, operation) = (model.user(), &model.operations()[id]);
    if operation.is_profile {
        let body = Part::Body.of(bound).map(Value::bare);
        let fields = body.and_then(|body| body.at(&[0])).into_iter().flat_map(|tree| tree.bare().children());
        return fields.filter_map(|(name, _)| name).any(|name| user.is_name_field(name));
    }
    if scan.leaves_operation {
        return request::segments(bound).iter().any(|segment| user.is_named_by(segment, None));
    }
    // Creating a repository or a token for the user does not harm the user.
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
        let mut fields = scan.mentions.iter().chain(&scan.new_names).filter(|mention| !mention.is_in_path());
        fields.any(|mention| user.is_named_by(&mention.id, noun.as_deref()))
    };
    is_in_path || (operation.effect != Effect::Create && is_in_field())
}
