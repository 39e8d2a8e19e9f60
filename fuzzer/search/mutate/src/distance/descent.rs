//! Looks for a zero of a function of several numbers, one number at a time.
//!
//! Along one axis it takes secant steps, and halves the way instead when a step would pass a point that it has tried.
//! When no axis brings it closer, it moves one at random and goes on with the others.

use fastrand::Rng;

/// The most points that are measured along one axis before the next gets its turn.
const MAX_POINTS_ON_LINE: usize = 28;

/// No value grows past this, since larger integers are not exact.
const MAX_VALUE: f64 = 9e15;

const MAX_RANDOM_STEP: i8 = 24;

#[derive(Clone, Copy)]
pub struct Axis {
    pub variable: usize,
    pub is_real: bool,
}

#[derive(Clone, Debug)]
pub struct Point {
    pub values: Vec<f64>,
    pub distance: f64,
}

pub enum Measure {
    /// The values may differ from the requested ones, where that was needed to reach the comparison.
    At(Point),
    Unreached,
    /// The search is over, because it has succeeded or has used up its budget.
    Stop,
}

/// Runs until `measure` stops it, or until there is nothing left to try.
pub async fn minimise(
    mut point: Point,
    axes: &[Axis],
    rng: &mut Rng,
    mut measure: impl AsyncFnMut(Vec<f64>) -> Measure,
) {
    let mut axes = axes.to_vec();
    let mut closest = point.clone();
    // The nearest zero is often one step away on one axis, so those moves come before the random ones.
    let mut single_steps: Vec<_> =
        axes.iter().flat_map(|axis| [(axis.variable, 1), (axis.variable, -1)]).collect();
    loop {
        let before = point.distance.abs();
        for axis in &axes {
            let Some(on_line) = search_line(point, *axis, &mut measure).await else { return };
            point = on_line;
        }
        if point.distance.abs() < closest.distance.abs() {
            closest = point.clone();
        }
        if point.distance.abs() < before * 0.9 {
            continue;
        }
        if axes.len() < 2 {
            return;
        }
        let (mut values, (variable, step)) = match single_steps.pop() {
            Some(single) => (closest.values.clone(), single),
            None => (
                point.values.clone(),
                (axes[rng.usize(..axes.len())].variable, rng.i8(-MAX_RANDOM_STEP..=MAX_RANDOM_STEP)),
            ),
        };
        values[variable] += f64::from(step);
        // Its own axis would only undo the move, so the others go first.
        axes.sort_by_key(|axis| axis.variable == variable);
        match measure(values).await {
            Measure::At(moved) => point = moved,
            Measure::Unreached => {}
            Measure::Stop => return,
        }
    }
}

/// Returns the closest point on the line, or `None` if the search is over.
async fn search_line(
    mut best: Point,
    axis: Axis,
    measure: &mut impl AsyncFnMut(Vec<f64>) -> Measure,
) -> Option<Point> {
    let mut tried = vec![Sample { x: best.values[axis.variable], distance: Some(best.distance) }];
    while tried.len() < MAX_POINTS_ON_LINE
        && let Some(x) = next_value(&tried, best.values[axis.variable], best.distance, axis.is_real)
    {
        let mut values = best.values.clone();
        values[axis.variable] = x;
        let distance = match measure(values).await {
            Measure::At(point) => {
                let distance = point.distance;
                if distance.abs() < best.distance.abs() {
                    best = point;
                }
                Some(distance)
            }
            Measure::Unreached => None,
            Measure::Stop => return None,
        };
        tried.push(Sample { x, distance });
    }
    Some(best)
}

struct Sample {
    x: f64,
    distance: Option<f64>,
}

/// Chooses the next value along a line, on which `best` is the closest so far.
fn next_value(tried: &[Sample], best: f64, distance: f64, is_real: bool) -> Option<f64> {
    let is_new = |x: &f64| x.abs() <= MAX_VALUE && tried.iter().all(|sample| sample.x != *x);
    let nearest = |a: &f64, b: &f64| (a - best).abs().total_cmp(&(b - best).abs());
    let slopes = tried.iter().filter_map(|it| Some((it.x, (it.distance? - distance) / (it.x - best))));
    let slope = slopes.filter(|(_, slope)| slope.is_normal()).min_by(|a, b| nearest(&a.0, &b.0));
    let Some((_, slope)) = slope else {
        // The function is flat here, as after a division.
        return [1.0, -1.0, 64.0, -64.0, 4096.0].into_iter().map(|step| best + step).find(is_new);
    };
    let mut step = (-distance / slope).clamp(-MAX_VALUE / 2.0, MAX_VALUE / 2.0);
    let ahead = tried
        .iter()
        .filter(|it| it.distance != Some(distance))
        .map(|it| it.x)
        .filter(|x| (x - best) * step > 0.0)
        .min_by(nearest);
    if let Some(room) = ahead.map(|x| x - best).filter(|room| room.abs() <= step.abs() * 1.01) {
        // A first step can overshoot by many orders of magnitude.
        step = if room.abs() > 1e3 * best.abs().max(1.0) {
            room.abs().sqrt().copysign(room)
        } else {
            room / 2.0
        };
    }
    if !is_real {
        step = step.abs().round().max(1.0).copysign(step);
    } else if step.abs() < best.abs() * 1e-6 {
        // Secant steps may approach a bound from one side for ever, and an inequality needs the other side.
        step *= 1.5;
    }
    Some(best + step).filter(is_new)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Returns how many measurements it took to reach zero or less, for reals, or exactly zero.
    fn solve(is_real: bool, count: usize, function: fn(&[f64]) -> Option<f64>) -> Option<usize> {
        let axes: Vec<_> = (0..count).map(|variable| Axis { variable, is_real }).collect();
        let start = Point { values: vec![1.0; count], distance: function(&vec![1.0; count]).unwrap() };
        let (mut runs, mut is_solved) = (0, false);
        let measure = async |values: Vec<f64>| {
            runs += 1;
            let distance = function(&values);
            is_solved = distance.is_some_and(|it| it == 0.0 || is_real && it < 0.0);
            match distance {
                _ if is_solved || runs == 400 => Measure::Stop,
                Some(distance) => Measure::At(Point { values, distance }),
                None => Measure::Unreached,
            }
        };
        minimise(start, &axes, &mut Rng::with_seed(1), measure).now_or_never().unwrap();
        is_solved.then_some(runs)
    }

    #[test]
    fn equations_that_are_not_linear_or_need_several_fields_are_solved() {
        assert!(solve(false, 1, |x| Some(x[0].powi(3) - 7919.0_f64.powi(3))).unwrap() < 30);
        assert!(solve(false, 1, |x| Some((x[0] / 1000.0).floor() - 4242.0)).is_some());
        assert!(solve(false, 2, |x| Some(13.0 * x[0] + 29.0 * x[1] - 1_000_003.0)).is_some());
        assert!(
            solve(false, 2, |x| (0.0..5000.0)
                .contains(&x[1])
                .then(|| x[0] * x[0] * 3.0 + x[1] - 1_230_777.0))
            .is_some()
        );
        assert!(solve(true, 2, |x| Some((x[0] - 48.858).hypot(x[1] + 2.294) - 0.001)).is_some());
        assert!(
            solve(true, 1, |x| Some((x[0].exp() - 1234.5).abs() - 1e-4).filter(|it| it.is_finite()))
                .is_some()
        );
    }

    #[test]
    fn a_single_axis_without_a_zero_is_given_up() {
        assert_eq!(solve(false, 1, |x| Some(x[0] * x[0] + 5.0)), None);
    }
}
