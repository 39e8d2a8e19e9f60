//! What one run of a sequence has made, and so may write to.

use std::sync::Arc;

use spanfuzz_api::shape::{is_unique, typed_like};
use spanfuzz_api::{Binding, Effect, Kind, Object, OperationInfo};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Mark, Reference, StepId, Text, Value};

use crate::Seeded;
use crate::seeded::Fact;
use crate::survey::{Mention, Origin, Survey, Trust};

#[derive(Default)]
pub struct Visit {
    pub(super) nonce: u64,
    pub(super) owned: Vec<Owned>,
    /// The objects that confirmed bindings show it to have created.
    pub(super) created: Vec<Creation>,
    /// The steps whose objects it has deleted. A create with the same key makes a new object.
    pub(super) deleted: Vec<StepId>,
    /// The texts that its accepted writes made anew, in lower case.
    pub(super) fresh: Vec<Vec<u8>>,
    /// The steps that created one of those objects, or whose path is inside one.
    pub(super) steps_on_own: Vec<StepId>,
    /// The steps that have added something.
    pub(super) makers: Vec<(StepId, Arc<OperationInfo>)>,
    pub(super) pending: Option<Pending>,
    /// Nothing is sent, so a reference to a step that adds is taken to name what that makes.
    pub(super) is_rehearsal: bool,
}

pub struct Creation {
    pub object: Object,
    pub step: StepId,
    /// Set for the resource through which the object is deleted.
    pub home: Option<Home>,
}

pub struct Home {
    pub binding: Binding,
    pub response: Response,
}

pub struct Owned {
    pub id: Text,
    pub kind: Kind,
    pub maker: Arc<OperationInfo>,
    /// The IDs in the path that made it.
    pub parents: Vec<(Kind, Text)>,
    pub source: Source,
    /// The answer to `POST /orders/{id}/ship` may have the ID of a shipment, or of a courier.
    pub is_surely_new: bool,
    pub basis: Basis,
    /// The step that created it.
    pub step: StepId,
}

/// Why a value is taken for the ID of a new object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// A confirmed binding says that paths take it.
    Binding,
    /// Its name suggests so, and no binding is known.
    Guess,
    /// Its name suggests so, but paths take another value. Only a field may hold it.
    GuessBesideBinding,
}

pub enum Source {
    Answer(Reference),
    /// The request chose the name, with this node.
    Request(Value),
}

/// A write that waits for its answer.
pub struct Pending {
    pub operation: Arc<OperationInfo>,
    /// Those of the path come first.
    pub ids: Vec<(Kind, Text)>,
    pub in_path: usize,
    /// What it may call a new object, where in the step, and whether that was made anew.
    pub name: Option<(Text, Vec<u32>, bool)>,
}

pub enum Standing<'v> {
    Own,
    /// The value is that of an object of the run's, but does not come from the step that made it.
    OwnByChance(&'v Owned),
    Foreign,
}

impl Pending {
    pub fn new(operation: &Arc<OperationInfo>, found: &Survey) -> Option<Self> {
        if operation.effect == Effect::Read || found.strays {
            return None;
        }
        let is_subject = |it: &&Mention| it.kind == operation.kind && it.origin.reference().is_none();
        // A user who is called 41 is not user 41.
        let is_no_id = |it: &&Mention| !it.id.first().is_some_and(u8::is_ascii_digit) && !is_unique(&it.id);
        let names = found.mentions.iter().filter(is_subject).chain(found.names.iter().filter(is_no_id));
        let name = names.min_by_key(|it| (it.key.is_some(), it.origin != Origin::Fresh));
        Some(Self {
            operation: operation.clone(),
            ids: found.mentions.iter().map(|it| (it.kind, it.id.clone())).collect(),
            in_path: found.mentions.iter().filter(|it| it.key.is_none()).count(),
            name: name.and_then(|it| Some((it.id.clone(), it.at.clone()?, it.origin == Origin::Fresh))),
        })
    }
}

impl Owned {
    /// A node that names it on every run, in the type of another.
    pub fn node(&self, like: &Value) -> Value {
        match &self.source {
            Source::Answer(reference) => {
                typed_like(like, &self.id).marked(Mark::Reference(reference.clone()))
            }
            Source::Request(node) => node.clone(),
        }
    }
}

impl Visit {
    /// `nonce` is a number that no other run has.
    pub fn new(nonce: u64) -> Self {
        Self { nonce, ..Self::default() }
    }

    pub fn rehearsal() -> Self {
        Self { is_rehearsal: true, ..Self::default() }
    }

    pub(super) fn has_created(&self, object: &Object) -> bool {
        self.created.iter().any(|own| own.object.matches(object))
    }

    /// Whether it has created the object, and not deleted it since.
    pub(super) fn has_standing(&self, object: &Object) -> bool {
        self.created.iter().any(|own| own.object.matches(object) && !self.deleted.contains(&own.step))
    }

    /// Whether a value contains a text that this run made up. It then cannot name anybody else's object.
    pub(super) fn holds_fresh_value(&self, value: &[u8]) -> bool {
        let value = value.to_ascii_lowercase();
        self.fresh.iter().any(|fresh| memchr::memmem::find(&value, fresh).is_some())
    }

    pub(super) fn standing(
        &self,
        operation: &OperationInfo,
        mention: &Mention,
        found: &Survey,
        seeded: Option<&Seeded>,
    ) -> Standing<'_> {
        let maker =
            |reference: &Reference| self.makers.iter().find(|it| it.0 == reference.step).map(|it| &it.1);
        let is_own = match mention.origin {
            // A number that is drawn anew may still be taken. A create is then refused, but a delete is not.
            Origin::Fresh => operation.effect != Effect::Remove || Value::number(&mention.id).is_none(),
            Origin::Unanswered(reference) => self.is_rehearsal && maker(reference).is_some(),
            Origin::Answered(reference, _) => maker(reference).is_some_and(|maker| {
                seeded.is_none_or(|seeded| seeded.holds(Fact::Link(maker, reference, mention.kind)))
            }),
            Origin::Written => false,
        };
        if is_own || mention.trust == Trust::Own {
            return Standing::Own;
        }
        // `parent_id` names no collection, so it is of whatever kind its value was taken from.
        let is_of_any_kind = mention.key.is_some()
            && mention.origin.reference().is_some()
            && !seeded.is_some_and(|seeded| seeded.is_collection(mention.kind));
        let is_it = |own: &&Owned| {
            own.id == mention.id
                && ((own.is_surely_new && (is_of_any_kind || is_unique(&own.id)))
                    || self.fits(own, operation, mention, found))
        };
        match (self.owned.iter().rfind(is_it), mention.origin) {
            (None, _) => Standing::Foreign,
            (Some(Owned { source: Source::Answer(made), .. }), Origin::Answered(taken, _))
                if made == taken =>
            {
                Standing::Own
            }
            (Some(_), Origin::Fresh) => Standing::Own,
            (Some(own), _) => Standing::OwnByChance(own),
        }
    }

    /// The newest object that could stand in for another's.
    pub(super) fn latest(
        &self,
        operation: &OperationInfo,
        mention: &Mention,
        found: &Survey,
    ) -> Option<&Owned> {
        self.owned.iter().rfind(|own| self.fits(own, operation, mention, found))
    }

    /// Issue 1 of one project is not issue 1 of another, unless both projects are ours.
    fn fits(&self, own: &Owned, operation: &OperationInfo, mention: &Mention, found: &Survey) -> bool {
        let is_elsewhere = |(kind, id): &(Kind, Text)| {
            let parent =
                found.mentions.iter().find(|it| it.key.is_none() && it.kind == *kind && it.kind != own.kind);
            parent.is_some_and(|it| {
                it.id != *id && !self.owned.iter().any(|own| own.id == it.id && own.kind == *kind)
            })
        };
        own.kind == mention.kind
            && (own.basis != Basis::GuessBesideBinding || mention.key.is_some())
            && own.maker.shares_scope(operation, own.kind)
            && !own.parents.iter().any(is_elsewhere)
    }
}
