//! How every agent guards its link and its settings. See `instrumentation/protocol/conformance.md`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use futures_util::future::join_all;
use spanfuzz_agents::Tag;
use spanfuzz_agents::frame::{self, Frame, PREAMBLE};
use spanfuzz_http::Client;
use spanfuzz_ir::http::Request;

use crate::harness::{
    BINARY, Language, Mock, PATIENCE, Probe, Ran, Service, Workspace, for_every_agent, get, plain_get,
};

for_every_agent!(
    a_token_guards_the_link,
    another_user_needs_a_token,
    a_child_process_inherits_no_setting,
    bad_subscribers_do_no_harm,
);

fn a_token_guards_the_link(language: Language) {
    let service = Service::start("guarded", language.command().env("SPANFUZZ_TOKEN", "sesame"));
    let work = Workspace::new();
    work.seeds("ok.har", &["GET /ok"]);
    let run = format!("run {} --seeds ok.har --requests 20", service.flags());
    work.spanfuzz(&run).exits(3).says("wrong token").says("SPANFUZZ_TOKEN");
    work.spanfuzz(&format!("{run} --token sesamf")).exits(3).says("wrong token");
    assert!(!work.path("spanfuzz-out").exists());
    Ran::from(work.command(&run).env("SPANFUZZ_TOKEN", "sesame").output().unwrap()).completes();

    let open = Service::start("open", language.command().env("SPANFUZZ_LISTEN", "0.0.0.0:0"));
    assert!(open.agent.starts_with("is off") && open.agent.contains("SPANFUZZ_TOKEN"), "{}", open.agent);
    assert!(plain_get(&open.address, "/ok", "").contains(" 200"));
}

fn another_user_needs_a_token(language: Language) {
    const OTHER_USER: u32 = 54321;
    if !rustix::process::geteuid().is_root() {
        eprintln!("skipped: only root can act as another user");
        return;
    }
    let work = Workspace::new();
    work.seeds("ok.har", &["GET /ok"]);
    std::os::unix::fs::chown(work.path(""), Some(OTHER_USER), None).unwrap();
    // The other user may have no access to the folders above the binary.
    let binary = std::fs::File::open(BINARY).unwrap();
    let run = |service: &Service| {
        let mut command = Command::new(format!("/proc/self/fd/{}", binary.as_raw_fd()));
        command.args(format!("run {} --seeds ok.har --requests 20", service.flags()).split(' '));
        command.current_dir(work.path("")).uid(OTHER_USER).env("SPANFUZZ_TOKEN", "sesame");
        Ran::from(command.output().unwrap())
    };
    run(&language.start()).exits(3).says("only the service's own user and root").says("set SPANFUZZ_TOKEN");
    run(&Service::start("guarded", language.command().env("SPANFUZZ_TOKEN", "sesame"))).completes();
}

fn a_child_process_inherits_no_setting(language: Language) {
    // The second address turns the agent off.
    for listen in ["127.0.0.1:0", "nowhere"] {
        let settings = [("SPANFUZZ_LISTEN", listen), ("SPANFUZZ_TOKEN", "sesame"), ("UNRELATED", "kept")];
        let service = Service::start("parent", language.command().envs(settings));
        let inherited = plain_get(&service.address, "/environment", "");
        assert!(inherited.contains("UNRELATED=kept") && !inherited.contains("SPANFUZZ_"));
    }
}

/// A subscriber that does only what the test does with its socket.
struct Raw {
    socket: TcpStream,
    unread: Vec<u8>,
}

impl Raw {
    fn dial(service: &Service, bytes: &[u8]) -> Self {
        let mut socket = TcpStream::connect(&service.agent).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut preamble = [0; PREAMBLE.len()];
        socket.read_exact(&mut preamble).unwrap();
        assert_eq!(preamble, PREAMBLE);
        let _ = socket.write_all(bytes);
        Self { socket, unread: Vec::new() }
    }

    fn subscribe(service: &Service, prefix: u64) -> Self {
        let mut raw = Self::dial(service, &[PREAMBLE, &frame::subscribe(prefix, "", 0)].concat());
        assert!(matches!(raw.next(), Some(Frame::Hello { .. })));
        raw
    }

    /// Returns the next frame, or `None` once the agent has closed the connection.
    fn next(&mut self) -> Option<Frame> {
        loop {
            if let Some((frame, length)) = frame::decode(&self.unread).unwrap() {
                self.unread.drain(..length);
                return Some(frame);
            }
            let mut bytes = [0; 4096];
            match self.socket.read(&mut bytes) {
                Ok(length @ 1..) => self.unread.extend(&bytes[..length]),
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("the agent is silent"),
                _ => return None,
            }
        }
    }
}

fn bad_subscribers_do_no_harm(language: Language) {
    let service = language.start();
    let good = Probe::new(&[&service]);

    let mut rng = fastrand::Rng::with_seed(11);
    let subscribed = [PREAMBLE, &frame::subscribe(1, "", 0)].concat();
    for start in [&b""[..], PREAMBLE, &subscribed].into_iter().cycle().take(60) {
        let noise: Vec<u8> = (0..rng.usize(1..5000)).map(|_| rng.u8(..)).collect();
        Raw::dial(&service, &[start, &noise].concat());
    }
    assert!(Raw::dial(&service, b"SPANFUZZ 2\n").next().is_none());
    assert!(Raw::dial(&service, &[PREAMBLE, &[0xff; 4]].concat()).next().is_none());
    let mut later = Raw::subscribe(&service, 2);
    later.socket.write_all(&[&[0, 0, 0, 2, 0x7f, 0][..], &frame::sync(5)].concat()).unwrap();
    assert!(matches!(later.next(), Some(Frame::Synced { serial: 5, .. })));

    // One subscriber dies, and one never reads. Each request makes a report of 8 KB, because of the long paths that it calls.
    drop(Raw::subscribe(&service, 3));
    let mut slow = Raw::subscribe(&service, 4);
    let sink = Mock::start(|_| (200, String::new()));
    let heavy = Request::from_tree(
        &get(&format!("/call?n=4&url={}/{}", sink.url(), "x".repeat(1900))).steps[0].request,
    );
    let client = Client::new(Probe::setup(&[&service]).target, PATIENCE);
    let flood = |prefix: u64, rounds: u64| {
        for round in 0..rounds {
            let tags: Vec<_> = (0..8)
                .map(|lane| {
                    Tag { prefix, serial: round * 8 + lane, flags: Default::default() }.header_lines()
                })
                .collect();
            let results = good.runtime.block_on(join_all(tags.iter().map(|tag| client.send(&heavy, tag))));
            assert!(
                results.iter().all(|result| result.as_ref().is_ok_and(|response| response.status == 200))
            );
        }
    };
    flood(3, 20);
    flood(4, 250);
    let full = service.resident_megabytes();
    flood(4, 500);
    let growth = service.resident_megabytes().saturating_sub(full);
    assert!(growth < 16, "{growth} MB more after 30 MB of reports that nobody read");

    assert!(!good.get("/branch?n=1").trace.spans.is_empty());
    slow.socket.write_all(&frame::sync(1)).unwrap();
    let dropped = std::iter::from_fn(|| slow.next()).find_map(|frame| match frame {
        Frame::Synced { dropped, .. } => Some(dropped),
        _ => None,
    });
    assert!(dropped.is_some_and(|dropped| dropped > 0), "{dropped:?}");
}
