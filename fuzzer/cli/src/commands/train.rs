//! `spanfuzz train`: trains the learned mutator's model on a stored corpus.

use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_learn::{Accuracy, Limit, Preset, Progress, TrainOptions};

use crate::Extensions;
use crate::failure::{Failure, Outcome};
use crate::saved::open_corpus;
use crate::settings::{Settings, Time};
use crate::terminal::{self, Size, count, say, tell};

const BAR_WIDTH: usize = 30;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder [default: spanfuzz-out]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The size of the model [default: small]
    #[arg(long, value_name = "SIZE")]
    model: Option<Preset>,
    /// Stop after this long, such as 60s
    #[arg(long)]
    time: Option<Time>,
    /// Stop after this many batches [default: 1000, or 2000 for the paper's model]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    steps: Option<u64>,
    /// The seed of the random number generator
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The configuration file to read `out` and `model` from, if --out is not given [default: spanfuzz.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(
    Arguments { out, mut model, time, steps, seed, config }: Arguments,
    extensions: &Extensions,
) -> Outcome {
    let out = match out {
        Some(out) => out,
        None => {
            let campaign = Settings::from_file(config.as_deref(), extensions)?.campaign;
            model = model.or(campaign.model);
            campaign.out
        }
    };
    // The folder stays locked to the end, so that no run stores a model of its own meanwhile.
    let (_folder, saved) = open_corpus(&out)?;

    let corpus = saved.entries.into_iter().chain(saved.outdated).map(|entry| entry.sequence).collect();
    let limit = Limit { steps, time: time.map(|time| time.0) };
    let seed = seed.unwrap_or_else(|| fastrand::u64(..));
    let options = TrainOptions { preset: model.unwrap_or_default(), limit, seed };
    let mut shown_percent = 0;
    let trained =
        spanfuzz_learn::train(corpus, &out, options, |progress| show(&progress, &mut shown_percent))
            .map_err(Failure::input)?;

    say!(
        "trained for {} on {} with {}, and stored as {}",
        count(trained.steps, "step"),
        count(trained.trained_on, "sequence"),
        count(trained.rules, "rule"),
        trained.path.display()
    );
    say!(
        "\n{:<36}{:>7}{:>11}",
        format!("reconstructed, of {} held out", trained.held_out),
        "rules",
        "sequences"
    );
    let rows = [
        ("the model", trained.model),
        ("an untrained model", trained.untrained),
        ("the most frequent rule", trained.baseline),
    ];
    for (name, Accuracy { rules, sequences }) in rows {
        say!("  {name:<34}{:>6.1}%{:>10.1}%", rules * 100.0, sequences * 100.0);
    }
    Ok(ExitCode::SUCCESS)
}

/// Redraws a progress bar at each percent on a terminal. Elsewhere it prints a line at every ten percent.
fn show(&Progress { done, steps, loss }: &Progress, shown_percent: &mut usize) {
    let percent = (done * 100.0) as usize;
    let before = std::mem::replace(shown_percent, percent);
    let bar = "#".repeat(percent * BAR_WIDTH / 100);
    let mut line = format!("[{bar:<BAR_WIDTH$}] {percent:>3}%  step {steps}, loss {loss:.3}");
    match terminal::size() {
        Some(Size { columns, .. }) if percent > before || steps == 1 => {
            line.truncate(usize::from(columns).saturating_sub(1));
            terminal::show_block(&[line]);
        }
        None if percent / 10 > before / 10 => tell!("{line}"),
        _ => {}
    }
}
