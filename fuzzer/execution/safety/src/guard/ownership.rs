//! What one run of a sequence has created, and so may write to.

use std::sync::Arc;

use spanfuzz_api::shape::{is_unique, typed_like};
use spanfuzz_api::{Binding, Effect, Kind, Object, OperationInfo};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Mark, Reference, StepId, Text, Value};

use super::repeats::CreateRequest;
use crate::permissions::{Fact, SeedPermissions};
use crate::scan::{Mention, ModelEvidence, Origin, Scan};

#[derive(Default)]
pub struct RunOwnership {
    pub(super) nonce: u64,
    /// The IDs of the run's objects, whether they are known from bindings or from names.
    pub(super) ids: Vec<OwnedId>,
    /// The objects that confirmed bindings show the run to have created.
    pub(super) created: Vec<CreatedObject>,
    /// The steps whose objects the run has deleted. A create with the same key then makes a new object.
    pub(super) deleted: Vec<StepId>,
    /// The fresh texts that the run's successful writes have sent, in lower case.
    pub(super) fresh: Vec<Vec<u8>>,
    /// The steps that created one of the objects in `created`, or whose path is inside one.
    pub(super) steps_on_own: Vec<StepId>,
    /// The steps that have added something.
    pub(super) creators: Vec<(StepId, Arc<OperationInfo>)>,
    /// The steps that have written successfully.
    pub(super) writes: Vec<StepId>,
    /// The reads that were admitted, each with the kind of object that it reads.
    pub(super) reads: Vec<(StepId, Kind)>,
    pub(super) pending: Option<PendingWrite>,
    /// A dry run has no responses, so a reference to a step that adds something is assumed to name what it added.
    pub(super) is_dry_run: bool,
}

pub struct CreatedObject {
    pub object: Object,
    pub step: StepId,
    /// One create may add an object to several resources. This is set for the one through which it is deleted.
    pub primary: Option<PrimaryBinding>,
}

/// How an object's key was derived. This is needed to follow a rename.
pub struct PrimaryBinding {
    pub binding: Binding,
    pub response: Response,
}

pub struct OwnedId {
    pub id: Text,
    pub kind: Kind,
    pub creator: Arc<OperationInfo>,
    /// The IDs in the path of the request that created the object.
    pub parents: Vec<(Kind, Text)>,
    pub source: IdSource,
    /// The response to `POST /orders/{id}/ship` may have the ID of a new shipment, or of an existing courier.
    pub is_surely_new: bool,
    pub basis: IdBasis,
    /// The step that created the object.
    pub step: StepId,
}

/// Why a value is taken to be the ID of a new object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IdBasis {
    /// A confirmed binding says that paths take it.
    Binding,
    /// Its name suggests so, and no binding is known.
    Guess,
    /// Its name suggests so, but a binding says that paths take another value. It may be used only in fields.
    GuessForFields,
}

pub enum IdSource {
    Response(Reference),
    /// The request chose the ID, with this node.
    Request(Value),
}

/// A write that is waiting for its response.
pub struct PendingWrite {
    pub operation: Arc<OperationInfo>,
    /// The IDs that it names, with those in the path first.
    pub ids: Vec<(Kind, Text)>,
    ids_in_path: usize,
    pub chosen_name: Option<ChosenName>,
    /// This is set for a create on a system that is not disposable.
    pub create: Option<CreateRequest>,
    /// The hashes of the values that it stores.
    pub values: Vec<u64>,
}

/// The value in a request that is the likeliest to become the ID of a new object.
pub struct ChosenName {
    pub text: Text,
    pub position: Vec<u32>,
    pub is_fresh: bool,
}

pub enum Ownership<'a> {
    Own,
    /// The value equals the ID of one of the run's objects, but does not come from the step that created it.
    OwnByChance(&'a OwnedId),
    Foreign,
}

impl PendingWrite {
    pub fn new(operation: &Arc<OperationInfo>, scan: &Scan) -> Option<Self> {
        if operation.effect == Effect::Read || scan.leaves_operation {
            return None;
        }
        let ids =
            scan.mentions.iter().filter(|it| it.kind == operation.kind && it.origin.reference().is_none());
        // A name that looks like an ID does not count: a user who is called 41 is not user 41.
        let names = scan
            .new_names
            .iter()
            .filter(|it| !it.id.first().is_some_and(u8::is_ascii_digit) && !is_unique(&it.id));
        let best = ids.chain(names).min_by_key(|it| (!it.is_in_path(), it.origin != Origin::Fresh));
        Some(Self {
            operation: operation.clone(),
            ids: scan.mentions.iter().map(|it| (it.kind, it.id.clone())).collect(),
            ids_in_path: scan.mentions.iter().filter(|it| it.is_in_path()).count(),
            chosen_name: best.and_then(|it| {
                Some(ChosenName {
                    text: it.id.clone(),
                    position: it.position.clone()?,
                    is_fresh: it.origin == Origin::Fresh,
                })
            }),
            create: None,
            values: Vec::new(),
        })
    }

    pub fn path_ids(&self) -> &[(Kind, Text)] {
        &self.ids[..self.ids_in_path]
    }
}

impl OwnedId {
    /// A node that names the object in every run of the sequence. It has the same type as `like`.
    pub fn node(&self, like: &Value) -> Value {
        match &self.source {
            IdSource::Response(reference) => {
                typed_like(like, &self.id).marked(Mark::Reference(reference.clone()))
            }
            IdSource::Request(node) => node.clone(),
        }
    }
}

impl RunOwnership {
    /// `nonce` is a number that no other run has.
    pub fn new(nonce: u64) -> Self {
        Self { nonce, ..Self::default() }
    }

    pub fn dry_run() -> Self {
        Self { is_dry_run: true, ..Self::default() }
    }

    pub(super) fn has_created(&self, object: &Object) -> bool {
        self.created.iter().any(|own| own.object.matches(object))
    }

    pub(super) fn has_id(&self, id: &Text) -> bool {
        self.ids.iter().any(|own| own.id == *id)
    }

    pub(super) fn has_written(&self, step: StepId) -> bool {
        self.writes.contains(&step)
    }

    pub(super) fn read_kind(&self, step: StepId) -> Option<Kind> {
        self.reads.iter().find(|(id, _)| *id == step).map(|(_, kind)| *kind)
    }

    /// Whether the run has created the object, and has not deleted it since.
    pub(super) fn still_has(&self, object: &Object) -> bool {
        self.created.iter().any(|own| own.object.matches(object) && !self.deleted.contains(&own.step))
    }

    pub(super) fn primary_object_of(&self, step: StepId) -> Option<&Object> {
        self.created.iter().find(|own| own.step == step && own.primary.is_some()).map(|own| &own.object)
    }

    /// The operation of a step, if that step has added something.
    pub(super) fn creator(&self, step: StepId) -> Option<&OperationInfo> {
        self.creators.iter().find(|(id, _)| *id == step).map(|(_, operation)| &**operation)
    }

    /// Whether a value contains a text that this run generated. It then cannot name somebody else's object.
    pub(super) fn contains_fresh_text(&self, value: &[u8]) -> bool {
        let value = value.to_ascii_lowercase();
        self.fresh.iter().any(|fresh| memchr::memmem::find(&value, fresh).is_some())
    }

    pub(super) fn ownership(
        &self,
        operation: &OperationInfo,
        mention: &Mention,
        scan: &Scan,
        permissions: Option<&SeedPermissions>,
    ) -> Ownership<'_> {
        let is_own = match mention.origin {
            // A fresh number may already be in use. A create would then be rejected, but a delete would succeed.
            Origin::Fresh => operation.effect != Effect::Delete || Value::number(&mention.id).is_none(),
            Origin::Unresolved(reference) => self.is_dry_run && self.creator(reference.step).is_some(),
            Origin::Resolved(reference, _) => self.creator(reference.step).is_some_and(|creator| {
                permissions.is_none_or(|it| it.contains(Fact::NewId(creator, reference, mention.kind)))
            }),
            Origin::Literal => false,
        };
        if is_own || mention.evidence == ModelEvidence::Own {
            return Ownership::Own;
        }
        // A field such as `parent_id` names no collection, so it has the kind of whatever its value was taken from.
        let has_any_kind = !mention.is_in_path()
            && mention.origin.reference().is_some()
            && !permissions.is_some_and(|it| it.id_fields.collections.contains(&mention.kind));
        let same_id = self.ids.iter().rfind(|own| {
            own.id == mention.id
                && ((own.is_surely_new && (has_any_kind || is_unique(&own.id)))
                    || self.fits(own, operation, mention, scan))
        });
        let Some(own) = same_id else { return Ownership::Foreign };
        match (&own.source, mention.origin) {
            (IdSource::Response(source), Origin::Resolved(reference, _)) if source == reference => {
                Ownership::Own
            }
            (_, Origin::Fresh) => Ownership::Own,
            (_, Origin::Literal | Origin::Resolved(..) | Origin::Unresolved(_)) => {
                Ownership::OwnByChance(own)
            }
        }
    }

    /// The run's newest object that could take the place of the one that a value names.
    pub(super) fn newest_substitute(
        &self,
        operation: &OperationInfo,
        mention: &Mention,
        scan: &Scan,
    ) -> Option<&OwnedId> {
        self.ids.iter().rfind(|own| self.fits(own, operation, mention, scan))
    }

    /// Whether an ID of ours can be used in the place of a mention. Issue 1 of one project is not issue 1 of another,
    /// so the parents in the path must be the same, or must be ours too.
    fn fits(&self, own: &OwnedId, operation: &OperationInfo, mention: &Mention, scan: &Scan) -> bool {
        let differs_in_path = |(position, (kind, id)): (usize, &(Kind, Text))| {
            // The slots of a composite key have one kind.
            let slot = own.parents[..position].iter().filter(|(earlier, _)| earlier == kind).count();
            let mut in_path =
                scan.mentions.iter().filter(|it| it.is_in_path() && it.kind == *kind && it.kind != own.kind);
            in_path.nth(slot).is_some_and(|it| {
                it.id != *id && !self.ids.iter().any(|own| own.id == it.id && own.kind == *kind)
            })
        };
        own.kind == mention.kind
            && (own.basis != IdBasis::GuessForFields || !mention.is_in_path())
            && own.creator.shares_scope(operation, own.kind)
            && !own.parents.iter().enumerate().any(differs_in_path)
    }
}
