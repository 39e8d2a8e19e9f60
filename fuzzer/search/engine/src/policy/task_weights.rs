//! How much each task is worth before any reward says so, and the share of the analyses while they work on the seeds.

use super::interface::{Readiness, RoundResult, TaskKind, TaskState};

/// The share of the time that analyses get while they work on the user's seeds.
const URGENT_SHARE: f64 = 0.6;

/// These analyses go before the others. They find the shallow faults, and the pilot learns which fields matter.
const FIRST_ANALYSES: [&str; 2] = ["probe", "pilot"];

/// The weights follow the edges per second that each task finds on real services. Roaming ends soon.
pub fn weight(task: &str) -> f64 {
    match task {
        "roam" | "routes" => 64.0,
        "sonar" | "rows" => 32.0,
        "havoc" | "smash" => 16.0,
        "probe" | "pilot" | "distance" => 8.0,
        "versify" => 4.0,
        "learned" => 0.25,
        _ => 1.0,
    }
}

#[derive(Default)]
pub struct UrgentShare {
    is_urgent_draw: bool,
    /// The seconds by which the analyses are behind their share.
    seconds_owed: f64,
}

impl UrgentShare {
    /// Havoc finds shallow edges quickly at the start, and would keep the pilot and sonar waiting for minutes on a
    /// slow service. So for every other draw all but the urgent tasks are idle, while those are behind their share.
    pub fn narrow(&mut self, tasks: &mut [TaskState]) {
        let is_urgent = |task: &TaskState| task.readiness == Readiness::Urgent;
        let goes_first = |task: &TaskState| is_urgent(task) && FIRST_ANALYSES.contains(&task.name);
        self.is_urgent_draw = !self.is_urgent_draw && self.seconds_owed >= 0.0 && tasks.iter().any(is_urgent);
        let has_first = tasks.iter().any(goes_first);
        for task in tasks {
            let may_run = if has_first { goes_first(task) } else { is_urgent(task) };
            if self.is_urgent_draw && !may_run {
                task.readiness = Readiness::Idle;
            }
        }
    }

    pub fn charge(&mut self, round: &RoundResult) {
        self.seconds_owed +=
            round.work.execution * (URGENT_SHARE - f64::from(round.task_kind == TaskKind::Analysis));
    }
}
