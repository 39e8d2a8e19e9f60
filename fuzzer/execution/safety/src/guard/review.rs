//! The rules for the IDs, hosts and pinned fields that a step names, and for the login.

use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::shape::{identifies_no_object, is_integer_limit, typed_like, unused};
use spanfuzz_api::{Effect, Model, OperationId, OperationInfo, Segment};
use spanfuzz_ir::Value;

use super::draft::Edit;
use super::ownership::{Ownership, RunOwnership};
use super::user::may_harm_user;
use crate::permissions::{Fact, PinnedFields, SeedPermissions};
use crate::reason::Reason;
use crate::routes::WriteKind;
use crate::scan::{Mention, ModelEvidence, Origin, Scan};
use crate::settings::Safety;

pub struct Review<'a> {
    pub safety: &'a Safety,
    /// This is `None` if the steps are the user's own, and not mutants.
    pub permissions: Option<&'a SeedPermissions>,
    pub run: &'a RunOwnership,
    pub operation: &'a OperationInfo,
    pub scan: &'a Scan<'a>,
    pub kind: WriteKind,
    /// Whether the step comes from recorded traffic.
    pub is_recorded: bool,
    /// The changes that the step needs before it may be sent.
    pub edits: Vec<Edit>,
    pub addressed: Addressed,
}

/// What the IDs in a write address, after any edit.
#[derive(Default)]
pub struct Addressed {
    /// Its path has one of the run's objects, or an ID that no object has.
    pub has_own_path: bool,
    /// Its path continues after one of the run's objects.
    pub is_inside_own: bool,
    /// A field names an object that the run has created, of the kind that the operation acts on.
    pub has_own_subject: bool,
    /// A field names an object that the run has created, of any kind.
    pub has_own_reference: bool,
    /// The hashes of the names of the fields that hold IDs.
    pub id_fields: Vec<u64>,
}

/// `detail` is for the debug log.
pub struct Violation {
    pub reason: Reason,
    pub detail: &'static str,
}

/// Whose object a value of a write names, after any edit.
#[derive(PartialEq)]
enum Owner {
    Run,
    /// No object has the ID.
    Nobody,
    /// The object is not the run's, but the write may name it.
    Other,
}

impl Review<'_> {
    pub fn check(&mut self, pinned: &mut PinnedFields) -> Result<(), Violation> {
        let Self { safety, operation, scan, .. } = *self;
        let is_read =
            operation.effect == Effect::Read && !scan.leaves_operation && scan.method_overrides.is_empty();
        require(is_read || !safety.read_only, Reason::ReadOnly, "it may write")?;
        let has_known_hosts = scan.hosts.iter().all(|host| self.allows(Fact::Host(host)));
        require(has_known_hosts, Reason::ForeignHost, "it names a host that is not in the seeds")?;
        if !safety.pins.is_empty() {
            self.enforce_pins(pinned)?;
        }

        let mut targets_own = false;
        if !is_read && !safety.disposable {
            targets_own = self.check_write()?;
        } else if !is_read && self.permissions.is_some() {
            for mention in &scan.mentions {
                self.avoid_list_item(mention);
            }
        }

        let sets_password = !is_read
            && (scan.has_other_password || (scan.has_password && operation.effect == Effect::Change));
        if (operation.ends_login || scan.logs_out || sets_password) && self.protects_login(operation) {
            let is_own = targets_own || scan.mentions.iter().any(|mention| self.is_own(operation, mention));
            require(is_own && !scan.logs_out, Reason::Login, "it logs out or changes a password")?;
        }
        Ok(())
    }

    /// Checks that a write cannot delete, rename or lock out the logged-in user, even on a disposable system.
    pub fn check_user(&self, model: &Model, id: OperationId, bound: &Value) -> Result<(), Violation> {
        let operation = &model.operations()[id];
        let is_own_in_path = |mention: &Mention| mention.is_in_path() && self.is_own(operation, mention);
        let is_safe = operation.effect == Effect::Read
            || !self.protects_login(operation)
            || self.scan.mentions.iter().any(is_own_in_path)
            || !may_harm_user(model, id, bound, self.scan);
        require(is_safe, Reason::Login, "it may change the logged-in user")
    }

    /// Checks a write to a system that is not disposable. Returns `true` if it targets one of the run's own objects.
    fn check_write(&mut self) -> Result<bool, Violation> {
        let Self { operation, scan, .. } = *self;
        let reason = Reason::ForeignData;
        let is_on_route = !scan.leaves_operation || self.permissions.is_none();
        require(is_on_route, reason, "its method or path has been mutated")?;
        let has_known_methods =
            scan.method_overrides.iter().all(|it| self.allows(Fact::MethodOverride(operation, it)));
        require(has_known_methods, reason, "it overrides its method as no seed does")?;
        for mention in &scan.mentions {
            let detail = "it names an object that the run did not create, and the ID cannot be replaced";
            let edits = self.edits.len();
            let owner = self.make_safe(mention).ok_or(Violation { reason, detail })?;
            let is_inside_own = owner == Owner::Run && self.continues_after(mention);
            let addressed = &mut self.addressed;
            if let Some(key) = mention.key {
                let is_created = owner == Owner::Run
                    && (mention.origin != Origin::Fresh
                        || self.edits.len() > edits
                        || self.run.has_id(&mention.id));
                addressed.id_fields.push(key);
                addressed.has_own_reference |= is_created;
                addressed.has_own_subject |= is_created && mention.kind == operation.kind;
            } else if owner != Owner::Other {
                addressed.has_own_path = true;
                addressed.is_inside_own |= is_inside_own;
            }
        }
        Ok(self.addressed.has_own_path || self.addressed.has_own_subject)
    }

    /// Whether the path goes on after a variable, with a fixed segment.
    fn continues_after(&self, mention: &Mention) -> bool {
        let rest = mention.segment.and_then(|segment| self.operation.segments.get(segment + 1..));
        rest.unwrap_or_default().iter().any(|it| matches!(it, Segment::Fixed(text) if !text.is_empty()))
    }

    /// Whether the seeds allow a write to name an object. They allow their own writes, and new objects in the parents
    /// that they write to.
    fn seeds_allow(&self, mention: &Mention, id: &[u8]) -> bool {
        let Some(permissions) = self.permissions else { return false };
        let has_child =
            self.scan.mentions.iter().any(|other| other.is_in_path() && other.segment > mention.segment);
        let is_parent = mention.is_in_path()
            && (has_child || (self.kind == WriteKind::Create && self.continues_after(mention)));
        permissions.contains(Fact::Target(self.operation, mention.kind, id))
            || (is_parent && permissions.contains(Fact::Written(mention.kind, id)))
    }

    /// Replaces an ID if the write may not name that object. Returns `None` if the write must be withheld.
    fn make_safe(&mut self, mention: &Mention) -> Option<Owner> {
        let Self { permissions, run, operation, scan, .. } = *self;
        let removes = operation.effect == Effect::Delete;
        if mention.evidence == ModelEvidence::Harmless {
            return Some(Owner::Other);
        }
        let ownership = run.ownership(operation, mention, scan, permissions);
        if matches!(ownership, Ownership::Own) {
            return Some(Owner::Run);
        }
        let is_from_user = mention.origin == Origin::Literal && permissions.is_none();
        if is_from_user || self.seeds_allow(mention, &mention.id) {
            return Some(Owner::Other);
        }
        if is_harmless(mention, removes) {
            return Some(Owner::Nobody);
        }
        if let Ownership::OwnByChance(own) = ownership {
            // In a later run, the same place in a list may hold somebody else's ID.
            let edit = self.replace(
                mention,
                own.node(&mention.value),
                "tied an ID to the step that created its object",
            );
            return Some(if edit.is_some() || !removes { Owner::Run } else { Owner::Other });
        }
        if let Some(own) = run.newest_substitute(operation, mention, scan) {
            self.replace(mention, own.node(&mention.value), "replaced a foreign ID by one of the run's own")?;
            return Some(Owner::Run);
        }
        if let Origin::Resolved(_, recorded) = mention.origin
            && self.seeds_allow(mention, &recorded.to_text())
        {
            self.replace(mention, recorded.clone(), "replaced a foreign ID by the one that the seed has")?;
            return Some(Owner::Other);
        }
        // A write to a path that does not exist reaches no more code than a read would, unless it creates the object.
        let may_invent = if mention.is_in_path() {
            operation.method() == "PUT" && mention.kind == operation.kind
        } else {
            !removes
        };
        if !may_invent || (matches!(mention.origin, Origin::Unresolved(_)) && self.is_recorded) {
            return None;
        }
        self.replace(mention, unused(&mention.value, run.nonce), "replaced a foreign ID by an unused one")?;
        Some(Owner::Nobody)
    }

    /// A write to "the first item of a list" would hit another sequence's object, and its finding would not replay.
    /// This redirects it to the run's own object, or else to the one that was recorded.
    fn avoid_list_item(&mut self, mention: &Mention) {
        let Self { run, operation, scan, .. } = *self;
        let Origin::Resolved(reference, recorded) = mention.origin else { return };
        let is_target =
            mention.is_in_path() || (operation.effect != Effect::Create && mention.kind == operation.kind);
        let is_from_shared_list = is_listed(&reference.hops)
            && !run.steps_on_own.contains(&reference.step)
            && run.creator(reference.step).is_none();
        if is_target && is_from_shared_list {
            let own = run.newest_substitute(operation, mention, scan);
            let value = own.map_or_else(|| recorded.clone(), |own| own.node(&mention.value));
            self.replace(mention, value, "replaced an ID that comes from a list");
        }
    }

    /// Where no seed has a pinned field, the first request that has it sets its value. That request is not a mutant,
    /// since no mutant is sent before its parent.
    fn enforce_pins(&mut self, pinned: &mut PinnedFields) -> Result<(), Violation> {
        let Self { safety, operation, scan, .. } = *self;
        let required = pinned.required.entry(operation.hash).or_insert_with(|| scan.pins().collect());
        let has_all = required.iter().all(|pin| scan.pins().any(|present| present == *pin));
        require(has_all, Reason::Pin, "it lacks a pinned field")?;
        for (pin, field) in &scan.pinned {
            let known = pinned.values.entry(*pin).or_insert_with(|| vec![field.id.clone()]);
            let allowed = match &safety.pins[*pin].value {
                Some(value) => std::slice::from_ref(value),
                None => known,
            };
            if !allowed.contains(&field.id) {
                let edit =
                    self.replace(field, typed_like(&field.value, &allowed[0]), "restored a pinned field");
                require(edit.is_some(), Reason::Pin, "a pinned field has changed and cannot be restored")?;
            }
        }
        Ok(())
    }

    /// Returns `None` if the value is not a node of the step's tree, and so cannot be replaced.
    fn replace(&mut self, mention: &Mention, value: Value, detail: &'static str) -> Option<()> {
        self.edits.push(Edit { position: mention.position.clone()?, value: Some(value), detail });
        Some(())
    }

    fn allows(&self, fact: Fact) -> bool {
        self.permissions.is_none_or(|permissions| permissions.contains(fact))
    }

    fn is_own(&self, operation: &OperationInfo, mention: &Mention) -> bool {
        matches!(self.run.ownership(operation, mention, self.scan, self.permissions), Ownership::Own)
    }

    fn protects_login(&self, operation: &OperationInfo) -> bool {
        self.safety.has_login
            && self.permissions.is_some()
            && !self.safety.login_exceptions.iter().any(|name| name == operation.name.name())
    }
}

/// Whether a value cannot be the ID of any object.
fn is_harmless(mention: &Mention, removes: bool) -> bool {
    let id = &*mention.id;
    if removes {
        is_integer_limit(id)
    } else if mention.is_in_path() {
        let changes_route = id.starts_with(b".") || id.iter().any(|byte| b"/\\;?#%\0".contains(byte));
        identifies_no_object(id) && !changes_route && !id.trim_ascii().is_empty() && id != b"0"
    } else {
        identifies_no_object(id)
    }
}

pub fn require(condition: bool, reason: Reason, detail: &'static str) -> Result<(), Violation> {
    if condition { Ok(()) } else { Err(Violation { reason, detail }) }
}
