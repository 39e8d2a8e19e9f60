//! Tests the window's width on simulated services.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::gauges::Gauges;
use super::width::WidthController;

const INITIAL_WIDTH: u32 = 32;

/// Times are in microseconds.
#[derive(Clone, Copy)]
struct Service {
    /// Each operation's time on one of the service's workers, and the time that it then waits, as for a database.
    operations: &'static [(u64, u64)],
    workers: usize,
    /// The service rejects requests while it is handling this many.
    capacity: usize,
    /// The fuzzer's own time for a request.
    client: u64,
    /// The time between requests that a rate limit imposes.
    interval: u64,
    /// How much slower the machine may be, from moment to moment.
    noise: f64,
    /// From this time on, each operation waits this much longer.
    change: (u64, u64),
    clients: usize,
    /// Requests that other users keep at the service.
    others: usize,
}

const SLOW: Service = Service {
    operations: &[(20, 10_000)],
    workers: 2,
    capacity: usize::MAX,
    client: 50,
    interval: 0,
    noise: 0.5,
    change: (0, 0),
    clients: 1,
    others: 0,
};
const BUSY: Service = Service { operations: &[(400, 200), (100, 200), (1500, 200)], ..SLOW };

/// The means over the last half of a run.
#[derive(Debug, Default)]
struct Outcome {
    rate: f64,
    width: f64,
    shed: f64,
}

impl Service {
    fn run(&self, seconds: u64, fixed: Option<u32>, seed: u64) -> Outcome {
        let (mut rng, end) = (fastrand::Rng::with_seed(seed), seconds * 1_000_000);
        let (mut controller, mut totals) =
            (WidthController::new(INITIAL_WIDTH, self.clients), Gauges::default().snapshot());
        let (mut in_flight, mut other_users) = (BinaryHeap::new(), BinaryHeap::new());
        let mut workers = vec![0; self.workers];
        let (mut now, mut tick, mut turn, mut width, mut slowness) = (0, 0, 0, 0, 1.0);
        let (mut sent, mut operation, mut inside, mut outcome) = (0, 0, 0, Outcome::default());
        while now < end {
            let weight = if now >= end / 2 { 2.0 / seconds as f64 } else { 0.0 };
            if now >= tick {
                tick += 5000;
                width = fixed.unwrap_or_else(|| controller.update(now as f64 / 1e6, &totals));
                outcome.width += f64::from(width) * weight / 200.0;
                if rng.u8(..10) == 0 {
                    slowness = 1.0 + self.noise * rng.f64();
                }
            }
            let mut serve = |arrival: u64, (work, waiting): (u64, u64), rng: &mut fastrand::Rng| {
                let worker = workers.iter_mut().min().unwrap();
                *worker = arrival.max(*worker) + (work as f64 * slowness * (0.5 + rng.f64())) as u64;
                *worker + waiting + if now >= self.change.0 { self.change.1 } else { 0 }
            };
            while other_users.len() < self.others {
                other_users.push(Reverse(serve(now, self.operations[0], &mut rng)));
            }
            while in_flight.len() < width as usize * self.clients {
                // A round is 16 mutants of one entry.
                if sent % 16 == 0 {
                    operation = rng.usize(..self.operations.len());
                }
                sent += 1;
                turn = now.max(turn + self.interval.max(self.client / self.clients as u64));
                // Time spent waiting for the fuzzer's own CPU looks like latency.
                let start = if self.interval > 0 { turn } else { now };
                let is_shed = inside >= self.capacity;
                inside += usize::from(!is_shed);
                let done =
                    if is_shed { turn + 500 } else { serve(turn, self.operations[operation], &mut rng) };
                in_flight.push(Reverse((done, start, start - now, operation, is_shed)));
            }
            now = in_flight.peek().map_or(tick, |first| tick.min(first.0.0));
            now = other_users.peek().map_or(now, |first| now.min(first.0));
            while other_users.peek().is_some_and(|first| first.0 <= now) {
                other_users.pop();
            }
            while let Some(&Reverse((done, start, queued, operation, is_shed))) = in_flight.peek()
                && done <= now
            {
                in_flight.pop();
                totals.queued += queued as f64 / 1e6;
                if is_shed {
                    totals.shed += 1.0;
                    outcome.shed += weight;
                } else {
                    totals.buckets[operation].responses += 1.0;
                    totals.buckets[operation].time += (done - start) as f64 / 1e6;
                    outcome.rate += weight;
                    inside -= 1;
                }
            }
        }
        outcome
    }

    /// Compares the adaptive window, as a mean over a few random seeds, with a fixed one.
    #[track_caller]
    fn compare(&self, seconds: u64, fixed: u32, condition: impl Fn(&Outcome, &Outcome) -> bool) {
        let runs = [0, 1, 2, 3].map(|seed| self.run(seconds, None, seed));
        let mean = |figure: fn(&Outcome) -> f64| runs.iter().map(figure).sum::<f64>() / runs.len() as f64;
        let adapted =
            Outcome { rate: mean(|run| run.rate), width: mean(|run| run.width), shed: mean(|run| run.shed) };
        let fixed = self.run(seconds, Some(fixed), 0);
        assert!(condition(&adapted, &fixed), "{runs:?} against {fixed:?}");
    }
}

#[test]
fn a_slow_service_is_filled_within_two_seconds() {
    SLOW.compare(2, 1, |adapted, single| adapted.rate > 150.0 * single.rate);
}

#[test]
fn a_busy_service_gets_a_narrow_window_and_loses_no_throughput() {
    BUSY.compare(40, INITIAL_WIDTH, |adapted, fixed| {
        adapted.width < 16.0 && adapted.rate > 0.95 * fixed.rate
    });
}

#[test]
fn the_queue_of_a_small_worker_pool_soon_drains() {
    let service = Service { operations: &[(10_000, 100)], workers: 4, noise: 0.05, ..SLOW };
    service.compare(30, INITIAL_WIDTH, |adapted, fixed| {
        adapted.width < 10.0 && adapted.rate > 0.95 * fixed.rate
    });
}

#[test]
fn clients_do_not_compete_with_each_other() {
    Service { clients: 8, ..BUSY }.compare(90, INITIAL_WIDTH, |adapted, _| adapted.width < 20.0);
}

#[test]
fn other_users_are_not_crowded_out() {
    Service { others: 32, ..BUSY }.compare(30, INITIAL_WIDTH, |adapted, _| adapted.width < 200.0);
}

#[test]
fn the_window_stops_growing_where_our_own_cpu_is_the_limit() {
    let service = Service { client: 200, ..SLOW };
    service.compare(8, 512, |adapted, widest| adapted.width < 100.0 && adapted.rate > 0.95 * widest.rate);
}

#[test]
fn a_rate_limit_is_met_with_few_slots() {
    for (interval, slots) in [(200_000, 6.0), (5000, 8.0), (200, 130.0)] {
        let service = Service { interval, ..SLOW };
        service.compare(if interval > 200 { 60 } else { 6 }, 512, |adapted, _| {
            adapted.width < slots && adapted.rate > 0.95e6 / interval as f64
        });
    }
}

#[test]
fn instant_rejections_do_not_hide_slow_responses() {
    let operations = &[(10, 100), (10, 100), (10, 100), (50, 10_000), (200, 60_000)];
    Service { operations, ..SLOW }
        .compare(8, INITIAL_WIDTH, |adapted, fixed| adapted.rate > 4.0 * fixed.rate);
}

#[test]
fn a_service_that_sheds_load_is_kept_near_its_capacity() {
    Service { capacity: 16, ..SLOW }.compare(12, INITIAL_WIDTH, |adapted, fixed| {
        adapted.shed < fixed.shed / 10.0 && adapted.rate > 0.6 * fixed.rate
    });
}

#[test]
fn a_service_that_sheds_load_at_both_widths_of_a_trial_is_soon_relieved() {
    let operations = &[(100, 100), (300, 100), (20_000, 100)];
    Service { operations, capacity: 8, ..SLOW }.compare(20, INITIAL_WIDTH, |adapted, fixed| {
        adapted.shed < adapted.rate / 10.0 && adapted.rate > 0.9 * fixed.rate
    });
}

#[test]
fn the_window_opens_again_when_the_service_changes() {
    let service = Service { operations: &[(200, 100)], change: (5_000_000, 20_000), ..SLOW };
    service.compare(20, INITIAL_WIDTH, |adapted, fixed| adapted.rate > 3.0 * fixed.rate);
}
