//! Finds the narrowest window that gives a service's full throughput. It has no clock and does no I/O.
//!
//! Latency alone cannot tell that width: a fuzzer's requests differ a thousandfold in cost, and the limit may be our
//! own CPU. So it is measured. A trial runs a narrow and a wide window back to back, and gives the *elasticity* of
//! throughput: 1 if that grew as the window did, 0 if only the queues grew. The width then takes a step toward
//! where the elasticity is just worth having, and the noisier the trials are, the smaller that step.

use super::gauges::{KINDS, Tally};

const NARROWEST: f64 = 4.0;

/// Each place is a connection, and a process may often have no more than 1,024 files.
pub const WIDEST: u32 = 512;

/// Over all clients, unless that is less than the first width for each.
const WIDEST_IN_ALL: usize = 2048;

/// A trial's wide window, over its narrow one.
const SPREAD: f64 = 1.5;

/// The elasticity that a window must show. More is asked above the first width, so that noise leads back there.
const WORTH: f64 = 0.15;
const WORTH_IF_WIDE: f64 = 0.25;

/// A step is this over the variance of the trials, in doublings for each unit of elasticity, so that the width
/// wanders equally little on a quiet service and on a noisy one. It keeps within these bounds.
const TRUST: f64 = 0.08;
const STEPS: (f64, f64) = (0.12, 2.0);

/// The most doublings of one trial, which it brings while there is room to spare, and those of a retreat.
const LEAP: f64 = 1.0;
const RETREAT: f64 = 0.25;

/// If the requests at the service changed by a factor outside this, something else changed them, such as a lull.
const UNDISTURBED: std::ops::Range<f64> = 0.7..2.1;

/// There is room to spare when the elasticity is over this, in so many trials in a row.
const ROOM: (f64, u32) = (0.6, 5);

/// While the wide window is the better one, it is kept this many times as long, so that trials cost little.
const LINGER: f64 = 3.0;

/// Other users of a service lose the throughput that a wider window wins from them. That looks like room, but
/// latency shows it: above the first width, answers may take at most this many times as long as they did.
const MAX_QUEUEING: f64 = 2.5;

/// If even the narrow window has this share of its requests turned away, the service is full. The two widths may then
/// hardly differ, since refusals are so quick that they are most of the answers.
const FULL: f64 = 0.05;

/// Half a trial lets the window settle and then measures, each for so many usual answers and at least so many seconds.
const SETTLING: (f64, f64) = (2.0, 0.005);
const MEASURING: (f64, f64) = (4.0, 0.03);

/// It wants this many answers, but after so many seconds makes do with fewer.
const ENOUGH: f64 = 48.0;
const FEW: (f64, f64) = (4.0, 1.0);

/// A timer is no finer than this, so a shorter wait for a turn does not show places to spare.
const TIMER: f64 = 0.002;

pub struct Width {
    first: f64,
    widest: f64,
    clients: f64,
    narrow: f64,
    is_wide: bool,
    /// When this half of the trial began.
    switched: f64,
    /// When it had settled, and the totals then.
    mark: Option<(f64, Tally)>,
    other_half: Option<Half>,
    /// The mean time of an answer.
    usual: f64,
    /// A running mean of the elasticity.
    trend: f64,
    /// The last elasticity, and a running estimate of their variance.
    last: Option<f64>,
    variance: f64,
    /// The trials in a row that showed room.
    roomy: u32,
    /// Whether the last wide window had more requests turned away than the narrow one.
    is_shedding: bool,
    /// The time of each kind of answer when we do not crowd the service, or 0.
    unhurried: [f64; KINDS],
}

struct Half {
    seconds: f64,
    tally: Tally,
}

impl Half {
    /// How many requests were at the service, on average.
    fn busy(&self) -> f64 {
        self.tally.time() / self.seconds
    }
}

impl Width {
    pub fn new(first: u32, clients: usize) -> Self {
        let first = f64::from(first);
        Self {
            first,
            widest: ((WIDEST_IN_ALL / clients) as f64).min(WIDEST.into()).max(first * SPREAD),
            clients: clients as f64,
            narrow: first,
            is_wide: false,
            switched: 0.0,
            mark: None,
            other_half: None,
            usual: 0.0,
            trend: 0.0,
            last: None,
            variance: 2.0 * TRUST,
            roomy: ROOM.1 - 2,
            is_shedding: false,
            unhurried: [0.0; KINDS],
        }
    }

    /// Midway between the two widths that are being tried.
    pub fn mean(&self) -> u32 {
        (self.narrow * (1.0 + SPREAD) / 2.0).round() as u32
    }

    /// Takes the time in seconds and the totals so far, and returns the width that each client is to have now.
    pub fn steer(&mut self, now: f64, totals: &Tally) -> u32 {
        let length = |(answers, least): (f64, f64), usual: f64| least.max(answers * usual);
        let lingers = self.is_wide && self.trend > WORTH / 2.0 && self.roomy == 0 && !self.is_shedding;
        match &self.mark {
            None if now - self.switched >= length(SETTLING, self.usual) => {
                self.mark = Some((now, totals.clone()))
            }
            None => {}
            Some((since, earlier)) => {
                let half = Half { seconds: now - since, tally: totals.since(earlier) };
                let answers = half.tally.answers();
                let usual = half.tally.time() / answers.max(1.0);
                let has_enough = answers >= ENOUGH || (answers >= FEW.0 && half.seconds >= FEW.1);
                if has_enough && half.seconds >= length(MEASURING, usual) * if lingers { LINGER } else { 1.0 }
                {
                    (self.usual, self.switched, self.mark) = (usual, now, None);
                    self.end(half);
                }
            }
        }
        (self.narrow * if self.is_wide { SPREAD } else { 1.0 }).round() as u32
    }

    /// A trial begins with the half that the last one ended with, so that a service's own drift cancels out.
    fn end(&mut self, half: Half) {
        match self.other_half.take() {
            None => (self.other_half, self.is_wide) = (Some(half), !self.is_wide),
            Some(other) if self.is_wide => self.conclude(&other, &half),
            Some(other) => self.conclude(&half, &other),
        }
    }

    fn conclude(&mut self, narrow: &Half, wide: &Half) {
        self.is_shedding = wide.tally.shed_share() > narrow.tally.shed_share();
        let is_above = self.narrow > self.first;
        let is_crowding = self.queueing(&narrow.tally) > MAX_QUEUEING && is_above;
        let is_rate_bound =
            |Half { tally, .. }: &Half| tally.queued > tally.time() + TIMER * (tally.answers() + tally.shed);
        let is_full = narrow.tally.shed_share() > FULL;
        let doublings = if is_full || (is_rate_bound(narrow) && is_rate_bound(wide)) {
            -LEAP / 2.0
        } else if is_crowding {
            -RETREAT
        } else if wide.tally.queued == 0.0 && wide.busy() < self.narrow * self.clients / 16.0 {
            // Nothing is to be learned of a window that is not used, as while a few seeds are primed.
            if is_above { -RETREAT } else { 0.0 }
        } else {
            elasticity(narrow, wide).map_or(0.0, |elasticity| self.step(elasticity))
        };
        // More places would only let more requests hang.
        let is_clogged = narrow.tally.clogs + wide.tally.clogs > 0.0;
        let widest = if is_clogged { self.narrow.max(self.first) } else { self.widest / SPREAD };
        self.narrow = (self.narrow * doublings.exp2()).min(widest).max(NARROWEST);
    }

    fn step(&mut self, elasticity: f64) -> f64 {
        self.trend += (elasticity - self.trend) / 16.0;
        self.roomy = if elasticity > ROOM.0 { self.roomy.saturating_add(1) } else { 0 };
        let change = self.last.replace(elasticity).map_or(0.0, |last| elasticity - last);
        self.variance += (change * change / 2.0 - self.variance) / 6.0;
        let step = (TRUST / self.variance).clamp(STEPS.0, STEPS.1);
        let worth = if self.narrow > self.first { WORTH_IF_WIDE } else { WORTH };
        if self.roomy >= ROOM.1 {
            LEAP * elasticity.min(1.0)
        } else {
            (step * (elasticity - worth)).clamp(-LEAP, LEAP)
        }
    }

    /// How many times as long as without crowding the answers took. A service that has itself become slower drives
    /// the window back to its first width, where its new times are learned.
    fn queueing(&mut self, tally: &Tally) -> f64 {
        let mut expected = 0.0;
        for (&(answers, time), unhurried) in tally.kinds.iter().zip(&mut self.unhurried) {
            if answers > 0.0 && *unhurried == 0.0 {
                *unhurried = time / answers;
            } else if answers > 0.0 && self.narrow <= self.first {
                *unhurried += (time / answers - *unhurried) / 4.0;
            }
            expected += answers * *unhurried;
        }
        tally.time() / expected
    }
}

/// By Little's law, throughput is the requests at the service over their latency. Latencies are compared kind by
/// kind, so it does not matter that the two halves drew other seeds. Nothing if they have no kind in common.
fn elasticity(narrow: &Half, wide: &Half) -> Option<f64> {
    let (mut before, mut after) = (0.0, 0.0);
    for (narrow, wide) in narrow.tally.kinds.iter().zip(&wide.tally.kinds) {
        let pairs = narrow.0.min(wide.0);
        if pairs > 0.0 {
            before += pairs * narrow.1 / narrow.0;
            after += pairs * wide.1 / wide.0;
        }
    }
    let crowd = Some(wide.busy() / narrow.busy()).filter(|crowd| UNDISTURBED.contains(crowd))?;
    let gain = crowd * before / after;
    let shedding = wide.tally.shed_share() - narrow.tally.shed_share();
    let elasticity = gain.log(SPREAD) - 4.0 * shedding;
    elasticity.is_finite().then(|| elasticity.clamp(-1.5, 1.5))
}
