//! RESTler's checkers: faults that show only in how the answers of one run bear on each other.
//!
//! Each check has two halves that share nothing but their idea. `find` judges any run by itself, so a finding's
//! sequence holds all its evidence. `probes` makes sequences in which the fault would show.
//!
//! - `visit` reads a run as requests to objects, and `evidence` what their answers prove.
//! - `scene` puts probes together from the steps of seeds.
//! - `trespass` is what `parent` and `stranger` have in common: a request that has no right to its object.

mod deleted;
mod evidence;
mod parent;
mod refused;
mod route;
mod scene;
mod schema;
mod stranger;
mod trespass;
mod visit;

use std::str::FromStr;
use std::sync::Arc;

use spanfuzz_ir::Sequence;
use spanfuzz_observation::{EdgeTable, Observation, ROOT_CALL, Severity};
use spanfuzz_openapi::Description;

use self::scene::Scene;
use self::visit::Visit;
use crate::fault::{Fault, Symptom, kind};
use crate::site::Site;

/// Of one check, for one step of a seed.
const MAX_PROBES: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Check {
    UseAfterDelete,
    RefusedWrite,
    WrongParent,
    SecondUser,
    Schema,
}

impl Check {
    pub const ALL: [Self; 5] =
        [Self::UseAfterDelete, Self::RefusedWrite, Self::WrongParent, Self::SecondUser, Self::Schema];

    /// It is also the kind of its findings.
    pub fn name(self) -> &'static str {
        match self {
            Self::UseAfterDelete => kind::USE_AFTER_DELETE,
            Self::RefusedWrite => kind::REFUSED_WRITE,
            Self::WrongParent => kind::WRONG_PARENT,
            Self::SecondUser => kind::SECOND_USER,
            Self::Schema => kind::SCHEMA,
        }
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|check| check.name() == name);
        known.ok_or_else(|| {
            format!("`{name}` is no check\nGive any of {}.", Self::ALL.map(Self::name).join(", "))
        })
    }
}

/// The checks that are turned on.
#[derive(Clone, Default)]
pub struct Checks {
    on: Vec<Check>,
    descriptions: Vec<Arc<Description>>,
}

/// What a check saw.
struct Breach {
    /// The request that should have failed, or have changed nothing.
    culprit: usize,
    /// The last request that it takes to show that.
    witness: usize,
    severity: Severity,
    /// The resource or the field. There is one finding for each.
    place: String,
    message: String,
}

impl Checks {
    pub fn new(checks: impl IntoIterator<Item = Check>) -> Self {
        let mut on = Vec::from_iter(checks);
        on.sort();
        on.dedup();
        Self { on, descriptions: Vec::new() }
    }

    /// Those of `--check`. A second user is there for nothing but its check, and so turns that on.
    pub fn named(names: &[String], has_second_user: bool) -> Result<Self, String> {
        let names = names.iter().flat_map(|list| list.split(',')).map(str::trim);
        let checks = names.map(str::parse).collect::<Result<Vec<Check>, _>>()?;
        if checks.contains(&Check::SecondUser) && !has_second_user {
            return Err(
                "the check `second-user` needs a second user\nGive its credentials in [auth.second].".into(),
            );
        }
        Ok(Self::new(checks.into_iter().chain(has_second_user.then_some(Check::SecondUser))))
    }

    /// With the descriptions that `schema` holds answers against.
    pub fn against(self, descriptions: Vec<Arc<Description>>) -> Self {
        Self { descriptions, ..self }
    }

    /// Whether `schema` is on, and has nothing to go by.
    pub fn lack_a_description(&self) -> bool {
        self.on.contains(&Check::Schema) && self.descriptions.is_empty()
    }

    pub fn on(&self) -> &[Check] {
        &self.on
    }

    /// Sequences that put one step of a seed to a check. `run` is of that seed, and each of the `examples` ends in
    /// a success of its operation.
    pub fn probes(
        check: Check,
        (seed, run): (&Sequence, &Observation),
        position: usize,
        examples: &[&Sequence],
    ) -> Vec<Sequence> {
        let visits = visit::of(run);
        let Some(scene) = Scene::new(seed, &visits, position, examples) else { return Vec::new() };
        let mut probes = match check {
            Check::UseAfterDelete => deleted::probes(&scene),
            Check::RefusedWrite => refused::probes(&scene),
            Check::WrongParent => parent::probes(&scene).unwrap_or_default(),
            Check::SecondUser => stranger::probes(&scene),
            Check::Schema => Vec::new(),
        };
        probes.truncate(MAX_PROBES);
        probes
    }

    pub(crate) fn faults(&self, run: &Observation, edges: &EdgeTable) -> Vec<Fault> {
        if self.on.is_empty() {
            return Vec::new();
        }
        let (visits, mut faults) = (visit::of(run), Vec::new());
        for &check in &self.on {
            let find = |at| match check {
                Check::UseAfterDelete => deleted::find(&visits, at),
                Check::RefusedWrite => refused::find(&visits, at),
                Check::WrongParent => parent::find(&visits, at),
                Check::SecondUser => stranger::find(&visits, at),
                Check::Schema => schema::find(&self.descriptions, &visits, at),
            };
            let breaches = (0..visits.len()).filter_map(find);
            faults.extend(breaches.map(|breach| breach.into_fault(check, &visits, edges)));
        }
        faults
    }
}

impl Breach {
    fn into_fault(self, check: Check, visits: &[Visit], edges: &EdgeTable) -> Fault {
        let [culprit, witness] = [self.culprit, self.witness].map(|at| visits[at].exchange);
        let symptom = Symptom {
            kind: check.name(),
            severity: self.severity,
            service: culprit.trace.callees(ROOT_CALL).next().map(|span| span.service),
            status: witness.status(),
            site: Site::named(self.place).in_any_service(),
            message: self.message,
        };
        let mut fault = symptom.into_fault(witness, edges);
        fault.operation = culprit.step.operation.clone();
        fault
    }
}
