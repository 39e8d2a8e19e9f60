//! `spanfuzz agent java`: builds the agent's jar with Maven once, and caches it.
//!
//! The jar is renamed into place, so a path that was printed always names a complete jar.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, io};

use crate::Error;
use crate::bundle::JAVA;

/// The manifest puts the jar on the boot class path by this name.
const JAR: &str = "spanfuzz-agent.jar";
const OLDEST_JDK: u32 = 8;
/// Only these goals are run, so that Maven fetches no plugin that it does not need.
const GOALS: [&str; 3] = ["compiler:compile", "jar:jar", "shade:shade"];
const LOG_LINES: usize = 15;

/// Returns the path of the jar for `-javaagent:`, and builds the jar first if necessary.
pub fn jar() -> Result<PathBuf, Error> {
    let sources = JAVA.unpack()?;
    let jar = sources.join(JAR);
    if jar.is_file() {
        return Ok(jar);
    }
    let in_cache = |source| Error::Cache { path: sources.clone(), source };
    // A concurrent process waits here, and then finds that the jar exists.
    let lock = File::create(sources.join("build.lock")).map_err(in_cache)?;
    lock.lock().map_err(in_cache)?;
    if !jar.is_file() {
        check_jdk()?;
        let output = sources.join("target");
        // A build that was killed may have left half of its output.
        remove(&output).map_err(in_cache)?;
        build(&sources)?;
        fs::rename(output.join(JAR), &jar).and_then(|()| remove(&output)).map_err(in_cache)?;
    }
    Ok(jar)
}

/// Checks the compiler that Maven will choose.
fn check_jdk() -> Result<(), Error> {
    let home = env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    let javac = home.map_or_else(|| PathBuf::from("javac"), |home| Path::new(&home).join("bin/javac"));
    let problem = match Command::new(&javac).arg("-version").output() {
        Err(error) => format!("cannot run `{}`: {error}", javac.display()),
        Ok(output) => match major_version(&text(&output)) {
            Some(major) if major < OLDEST_JDK => format!("`{}` is from JDK {major}", javac.display()),
            _ => return Ok(()),
        },
    };
    let fix = format!(
        "The Java agent is built with JDK {OLDEST_JDK} or newer. Install one, or point JAVA_HOME at one."
    );
    Err(Error::Unsupported { problem, fix })
}

fn build(sources: &Path) -> Result<(), Error> {
    eprintln!("spanfuzz: building the Java agent with Maven, once");
    let output = Command::new("mvn")
        .args(["--batch-mode", "--quiet", "-Dstyle.color=never"])
        .args(GOALS)
        .current_dir(sources)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| Error::Unsupported {
            problem: format!("cannot run `mvn`: {error}"),
            fix: "The Java agent is built with Maven. Install it, or put it on PATH.".into(),
        })?;
    if output.status.success() {
        return Ok(());
    }
    let log = reason(&text(&output));
    Err(Error::Unsupported {
        problem: format!("Maven could not build the Java agent:\n{log}"),
        fix: format!(
            "Maven must reach a repository once. For its full log, run `mvn package` in {}.",
            sources.display()
        ),
    })
}

fn remove(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[output.stdout.as_slice(), &output.stderr].concat()).into_owned()
}

/// Returns the start of Maven's log, without its closing advice and the colour resets that it always prints.
fn reason(log: &str) -> String {
    let log = log.replace("\x1b[0m", "");
    log.lines().take_while(|line| line.trim_end() != "[ERROR]").take(LOG_LINES).collect::<Vec<_>>().join("\n")
}

/// Parses both `javac 17.0.15` and the older form `javac 1.8.0_402`.
fn major_version(banner: &str) -> Option<u32> {
    let version = banner.lines().find_map(|line| line.strip_prefix("javac "))?;
    let version = version.strip_prefix("1.").unwrap_or(version);
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::{major_version, reason};

    #[test]
    fn keeps_only_the_reason_of_a_failed_build() {
        let log = "\x1b[0m[ERROR] No plugin found\n[ERROR] \n[ERROR] Re-run Maven using the -X switch\n";
        assert_eq!(reason(log), "[ERROR] No plugin found");
    }

    #[test]
    fn reads_the_version_of_any_javac() {
        assert_eq!(major_version("javac 17.0.15\n"), Some(17));
        assert_eq!(major_version("javac 1.8.0_402\n"), Some(8));
        assert_eq!(major_version("Picked up JAVA_TOOL_OPTIONS: -Xmx1g\njavac 26-ea\n"), Some(26));
        assert_eq!(major_version("javac ?"), None);
        assert_eq!(major_version(""), None);
    }
}
