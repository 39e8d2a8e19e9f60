//! `schema`: an answer departs from the API description. Every request is a probe of that.

use std::sync::Arc;

use spanfuzz_observation::Severity;
use spanfuzz_openapi::{Broken, Description};

use super::Breach;
use super::visit::Visit;

/// The executor keeps this much of a body, so one of this length may have been longer.
const KEPT_BODY: usize = 16 << 10;

/// How much of the answer is shown.
const SHOWN: usize = 2000;

pub fn find(descriptions: &[Arc<Description>], visits: &[Visit], at: usize) -> Option<Breach> {
    let visit = &visits[at];
    // A 5xx is a finding already.
    let answer =
        visit.exchange.answer.as_ref().ok().filter(|answer| visit.is_intact && answer.status < 500)?;
    // The request that was sent has the path of `--url` in front.
    let path = visit.exchange.bound.field("path")?.to_text();
    let request = format!("{} {path}", visit.route.method);
    let flaw = descriptions.iter().find_map(|description| description.check(&request, answer))?;
    if flaw.broken == Broken::Syntax && answer.body.len() >= KEPT_BODY {
        return None;
    }
    Some(Breach {
        culprit: at,
        witness: at,
        severity: Severity::Low,
        place: format!("{} {}", flaw.operation, flaw.place),
        message: format!("the answer's {} {}\n{}", flaw.place, flaw.what, visit.exchange.outcome_text(SHOWN)),
    })
}
