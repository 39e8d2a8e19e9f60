//! A target's services for the length of one trial. If they die they are restarted, whichever tool is running.

use std::rc::Rc;
use std::time::Duration;

use rustix::process::Signal;
use spanfuzz_agents::Agents;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use url::{Position, Url};

use super::job::{Job, POLL_INTERVAL, Shell};
use super::log::Log;
use crate::cell::{ResolvedFlags, expand};
use crate::error::TrialError;
use crate::plan::Target;

/// The default timeout for the start, and for each of the target's other commands.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// How long the services get between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const MAX_RESTARTS: u32 = 100;

pub struct Services<'a> {
    target: &'a Target,
    shell: Shell,
    running: Option<Job>,
    /// Whether `start` has succeeded and left the services running in the background.
    is_detached: bool,
    pub log: Log,
    pub restarts: u32,
}

impl<'a> Services<'a> {
    pub fn new(target: &'a Target, shell: Shell) -> Result<Self, TrialError> {
        let log = Log::new(&target.faults)?;
        Ok(Self { target, shell, running: None, is_detached: false, log, restarts: 0 })
    }

    /// Returns once the services are healthy, with connections to their agents.
    pub async fn start(&mut self, resolved: &ResolvedFlags) -> Result<Rc<Agents>, TrialError> {
        self.run("reset", &self.target.reset).await?;
        if let Ok(Ok(_)) = timeout(GRACE, Agents::connect(resolved.agents.clone())).await {
            return Err(
                "the agents are reachable before `start` has run, so the services would not be fresh".into(),
            );
        }
        self.launch()?;
        let limit = self.command_timeout();
        let mut problem = String::new();
        let healthy = timeout(limit, async {
            loop {
                match self.check_health(resolved).await {
                    Ok(agents) => return Ok(agents),
                    Err(why) => problem = why.to_string().lines().next().unwrap_or_default().into(),
                }
                match self.running.as_mut().and_then(Job::status) {
                    Some(status) if !status.success() => return Err(format!("`start` ended with {status}")),
                    _ => sleep(POLL_INTERVAL * 2).await,
                }
            }
        });
        let agents = healthy.await.unwrap_or_else(|_| {
            Err(format!("the services were not up within {}: {problem}", humantime::format_duration(limit)))
        });
        agents.map_err(|why| (why + &self.log.excerpt()).into())
    }

    pub fn has_died(&mut self) -> bool {
        if self.is_detached {
            return false;
        }
        let status = self.running.as_mut().and_then(Job::status);
        self.is_detached = status.is_some_and(|status| status.success());
        status.is_some() && !self.is_detached
    }

    pub async fn restart_if_dead(&mut self) -> Result<(), TrialError> {
        if self.has_died() {
            self.log.add_fault("the service died");
            if self.restarts == MAX_RESTARTS {
                return Err(format!("the service died over {MAX_RESTARTS} times").into());
            }
            self.restarts += 1;
            self.stop().await?;
            self.launch()?;
        }
        Ok(())
    }

    pub async fn stop(&mut self) -> Result<(), TrialError> {
        let Some(running) = self.running.take() else { return Ok(()) };
        let stopped = self.run("stop", &self.target.stop).await;
        running.signal(Signal::TERM);
        running.wait_for_group(GRACE).await;
        stopped
    }

    fn command_timeout(&self) -> Duration {
        self.target.start_timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    fn launch(&mut self) -> Result<(), TrialError> {
        let job = Job::start(self.shell.script(&self.target.start), &self.log);
        self.running = Some(job.map_err(|error| format!("cannot run `start`: {error}"))?);
        Ok(())
    }

    async fn run(&self, key: &str, script: &Option<String>) -> Result<(), TrialError> {
        let Some(script) = script else { return Ok(()) };
        let limit = self.command_timeout();
        match Job::start(self.shell.script(script), &self.log)?.wait(limit).await {
            Some(status) if status.success() => Ok(()),
            Some(status) => Err(format!("`{key}` ended with {status}{}", self.log.excerpt()).into()),
            None => Err(format!("`{key}` did not end within {}", humantime::format_duration(limit)).into()),
        }
    }

    async fn check_health(&self, resolved: &ResolvedFlags) -> Result<Rc<Agents>, TrialError> {
        // If a URL has no port and its scheme has no known default, only `health` can check it.
        for url in resolved.urls.iter().filter_map(|url| Url::parse(url).ok()) {
            if url.port_or_known_default().is_some() {
                connect(&url).await?;
            }
        }
        match &self.target.health {
            Some(url) if url.starts_with("http://") => {
                get(&expand(url, &self.shell.variables).parse()?).await?
            }
            script => self.run("health", script).await?,
        }
        Ok(Agents::connect(resolved.agents.clone()).await?)
    }
}

async fn connect(url: &Url) -> Result<TcpStream, TrialError> {
    let address =
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
    Ok(TcpStream::connect(&address).await.map_err(|error| format!("{address}: {error}"))?)
}

async fn get(url: &Url) -> Result<(), TrialError> {
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let path = &url[Position::BeforePath..];
    let mut stream = connect(url).await?;
    stream
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())
        .await?;
    let mut start = *b"HTTP/1.1 200";
    stream.read_exact(&mut start).await?;
    match &start[9..] {
        [b'2', ..] => Ok(()),
        status => Err(format!("{path} responded with status {}", status.escape_ascii()).into()),
    }
}
