//! Solves the comparisons of numbers that sonar's linear equations do not, by minimising the distance between the operands.

use ahash::AHashMap;
use fastrand::Rng;
use futures_util::future::join_all;
use spanfuzz_executor::Execute;
use spanfuzz_ir::StepId;
use spanfuzz_mutate::Excerpt;
use spanfuzz_mutate::distance::{self, Axis, Measure, Point, Variables, minimise};
use spanfuzz_observation::{ComparisonKind, Observation};

use super::analysis::{Analysis, QueuedExecutor};
use super::comparisons::{WITH_COMPARISONS, from_step};
use super::interface::{Created, TaskSetup};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;

/// The most runs for one comparison.
const MAX_RUNS: usize = 400;

/// A comparison is tried from this many entries, which may differ in the fields that the search does not move.
const MAX_ATTEMPTS: u8 = 2;

pub fn create(setup: &TaskSetup) -> Created {
    if !setup.has_agents || !setup.context.strategy.allows("sonar") {
        return Ok(None);
    }
    Analysis::create(setup, solve_entry)
}

async fn solve_entry(executor: &QueuedExecutor, context: &TaskContext, entry: &CorpusEntry) -> Option<()> {
    let sequence = &entry.sequence;
    // The other steps of a mutant are those of its parent.
    let first = if entry.origin.is_seed { 0 } else { sequence.steps.len().checked_sub(1)? };
    let has_numbers =
        |at: &usize| !Variables::of(sequence, *at, &context.knowledge.borrow()).start.is_empty();
    let positions: Vec<usize> = (first..sequence.steps.len()).filter(has_numbers).collect();
    if positions.is_empty() {
        return None;
    }
    let run = executor.execute_with_flags(sequence, WITH_COMPARISONS).await;
    for position in positions {
        let step = &sequence.steps[position];
        let Some(seen) = Distances::of(&run, step.id) else { continue };
        let mut is_new = false;
        for (site, check) in &seen.checks {
            is_new |= context.try_attempt(("distance", &step.operation, site, check.distance > 0.0), 1);
        }
        if is_new && let Some(excerpt) = executor.shorten(sequence, position, &run).await {
            solve_step(executor, context, &excerpt).await;
        }
    }
    Some(())
}

/// What one run shows of the service's own comparisons of numbers.
struct Distances {
    /// By site. In a loop, the closest counts.
    checks: AHashMap<u64, Check>,
    /// The hash of the step's edges.
    path: u64,
}

#[derive(Clone, Copy)]
struct Check {
    distance: f64,
    is_real: bool,
}

impl Distances {
    fn of(run: &Observation, step: StepId) -> Option<Self> {
        let mut checks = AHashMap::<u64, Check>::new();
        for comparison in from_step(run, step).iter().filter(|it| !it.is_in_library()) {
            let Some(distance) = distance::of(comparison) else { continue };
            let check = Check { distance, is_real: comparison.test == ComparisonKind::Reals };
            let known = checks.entry(comparison.site).or_insert(check);
            if distance.abs() < known.distance.abs() {
                *known = check;
            }
        }
        Some(Self { checks, path: run.exchange(step).filter(|_| !run.cut_short)?.path_hash() })
    }

    fn at(&self, site: u64) -> Option<f64> {
        self.checks.get(&site).map(|check| check.distance)
    }
}

/// One step's numbers, and how each comparison responds to them.
struct Problem<'a> {
    executor: &'a QueuedExecutor,
    variables: Variables<'a>,
    step: StepId,
    start: Distances,
    /// For each site, the variables that move it, each with the change of the distance for a change of one.
    slopes: AHashMap<u64, Vec<(usize, f64)>>,
}

async fn solve_step(executor: &QueuedExecutor, context: &TaskContext, excerpt: &Excerpt) -> Option<()> {
    let Excerpt { sequence, position } = excerpt;
    let step = &sequence.steps[*position];
    let variables = Variables::of(sequence, *position, &context.knowledge.borrow());
    let start = Distances::of(&executor.execute_with_flags(sequence, WITH_COMPARISONS).await, step.id)?;
    let again = Distances::of(&executor.execute_with_flags(sequence, WITH_COMPARISONS).await, step.id)?;
    let mut problem = Problem { executor, variables, step: step.id, start, slopes: AHashMap::new() };
    // Clocks, IDs and counters move by themselves.
    problem.start.checks.retain(|site, check| again.at(*site) == Some(check.distance));
    problem.measure_slopes().await?;

    let problem = &problem;
    let open = problem.start.checks.iter().filter(|(site, check)| {
        check.distance != 0.0
            && !problem.axes(**site).is_empty()
            && context.try_attempt(("descent", &step.operation, site), MAX_ATTEMPTS)
    });
    join_all(open.map(|(site, check)| problem.solve(*site, *check, context.rng.borrow_mut().fork()))).await;
    Some(())
}

impl Problem<'_> {
    async fn run(&self, values: &[f64]) -> Option<Distances> {
        Distances::of(
            &self.executor.run_mutant(self.variables.mutant(values), WITH_COMPARISONS).await,
            self.step,
        )
    }

    async fn measure_slopes(&mut self) -> Option<()> {
        for variable in 0..self.variables.start.len() {
            for step in [1.0, -1.0] {
                let mut values = self.variables.start.clone();
                values[variable] += step;
                let moved = self.run(&values).await?;
                for (site, check) in &self.start.checks {
                    let slopes = self.slopes.entry(*site).or_default();
                    if let Some(distance) = moved.at(*site).filter(|distance| *distance != check.distance)
                        && slopes.iter().all(|(known, _)| *known != variable)
                    {
                        slopes.push((variable, (distance - check.distance) / step));
                    }
                }
                // The other direction is needed only if this one has met a bound.
                if moved.path == self.start.path {
                    break;
                }
            }
        }
        Some(())
    }

    /// The equations that hold at the start, and that involve several variables. A comparison behind one is reached
    /// only if they move together.
    fn equations(&self) -> impl Iterator<Item = (u64, &[(usize, f64)])> {
        let holding = self
            .slopes
            .iter()
            .filter(|(site, slopes)| slopes.len() > 1 && self.start.at(**site) == Some(0.0));
        holding.map(|(site, slopes)| (*site, &slopes[..]))
    }

    /// The variables that move a comparison. If none alone does, those of the equations before it may.
    fn axes(&self, site: u64) -> Vec<usize> {
        let own = self.slopes.get(&site).into_iter().flatten();
        let mut variables: Vec<usize> = own.map(|(variable, _)| *variable).collect();
        if variables.is_empty() {
            variables.extend(self.equations().map(|(_, slopes)| slopes[0].0));
        }
        variables
    }

    /// Restores a broken equation through its last variable that has not just been moved.
    fn restore_equation(&self, values: &mut [f64], moved: Option<usize>, seen: &Distances) -> Option<()> {
        let broken = self
            .equations()
            .find_map(|(site, slopes)| Some((seen.at(site).filter(|it| *it != 0.0)?, slopes)));
        let (distance, slopes) = broken?;
        let (variable, slope) = slopes.iter().rfind(|(variable, _)| Some(*variable) != moved)?;
        values[*variable] -= distance / slope;
        Some(())
    }

    async fn solve(&self, site: u64, check: Check, mut rng: Rng) -> Option<()> {
        let mut axes = Vec::new();
        for variable in self.axes(site) {
            let mut values = self.variables.start.clone();
            values[variable] += 0.5;
            let may_be_real = check.is_real && self.variables.may_have_fraction(variable);
            axes.push(Axis { variable, is_real: may_be_real && self.run(&values).await?.at(site).is_some() });
        }
        let (mut runs, mut solution) = (0, None);
        let start = Point { values: self.variables.start.clone(), distance: check.distance };
        let measure = async |mut values: Vec<f64>| {
            runs += 1;
            let mut seen = self.run(&values).await;
            let moved =
                axes.iter().map(|axis| axis.variable).find(|&at| values[at] != self.variables.start[at]);
            if let Some(first) = seen.as_ref().filter(|seen| seen.at(site).is_none())
                && self.restore_equation(&mut values, moved, first).is_some()
            {
                seen = self.run(&values).await;
            }
            let Some(seen) = seen.filter(|_| runs <= MAX_RUNS) else { return Measure::Stop };
            let Some(distance) = seen.at(site) else { return Measure::Unreached };
            // An inequality has been passed if the other side of it leads elsewhere.
            if distance == 0.0
                || (distance * check.distance < 0.0
                    && seen.path != self.start.path
                    && self.is_only_change(site, &seen))
            {
                solution = (distance == 0.0).then_some(values);
                return Measure::Stop;
            }
            Measure::At(Point { values, distance })
        };
        minimise(start, &axes, &mut rng, measure).await;

        // A strict inequality needs one step past equality.
        for step in [1.0, -1.0] {
            let mut values = solution.clone()?;
            values[axes.first()?.variable] += step;
            self.run(&values).await?;
        }
        Some(())
    }

    /// Whether no other comparison has changed its outcome, which could also explain a new path.
    fn is_only_change(&self, site: u64, seen: &Distances) -> bool {
        let has_turned = |(other, check): (&u64, &Check)| {
            *other != site
                && seen
                    .at(*other)
                    .is_some_and(|now| now.partial_cmp(&0.0) != check.distance.partial_cmp(&0.0))
        };
        !self.start.checks.iter().any(has_turned)
    }
}
