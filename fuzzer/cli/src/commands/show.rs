//! `spanfuzz show`: prints a finding, a corpus entry or a seed.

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
        let fix = "Give the folder of one finding, such as spanfuzz-out/findings/ID.";
        return Err(Failure::input(format!("{} is not a finding\n{fix}", path.display())));
    }
    if path.is_dir() || path.ends_with("finding.json") {
        print_finding(finding_folder(path))?;
    } else {
        let entry = read_stored(path).map(|entry: Entry| entry.sequence);
        print_sequence(&entry.or_else(|error| read_stored(path).map_err(|_| error))?);
    }
    Ok(ExitCode::SUCCESS)
}

/// A finding can be named by its folder or by the JSON file in it.
pub fn finding_folder(path: &Path) -> &Path {
    if path.ends_with("finding.json") { path.parent().unwrap_or(path) } else { path }
}

fn print_finding(folder: &Path) -> Result<(), Failure> {
    let finding = read_finding(folder)?;
    let lines =
        finding.location.as_ref().map(|location| Checkout::new(Path::new(".")).lines_around(location));
    // The related findings are beside it, unless the folder has been copied alone.
    let ids = finding.related.iter().filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let related: Vec<Finding> = ids.filter_map(|id| read_finding(&folder.join("..").join(id)).ok()).collect();
    let related: Vec<&Finding> = related.iter().collect();
    say!("{}", spanfuzz_report::text::describe(&finding, &lines.unwrap_or_default(), &related));
    Ok(())
}

fn print_sequence(sequence: &Sequence) {
    for (number, step) in (1..).zip(&sequence.steps) {
        let wire = Request::from_tree_for_display(&step.request).wire_for(step.protocol);
        say!("step {number}: {}\n  {}", step.operation, indented(&wire, 2));
        print_dynamic_values(sequence, step);
    }
}

/// Explains the values that are replaced each time the step is sent.
fn print_dynamic_values(sequence: &Sequence, step: &Step) {
    step.request.walk(|node, _| {
        let Value::Marked(marked) = node else { return Descend::Yes };
        let recorded = marked.value.to_text();
        match &marked.mark {
            Mark::Reference(reference) => {
                if let Some(source) = sequence.steps.iter().position(|step| step.id == reference.step) {
                    let path: String = reference.hops.iter().map(hop_text).collect();
                    let path = path.trim_start_matches('.');
                    say!("  # {recorded} is taken from the response to step {}: {path}", source + 1);
                }
            }
            Mark::Fresh => say!("  # {recorded} is replaced by a unique value in each run"),
            Mark::Time { .. } => say!("  # {recorded} is kept relative to the current time"),
            Mark::Pinned | Mark::Rare | Mark::Secret | Mark::Hint(_) | Mark::Segments => {}
        }
        Descend::Yes
    });
}

fn hop_text(hop: &Hop) -> String {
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
    fn a_folder_that_is_not_a_finding_is_rejected_with_the_fix() {
        let out = tempfile::tempdir().unwrap();
        let error = run(&Arguments { path: out.path().into() }).unwrap_err();
        assert!(error.to_string().contains("is not a finding\nGive the folder of one"), "{error}");
    }
}
