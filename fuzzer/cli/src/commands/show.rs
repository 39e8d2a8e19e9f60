//! `spanfuzz show`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Descend, Hop, Mark, Sequence, Step, Value};
use spanfuzz_observation::{Entry, Finding};
use spanfuzz_report::Checkout;
use spanfuzz_store::{read_finding, read_stored};

use crate::failure::{Failure, Outcome};
use crate::terminal::{indented, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// A finding's folder, a file of the corpus, or a seed from `import --out`
    path: PathBuf,
}

pub fn run(Arguments { path }: &Arguments) -> Outcome {
    if path.is_dir() && !path.join("finding.json").exists() {
        let fix = "Give the folder of one, such as spanfuzz-out/findings/ID.";
        return Err(Failure::input(format!("{} is not a finding\n{fix}", path.display())));
    }
    if path.is_dir() || path.ends_with("finding.json") {
        finding(&read_finding(finding_folder(path))?);
    } else {
        let entry = read_stored(path).map(|entry: Entry| entry.sequence);
        sequence(&entry.or_else(|error| read_stored(path).map_err(|_| error))?);
    }
    Ok(ExitCode::SUCCESS)
}

/// A finding can be named by its folder or by the JSON file in it.
pub fn finding_folder(path: &Path) -> &Path {
    path.parent().filter(|_| path.ends_with("finding.json")).unwrap_or(path)
}

fn finding(finding: &Finding) {
    let excerpt = finding.location.as_ref().map(|location| Checkout::new(Path::new(".")).excerpt(location));
    say!("{}", finding.account(&excerpt.unwrap_or_default()));
}

fn sequence(sequence: &Sequence) {
    for (number, step) in (1..).zip(&sequence.steps) {
        say!(
            "step {number}: {}\n  {}",
            step.operation,
            indented(&Request::shown(&step.request).wire_for(step.protocol), 2)
        );
        live_values(sequence, step);
    }
}

fn live_values(sequence: &Sequence, step: &Step) {
    step.request.walk(|node, _| {
        let Value::Marked(marked) = node else { return Descend::Yes };
        let recorded = marked.value.to_text();
        match &marked.mark {
            Mark::Reference(reference) => {
                if let Some(source) = sequence.steps.iter().position(|step| step.id == reference.step) {
                    let way: String = reference.hops.iter().map(hop).collect();
                    say!(
                        "  # {recorded} is taken from the answer to step {}: {}",
                        source + 1,
                        way.trim_start_matches('.')
                    );
                }
            }
            Mark::Fresh => say!("  # {recorded} is made anew on each run"),
            Mark::Time { .. } => say!("  # {recorded} moves with the clock"),
            Mark::Pinned | Mark::Rare | Mark::Secret | Mark::Hint(_) | Mark::Segments => {}
        }
        Descend::Yes
    });
}

fn hop(hop: &Hop) -> String {
    match hop {
        Hop::Field(name) => format!(".{name}"),
        Hop::Index(index) => format!("[{index}]"),
        Hop::Decode(_) => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_is_no_finding_is_refused_with_the_fix() {
        let out = tempfile::tempdir().unwrap();
        let refusal = run(&Arguments { path: out.path().into() }).unwrap_err();
        assert!(refusal.to_string().contains("is not a finding\nGive the folder of one"), "{refusal}");
    }
}
