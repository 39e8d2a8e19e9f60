//! One trial, in a process of its own: start the services, run the tool, sample the coverage, and clean up.
//!
//! It reads its order from standard input, and gives up without a record once that is closed.

mod harvest;
mod job;
mod log;
mod machine;
mod meter;
mod services;

use std::io::{self, BufRead};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use self::job::{Job, Shell};
use self::log::Log;
use self::meter::Meter;
use self::services::Services;
use crate::cell::{Cell, PORTS, Variables};
use crate::record::Fault;
use crate::{Error, Record, Resolve, folder};

/// The subcommand that calls [`run`].
pub const COMMAND: &str = "experiment-trial";

const POLL: Duration = Duration::from_millis(20);

/// How long past its time a tool may take to end by itself, and then after a SIGINT. No coverage counts meanwhile.
const OVERTIME: Duration = Duration::from_secs(10);
const LAST_WORDS: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub cell: Cell,
    pub number: u32,
    pub folder: PathBuf,
    pub spanfuzz: PathBuf,
    pub keep: bool,
}

/// Why a trial failed.
type Failed = Box<dyn std::error::Error>;

pub fn run(resolve: Resolve) -> Result<(), Error> {
    let mut line = String::new();
    let order = io::stdin().lock().read_line(&mut line).and_then(|_| Ok(serde_json::from_str(&line)?));
    let order: Order = order.map_err(Error::at("standard input".as_ref()))?;

    let mut record = order.blank_record();
    let ending = order.attempt(resolve, &mut record);
    machine::end_descendants();
    let _ = std::fs::remove_dir_all(order.scratch());
    match ending {
        Ok(false) => return Ok(()),
        Ok(true) => {}
        Err(why) => record.failure = Some(why.to_string()),
    }
    folder::write_record(&order.folder, &record)
}

/// Ends at Ctrl-C or a request to terminate, both of which are caught from this call on.
pub(crate) fn interruption() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

async fn abandonment() {
    let (closed, seen) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || closed.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let _ = seen.await;
}

impl Order {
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

    /// Whether it came to its end.
    fn attempt(&self, resolve: Resolve, record: &mut Record) -> Result<bool, Failed> {
        machine::adopt_orphans()?;
        // This needs a process that has no threads yet.
        if self.cell.target.isolate {
            machine::isolate().map_err(|error| format!("cannot make a network namespace: {error}"))?;
        }
        std::fs::create_dir_all(self.scratch())?;
        let mut variables = self.variables()?;
        let system = resolve(&self.cell.target_flags(&variables))?;
        variables.extend(system.urls.first().map(|url| ("TRIAL_URL".into(), url.clone())));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let interrupted = interruption()?;
            let shell = |cores: &Vec<usize>| Shell { variables: variables.clone(), cores: cores.clone() };
            let mut services = Services::new(&self.cell.target, shell(&self.cell.conditions.service_cores))?;
            let measured = async {
                let meter = Meter::new(services.start(&system).await?);
                self.measure(&shell(&self.cell.conditions.tool_cores), &mut services, meter, record).await
            };
            let ending = tokio::select! {
                ending = measured => ending.map(|()| true),
                () = interrupted => Ok(false),
                () = abandonment() => Ok(false),
            };
            let stopped = services.stop().await;
            services.log.save(&self.folder.join("service.log"))?;
            ending.and_then(|ended| if ended { stopped.map(|()| true) } else { Ok(false) })
        })
    }

    fn variables(&self) -> io::Result<Variables> {
        let conditions = &self.cell.conditions;
        let given = [
            ("SPANFUZZ", Some(self.spanfuzz.display().to_string())),
            ("SPANFUZZ_TOTAL", Some("1".into())),
            ("TRIAL_DIR", Some(self.scratch().display().to_string())),
            ("TRIAL_SEED", Some(self.cell.seed(self.number).to_string())),
            ("TRIAL_SECONDS", conditions.time.map(|time| time.as_secs_f64().ceil().to_string())),
            ("TRIAL_REQUESTS", conditions.requests.map(|requests| requests.to_string())),
        ];
        let mut variables: Variables =
            given.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        for name in PORTS {
            variables.insert(name.into(), machine::free_port()?.to_string());
        }
        Ok(self.cell.variables(variables))
    }

    fn tool(&self, shell: &Shell) -> Command {
        let Cell { arm, conditions, .. } = &self.cell;
        if let Some(script) = &arm.command {
            return shell.script(script);
        }
        let mut command = shell
            .program(&arm.binary.as_ref().map_or(self.spanfuzz.clone(), |it| PathBuf::from(".").join(it)));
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
    ) -> Result<(), Failed> {
        let arm = &self.cell.arm;
        meter.sample().await;
        let (log, cpu_before, began) = (Log::new(&[])?, machine::cpu_seconds(), Instant::now());
        let mut tool =
            Job::start(self.tool(shell), &log).map_err(|error| format!("cannot start the tool: {error}"))?;
        record.coverage.push((0.0, meter.edges()));

        let watched = self.watch(&mut tool, services, &mut meter, record, began).await;
        let ended = tool.wait(arm.overtime.unwrap_or(OVERTIME)).await;
        if ended.is_none() {
            tool.signal(libc::SIGINT);
            tool.wait(LAST_WORDS).await;
        }
        record.seconds = began.elapsed().as_secs_f64();
        record.tool_cpu_seconds = tool.cpu_seconds();
        record.service_cpu_seconds = (machine::cpu_seconds() - cpu_before - record.tool_cpu_seconds).max(0.0);
        (record.restarts, record.service_builds) = (services.restarts, meter.builds());
        drop(tool);

        log.save(&self.folder.join("tool.log"))?;
        for (title, seen) in services.log.faults() {
            let seconds = seen.saturating_duration_since(began).as_secs_f64();
            record.faults.insert(title.clone(), Fault { title, seconds, symptom: None, is_located: false });
        }
        let harvested = match &arm.command {
            Some(_) => Ok(()),
            None => harvest::campaign(&self.campaign(), record, self.keep),
        };
        if let Some(pattern) = &arm.count_requests {
            record.requests = harvest::count(pattern, &log.tail());
        }
        let budget = record.budget_seconds.unwrap_or(f64::INFINITY);
        record.faults.retain(|_, fault| fault.seconds <= budget);
        if self.keep {
            folder::write(&self.folder.join("edges.tsv"), meter.listing().as_bytes())?;
        }

        // Fuzzers say by 1 that they have found something.
        let fine = arm.exit_codes.as_deref().unwrap_or(&[0, 1]);
        if let Some(status) = ended.filter(|status| status.code().is_none_or(|code| !fine.contains(&code))) {
            return Err(format!("the tool ended with {status}{}", log.last_words()).into());
        }
        watched.and(harvested)?;
        if record.coverage.len() == 1 {
            return Err(format!("the tool reached no code that an agent counts{}", log.last_words()).into());
        }
        Ok(())
    }

    /// Samples until the tool ends or its time is up.
    async fn watch(
        &self,
        tool: &mut Job,
        services: &mut Services<'_>,
        meter: &mut Meter,
        record: &mut Record,
        began: Instant,
    ) -> Result<(), Failed> {
        let budget = self.cell.conditions.time.unwrap_or(Duration::MAX);
        loop {
            let pause = meter::interval(began.elapsed()).min(budget.saturating_sub(began.elapsed()));
            let has_ended = tool.wait(pause).await.is_some();
            let now = began.elapsed().min(budget);
            if meter.sample().await {
                record.coverage.push((now.as_secs_f64(), meter.edges()));
            }
            if has_ended || now == budget {
                return meter.check(services.restarts > 0 || services.has_died());
            }
            services.revive().await?;
        }
    }
}

/// Asks until there is an answer, or the time is up.
async fn poll<T>(patience: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        match (ask(), patience.checked_sub(began.elapsed())) {
            (None, Some(left)) => sleep(POLL.min(left)).await,
            (answer, _) => return answer,
        }
    }
}
