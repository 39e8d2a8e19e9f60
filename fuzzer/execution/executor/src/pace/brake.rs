//! Slows a campaign while its target is unhealthy, then pauses it, and later speeds it up again. It reads no clock.

/// The rate is halved at this many unhealthy updates in a row. The next one pauses the campaign.
const MAX_HALVINGS: u32 = 3;
const MIN_RATE: f64 = 2.0;
/// After a pause, the campaign resumes at this share of its earlier rate.
const RESUME_SHARE: f64 = 1.0 / 16.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum BrakeState {
    #[default]
    Released,
    /// The campaign is limited to this many requests per second.
    Slowed(f64),
    Paused,
}

#[derive(Default)]
pub struct Brake {
    pub state: BrakeState,
    halvings: u32,
    /// The rate before the brake engaged.
    full_rate: f64,
}

impl Brake {
    /// `rate` is the requests per second since the last update.
    pub fn update(&mut self, is_healthy: bool, rate: f64) {
        use BrakeState::{Paused, Released, Slowed};
        if self.state == Released {
            self.full_rate = if is_healthy { rate } else { self.full_rate.max(rate) };
        }
        self.halvings = if is_healthy { 0 } else { self.halvings.saturating_add(1) };
        let slowed = |rate: f64| Slowed(rate.max(MIN_RATE));
        self.state = match self.state {
            Paused if is_healthy => slowed(self.full_rate * RESUME_SHARE),
            Slowed(limit) if is_healthy && limit * 2.0 < self.full_rate => slowed(limit * 2.0),
            Released | Slowed(_) if is_healthy => Released,
            Released => slowed(rate / 2.0),
            Slowed(limit) if self.halvings <= MAX_HALVINGS => slowed(limit.min(rate) / 2.0),
            Slowed(_) | Paused => Paused,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::BrakeState::{Paused, Released, Slowed};
    use super::*;

    /// The brake's state after each update, on a service that takes 1,600 requests per second.
    fn drive(updates: usize, is_healthy: impl Fn(usize, f64) -> bool) -> Vec<BrakeState> {
        let mut brake = Brake::default();
        let update = |update| {
            let rate = match brake.state {
                Released => 1600.0,
                Slowed(limit) => limit,
                Paused => 0.0,
            };
            brake.update(is_healthy(update, rate), rate);
            brake.state
        };
        (0..updates).map(update).collect()
    }

    #[test]
    fn it_slows_then_pauses_then_speeds_up() {
        let states = drive(11, |update, _| !(1..6).contains(&update));
        assert_eq!(states[..6], [Released, Slowed(800.0), Slowed(400.0), Slowed(200.0), Paused, Paused]);
        assert_eq!(states[6..], [Slowed(100.0), Slowed(200.0), Slowed(400.0), Slowed(800.0), Released]);
    }

    #[test]
    fn a_service_that_is_healthy_at_a_lower_rate_is_fuzzed_near_that_rate() {
        let states = drive(50, |_, rate| rate < 500.0);
        assert!(states.iter().all(|state| matches!(state, Slowed(400.0..=800.0))), "{states:?}");
    }
}
