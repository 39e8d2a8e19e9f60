//! A target's services for the length of one trial. If they die they are started again, for every tool alike.

use std::rc::Rc;
use std::time::Duration;

use spanfuzz_agents::Agents;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use url::{Position, Url};

use super::job::{Job, Shell};
use super::log::Log;
use super::{Failed, POLL, poll};
use crate::System;
use crate::cell::expand;
use crate::plan::Target;

/// For the start, and for each of the target's other commands.
const PATIENCE: Duration = Duration::from_secs(120);

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const MAX_RESTARTS: u32 = 100;

pub struct Services<'a> {
    target: &'a Target,
    shell: Shell,
    running: Option<Job>,
    /// Whether `start` has succeeded and left them running in the background.
    detached: bool,
    pub log: Log,
    pub restarts: u32,
}

impl<'a> Services<'a> {
    pub fn new(target: &'a Target, shell: Shell) -> Result<Self, Failed> {
        Ok(Self {
            target,
            shell,
            running: None,
            detached: false,
            log: Log::new(&target.faults)?,
            restarts: 0,
        })
    }

    /// Returns once the services are healthy, with links to their agents.
    pub async fn start(&mut self, system: &System) -> Result<Rc<Agents>, Failed> {
        self.run("reset", &self.target.reset).await?;
        if let Ok(Ok(_)) = timeout(GRACE, Agents::dial(system.links.clone())).await {
            return Err("the agents answer before `start` has run, so the services would not be fresh".into());
        }
        self.launch()?;
        let (patience, mut lacking) = (self.patience(), String::new());
        let healthy = timeout(patience, async {
            loop {
                match self.examine(system).await {
                    Ok(agents) => return Ok(agents),
                    Err(why) => lacking = why.to_string().lines().next().unwrap_or_default().into(),
                }
                match self.running.as_mut().and_then(Job::status) {
                    Some(status) if !status.success() => return Err(format!("`start` ended with {status}")),
                    _ => sleep(POLL * 2).await,
                }
            }
        });
        let agents = healthy.await.unwrap_or_else(|_| {
            Err(format!("the services were not up in {}: {lacking}", humantime::format_duration(patience)))
        });
        agents.map_err(|why| (why + &self.log.last_words()).into())
    }

    pub fn has_died(&mut self) -> bool {
        let Some(running) = self.running.as_mut().filter(|_| !self.detached) else { return false };
        let status = running.status();
        self.detached = status.is_some_and(|status| status.success());
        status.is_some() && !self.detached
    }

    pub async fn revive(&mut self) -> Result<(), Failed> {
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

    pub async fn stop(&mut self) -> Result<(), Failed> {
        let Some(running) = self.running.take() else { return Ok(()) };
        let stopped = self.run("stop", &self.target.stop).await;
        running.signal(libc::SIGTERM);
        poll(GRACE, || (!running.is_busy()).then_some(())).await;
        stopped
    }

    fn patience(&self) -> Duration {
        self.target.start_timeout.unwrap_or(PATIENCE)
    }

    fn launch(&mut self) -> Result<(), Failed> {
        let job = Job::start(self.shell.script(&self.target.start), &self.log);
        self.running = Some(job.map_err(|error| format!("cannot run `start`: {error}"))?);
        Ok(())
    }

    async fn run(&self, key: &str, script: &Option<String>) -> Result<(), Failed> {
        let Some(script) = script else { return Ok(()) };
        match Job::start(self.shell.script(script), &self.log)?.wait(self.patience()).await {
            Some(status) if status.success() => Ok(()),
            Some(status) => Err(format!("`{key}` ended with {status}{}", self.log.last_words()).into()),
            None => {
                Err(format!("`{key}` did not end in {}", humantime::format_duration(self.patience())).into())
            }
        }
    }

    async fn examine(&self, system: &System) -> Result<Rc<Agents>, Failed> {
        // A URL that leaves its port to a protocol that we do not know is left to `health`.
        for url in system.urls.iter().filter_map(|url| Url::parse(url).ok()) {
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
        Ok(Agents::dial(system.links.clone()).await?)
    }
}

async fn connect(url: &Url) -> Result<TcpStream, Failed> {
    let address =
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
    Ok(TcpStream::connect(&address).await.map_err(|error| format!("{address}: {error}"))?)
}

async fn get(url: &Url) -> Result<(), Failed> {
    let (host, path) = (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..]);
    let mut stream = connect(url).await?;
    stream
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())
        .await?;
    let mut start = *b"HTTP/1.1 200";
    stream.read_exact(&mut start).await?;
    match &start[9..] {
        [b'2', ..] => Ok(()),
        status => Err(format!("{path} answers {}", status.escape_ascii()).into()),
    }
}
