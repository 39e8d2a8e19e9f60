//! Finds the narrowest window that gives a service's full throughput. It reads no clock and does no I/O.
//!
//! Latency alone cannot give that width: a fuzzer's requests differ a thousandfold in cost, and the bottleneck may be
//! our own CPU. So the width is found by experiment. A trial measures a narrow and a wide window back to back, and
//! gives the *elasticity* of throughput: 1 if it grew as much as the window did, and 0 if only the queues grew. The
//! width then moves toward the point where the elasticity equals a threshold. Noisier trials give smaller steps.
//!
//! All times are in seconds, and steps are in doublings of the width.

use std::ops::Range;

use super::gauges::{BUCKETS, Snapshot};

const MIN_WIDTH: f64 = 4.0;
/// Each slot is a connection, and a process is often limited to 1,024 open files.
pub const MAX_WIDTH: u32 = 512;
/// The limit over all clients. Each client may still try the wide version of its initial width.
const MAX_TOTAL_WIDTH: usize = 2048;
/// The ratio of a trial's wide window to its narrow one.
const SPREAD: f64 = 1.5;

/// The elasticity that a wider window must show. It is higher above the initial width, so that noise leads back there.
const THRESHOLD: f64 = 0.15;
const THRESHOLD_ABOVE_INITIAL: f64 = 0.25;
/// The gain, in doublings per unit of elasticity, is this divided by the variance of the trials. That way the width
/// wanders equally little on a quiet service and on a noisy one.
const GAIN_SCALE: f64 = 0.08;
const MIN_GAIN: f64 = 0.12;
const MAX_GAIN: f64 = 2.0;
const MAX_STEP: f64 = 1.0;
const RETREAT_STEP: f64 = 0.25;

/// The service has spare capacity if the elasticity is over this in this many trials in a row. The width then grows
/// by the largest step.
const SPARE_ELASTICITY: f64 = 0.6;
const SPARE_TRIALS: u32 = 5;
/// If the concurrency at the service changed by a factor outside this range, something else changed it, such as a run
/// in isolation, and the trial is discarded.
const PLAUSIBLE_CONCURRENCY_RATIO: Range<f64> = 0.7..2.1;
/// While the wide window is the better one, it is measured this many times as long, so that trials cost little.
const WIDE_PHASE_FACTOR: f64 = 3.0;
/// A wider window can win throughput from other users of a service. That looks like spare capacity, but latency
/// shows it. So above the initial width, responses may take at most this many times as long as they did.
const MAX_SLOWDOWN: f64 = 2.5;
/// If even the narrow window has this share of its requests shed, the service is full. The two widths may then hardly
/// differ, since rejections are so fast that they make up most of the responses.
const FULL_SHED_SHARE: f64 = 0.05;

/// Each half of a trial first lets the window settle, and then measures.
const SETTLING: Phase = Phase { latencies: 2.0, min_seconds: 0.005 };
const MEASURING: Phase = Phase { latencies: 4.0, min_seconds: 0.03 };
/// A measurement needs this many responses, or the smaller number once it has lasted a second.
const ENOUGH_RESPONSES: f64 = 48.0;
const ENOUGH_AFTER_A_SECOND: f64 = 4.0;
/// Timers are no more precise than this, so a shorter wait for a turn does not show that the rate is the limit.
const TIMER_RESOLUTION: f64 = 0.002;

/// A phase lasts this many mean response times, and at least `min_seconds`.
struct Phase {
    latencies: f64,
    min_seconds: f64,
}

impl Phase {
    fn length(&self, mean_latency: f64) -> f64 {
        self.min_seconds.max(self.latencies * mean_latency)
    }
}

pub struct WidthController {
    initial: f64,
    max: f64,
    clients: f64,
    /// The narrow width of the current trial.
    narrow: f64,
    is_wide: bool,
    /// When this half of the trial began.
    switched_at: f64,
    /// When this half had settled, and the gauges at that time.
    settled: Option<(f64, Snapshot)>,
    first_half: Option<Measurement>,
    mean_latency: f64,
    mean_elasticity: f64,
    last_elasticity: Option<f64>,
    /// A running estimate of the variance of the elasticity.
    variance: f64,
    /// How many trials in a row have shown spare capacity.
    spare_trials: u32,
    /// Whether the last wide window had a larger share of its requests shed than the narrow one.
    is_shedding: bool,
    /// The latency of each bucket when we do not overload the service, or 0 if it is unknown.
    unloaded_latency: [f64; BUCKETS],
}

/// One half of a trial.
struct Measurement {
    seconds: f64,
    change: Snapshot,
}

impl Measurement {
    /// How many requests were at the service, on average.
    fn concurrency(&self) -> f64 {
        self.change.time() / self.seconds
    }

    /// Whether requests spent longer waiting for their turn than at the service.
    fn is_rate_limited(&self) -> bool {
        let change = &self.change;
        change.queued > change.time() + TIMER_RESOLUTION * (change.responses() + change.shed)
    }
}

impl WidthController {
    pub fn new(initial: u32, clients: usize) -> Self {
        let initial = f64::from(initial);
        Self {
            initial,
            max: ((MAX_TOTAL_WIDTH / clients) as f64).min(MAX_WIDTH.into()).max(initial * SPREAD),
            clients: clients as f64,
            narrow: initial,
            is_wide: false,
            switched_at: 0.0,
            settled: None,
            first_half: None,
            mean_latency: 0.0,
            mean_elasticity: 0.0,
            last_elasticity: None,
            variance: 2.0 * GAIN_SCALE,
            spare_trials: SPARE_TRIALS - 2,
            is_shedding: false,
            unloaded_latency: [0.0; BUCKETS],
        }
    }

    /// The mean of the two widths that are being tried.
    pub fn mean(&self) -> u32 {
        (self.narrow * (1.0 + SPREAD) / 2.0).round() as u32
    }

    /// Returns the width that each client should have now.
    pub fn update(&mut self, now: f64, gauges: &Snapshot) -> u32 {
        if let Some((settled_at, earlier)) = &self.settled {
            let half = Measurement { seconds: now - settled_at, change: gauges.since(earlier) };
            let responses = half.change.responses();
            let mean_latency = half.change.time() / responses.max(1.0);
            let has_enough =
                responses >= ENOUGH_RESPONSES || (responses >= ENOUGH_AFTER_A_SECOND && half.seconds >= 1.0);
            let is_wide_better =
                self.mean_elasticity > THRESHOLD / 2.0 && self.spare_trials == 0 && !self.is_shedding;
            let factor = if self.is_wide && is_wide_better { WIDE_PHASE_FACTOR } else { 1.0 };
            if has_enough && half.seconds >= MEASURING.length(mean_latency) * factor {
                self.mean_latency = mean_latency;
                self.switched_at = now;
                self.settled = None;
                self.end_half(half);
            }
        } else if now - self.switched_at >= SETTLING.length(self.mean_latency) {
            self.settled = Some((now, gauges.clone()));
        }
        (self.narrow * if self.is_wide { SPREAD } else { 1.0 }).round() as u32
    }

    /// A trial begins with the width that the last one ended with, so that the service's own drift cancels out.
    fn end_half(&mut self, half: Measurement) {
        match self.first_half.take() {
            None => {
                self.first_half = Some(half);
                self.is_wide = !self.is_wide;
            }
            Some(first) if self.is_wide => self.end_trial(&first, &half),
            Some(first) => self.end_trial(&half, &first),
        }
    }

    fn end_trial(&mut self, narrow: &Measurement, wide: &Measurement) {
        self.is_shedding = wide.change.shed_share() > narrow.change.shed_share();
        let is_above_initial = self.narrow > self.initial;
        let slowdown = self.slowdown(&narrow.change);
        let is_full = narrow.change.shed_share() > FULL_SHED_SHARE;
        let step = if is_full || (narrow.is_rate_limited() && wide.is_rate_limited()) {
            -MAX_STEP / 2.0
        } else if is_above_initial && slowdown > MAX_SLOWDOWN {
            -RETREAT_STEP
        } else if wide.change.queued == 0.0 && wide.concurrency() < self.narrow * self.clients / 16.0 {
            // A trial shows nothing while the window is mostly unused, such as while a few seeds are primed.
            if is_above_initial { -RETREAT_STEP } else { 0.0 }
        } else {
            elasticity(narrow, wide).map_or(0.0, |elasticity| self.step(elasticity))
        };
        // If the window is clogged, more slots would only let more requests hang.
        let is_clogged = narrow.change.clogged + wide.change.clogged > 0.0;
        let max = if is_clogged { self.narrow.max(self.initial) } else { self.max / SPREAD };
        self.narrow = (self.narrow * step.exp2()).min(max).max(MIN_WIDTH);
    }

    fn step(&mut self, elasticity: f64) -> f64 {
        self.mean_elasticity += (elasticity - self.mean_elasticity) / 16.0;
        self.spare_trials =
            if elasticity > SPARE_ELASTICITY { self.spare_trials.saturating_add(1) } else { 0 };
        let change = self.last_elasticity.replace(elasticity).map_or(0.0, |last| elasticity - last);
        self.variance += (change * change / 2.0 - self.variance) / 6.0;
        if self.spare_trials >= SPARE_TRIALS {
            return MAX_STEP * elasticity.min(1.0);
        }
        let gain = (GAIN_SCALE / self.variance).clamp(MIN_GAIN, MAX_GAIN);
        let threshold = if self.narrow > self.initial { THRESHOLD_ABOVE_INITIAL } else { THRESHOLD };
        (gain * (elasticity - threshold)).clamp(-MAX_STEP, MAX_STEP)
    }

    /// How many times their unloaded latency the responses took. A service that has become slower by itself drives
    /// the window back to its initial width, where its new latencies are learned.
    fn slowdown(&mut self, change: &Snapshot) -> f64 {
        let mut expected = 0.0;
        for (bucket, unloaded) in change.buckets.iter().zip(&mut self.unloaded_latency) {
            if bucket.responses > 0.0 && *unloaded == 0.0 {
                *unloaded = bucket.time / bucket.responses;
            } else if bucket.responses > 0.0 && self.narrow <= self.initial {
                *unloaded += (bucket.time / bucket.responses - *unloaded) / 4.0;
            }
            expected += bucket.responses * *unloaded;
        }
        change.time() / expected
    }
}

/// By Little's law, throughput is concurrency divided by latency. Latencies are compared bucket by bucket, so it does
/// not matter that the two halves sent different requests. Returns `None` if the halves cannot be compared.
fn elasticity(narrow: &Measurement, wide: &Measurement) -> Option<f64> {
    let concurrency_ratio = wide.concurrency() / narrow.concurrency();
    if !PLAUSIBLE_CONCURRENCY_RATIO.contains(&concurrency_ratio) {
        return None;
    }
    let (mut narrow_time, mut wide_time) = (0.0, 0.0);
    for (narrow, wide) in narrow.change.buckets.iter().zip(&wide.change.buckets) {
        let pairs = narrow.responses.min(wide.responses);
        if pairs > 0.0 {
            narrow_time += pairs * narrow.time / narrow.responses;
            wide_time += pairs * wide.time / wide.responses;
        }
    }
    let throughput_ratio = concurrency_ratio * narrow_time / wide_time;
    let extra_shedding = wide.change.shed_share() - narrow.change.shed_share();
    let elasticity = throughput_ratio.log(SPREAD) - 4.0 * extra_shedding;
    elasticity.is_finite().then(|| elasticity.clamp(-1.5, 1.5))
}
