//! `spanfuzz api`: prints the model of the API.

mod view;

use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_observation::Summary;
use spanfuzz_observation::text::one_line;
use spanfuzz_store::Saved;

use self::view::{BindingView, ModelView};
use crate::failure::{Failure, Outcome};
use crate::seeds::Seeds;
use crate::settings::Flags;
use crate::sources::Access;
use crate::terminal::{count, say};
use crate::{Extensions, model, plan};

#[derive(clap::Args)]
#[command(after_help = "\
The [api] table of spanfuzz.toml corrects the model.

Examples:
  # Print what a campaign has learned, and what blocks each operation
  spanfuzz api spanfuzz-out
  # Print what would be guessed from a description, without sending a request
  spanfuzz api --seeds openapi.yaml")]
pub struct Arguments {
    /// The campaign's folder; the same as --out
    #[arg(value_name = "DIR", conflicts_with = "out")]
    folder: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(Arguments { folder, json, flags }: Arguments, extensions: &Extensions) -> Outcome {
    let asks_for_campaign = folder.is_some() || flags.has("out");
    let asks_for_guess = flags.has("seeds") && !asks_for_campaign;
    let mut settings = flags.load(extensions)?;
    if let Some(folder) = folder {
        settings.campaign.out = folder;
    }
    let out = &settings.campaign.out;
    let has_url = !settings.target.url.is_empty();

    let view = if !asks_for_guess && let Some(stored) = model::stored(out)? {
        let model = model::build(&settings, &mut Seeds::default(), Some(&stored))?;
        ModelView::new(&model, &Saved::read(out)?.summary)
    } else if !asks_for_campaign && (has_url || !settings.campaign.seeds.is_empty()) {
        let seeds = if has_url {
            Seeds::load(&settings, &plan::setup(&settings, extensions)?)?
        } else {
            Seeds::read(&settings, &Access::default())?
        };
        ModelView::new(&model::guess(&settings, seeds)?, &Summary::default())
    } else {
        return Err(Failure::input(format!(
            "there is no API model in {}\nGive the --out of a run, or --seeds to see what would be guessed.",
            out.display()
        )));
    };
    if json {
        say!("{}", serde_json::to_string_pretty(&view).map_err(Failure::input)?);
    } else {
        print(&view);
    }
    Ok(ExitCode::SUCCESS)
}

fn print(view: &ModelView) {
    say!("Resources");
    for resource in &view.resources {
        say!("  {}", one_line(&resource.path));
        if resource.bindings.is_empty() {
            say!("    no binding is known");
        }
        print_bindings(&resource.bindings);
    }

    say!("\nOperations");
    for operation in &view.operations {
        say!("  {:6}  {}", operation.effect, one_line(&operation.name));
        print_bindings(&operation.bindings);
        if let Some(reason) = &operation.blocked_by {
            say!("    blocked: {}", one_line(reason));
        }
    }

    let is_confirmed = |resource: &&view::ResourceView| {
        resource.bindings.iter().any(|binding| binding.evidence == "confirmed")
    };
    say!(
        "\n{}, {} with a confirmed key; {}, {} succeeded",
        count(view.resources.len(), "resource"),
        view.resources.iter().filter(is_confirmed).count(),
        count(view.operations.len(), "operation"),
        view.operations.iter().filter(|operation| operation.succeeded).count()
    );
}

fn print_bindings(bindings: &[BindingView]) {
    for binding in bindings {
        let slots: Vec<String> =
            binding.slots.iter().map(|slot| format!("{} = {}", slot.name, slot.value)).collect();
        let from = match &binding.from {
            Some(operation) if binding.creates => format!(", created by {operation}"),
            Some(operation) => format!(", from {operation}"),
            None => String::new(),
        };
        say!("    {}: {}", binding.evidence, one_line(&format!("{}{from}", slots.join(", "))));
    }
}
