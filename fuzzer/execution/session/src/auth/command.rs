//! Gets a token from a command, such as a cloud provider's CLI.
//!
//! Anything that the command prints may be secret, so no error quotes its output.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use spanfuzz_ir::http::Response;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use super::grant::{Grant, Reader};
use crate::secrets::Secrets;
use crate::{Error, Login, TokenCommand};

const TABLE: &str = "auth.command";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: usize = 64 << 10;

/// How long to keep reading after the command exits. It may leave behind a process that holds the pipe open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Program {
    line: String,
    folder: PathBuf,
    timeout: Duration,
    json_reader: Reader,
    /// Reads output that is the token itself.
    plain_reader: Reader,
    secrets: Rc<Secrets>,
}

/// Kills the command's process group when dropped, unless the command has already exited.
struct ProcessGroup(Child);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // A child has an ID only until it is reaped, so the group is still ours.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Program {
    pub fn new(command: &TokenCommand, folder: &Path, secrets: &Rc<Secrets>) -> Result<Self, Error> {
        let TokenCommand { run, timeout, token, header, prefix, lifetime } = command.clone();
        let timeout = timeout.as_deref().map_or(Ok(TIMEOUT), humantime::parse_duration);
        let login = Login { header, prefix, lifetime, ..Login::default() };
        let reader = |token| Reader::new(&Login { token, ..login.clone() }, TABLE);
        Ok(Self {
            line: run,
            folder: Path::new(".").join(folder),
            timeout: timeout.map_err(|error| Error::config("auth.command.timeout", error))?,
            json_reader: reader(token.clone())?,
            plain_reader: reader(token.or(Some("body".into())))?,
            secrets: secrets.clone(),
        })
    }

    pub async fn call(&self) -> Result<Grant, Error> {
        let timed_out = format!("did not end within {}", humantime::format_duration(self.timeout));
        let output =
            tokio::time::timeout(self.timeout, self.run()).await.unwrap_or(Err(timed_out)).map_err(failed)?;
        let output = output.trim_ascii();
        let reader = if output.starts_with(b"{") { &self.json_reader } else { &self.plain_reader };
        let response = Response { status: 200, headers: Vec::new(), body: output.into() };
        reader.read(&response, "", &self.secrets).map_err(|_| {
            failed("printed no token: expected one line, or JSON with `access_token`, `token` or the configured field")
        })
    }

    async fn run(&self) -> Result<Vec<u8>, String> {
        let mut command = Command::new("sh");
        command.args(["-c", &self.line]).current_dir(&self.folder).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut group =
            ProcessGroup(command.spawn().map_err(|error| format!("could not be started: {error}"))?);
        let mut pipe = group.0.stdout.take().expect("stdout is piped");
        let mut output = Vec::new();
        let status = tokio::select! {
            read = read_all(&mut pipe, &mut output) => {
                read?;
                group.0.wait().await
            }
            status = group.0.wait() => status,
        };
        tokio::time::timeout(DRAIN_TIMEOUT, read_all(&mut pipe, &mut output)).await.unwrap_or(Ok(()))?;
        match status.map_err(|error| format!("could not be waited for: {error}"))? {
            status if status.success() => Ok(output),
            status => Err(format!("failed ({status})")),
        }
    }
}

async fn read_all(pipe: &mut (impl AsyncRead + Unpin), output: &mut Vec<u8>) -> Result<(), String> {
    while pipe.read_buf(output).await.map_err(|error| format!("could not be read: {error}"))? > 0 {
        if output.len() > MAX_OUTPUT {
            return Err(format!("printed over {MAX_OUTPUT} bytes"));
        }
    }
    Ok(())
}

fn failed(why: impl Into<String>) -> Error {
    Error::Command { table: TABLE.into(), why: why.into() }
}
