//! Non-parametric statistics. The tests check them against values from SciPy and statsmodels.

/// A p-value is exact if the two samples have at most this many values together.
const MAX_EXACT: usize = 60;

/// The significance level of the tests and of the confidence intervals.
pub const ALPHA: f64 = 0.05;

pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// One or more sorted values. An infinite value means "never".
pub struct Sample(Vec<f64>);

impl Sample {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        if values.is_empty() { None } else { Some(Self(values)) }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn finite(&self) -> usize {
        self.0.partition_point(|value| value.is_finite())
    }

    pub fn range(&self) -> Interval {
        Interval { low: self.0[0], high: self.0[self.0.len() - 1] }
    }

    pub fn median(&self) -> f64 {
        (self.0[(self.0.len() - 1) / 2] + self.0[self.0.len() / 2]) / 2.0
    }

    /// Returns the narrowest pair of order statistics that contains the true median at least 95% of the time. With
    /// fewer than 6 values no pair does, and this returns the range.
    pub fn interval(&self) -> Interval {
        let count = self.0.len();
        // These are the probabilities that exactly, and at most, `outside` values lie below the median.
        let mut exactly = 0.5f64.powi(count as i32);
        let mut at_most = exactly;
        let mut outside = 0;
        loop {
            exactly *= (count - outside) as f64 / (outside + 1) as f64;
            at_most += exactly;
            if at_most > ALPHA / 2.0 {
                return Interval { low: self.0[outside], high: self.0[count - 1 - outside] };
            }
            outside += 1;
        }
    }
}

/// The two-sided Mann-Whitney U test, with Vargha and Delaney's effect size.
pub struct RankTest {
    /// The U statistic of the first sample.
    pub u: f64,
    pub p: f64,
    /// The probability that a value from the first sample is the larger. A tie counts as half.
    pub a12: f64,
}

impl RankTest {
    pub fn new(Sample(first): &Sample, Sample(second): &Sample) -> Self {
        let mut all = [&first[..], second].concat();
        all.sort_by(f64::total_cmp);
        // Ranks are doubled, so that the average rank of tied values is an integer too.
        let rank = |value: &f64| {
            all.partition_point(|other| other < value) + all.partition_point(|other| other <= value) + 1
        };
        let size = first.len();
        let sum: usize = first.iter().map(rank).sum();
        let u = (sum - size * (size + 1)) as f64 / 2.0;
        let pairs = (size * second.len()) as f64;
        let p = if all.len() <= MAX_EXACT {
            exact(&all.iter().map(rank).collect::<Vec<_>>(), size, sum)
        } else {
            asymptotic(&all, u, pairs)
        };
        Self { u, p: p.min(1.0), a12: u / pairs }
    }

    /// Names the effect size by Vargha and Delaney's thresholds.
    pub fn magnitude(&self) -> &'static str {
        // The margin keeps a rounding error from moving a value that is exactly on a threshold.
        match self.a12.max(1.0 - self.a12) + 1e-9 {
            0.71.. => "large",
            0.64.. => "medium",
            0.56.. => "small",
            _ => "negligible",
        }
    }
}

/// Returns twice the smaller tail probability of `sum`, over all ways to draw `size` of these ranks, ties included.
fn exact(ranks: &[usize], size: usize, sum: usize) -> f64 {
    let max_sum: usize = ranks.iter().rev().take(size).sum();
    let mut ways = vec![vec![0.0; max_sum + 1]; size + 1];
    ways[0][0] = 1.0;
    for &rank in ranks {
        for drawn in (1..=size).rev() {
            let (fewer, more) = ways.split_at_mut(drawn);
            for (with, without) in more[0][rank..].iter_mut().zip(&fewer[drawn - 1]) {
                *with += without;
            }
        }
    }
    let total = |ways: &[f64]| ways.iter().sum::<f64>();
    2.0 * total(&ways[size][..=sum]).min(total(&ways[size][sum..])) / total(&ways[size])
}

/// The normal approximation, corrected for ties and for continuity.
fn asymptotic(all: &[f64], u: f64, pairs: f64) -> f64 {
    let count = all.len() as f64;
    let ties: f64 = all.chunk_by(|a, b| a == b).map(|tied| (tied.len().pow(3) - tied.len()) as f64).sum();
    let variance = pairs / 12.0 * (count + 1.0 - ties / (count * (count - 1.0)));
    let distance = (u - pairs / 2.0).abs() - 0.5;
    if distance <= 0.0 { 1.0 } else { libm::erfc(distance / (2.0 * variance).sqrt()) }
}

/// Applies Holm's correction, which keeps the probability of any false positive in the family below the level.
pub fn holm(raw: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..raw.len()).collect();
    order.sort_by(|&a, &b| raw[a].total_cmp(&raw[b]));
    let mut corrected = raw.to_vec();
    let mut floor = 0.0f64;
    for (smaller, at) in order.into_iter().enumerate() {
        floor = floor.max(raw[at] * (raw.len() - smaller) as f64);
        corrected[at] = floor.min(1.0);
    }
    corrected
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn cases(kind: &str) -> Vec<Value> {
        let all =
            include_str!("../fixtures/scipy.jsonl").lines().map(|line| serde_json::from_str(line).unwrap());
        let cases: Vec<Value> = all.filter(|case: &Value| case["kind"] == kind).collect();
        assert!(cases.len() >= 3);
        cases
    }

    fn numbers(list: &Value) -> Vec<f64> {
        serde_json::from_value(list.clone()).unwrap()
    }

    #[track_caller]
    fn assert_close(ours: &[f64], case: &Value) {
        let theirs = numbers(&case["expected"]);
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * b.abs();
        assert!(ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_close), "{ours:?} for {case}");
    }

    #[test]
    fn the_rank_test_matches_scipy() {
        for case in ["exact", "tied", "asymptotic"].into_iter().flat_map(cases) {
            let [first, second] = ["first", "second"].map(|name| Sample::new(numbers(&case[name])).unwrap());
            let RankTest { u, p, a12 } = RankTest::new(&first, &second);
            assert_close(&[u, p, a12], &case);
        }
    }

    #[test]
    fn the_median_and_its_interval_match_scipy() {
        for case in cases("median") {
            let sample = Sample::new(numbers(&case["values"])).unwrap();
            assert_close(&[sample.median(), sample.interval().low, sample.interval().high], &case);
        }
    }

    #[test]
    fn holm_matches_statsmodels() {
        for case in cases("holm") {
            assert_close(&holm(&numbers(&case["values"])), &case);
        }
    }

    #[test]
    fn few_or_equal_values_are_not_significant() {
        for count in [1, 2, 5, 40] {
            let same = Sample::new(vec![7.0; count]).unwrap();
            let test = RankTest::new(&same, &same);
            assert_eq!((test.p, test.a12, test.magnitude()), (1.0, 0.5, "negligible"));
        }
        let Interval { low, high } = Sample::new([3.0, 1.0, 2.0]).unwrap().interval();
        assert_eq!((low, high), (1.0, 3.0));
        assert_eq!(Sample::new([1.0, f64::INFINITY]).unwrap().median(), f64::INFINITY);
    }
}
