//! `spanfuzz api`: prints the model of the API.

mod view;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Arg;
use spanfuzz_api::Model;
use spanfuzz_import::Options;
use spanfuzz_observation::text::one_line;
use spanfuzz_store::Saved;

use self::view::{BindingView, ModelView};
use crate::failure::{Failure, Outcome};
use crate::settings::{Settings, without_campaign_flags};
use crate::sources::{self, Access};
use crate::terminal::{count, say};

#[derive(clap::Args)]
#[command(after_help = "\
The [api] table of spanfuzz.toml corrects the model.

Examples:
  # What a campaign has learned, and what blocks each operation
  spanfuzz api spanfuzz-out
  # What would be guessed from a description, with no request sent
  spanfuzz api --seeds openapi.yaml")]
pub struct Arguments {
    /// The campaign, as with --out [default: spanfuzz-out]
    #[arg(value_name = "DIR", conflicts_with = "out")]
    folder: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    settings: Settings,
}

pub fn with_its_flags(flag: Arg) -> Arg {
    let is_used = ["out", "seeds", "base_path"].contains(&flag.get_id().as_str());
    if is_used { flag } else { without_campaign_flags(flag) }
}

pub fn run(Arguments { folder, json, mut settings }: Arguments) -> Outcome {
    let asks_for_campaign = folder.is_some() || settings.out.is_some();
    let asks_for_guess = !settings.seeds.is_empty() && !asks_for_campaign;
    settings.out = folder.or(settings.out);
    let mut settings = settings.with_config()?;
    let out = settings.out();

    let view = match if asks_for_guess { None } else { crate::model::stored(&out)? } {
        Some(stored) => {
            ModelView::new(&settings.api_model(&mut [], Some(&stored))?, &Saved::read(&out)?.summary)
        }
        None if !asks_for_campaign && (!settings.seeds.is_empty() || !settings.url.is_empty()) => {
            ModelView::new(&guess(&mut settings)?, &Default::default())
        }
        None => {
            return Err(Failure::input(format!(
                "there is no API model in {}\nGive the --out of a run, or --seeds to see what would be guessed.",
                out.display()
            )));
        }
    };
    if json {
        say!("{}", serde_json::to_string_pretty(&view).map_err(Failure::input)?);
    } else {
        print(&view);
    }
    Ok(ExitCode::SUCCESS)
}

/// The model that the seeds suggest before any experiment.
fn guess(settings: &mut Settings) -> Result<Model, Failure> {
    let mut seeds = if settings.url.is_empty() {
        let import = sources::read(&settings.seeds, &Access::default(), &Options::default())?;
        settings.descriptions = import.descriptions;
        crate::base_path::set(&mut settings.descriptions, settings.base_path.as_deref())?;
        import.sequences
    } else {
        settings.load_seeds(&settings.setup()?)?
    };
    let mut model = settings.api_model(&mut seeds, None)?;
    for seed in &seeds {
        for hypothesis in model.hypotheses(seed) {
            model.bind(hypothesis.binding);
        }
    }
    for description in &settings.descriptions {
        description.seeds_by(&seeds, &mut model);
    }
    Ok(model)
}

fn print(view: &ModelView) {
    say!("Resources");
    for resource in &view.resources {
        say!("  {}", one_line(&resource.path));
        if resource.bindings.is_empty() {
            say!("    no binding is known");
        }
        resource.bindings.iter().for_each(print_binding);
    }

    say!("\nOperations");
    for operation in &view.operations {
        say!("  {:6}  {}", operation.effect, one_line(&operation.name));
        operation.bindings.iter().for_each(print_binding);
        if let Some(reason) = &operation.blocked_by {
            say!("    blocked: {}", one_line(reason));
        }
    }

    let is_confirmed =
        |resource: &&view::ResourceView| resource.bindings.iter().any(|it| it.evidence == "confirmed");
    say!(
        "\n{}, {} with a confirmed key; {}, {} succeeded",
        count(view.resources.len(), "resource"),
        view.resources.iter().filter(is_confirmed).count(),
        count(view.operations.len(), "operation"),
        view.operations.iter().filter(|operation| operation.succeeded).count()
    );
}

fn print_binding(binding: &BindingView) {
    let slots: Vec<String> =
        binding.slots.iter().map(|slot| format!("{} = {}", slot.name, slot.value)).collect();
    let from = match &binding.from {
        Some(operation) if binding.creates => format!(", created by {operation}"),
        Some(operation) => format!(", from {operation}"),
        None => String::new(),
    };
    say!("    {}: {}", binding.evidence, one_line(&format!("{}{from}", slots.join(", "))));
}
