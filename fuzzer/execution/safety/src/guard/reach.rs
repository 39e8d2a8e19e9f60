//! Decides whether a write is known to stay within the campaign's own data, once its IDs have been checked.
//!
//! It must address an object of its run, create one, repeat a seed's write on the same selection, or be a call that
//! stands apart from all stored objects. Values that could carry it further are removed or made fresh.

use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::shape::unused;
use spanfuzz_api::{Effect, Model, OperationInfo, Role};
use spanfuzz_ir::{Hop, Mark, Part, Reference, Value};

use super::draft::Edit;
use super::foreign::{self, ForeignValues};
use super::ownership::RunOwnership;
use super::repeats::Repeats;
use super::review::{Addressed, Violation, require};
use crate::input::Input;
use crate::permissions::{Fact, SeedPermissions};
use crate::reason::Reason;
use crate::routes::{self, WriteKind};
use crate::scan::Origin;
use crate::selection::Selection;
use crate::value::{is_off, is_text, is_true, matches_nothing};
use crate::verb::looks_like_verb;

pub struct Reach<'a> {
    pub permissions: &'a SeedPermissions,
    pub foreign: &'a ForeignValues,
    pub repeats: Option<&'a Repeats>,
    pub model: &'a Model,
    pub run: &'a RunOwnership,
    pub operation: &'a OperationInfo,
    pub request: &'a Value,
    pub kind: WriteKind,
    pub addressed: &'a Addressed,
    pub inputs: &'a [Input<'a>],
    pub edits: Vec<Edit>,
}

/// Why a write is safe.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Basis {
    /// Its path leads to something inside one of the run's objects.
    InsideOwn,
    /// Its path ends at one of the run's objects, or at none that exists.
    OwnPath,
    /// One of its fields names one of the run's objects.
    OwnField,
    Create,
    /// It is a seed's write to existing objects, with the same selectors.
    Selection,
    SeedCall,
    DescribedCall,
}

impl Reach<'_> {
    pub fn check(&mut self) -> Result<(), Violation> {
        let basis = self.basis()?;
        let fresh: Vec<u64> =
            self.inputs.iter().filter(|it| it.origin == Origin::Fresh).map(|it| it.place).collect();
        for input in self.inputs.iter().filter(|input| input.part != Part::Path) {
            // The user has chosen the value of a pinned field, and the review has enforced it.
            let is_pinned = input.key.is_some_and(|key| key.pin.is_some());
            if is_pinned || self.is_from_seed(input) || self.is_from_own_object(input) {
                continue;
            }
            if self.may_widen(input, basis) {
                self.remove(input)?;
            } else if self.may_name_another(input, basis, &fresh) {
                self.make_fresh(input)?;
            }
        }
        Ok(())
    }

    fn basis(&self) -> Result<Basis, Violation> {
        let Self { permissions, operation, addressed, .. } = *self;
        if addressed.is_inside_own {
            return Ok(Basis::InsideOwn);
        } else if addressed.has_own_path {
            return Ok(Basis::OwnPath);
        } else if matches!(self.kind, WriteKind::Create | WriteKind::BulkCreate) {
            return Ok(Basis::Create);
        }
        if permissions.contains(Fact::SeedWrite(operation)) {
            if self.kind == WriteKind::Call {
                return Ok(Basis::SeedCall);
            }
            let is_own_step = |step| self.run.has_written(step);
            let selection = Selection {
                operation,
                request: self.request,
                inputs: self.inputs,
                is_own_step: &is_own_step,
            };
            if selection.is_as_in_seeds(permissions) {
                return Ok(Basis::Selection);
            }
            let is_single = self.inputs.iter().filter(|input| input.part != Part::Headers).count() == 1;
            require(
                is_single && self.has_own_key(),
                Reason::Selector,
                "its selectors differ from the seeds",
            )?;
            return Ok(Basis::OwnField);
        }

        let has_verb = operation.has_verb || self.inputs.iter().any(looks_like_verb);
        require(!has_verb, Reason::UnknownTarget, "no seed has its verb")?;
        if self.has_own_key() {
            return Ok(Basis::OwnField);
        }
        // A call that takes nothing but switches can only trigger something.
        let is_call = self.kind == WriteKind::Call
            && permissions.contains(Fact::TakesData(operation))
            && self.inputs.iter().any(Input::is_data)
            && routes::is_self_contained(operation, permissions);
        require(
            is_call,
            Reason::UnknownTarget,
            "it is neither a create nor a write to an object of the run",
        )?;
        Ok(Basis::DescribedCall)
    }

    /// Whether a field chooses the target, and names an object of the run or one that cannot exist yet.
    fn has_own_key(&self) -> bool {
        let Self { permissions, operation, addressed, .. } = *self;
        let is_fresh_key =
            |input: &Input| input.origin == Origin::Fresh && is_text(&input.value) && self.is_key(input);
        let is_singleton = operation.is_http
            && operation.effect == Effect::Change
            && !routes::is_collection(routes::path_hash(operation), permissions)
            && !permissions.contains(Fact::Creates(operation));
        let is_linked = addressed.has_own_reference && self.kind == WriteKind::Call;
        addressed.has_own_subject || is_linked || (!is_singleton && self.inputs.iter().any(is_fresh_key))
    }

    fn is_key(&self, input: &Input) -> bool {
        let scope = routes::key_scope(self.operation);
        input.key.is_some_and(|key| self.permissions.contains(Fact::KeyName(scope, key.field.hash)))
    }

    fn is_from_seed(&self, input: &Input) -> bool {
        matches!(input.origin, Origin::Literal | Origin::Fresh)
            && self.permissions.contains(Fact::SeedValue(self.operation, input.exact_hash()))
    }

    fn is_from_own_object(&self, input: &Input) -> bool {
        input.origin.reference().is_some_and(|reference| {
            self.run.steps_on_own.contains(&reference.step)
                || (self.run.has_written(reference.step) && !is_listed(&reference.hops))
        })
    }

    /// Whether a value may be a switch or a range that extends the write beyond its target.
    fn may_widen(&self, input: &Input, basis: Basis) -> bool {
        let Some(key) = input.key else { return false };
        if is_off(&input.value) || key.field.role == Role::MessageId {
            return false;
        }
        if key.is_switch {
            return true;
        }
        if input.part == Part::Headers || basis == Basis::InsideOwn {
            return false;
        }
        let is_id = self.addressed.id_fields.contains(&key.field.hash);
        if self.operation.effect == Effect::Delete {
            let is_own_key = is_id || (input.origin == Origin::Fresh && self.is_key(input) && !key.is_filter);
            let is_inert = basis == Basis::OwnPath && matches_nothing(&input.value);
            return basis != Basis::Selection && !is_own_key && !is_inert && !key.is_state;
        }
        // A boolean in the body of a single object is one of its attributes.
        let is_option = input.part == Part::Query
            || (self.kind == WriteKind::BulkCreate && !input.is_list_item && input.depth == 1)
            || basis == Basis::DescribedCall;
        let is_open_range =
            basis == Basis::OwnField && input.is_in_filter && !is_id && self.kind == WriteKind::Action;
        (is_option && is_true(&input.value)) || is_open_range
    }

    /// Whether a value may be the key of somebody else's object.
    fn may_name_another(&self, input: &Input, basis: Basis, fresh: &[u64]) -> bool {
        let Some(key) = input.key else { return false };
        let Some(hash) = foreign::hash(&input.value, key.field.hash) else { return false };
        let is_checked = self.addressed.id_fields.contains(&key.field.hash);
        if is_checked || input.origin == Origin::Fresh || matches_nothing(&input.value) {
            return false;
        }
        let is_on_own = matches!(basis, Basis::InsideOwn | Basis::OwnPath);
        let is_ours = || {
            self.model.user().is_named_by(&input.value.bytes(), None)
                || self.run.contains_fresh_text(&input.value.bytes())
        };
        if let Some(reference) = input.origin.reference() {
            // If no seed has this write, exploration chose the reference. It may name the owner of the new object.
            if is_listed(&reference.hops)
                && is_text(&input.value)
                && !input.is_declared
                && !self.permissions.contains(Fact::SeedWrite(self.operation))
                && !self.is_catalogue_entry(reference)
                && !is_ours()
            {
                return true;
            }
            // An object may refer to one of another kind, as an order does to its product.
            let is_same_kind = self.run.read_kind(reference.step) == Some(self.operation.kind);
            return is_listed(&reference.hops)
                && !is_on_own
                && (is_same_kind || self.kind == WriteKind::Action);
        }
        let is_foreign_key = self.foreign.is_key(hash) && !input.is_declared;
        if is_on_own || input.part == Part::Headers {
            return is_foreign_key && !is_ours();
        }
        let may_select = match (basis, self.repeats) {
            (Basis::Create, Some(repeats)) if repeats.is_cleared(input.place, fresh) => false,
            (Basis::Create, Some(repeats)) if repeats.returns_existing && is_text(&input.value) => {
                !input.is_declared || self.is_key(input) || key.field.role == Role::Handle
            }
            (Basis::Create, _) => {
                let is_name = key.field.role == Role::Handle && input.depth == 1 && is_text(&input.value);
                is_name
                    || self.is_key(input)
                    || (self.foreign.contains(hash, &input.value) && !input.is_declared)
            }
            _ => {
                let is_read_by = self.permissions.contains(Fact::ReadField(self.operation, input.place));
                self.is_key(input)
                    || is_read_by
                    || (self.foreign.contains(hash, &input.value)
                        && !input.is_declared
                        && is_text(&input.value))
            }
        };
        (is_foreign_key || may_select) && !is_ours()
    }

    /// Whether a listed value is a bare name of something that no operation writes to or under, such as a currency.
    fn is_catalogue_entry(&self, reference: &Reference) -> bool {
        let is_whole_item = matches!(reference.hops.last(), Some(Hop::Index(_)));
        let Some(kind) = self.run.read_kind(reference.step) else { return false };
        let mut writes = self.model.operations().iter().filter(|it| it.effect != Effect::Read);
        is_whole_item && !writes.any(|write| write.kind == kind || write.variables().any(|it| it == kind))
    }

    fn remove(&mut self, input: &Input) -> Result<(), Violation> {
        let detail = "it has an option that no seed sets";
        let position = input.field_position().ok_or(Violation { reason: Reason::Selector, detail })?;
        self.edits.push(Edit { position: position.into(), value: None, detail });
        Ok(())
    }

    fn make_fresh(&mut self, input: &Input) -> Result<(), Violation> {
        let detail = "it has a value that may name somebody else's object";
        let position = input.position().ok_or(Violation { reason: Reason::ForeignData, detail })?;
        let value = if is_text(&input.value) {
            Value::Text(input.value.to_text()).marked(Mark::Fresh)
        } else {
            unused(&input.value, self.run.nonce)
        };
        self.edits.push(Edit { position: position.into(), value: Some(value), detail });
        Ok(())
    }
}
