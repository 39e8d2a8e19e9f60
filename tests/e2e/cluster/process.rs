//! A process in the background whose output a test can wait for. It ends with the test.

use std::fs;
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use crate::harness::{Ran, Signal, eventually, signal};

pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || fs::File::options().append(true).open(log.path()).unwrap();
        let child = command.stdin(Stdio::piped()).stdout(output()).stderr(output()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into()
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        self.await_output(text);
        self
    }

    #[track_caller]
    pub fn await_output(&self, text: &str) {
        eventually(&format!("it printed `{text}`"), || self.output().contains(text));
    }

    pub fn end(mut self, by: Signal) -> Ran {
        signal(self.pid(), by);
        Ran { code: self.child.wait().unwrap().code(), stdout: String::new(), stderr: self.output() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("process {} printed:\n{}", self.pid(), self.output());
        }
    }
}
