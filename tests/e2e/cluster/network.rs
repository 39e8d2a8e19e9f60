//! Nodes in network namespaces of their own, each with a virtual link to the broker's namespace.
//!
//! They are all inside one user namespace, so the test needs no privilege and cannot touch the machine's network.

use std::cell::RefCell;
use std::process::Command;

use super::process::Process;
use crate::harness::{BINARY, Ran, Service, Workspace};

/// A namespace lives as long as the process that holds it.
struct Namespace(Process);

impl Namespace {
    fn new(mut unshare: Command) -> Self {
        Self(
            Process::spawn(unshare.args(["--net", "sh", "-c", "ip link set lo up && echo ready && cat"]))
                .says("ready"),
        )
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args([
            "--user",
            "--net",
            "--preserve-credentials",
            "--target",
            &self.0.pid().to_string(),
            program,
        ]);
        command
    }

    fn ip(&self, line: &str) {
        Ran::from(self.command("ip").args(line.split(' ')).output().unwrap()).exits(0);
    }
}

pub struct Hub {
    namespace: Namespace,
    broker: RefCell<Option<Process>>,
    store: Workspace,
}

/// A node with a deployment of its own: the demo's library.
pub struct Site<'a> {
    hub: &'a Hub,
    number: u8,
    namespace: Namespace,
    service: Service,
    pub work: Workspace,
}

impl Hub {
    pub fn start() -> Self {
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user"]);
        let hub = Self { namespace: Namespace::new(unshare), broker: None.into(), store: Workspace::new() };
        hub.start_broker();
        hub
    }

    fn start_broker(&self) {
        let mut command = self.namespace.command("nats-server");
        let broker = Process::spawn(command.args(["-js", "-sd"]).arg(self.store.path("")));
        self.broker.replace(Some(broker.says("Server is ready")));
    }

    /// Kills the broker, and starts it again with its stored data.
    pub fn crash_broker(&self) {
        drop(self.broker.take());
        self.start_broker();
    }

    pub fn site(&self, number: u8) -> Site<'_> {
        let namespace = Namespace::new(self.namespace.command("unshare"));
        for line in [
            format!("link add name node{number} type veth peer name hub netns {}", namespace.0.pid()),
            format!("address add 10.0.{number}.1/24 dev node{number}"),
            format!("link set node{number} up"),
        ] {
            self.namespace.ip(&line);
        }
        namespace.ip(&format!("address add 10.0.{number}.2/24 dev hub"));
        namespace.ip("link set hub up");
        let service = Service::start("library", namespace.command(BINARY).arg("demo-service"));
        let work = Workspace::new();
        std::fs::create_dir(work.path("inbox")).unwrap();
        Site { hub: self, number, namespace, service, work }
    }
}

impl Site<'_> {
    /// Prepares a `spanfuzz` command, to which the campaign's flags are added.
    pub fn command(&self, line: &str) -> Command {
        let line = format!("{line} --cluster nats://10.0.{}.1 --campaign test", self.number);
        let mut command = self.namespace.command(BINARY);
        command.args(line.split_whitespace()).current_dir(self.work.path(""));
        command
    }

    pub fn run(&self, flags: &str) -> Command {
        self.command(&format!("run {} --watch inbox {flags}", self.service.flags()))
    }

    /// Sets the link `up` or `down`. While it is down, packets are lost and no connection is reset.
    pub fn set_link(&self, state: &str) {
        self.hub.namespace.ip(&format!("link set node{} {state}", self.number));
    }
}
