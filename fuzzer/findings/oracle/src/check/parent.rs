//! `wrong-parent`: a child is reached through a parent that is not its own.

use spanfuzz_ir::Sequence;
use spanfuzz_observation::Severity;

use super::Breach;
use super::scene::Scene;
use super::trespass::{self, METHODS, Trespass};
use super::visit::{Visit, maker, own_object};

pub fn find(visits: &[Visit], at: usize) -> Option<Breach> {
    let visit = Some(&visits[at]).filter(|it| it.did(&METHODS) && it.route.parameters().count() > 1)?;
    let (child, made) = own_object(visits, at)?;
    let parent = parent_of(visit, child, &visits[made])?;
    let home = &visits[made].path[..child];
    if home[parent] == visit.path[parent] || !visits[made].has_scope_of(visit) {
        return None;
    }
    // Two names may stand for one parent, unless the run made both.
    let (own, other) = (maker(visits, made, parent)?, maker(visits, at, parent)?);
    // The other parent may have been given a child of that name, or this very child.
    let may_explain = |earlier: usize| {
        let it = &visits[earlier];
        let is_under_other = it.path.starts_with(&visit.path[..=parent]);
        let may_move = earlier > made && (!it.is_intact || it.mentions(&visit.path[parent]));
        earlier != other && it.may_have_written() && (is_under_other || may_move)
    };
    if own == other || (0..at).any(may_explain) {
        return None;
    }
    let object = [home, &visit.path[child..=child]].concat();
    let harm = Trespass { at, maker: made, object: &object }.harm(visits)?;
    let place = visit.route.resource(child);
    let message = format!(
        "an object of {place} is reached through the wrong parent\n{} made it under {}, but under {}, {visit} {}",
        visits[made], home[parent], visit.path[parent], harm.proof
    );
    Some(Breach { culprit: at, witness: harm.witness, severity: Severity::High, place, message })
}

/// The segment that names the parent, if the child was made under one.
fn parent_of(visit: &Visit, child: usize, maker: &Visit) -> Option<usize> {
    let is_made_under = maker.route.parts.starts_with(&visit.route.parts[..child]);
    visit.route.parameters().rfind(|&parent| parent < child).filter(|_| is_made_under)
}

/// The step, under a second parent that is made as the first was.
pub fn probes(scene: &Scene) -> Option<Vec<Sequence>> {
    let (visits, at) = (scene.visits, scene.at);
    let (child, made) = own_object(visits, at).filter(|_| visits[at].did(&METHODS))?;
    let parent = parent_of(&visits[at], child, &visits[made])?;
    let mut draft = scene.draft();
    let intruder = draft.under_a_twin(&visits[maker(visits, at, parent)?].exchange.step, parent)?;
    Some(trespass::probes(draft, intruder))
}
