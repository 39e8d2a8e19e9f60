//! Makes of the settings for a shared system what the guard takes.

use std::sync::Arc;
use std::time::Duration;

use spanfuzz_api::User;
use spanfuzz_executor::Setup;
use spanfuzz_ir::{Sequence, Text};
use spanfuzz_safety::{CleanupConfig, ObjectLog, Reset, Safety, Seeded};

use crate::failure::Failure;
use crate::settings::Settings;
use crate::terminal::tell;

const DEFAULT_CAP: usize = 500;
const DEFAULT_RESET: Duration = Duration::from_secs(600);

impl Settings {
    /// For a command that sends steps as the user wrote them.
    pub fn safety(&self) -> Result<Safety, Failure> {
        // The commands that have a dry run have taken the flag by now.
        if self.dry_run {
            return Err(Failure::input(
                "this command has no dry run\nGive --dry-run only to run and cleanup.",
            ));
        }
        Ok(Safety {
            disposable: self.disposable,
            read_only: self.read_only,
            pins: self.pin.iter().map(|pin| pin.parse()).collect::<Result<_, _>>().map_err(Failure::input)?,
            ..Safety::default()
        })
    }

    /// For a campaign. Marks the seeds' pinned fields.
    pub fn campaign_safety(&self, setup: &Setup, seeds: &mut [Sequence]) -> Result<Safety, Failure> {
        let mut model = self.api_model(seeds, crate::model::stored(&self.out())?.as_ref())?;
        model.add_user_fields(self.login_names());
        let safety = Safety { model: Arc::new(model), ..self.safety()? };
        safety.pins.iter().for_each(|pin| seeds.iter_mut().for_each(|seed| pin.mark(seed)));
        let cap = self.max_objects.unwrap_or(DEFAULT_CAP).div_ceil(self.cores.unwrap_or(1).max(1));
        Ok(Safety {
            has_login: self.has_credentials(),
            login_exceptions: self.include.clone(),
            seeded: Some(Arc::new(self.seeded(setup, seeds, &safety))),
            keeping: Some(CleanupConfig { out: self.out(), cap }),
            reset: self.reset()?,
            ..safety
        })
    }

    fn seeded(&self, setup: &Setup, seeds: &[Sequence], Safety { pins, model, .. }: &Safety) -> Seeded {
        let described = self.descriptions.iter().flat_map(|description| description.operations());
        let mut seeded = Seeded::new(seeds, described, pins, model);
        if self.descriptions.is_empty() && seeds.is_empty() {
            match ObjectLog::seeded(&self.out()) {
                Ok(stored) => seeded = stored.unwrap_or(seeded),
                Err(error) => tell!("warning: {error}; give --seeds again"),
            }
        } else if self.descriptions.is_empty() {
            for (_, pin) in pins.iter().enumerate().filter(|(number, _)| !seeded.has_pinned(*number)) {
                tell!("warning: no seed has a field for --pin {}", pin.name);
            }
        }
        setup.targets().filter_map(|target| target.url().host_str()).for_each(|host| seeded.allow_host(host));
        seeded
    }

    /// The fields of `[auth.login]` that name the user.
    fn login_names(&self) -> Vec<(Text, Text)> {
        let Some(login) = &self.auth.login else { return Vec::new() };
        let in_json = login.json.iter().filter_map(|json| json.as_object()).flatten();
        let in_json = in_json.filter_map(|(name, value)| Some((name, value.as_str()?)));
        let in_form = login.form.iter().flatten().map(|(name, value)| (name, value.as_str()));
        // A value from the environment may be a secret, and is not known here.
        let names_user =
            |(name, value): &(&String, &str)| User::is_login_field(name) && !value.contains("${");
        in_json
            .chain(in_form)
            .filter(names_user)
            .map(|(name, value)| (name.as_str().into(), value.into()))
            .collect()
    }

    fn reset(&self) -> Result<Option<Reset>, Failure> {
        let every = self.reset_every.map(|time| time.0);
        match &self.reset {
            None if every.is_some() => {
                Err(Failure::input("--reset-every needs a command\nGive it with --reset."))
            }
            _ if every == Some(Duration::ZERO) => Err(Failure::input("--reset-every must be over 0")),
            command => Ok(command.clone().map(|command| Reset {
                command,
                every: every.unwrap_or(DEFAULT_RESET),
                log: self.out().join("reset.log"),
            })),
        }
    }
}
