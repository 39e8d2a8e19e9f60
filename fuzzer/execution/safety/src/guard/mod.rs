//! Judges each step just before it is sent.
//!
//! A step that names another's object is amended where it can be: it gets the ID of an object that its run has made,
//! or an ID that nobody has. The amended step refers to the step that made the object, so it can be stored and replayed.

mod answer;
mod bound;
mod creation;
mod user;
mod visit;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::shape::{is_extreme, names_nothing, starts_as_number, typed_like, unused};
use spanfuzz_api::{Binding, Effect, Kind, Model, OperationId, OperationInfo};
use spanfuzz_ir::{Operation, Sequence, Step, Value};

pub use self::answer::Change;
pub use self::creation::created_object;
pub use self::visit::Visit;
use self::visit::{Pending, Standing};
use crate::deleter::Way;
use crate::lexicon::Lexicon;
use crate::seeded::{Fact, Pinned};
use crate::survey::{Mention, Origin, Survey, Trust, survey};
use crate::{Reason, Safety, Seeded};

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Send,
    /// Send this one in its place.
    Amend(Step),
    Withhold(Reason),
}

pub struct Guard {
    safety: Safety,
    model: Rc<RefCell<Model>>,
    seeded: RefCell<Option<Arc<Seeded>>>,
    lexicon: RefCell<Lexicon>,
    pinned: RefCell<Pinned>,
    /// The operations that have answered 201. When one of them answers 200, the object was there before.
    announcers: RefCell<AHashSet<u64>>,
    /// Whether objects of a kind have numbers for IDs, going by the first that was made.
    numbered: RefCell<AHashMap<u64, bool>>,
    ways: RefCell<Ways>,
    /// By operation, how the key of what it creates follows from its request, if it does.
    predictions: RefCell<AHashMap<Operation, Option<Binding>>>,
    /// The operations that have told who the user is.
    profiles: RefCell<AHashSet<Operation>>,
}

/// How to delete what an operation makes, by its hash and that of the kind.
type Ways = AHashMap<(u64, u64), Option<Rc<Way>>>;

/// New values for nodes of a step.
type Edits = Vec<(Vec<u32>, Value)>;

impl Guard {
    pub fn new(safety: &Safety) -> Self {
        Self {
            safety: safety.clone(),
            seeded: safety.seeded.clone().into(),
            model: Rc::new(RefCell::new((*safety.model).clone())),
            lexicon: Lexicon::new(&safety.pins, &safety.model).into(),
            pinned: safety.seeded.as_ref().map(|seeded| seeded.pinned.clone()).unwrap_or_default().into(),
            announcers: RefCell::default(),
            numbered: RefCell::default(),
            ways: RefCell::default(),
            predictions: RefCell::default(),
            profiles: RefCell::default(),
        }
    }

    /// Takes the word of seeds that have arrived during the run.
    pub fn trust(&self, seeds: &[Sequence]) {
        if let Some(seeded) = &mut *self.seeded.borrow_mut() {
            Arc::make_mut(seeded).learn(seeds, &mut self.lexicon.borrow_mut());
            self.ways.take();
        }
    }

    /// The model that it judges by, which grows during the run.
    pub fn model(&self) -> &Rc<RefCell<Model>> {
        &self.model
    }

    pub fn seeded(&self) -> Option<Arc<Seeded>> {
        self.seeded.borrow().clone()
    }

    /// `bound` is the step's tree with its live values.
    pub fn admit(&self, visit: &mut Visit, step: &Step, bound: &Value) -> Verdict {
        let (lexicon, seeded) = (&mut *self.lexicon.borrow_mut(), self.seeded.borrow());
        let operation = lexicon.operation(step);
        let mut found = survey(step, bound, &operation, lexicon, seeded.as_deref());
        found.mentions.iter_mut().for_each(|mention| self.doubt_freshness(mention));
        let id = self.model.borrow_mut().register(step);
        bound::vouch(&self.model.borrow(), visit, id, bound, &mut found.mentions);
        let mut edits = Edits::new();
        visit.pending = None;
        if let Err(reason) = self.judge(visit, step, &operation, &found, seeded.as_deref(), &mut edits) {
            return Verdict::Withhold(reason);
        }
        if self.endangers_user(visit, id, bound, &found, seeded.as_deref()) {
            return Verdict::Withhold(Reason::Login);
        }
        if edits.is_empty() {
            visit.pending = Pending::new(&operation, &found);
            return Verdict::Send;
        }
        let mut amended = step.clone();
        for (path, value) in edits {
            if let Some(node) = amended.request.edit(&path) {
                *node = value;
            }
        }
        Verdict::Amend(amended)
    }

    /// Takes note of an amended step, which is sent as it is.
    pub fn accept(&self, visit: &mut Visit, step: &Step, bound: &Value) {
        let (lexicon, seeded) = (&mut *self.lexicon.borrow_mut(), self.seeded.borrow());
        let operation = lexicon.operation(step);
        visit.pending =
            Pending::new(&operation, &survey(step, bound, &operation, lexicon, seeded.as_deref()));
    }

    /// Whether a write may delete, rename or lock out the logged-in user. This holds on a disposable system too.
    fn endangers_user(
        &self,
        visit: &Visit,
        id: OperationId,
        bound: &Value,
        found: &Survey,
        seeded: Option<&Seeded>,
    ) -> bool {
        let model = self.model.borrow();
        let operation = &model.operations()[id];
        if operation.effect == Effect::Read
            || !self.safety.has_login
            || seeded.is_none()
            || self.is_excepted(operation)
        {
            return false;
        }
        let is_own = |mention| matches!(visit.standing(operation, mention, found, seeded), Standing::Own);
        let is_on_own = found.mentions.iter().filter(|mention| mention.key.is_none()).any(is_own);
        !is_on_own && user::may_harm_user(&model, id, bound, found)
    }

    fn is_excepted(&self, operation: &OperationInfo) -> bool {
        self.safety.login_exceptions.iter().any(|name| **name == *operation.name)
    }

    /// Where IDs are numbers, a fresh `9-637123` is as new as 9 is.
    fn doubt_freshness(&self, mention: &mut Mention) {
        if mention.origin == Origin::Fresh
            && starts_as_number(&mention.id)
            && !mention.id.iter().all(u8::is_ascii_digit)
            && self.numbered.borrow().get(&mention.kind.0) == Some(&true)
        {
            mention.origin = Origin::Written;
        }
    }

    fn judge(
        &self,
        visit: &Visit,
        step: &Step,
        operation: &OperationInfo,
        found: &Survey,
        seeded: Option<&Seeded>,
        edits: &mut Edits,
    ) -> Result<(), Reason> {
        let allows = |fact| seeded.is_none_or(|seeded| seeded.holds(fact));
        let is_read = operation.effect == Effect::Read && !found.strays && found.methods.is_empty();
        require(is_read || !self.safety.read_only, Reason::Write)?;
        require(found.hosts.iter().all(|host| allows(Fact::Host(host))), Reason::Host)?;
        self.hold_pins(operation, found, edits)?;

        let mut is_on_own = false;
        if !is_read && !self.safety.disposable {
            let has_own_method = found.methods.iter().all(|method| allows(Fact::Method(operation, method)));
            require((!found.strays || seeded.is_none()) && has_own_method, Reason::Foreign)?;
            for mention in &found.mentions {
                let is_own = aim(visit, operation, mention, found, seeded, edits).ok_or(Reason::Foreign)?;
                is_on_own |= is_own && (mention.key.is_none() || mention.kind == operation.kind);
            }
            // What `DELETE /orders?status=old` takes depends on every byte of it.
            let is_bounded =
                operation.effect != Effect::Remove || is_on_own || allows(Fact::Sweep(operation, step));
            require(is_bounded, Reason::Foreign)?;
        } else if !is_read && seeded.is_some() {
            for mention in &found.mentions {
                leave_list_item(visit, operation, mention, found, edits);
            }
        }

        let sets_password = !is_read
            && (found.has_other_password || (found.has_password && operation.effect == Effect::Change));
        if self.safety.has_login
            && seeded.is_some()
            && (operation.ends_login || found.logs_out || sets_password)
        {
            let is_own = |mention| matches!(visit.standing(operation, mention, found, seeded), Standing::Own);
            let is_spared = !found.logs_out && (is_on_own || found.mentions.iter().any(is_own));
            require(is_spared || self.is_excepted(operation), Reason::Login)?;
        }
        Ok(())
    }

    fn hold_pins(&self, operation: &OperationInfo, found: &Survey, edits: &mut Edits) -> Result<(), Reason> {
        if self.safety.pins.is_empty() {
            return Ok(());
        }
        // Without seeds, the first requests are the user's word: no mutant is sent before its parent.
        let pinned = &mut *self.pinned.borrow_mut();
        let present = || found.pinned.iter().map(|(pin, _)| *pin);
        let required = pinned.required.entry(operation.hash).or_insert_with(|| present().collect());
        require(required.iter().all(|pin| present().any(|it| it == *pin)), Reason::Pin)?;
        for (pin, field) in &found.pinned {
            let known = pinned.values.entry(*pin).or_insert_with(|| vec![field.id.clone()]);
            let allowed = match &self.safety.pins[*pin].value {
                Some(value) => std::slice::from_ref(value),
                None => known,
            };
            if !allowed.contains(&field.id) {
                edits.push((field.at.clone().ok_or(Reason::Pin)?, typed_like(&field.value, &allowed[0])));
            }
        }
        Ok(())
    }

    fn way_to_delete(&self, maker: &OperationInfo, kind: Kind) -> Option<Rc<Way>> {
        let find = || self.seeded.borrow().as_ref()?.way_to_delete(maker, kind).map(Rc::new);
        self.ways.borrow_mut().entry((maker.hash, kind.0)).or_insert_with(find).clone()
    }
}

/// Sees to it that a write may name this object. Says whether that is then one of the run's own, or nothing if the
/// write must not go.
fn aim(
    visit: &Visit,
    operation: &OperationInfo,
    mention: &Mention,
    found: &Survey,
    seeded: Option<&Seeded>,
    edits: &mut Edits,
) -> Option<bool> {
    let is_named = |mention: &Mention| seeded.is_some_and(|seeded| seeded.holds(mention.fact(operation)));
    let mut put = |value| mention.at.clone().map(|at| edits.push((at, value)));
    let removes = operation.effect == Effect::Remove;
    if mention.trust == Trust::Harmless {
        return Some(false);
    }
    let standing = visit.standing(operation, mention, found, seeded);
    match (&standing, mention.origin) {
        (Standing::Own, _) => return Some(true),
        (_, Origin::Written) if seeded.is_none() => return Some(false),
        _ if is_named(mention) || is_harmless(mention, removes) => return Some(false),
        // On another day, the same place in a list holds another's ID.
        (Standing::OwnByChance(own), _) => return Some(put(own.node(&mention.value)).is_some() || !removes),
        _ => {}
    }
    if let Some(own) = visit.latest(operation, mention, found) {
        return put(own.node(&mention.value)).map(|()| true);
    }
    if let Origin::Answered(_, recorded) = mention.origin
        && is_named(&Mention { id: recorded.to_text(), value: Value::Null, at: None, ..*mention })
    {
        return put(recorded.clone()).map(|()| false);
    }
    // A write to a path that is not there gets no further than a read would, unless it creates.
    let may_invent = match mention.key {
        Some(_) => !removes,
        None => operation.method == "PUT" && mention.kind == operation.kind,
    };
    may_invent.then(|| put(unused(&mention.value, visit.nonce))).flatten().map(|()| false)
}

/// A write to "the first item of a list" would hit another sequence's object, and its finding would not replay. It
/// goes to the run's own object instead, or else to the one that was recorded.
fn leave_list_item(
    visit: &Visit,
    operation: &OperationInfo,
    mention: &Mention,
    found: &Survey,
    edits: &mut Edits,
) {
    let Origin::Answered(reference, recorded) = mention.origin else { return };
    let is_target =
        mention.key.is_none() || (operation.effect != Effect::Add && mention.kind == operation.kind);
    let is_from_shared_list = is_listed(&reference.hops)
        && !visit.steps_on_own.contains(&reference.step)
        && visit.makers.iter().all(|(maker, _)| *maker != reference.step);
    if let Some(at) = mention.at.clone().filter(|_| is_target && is_from_shared_list) {
        let own = visit.latest(operation, mention, found);
        edits.push((at, own.map_or_else(|| recorded.clone(), |own| own.node(&mention.value))));
    }
}

fn is_harmless(mention: &Mention, removes: bool) -> bool {
    let id = &*mention.id;
    match mention.key {
        _ if removes => is_extreme(id),
        Some(_) => names_nothing(id),
        None => {
            let leads_elsewhere = id.starts_with(b".") || id.iter().any(|byte| b"/\\;?#%\0".contains(byte));
            names_nothing(id) && !leads_elsewhere && !id.trim_ascii().is_empty() && id != b"0"
        }
    }
}

fn require(holds: bool, otherwise: Reason) -> Result<(), Reason> {
    holds.then_some(()).ok_or(otherwise)
}
