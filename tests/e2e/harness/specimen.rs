//! The specimens of `instrumentation/protocol/conformance.md`, built once, as a user would build them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::{BINARY, Ran, Service, repository};

#[derive(Clone, Copy, Debug)]
pub enum Language {
    Go,
    Java,
    Rust,
}

impl Language {
    pub fn name(self) -> &'static str {
        ["go", "java", "rust"][self as usize]
    }

    /// Starts the specimen, as a service named after its language.
    pub fn start(self) -> Service {
        Service::start(self.name(), &mut self.command())
    }

    pub fn command(self) -> Command {
        static BUILT: [OnceLock<Vec<String>>; 3] = [const { OnceLock::new() }; 3];
        let words = BUILT[self as usize].get_or_init(|| self.build());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    }

    /// Builds the specimen, and returns the command line that starts it.
    fn build(self) -> Vec<String> {
        let source = repository("targets/specimen").join(self.name());
        let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("specimen-{}", self.name()));
        let run = |program: &str, line: &str, last: Option<&Path>| {
            let mut command = Command::new(program);
            command.args(line.split(' ')).args(last).current_dir(&source);
            Ran::from(command.output().unwrap()).exits(0).stdout
        };
        let text = |path: PathBuf| path.to_str().unwrap().to_owned();
        match self {
            Self::Go => {
                run(BINARY, "build -- go build -o", Some(&out));
                vec![text(out)]
            }
            Self::Rust => {
                let target = repository("targets/target");
                run(BINARY, "build -- cargo build --target-dir", Some(&target));
                vec![text(target.join("debug/specimen"))]
            }
            Self::Java => {
                run("javac", "specimen/Specimen.java specimen/Workers.java -d", Some(&out));
                let agent = format!("-javaagent:{}", run(BINARY, "agent java", None).trim());
                // The heap has a fixed size and is touched at the start, so that any growth in memory is the agent's.
                let flags =
                    "java -Xms96m -Xmx96m -XX:+AlwaysPreTouch -XX:+UseSerialGC -XX:TieredStopAtLevel=1";
                flags
                    .split(' ')
                    .map(String::from)
                    .chain([agent, "-cp".into(), text(out), "specimen.Specimen".into()])
                    .collect()
            }
        }
    }
}

/// Makes a test for each language from each of these functions, which take a [`Language`].
macro_rules! for_every_agent {
    ($($test:ident),* $(,)?) => {
        for_every_agent!(@ go Go $($test)*);
        for_every_agent!(@ java Java $($test)*);
        for_every_agent!(@ rust Rust $($test)*);
    };
    (@ $module:ident $language:ident $($test:ident)*) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::$test(super::Language::$language);
            })*
        }
    };
}
pub(crate) use for_every_agent;
