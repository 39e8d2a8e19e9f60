//! One trial, in a process of its own: start the services, run the tool, sample the coverage, and clean up.
//!
//! The process reads its [`Trial`] from standard input. If that is then closed, it stops without writing a record.

mod job;
mod linux;
mod log;
mod meter;
mod outcome;
mod services;

use std::io::{self, BufRead};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use self::job::{Job, Shell};
use self::log::Log;
use self::meter::Meter;
use self::services::Services;
use crate::cell::{Cell, PORTS, Resolve, ResolvedFlags, Variables};
use crate::error::{Error, TrialError};
use crate::folder;
use crate::record::{Fault, Record};

/// The subcommand that calls [`run`].
pub const COMMAND: &str = "experiment-trial";

/// How long a tool may run past its budget, and then how long it gets after SIGINT. Coverage is not counted meanwhile.
const OVERTIME: Duration = Duration::from_secs(10);
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(crate) struct Trial {
    pub cell: Cell,
    pub number: u32,
    pub folder: PathBuf,
    pub spanfuzz: PathBuf,
    pub keep: bool,
}

/// Runs the trial that arrives on standard input. `resolve` parses flags as `spanfuzz run` would.
pub fn run(resolve: impl Fn(&[String]) -> Result<ResolvedFlags, String>) -> Result<(), Error> {
    let mut line = String::new();
    let trial = io::stdin().lock().read_line(&mut line).and_then(|_| Ok(serde_json::from_str(&line)?));
    let trial: Trial = trial.map_err(Error::at("standard input".as_ref()))?;

    let mut record = trial.blank_record();
    let result = trial.attempt(&resolve, &mut record);
    linux::kill_descendants();
    let _ = std::fs::remove_dir_all(trial.scratch());
    match result {
        Ok(false) => return Ok(()),
        Ok(true) => {}
        Err(why) => record.failure = Some(why.to_string()),
    }
    folder::write_record(&trial.folder, &record)
}

/// Catches SIGINT and SIGTERM from now on, and returns a future that completes when either arrives.
pub(crate) fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

async fn stdin_closed() {
    let (closed, seen) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || closed.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let _ = seen.await;
}

impl Trial {
    pub fn blank_record(&self) -> Record {
        let Cell { target, arm, conditions, digests } = &self.cell;
        Record {
            format: Record::FORMAT,
            target: target.name.clone(),
            arm: arm.name.clone(),
            number: self.number,
            seed: self.cell.seed(self.number),
            digests: digests.clone(),
            budget_seconds: conditions.time.map(|time| time.as_secs_f64()),
            budget_requests: conditions.requests,
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            ..Record::default()
        }
    }

    fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    fn campaign(&self) -> PathBuf {
        self.folder.join("campaign")
    }

    /// Returns false if the trial was interrupted.
    fn attempt(&self, resolve: &Resolve, record: &mut Record) -> Result<bool, TrialError> {
        linux::adopt_orphans()?;
        // This needs a process that has no threads yet.
        if self.cell.target.isolate {
            linux::isolate_network()
                .map_err(|error| format!("cannot create a network namespace: {error}"))?;
        }
        std::fs::create_dir_all(self.scratch())?;
        let mut variables = self.variables()?;
        let resolved = resolve(&self.cell.target_flags(&variables))?;
        if let Some(url) = resolved.urls.first() {
            variables.insert("TRIAL_URL".into(), url.clone());
        }

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let interrupted = interruption()?;
            let shell = |cores: &Vec<usize>| Shell { variables: variables.clone(), cores: cores.clone() };
            let mut services = Services::new(&self.cell.target, shell(&self.cell.conditions.service_cores))?;
            let measured = async {
                let meter = Meter::new(services.start(&resolved).await?);
                self.measure(&shell(&self.cell.conditions.tool_cores), &mut services, meter, record).await
            };
            let result = tokio::select! {
                result = measured => result.map(|()| true),
                () = interrupted => Ok(false),
                () = stdin_closed() => Ok(false),
            };
            let stopped = services.stop().await;
            services.log.save(&self.folder.join("service.log"))?;
            if result? { stopped.map(|()| true) } else { Ok(false) }
        })
    }

    fn variables(&self) -> io::Result<Variables> {
        let conditions = &self.cell.conditions;
        let mut variables = Variables::from([
            ("SPANFUZZ".into(), self.spanfuzz.display().to_string()),
            ("SPANFUZZ_TOTAL".into(), "1".into()),
            ("TRIAL_DIR".into(), self.scratch().display().to_string()),
            ("TRIAL_SEED".into(), self.cell.seed(self.number).to_string()),
        ]);
        if let Some(time) = conditions.time {
            variables.insert("TRIAL_SECONDS".into(), time.as_secs_f64().ceil().to_string());
        }
        if let Some(requests) = conditions.requests {
            variables.insert("TRIAL_REQUESTS".into(), requests.to_string());
        }
        for name in PORTS {
            variables.insert(name.into(), linux::free_port()?.to_string());
        }
        Ok(self.cell.variables(variables))
    }

    fn tool(&self, shell: &Shell) -> Command {
        let Cell { arm, conditions, .. } = &self.cell;
        if let Some(script) = &arm.command {
            return shell.script(script);
        }
        // The leading `./` keeps a bare file name from being looked up on PATH.
        let binary = arm.binary.as_ref().map(|binary| PathBuf::from(".").join(binary));
        let mut command = shell.program(binary.as_ref().unwrap_or(&self.spanfuzz));
        command.arg("run").args(self.cell.arm_flags(&shell.variables)).arg("--out").arg(self.campaign());
        command.arg(format!("--seed={}", self.cell.seed(self.number)));
        command.args(conditions.time.map(|time| format!("--time={}", time.as_secs_f64())));
        command.args(conditions.requests.map(|requests| format!("--requests={requests}")));
        command
    }

    async fn measure(
        &self,
        shell: &Shell,
        services: &mut Services<'_>,
        mut meter: Meter,
        record: &mut Record,
    ) -> Result<(), TrialError> {
        let arm = &self.cell.arm;
        meter.sample().await;
        let log = Log::new(&[])?;
        let cpu_before = linux::descendant_cpu_seconds();
        let started = Instant::now();
        let mut tool =
            Job::start(self.tool(shell), &log).map_err(|error| format!("cannot start the tool: {error}"))?;
        record.coverage.push((0.0, meter.edges()));

        let watched = self.watch(&mut tool, services, &mut meter, record, started).await;
        let exit = tool.wait(arm.overtime.unwrap_or(OVERTIME)).await;
        if exit.is_none() {
            tool.signal(Signal::INT);
            tool.wait(INTERRUPT_TIMEOUT).await;
        }
        record.seconds = started.elapsed().as_secs_f64();
        record.tool_cpu_seconds = tool.cpu_seconds();
        record.service_cpu_seconds =
            (linux::descendant_cpu_seconds() - cpu_before - record.tool_cpu_seconds).max(0.0);
        record.restarts = services.restarts;
        record.service_builds = meter.builds();
        drop(tool);

        log.save(&self.folder.join("tool.log"))?;
        for (title, seen) in services.log.faults() {
            let seconds = seen.saturating_duration_since(started).as_secs_f64();
            record.faults.insert(title.clone(), Fault { title, seconds, symptom: None, is_located: false });
        }
        let collected = match &arm.command {
            Some(_) => Ok(()),
            None => outcome::read_campaign(&self.campaign(), record, self.keep),
        };
        if let Some(pattern) = &arm.count_requests {
            record.requests = outcome::count_requests(pattern, &log.tail());
        }
        let budget = record.budget_seconds.unwrap_or(f64::INFINITY);
        record.faults.retain(|_, fault| fault.seconds <= budget);
        if self.keep {
            folder::write(&self.folder.join("edges.tsv"), meter.listing().as_bytes())?;
        }

        // Fuzzers exit with 1 when they have found something.
        let accepted_codes = arm.exit_codes.as_deref().unwrap_or(&[0, 1]);
        if let Some(status) = exit
            && status.code().is_none_or(|code| !accepted_codes.contains(&code))
        {
            return Err(format!("the tool ended with {status}{}", log.excerpt()).into());
        }
        watched.and(collected)?;
        if record.coverage.len() == 1 {
            return Err(format!("the tool reached no code that an agent counts{}", log.excerpt()).into());
        }
        Ok(())
    }

    /// Samples the coverage until the tool exits or its time is up.
    async fn watch(
        &self,
        tool: &mut Job,
        services: &mut Services<'_>,
        meter: &mut Meter,
        record: &mut Record,
        started: Instant,
    ) -> Result<(), TrialError> {
        let budget = self.cell.conditions.time.unwrap_or(Duration::MAX);
        loop {
            let pause = meter::interval(started.elapsed()).min(budget.saturating_sub(started.elapsed()));
            let has_ended = tool.wait(pause).await.is_some();
            let now = started.elapsed().min(budget);
            if meter.sample().await {
                record.coverage.push((now.as_secs_f64(), meter.edges()));
            }
            if has_ended || now == budget {
                return meter.check(services.restarts > 0 || services.has_died());
            }
            services.restart_if_dead().await?;
        }
    }
}
