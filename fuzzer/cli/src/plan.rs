//! Combines the groups of settings into what the libraries take: an executor's setup, and a campaign.

use std::sync::Arc;

use spanfuzz_api::Model;
use spanfuzz_engine::{Mutation, Strategy};
use spanfuzz_executor::pace::{HealthUrl, Pace};
use spanfuzz_executor::{Exclusions, Setup};
use spanfuzz_observation::FindingKind;
use spanfuzz_safety::{CleanupConfig, Pin, Safety, SeedPermissions};
use spanfuzz_supervisor::{Campaign, ClusterNode, MAX_CLIENTS};

use crate::failure::{Failure, require};
use crate::permissions;
use crate::seeds::Seeds;
use crate::settings::{Coverage, Settings};
use crate::terminal::tell;
use crate::{Extensions, model, secrets};

pub fn setup(settings: &Settings, extensions: &Extensions) -> Result<Setup, Failure> {
    let Settings { target, tables, .. } = settings;
    let mut targets = target.targets(&tables.tls, &extensions.protocols)?;
    require(!target.timeout.0.is_zero(), "--timeout must be greater than 0")?;
    let oracles = settings.oracles.build(tables, &[], extensions)?;
    let setup = Setup {
        target: targets.remove(0),
        other_targets: targets,
        protocols: extensions.protocols.clone(),
        agents: settings.agents.check()?,
        session: spanfuzz_session::Config {
            auth: tables.auth.clone(),
            rules: tables.rules.clone(),
            headers: target.header.clone(),
            folder: tables.folder.clone(),
        },
        exclusions: Exclusions::new(&target.exclude)?.including(&target.include)?,
        safety: settings.safety.check()?,
        window: settings.campaign.window()?,
        timeout: target.timeout.0,
        payloads: oracles.wants_payloads(),
        // A checker assumes that no other run has touched the objects of the run that it judges.
        pools: !oracles.makes_probes(),
        blocks: settings.research.coverage == Coverage::Block,
    };
    secrets::hide_credentials(&setup.session, &setup.target);
    Ok(setup)
}

pub fn campaign(
    settings: &Settings,
    mut setup: Setup,
    mut seeds: Seeds,
    extensions: &Extensions,
) -> Result<Campaign, Failure> {
    let Settings { campaign, research, .. } = settings;
    require((1..=MAX_CLIENTS).contains(&campaign.cores), format!("--cores must be from 1 to {MAX_CLIENTS}"))?;
    require(
        campaign.train_share.is_none_or(|share| share == 0.0 || (0.01..=1.0).contains(&share)),
        "--train-share must be from 0.01 to 1, or 0 for no training",
    )?;
    require(
        research.mutation != Mutation::Learned || !research.without.iter().any(|part| part == "learned"),
        "--mutation learned conflicts with --without learned\nGive only one of them.",
    )?;
    if let Some(folder) = &campaign.watch {
        require(folder.is_dir(), format!("cannot watch {}: it is not a folder", folder.display()))?;
    }
    let oracles = settings.oracles.build(&settings.tables, &seeds.descriptions, extensions)?;
    require(
        !oracles.is_enabled(&FindingKind::Schema) || !seeds.descriptions.is_empty(),
        "the check `schema` needs an API description\nGive one in --seeds.",
    )?;
    setup.safety = campaign_safety(settings, &setup, &mut seeds)?;
    let strategy = Strategy {
        policy: research.scheduler.clone(),
        aids: research.aids(),
        mutation: research.mutation,
        cost: research.cost,
        without: research.without.clone(),
        model: campaign.model,
        train_share: campaign.train_share,
    };
    Ok(Campaign::builder()
        .pace(pace(settings, &setup)?)
        .setup(setup)
        .out(campaign.out.clone())
        .seeds(seeds.sequences)
        .descriptions(seeds.descriptions)
        .watch(campaign.watch.clone())
        .cluster(settings.cluster.access()?.map(ClusterNode::new).transpose()?)
        .clients(campaign.cores)
        .time(campaign.time.map(|time| time.0))
        .requests(campaign.requests)
        .rate(campaign.rate()?)
        .seed(campaign.seed.unwrap_or_else(|| fastrand::u32(..).into()))
        .restart(campaign.restart.clone())
        .strategy(strategy)
        .policies(extensions.policies.clone())
        .tasks(extensions.tasks.clone())
        .mutators(extensions.mutators.clone())
        .oracles(oracles)
        .build())
}

fn pace(settings: &Settings, setup: &Setup) -> Result<Pace, Failure> {
    let safety = &settings.safety;
    let max_latency = safety.max_latency.map(|time| time.0);
    require(max_latency.is_none_or(|latency| !latency.is_zero()), "--max-latency must be greater than 0")?;
    let trust = settings.target.trust(&settings.tables.tls);
    let health = safety.health.as_ref().map(|address| HealthUrl::new(address, setup, &trust));
    Ok(Pace {
        adapts: settings.campaign.in_flight.is_none(),
        health: health.transpose().map_err(Failure::input)?,
        max_latency,
        brakes_on_latency_rise: !safety.disposable,
    })
}

/// Adds what the guard needs in a campaign to the setup's safety settings, and marks the seeds' pinned fields.
fn campaign_safety(settings: &Settings, setup: &Setup, seeds: &mut Seeds) -> Result<Safety, Failure> {
    let out = &settings.campaign.out;
    let model = model::build(settings, seeds, model::stored(out)?.as_ref())?;
    for pin in &setup.safety.pins {
        for seed in &mut seeds.sequences {
            pin.mark(seed);
        }
    }
    let permissions = seed_permissions(settings, seeds, &setup.safety.pins, &model);
    let objects_per_client = settings.safety.max_objects.div_ceil(settings.campaign.cores);
    Ok(Safety {
        cleanup: Some(CleanupConfig { out: out.clone(), cap: objects_per_client }),
        reset: settings.safety.reset(out)?,
        ..guarded(settings, setup, model, permissions)
    })
}

/// Returns the guard's settings, which are the same for every command that sends sequences.
pub fn guarded(
    settings: &Settings,
    setup: &Setup,
    mut model: Model,
    mut permissions: SeedPermissions,
) -> Safety {
    model.add_user_fields(model::login_names(&settings.tables.auth));
    for host in setup.targets().filter_map(|target| target.url().host_str()) {
        permissions.allow_host(host);
    }
    Safety {
        has_login: settings.has_credentials(),
        login_exceptions: settings.target.include.clone(),
        permissions: Some(Arc::new(permissions)),
        model: Arc::new(model),
        ..setup.safety.clone()
    }
}

/// Collects what the guard learns from the seeds. A campaign that resumes without seeds uses what it stored.
fn seed_permissions(settings: &Settings, seeds: &Seeds, pins: &[Pin], model: &Model) -> SeedPermissions {
    let permissions = permissions::of_seeds(seeds, seeds.described(), pins, model);
    if seeds.is_empty() {
        return permissions::stored(&settings.campaign.out, pins, model).unwrap_or(permissions);
    } else if seeds.descriptions.is_empty() {
        for (index, pin) in pins.iter().enumerate() {
            if !permissions.has_pinned(index) {
                tell!("warning: no seed has a field for --pin {}", pin.name);
            }
        }
    }
    permissions
}
