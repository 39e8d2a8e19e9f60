//! Slows a campaign while its target is unwell, then pauses it, and lets it speed up again. It has no clock.

/// The rate is halved at this many bad looks in a row. The next one pauses the run.
const HALVINGS: u32 = 3;

/// In requests a second.
const SLOWEST: f64 = 2.0;

/// After a pause, the run goes on at this share of its earlier rate.
const RESTART: f64 = 1.0 / 16.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Gear {
    #[default]
    Free,
    /// To so many requests a second.
    Slowed(f64),
    Paused,
}

#[derive(Default)]
pub struct Brake {
    pub gear: Gear,
    halvings: u32,
    /// The rate when all was last well and free.
    full: f64,
}

impl Brake {
    /// `rate` is that of the requests since the last look.
    pub fn look(&mut self, is_well: bool, rate: f64) {
        if self.gear == Gear::Free {
            self.full = if is_well { rate } else { self.full.max(rate) };
        }
        self.halvings = if is_well { 0 } else { self.halvings.saturating_add(1) };
        let slowed = |rate: f64| Gear::Slowed(rate.max(SLOWEST));
        self.gear = match (is_well, self.gear) {
            (true, Gear::Paused) => slowed(self.full * RESTART),
            (true, Gear::Slowed(limit)) if limit * 2.0 < self.full => slowed(limit * 2.0),
            (true, _) => Gear::Free,
            (false, Gear::Free) => slowed(rate / 2.0),
            (false, Gear::Slowed(limit)) if self.halvings <= HALVINGS => slowed(limit.min(rate) / 2.0),
            (false, _) => Gear::Paused,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::Gear::{Free, Paused, Slowed};
    use super::*;

    /// The gears on a service that takes 1,600 requests a second, and is well at a look if `is_well` says so.
    fn drive(looks: usize, is_well: impl Fn(usize, f64) -> bool) -> Vec<Gear> {
        let mut brake = Brake::default();
        let look = |look| {
            let rate = match brake.gear {
                Free => 1600.0,
                Slowed(limit) => limit,
                Paused => 0.0,
            };
            brake.look(is_well(look, rate), rate);
            brake.gear
        };
        (0..looks).map(look).collect()
    }

    #[test]
    fn it_slows_then_pauses_then_speeds_up() {
        let gears = drive(11, |look, _| !(1..6).contains(&look));
        assert_eq!(gears[..6], [Free, Slowed(800.0), Slowed(400.0), Slowed(200.0), Paused, Paused]);
        assert_eq!(gears[6..], [Slowed(100.0), Slowed(200.0), Slowed(400.0), Slowed(800.0), Free]);
    }

    #[test]
    fn a_service_that_is_well_at_a_lower_rate_is_fuzzed_near_that() {
        let gears = drive(50, |_, rate| rate < 500.0);
        assert!(gears.iter().all(|gear| matches!(gear, Slowed(400.0..=800.0))), "{gears:?}");
    }
}
