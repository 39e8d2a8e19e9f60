//! `spanfuzz train`.

use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_learn::{Accuracy, Limit, Preset, Progress};

use crate::config::Time;
use crate::failure::{Failure, Outcome};
use crate::saved::open_corpus;
use crate::settings::Settings;
use crate::terminal::{self, count, say, tell};

const BAR: usize = 30;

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
    /// Fix the random choices
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where to read `out` and `model` from, if --out is not given [default: spanfuzz.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(Arguments { out, model, time, steps, seed, config }: Arguments) -> Outcome {
    let settings = Settings { out, model, config, ..Settings::default() };
    // The rest of the file may need credentials from the environment, so it is read only if it must be.
    let settings = if settings.out.is_some() { settings } else { settings.with_config()? };
    let out = settings.out();
    // Held to the end, so that no run stores a model of its own meanwhile.
    let (_folder, saved) = open_corpus(&out)?;

    let corpus = saved.entries.into_iter().chain(saved.outdated).map(|entry| entry.sequence).collect();
    let limit = Limit { steps, time: time.map(|time| time.0) };
    let how = (settings.model.unwrap_or_default(), limit, seed.unwrap_or_else(|| fastrand::u64(..)));
    let mut shown = 0;
    let trained = spanfuzz_learn::train(corpus, &out, how, |progress| show(&progress, &mut shown))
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

/// A terminal gets a bar that moves at each percent, and a log gets a line at each tenth.
fn show(&Progress { done, steps, loss }: &Progress, shown: &mut usize) {
    let percent = (done * 100.0) as usize;
    let before = std::mem::replace(shown, percent);
    let bar = "#".repeat(percent * BAR / 100);
    let mut line = format!("[{bar:<BAR$}] {percent:>3}%  step {steps}, loss {loss:.3}");
    match terminal::size() {
        Some((columns, _)) if percent > before || steps == 1 => {
            line.truncate(usize::from(columns).saturating_sub(1));
            terminal::show_block(&[line]);
        }
        None if percent / 10 > before / 10 => tell!("{line}"),
        _ => {}
    }
}
