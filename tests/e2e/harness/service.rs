//! A service in a child process, which ends with the test.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use super::{BINARY, PATIENCE, repository};

pub struct Service {
    child: Child,
    /// `HOST:PORT`.
    pub address: String,
    /// The agent's `HOST:PORT`, or why it is off.
    pub agent: String,
}

impl Service {
    /// Starts a command that prints `listening on ADDRESS`, with its agent. Both take free ports, unless the
    /// command's environment says otherwise.
    pub fn start(name: &str, command: &mut Command) -> Self {
        let defaults =
            [("LISTEN", "127.0.0.1:0"), ("SPANFUZZ_LISTEN", "127.0.0.1:0"), ("SPANFUZZ_SERVICE", name)];
        for (variable, value) in defaults.into_iter().chain([("SPANFUZZ_TOKEN", "")]) {
            if command.get_envs().all(|(set, _)| set != variable) {
                command.env(variable, value);
            }
        }
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let address = first_line_with("listening on ", child.stdout.take().unwrap());
        let agent = first_line_with("spanfuzz: agent ", child.stderr.take().unwrap());
        let mut service = Self { child, address: String::new(), agent: String::new() };
        service.address = address.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("{name} did not start"));
        let agent_line =
            agent.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("the agent of {name} printed nothing"));
        service.agent = agent_line.rsplit(" listens on ").next().unwrap().into();
        service
    }

    /// Starts the demo's lending library.
    pub fn demo() -> Self {
        Self::start("library", Command::new(BINARY).arg("demo-service"))
    }

    /// Returns the command line of a run on the demo's library, with its traffic as the seeds.
    pub fn demo_run(&self) -> String {
        format!("run {} --seeds {}", self.flags(), repository("corpora/demo/traffic.har").display())
    }

    /// Kills this service, and starts another at its addresses.
    pub fn replace(self, name: &str, command: &mut Command) -> Self {
        command.env("LISTEN", &self.address).env("SPANFUZZ_LISTEN", &self.agent);
        drop(self);
        Self::start(name, command)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Returns the flags that point a command at this service and its agent.
    pub fn flags(&self) -> String {
        format!("--url {} --agent {}", self.url(), self.agent)
    }

    pub fn resident_megabytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Sends the text that follows the marker in a line. The output is read to its end, so that the service never blocks on it.
fn first_line_with(marker: &'static str, output: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            if let Some((_, rest)) = String::from_utf8_lossy(&line).split_once(marker) {
                let _ = sender.send(rest.trim().to_owned());
            }
        }
    });
    receiver
}
