//! What a real run leaves for a person: the files beside a finding, `report`, and the terminal.

use std::process::Command;

use spanfuzz_observation::text::sanitize;

use crate::harness::{BINARY, Mock, Ran, Service, Workspace, eventually, repository};

const HOSTILE: &str = "<script>x</script> $(touch ran) \x1b]0;title\x07 \u{202e}";

/// A service that creates tills with new IDs, and fails whenever one of them is closed.
fn tills() -> Mock {
    let opened = std::sync::Mutex::new(Vec::<String>::new());
    Mock::start(move |seen| {
        let mut opened = opened.lock().unwrap();
        if seen.line == "POST /tills" {
            let id = format!("till-{:08}", 70_001 + opened.len());
            opened.push(format!("POST /tills/{id}/close"));
            return (201, format!(r#"{{"id":"{id}"}}"#));
        }
        // Each can be closed once, so a replay works only with an ID of its own.
        match opened.iter_mut().find(|line| **line == seen.line) {
            Some(line) => {
                line.clear();
                (500, HOSTILE.into())
            }
            None => (404, "{}".into()),
        }
    })
}

fn with_seeds() -> Workspace {
    let work = Workspace::new();
    work.seeds(
        "seeds.har",
        &[r#"POST /tills {} -> {"id":"till-00000042"}"#, "POST /tills/till-00000042/close {}"],
    );
    work
}

#[test]
fn a_finding_replays_by_its_script_and_by_its_archive() {
    let (mock, work) = (tills(), with_seeds());
    let flags = format!("--url {} --requests 300 --in-flight 1", mock.url());
    let ran =
        work.spanfuzz(&format!("run {flags} --seeds seeds.har")).exits(1).says("Next: spanfuzz replay ");
    let folder = work.stored("findings").remove(0);
    let shown = work.spanfuzz(&format!("show {}", folder.display())).exits(0).says("severity ");
    let script =
        Command::new("sh").arg(folder.join("replay.sh")).arg(mock.url()).current_dir(work.path("")).output();
    let replayed = Ran::from(script.unwrap()).exits(1);
    for output in [ran, shown, replayed].map(|ran| [ran.stdout, ran.stderr].concat()) {
        assert!(output.contains("$(touch ran)") && sanitize(&output) == output, "{output}");
    }
    assert!(!work.path("ran").exists());

    let before = mock.seen().len();
    work.spanfuzz(&format!("trace {} --url {}", folder.join("requests.har").display(), mock.url()))
        .says("500");
    assert!(mock.seen().len() >= before + 2);
}

#[test]
fn a_campaign_of_format_1_gets_every_report() {
    let (service, work) = (Service::demo(), Workspace::new());
    work.spanfuzz("report").exits(2).says("there is no campaign in spanfuzz-out");
    assert!(!work.path("spanfuzz-out").exists());
    let stored = repository("tests/stored/1/out");
    assert!(Command::new("cp").arg("-R").arg(&stored).arg(work.path("old")).status().unwrap().success());
    work.spanfuzz("report --out old --source absent").exits(2).says("absent is not a folder");

    work.spanfuzz("report --out old").exits(0).says("1 finding and 0 notes");
    for name in ["report.html", "junit.xml", "findings.sarif"] {
        assert!(
            std::fs::read_to_string(work.path("old").join(name)).unwrap().contains("book is gone"),
            "{name}"
        );
    }
    let [before, after] =
        [stored, work.path("old")].map(|out| std::fs::read(out.join("summary.json")).unwrap());
    assert_eq!(before, after);
    let script = Command::new("sh")
        .arg(work.path("old/findings/1d4e895249097c89/replay.sh"))
        .arg(service.url())
        .output();
    Ran::from(script.unwrap()).exits(1).says("book is gone");
}

/// A tmux server of the test's own, with one pane.
struct Terminal<'a>(&'a Workspace);

impl Terminal<'_> {
    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path("tmux")).current_dir(self.0.path(""));
        String::from_utf8_lossy(&tmux.args(arguments).output().expect("the tests need tmux").stdout).into()
    }

    /// Waits until the terminal shows this text, and returns the screen with its scrollback.
    fn shows(&self, text: &str) -> String {
        let screen = || self.tmux(&["capture-pane", "-p", "-J", "-S", "-"]);
        eventually(&format!("the terminal showed {text}"), || screen().contains(text));
        screen()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn a_terminal_shows_the_view_until_ctrl_c_and_is_left_as_it_was() {
    let (mock, work) = (tills(), with_seeds());
    let run = format!("'{BINARY}' run --url {} --seeds seeds.har --rate 200 --time 5m", mock.url());
    work.write(
        "session",
        format!("trap : INT; stty -g > before; {run}; code=$?; stty -g > after; echo ended $code; read -r _"),
    );
    let terminal = Terminal(&work);
    // The terminal has so few rows that the view fills it.
    terminal.tmux(&["new-session", "-d", "-x", "200", "-y", "20", "exec sh session"]);
    let modes =
        || terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag} #{pane_title}"]);
    let untouched = modes();

    terminal.shows("latest findings");
    terminal.shows(r"\u{1b}]0;title");
    terminal.tmux(&["send-keys", "C-c"]);
    let screen = terminal.shows("ended 1");
    assert!(screen.contains("Next: ") && !screen.contains("Ctrl-C stops"), "{screen}");
    assert_eq!(modes(), untouched);
    assert_eq!(std::fs::read(work.path("before")).unwrap(), std::fs::read(work.path("after")).unwrap());
}

#[test]
fn a_terminal_gets_plain_status_lines_while_the_log_is_on() {
    let (mock, work) = (tills(), with_seeds());
    let run = format!("'{BINARY}' --verbose run --url {} --seeds seeds.har --rate 20 --time 5m", mock.url());
    work.write("session", format!("trap : INT; {run}; echo ended; read -r _"));
    let terminal = Terminal(&work);
    terminal.tmux(&["new-session", "-d", "-x", "200", "-y", "40", "exec sh session"]);
    assert!(!terminal.shows("/s)  corpus").contains("Ctrl-C stops"));
    terminal.tmux(&["send-keys", "C-c"]);
    terminal.shows("ended");
}
