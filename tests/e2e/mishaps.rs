//! What goes wrong in a long campaign: processes are killed, disks fill, files are damaged, services and links misbehave.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{sleep, spawn};
use std::time::Duration;

use spanfuzz_ir::Sequence;
use spanfuzz_store::{Saved, read_stored};

use crate::harness::{BINARY, Mock, Ran, Running, Service, Signal, Workspace, eventually, signal};

/// Returns the names of the entries, retired or not, and of the findings.
fn stored_names(work: &Workspace) -> BTreeSet<OsString> {
    let paths = ["corpus", "retired", "findings"].into_iter().flat_map(|folder| work.stored(folder));
    paths.map(|path| path.file_name().unwrap().into()).collect()
}

#[track_caller]
fn assert_intact(work: &Workspace) {
    let saved = Saved::read(&work.path("spanfuzz-out")).unwrap();
    assert!(saved.unusable.is_empty(), "{:?}", saved.unusable);
    assert_eq!(saved.findings.len(), work.stored("findings").len());
    for folder in work.stored("findings") {
        assert!(!read_stored::<Sequence>(&folder.join("sequence")).unwrap().steps.is_empty());
        assert!(folder.join("replay.sh").exists() && folder.join("requests.har").exists());
    }
}

#[track_caller]
fn assert_resumes(work: &Workspace, service: &Service) {
    let (stored, entries) = (stored_names(work), work.stored("corpus").len());
    let ran = work.spanfuzz(&format!("run {} --requests 50", service.flags()));
    assert!(!ran.exits(i32::from(!work.findings().is_empty())).stderr.contains("without it"));
    assert!(work.summary()["last_run"]["clients"][0]["corpus"].as_u64() >= Some(entries as u64));
    assert!(stored_names(work).is_superset(&stored));
}

#[test]
fn kills_of_clients_and_the_launcher_at_random_moments_lose_nothing_that_was_stored() {
    let (service, work, mut rng) = (Service::demo(), Workspace::new(), fastrand::Rng::with_seed(9));
    let mut stored = BTreeSet::new();
    for _ in 0..6 {
        let running = Running::spawn(&work, &format!("{} --cores 2", service.demo_run()));
        eventually("it was under way", || running.clients().len() == 2 && !work.stored("corpus").is_empty());
        // These sleeps only choose a random moment.
        sleep(Duration::from_millis(rng.u64(..400)));
        signal(running.clients()[rng.usize(..2)], Signal::KILL);
        sleep(Duration::from_millis(rng.u64(..400)));
        assert_eq!(running.end(Signal::KILL).code, None);
        assert_intact(&work);
        assert!(stored_names(&work).is_superset(&stored));
        stored = stored_names(&work);
    }
    assert_resumes(&work, &service);
}

#[test]
fn a_killed_client_is_replaced_by_one_that_knows_the_corpus() {
    let service = Mock::start(|_| (200, String::new()));
    let work = Workspace::new();
    work.seeds("one.har", &["GET /a?n=1"]);
    work.spanfuzz(&format!("run --url {} --seeds one.har --requests 20", service.url())).exits(0);
    // With no seeds, only the corpus gives it anything to send.
    let running = Running::start(&work, &format!("run --url {} --rate 500", service.url()));
    for _ in 0..3 {
        let sent = service.seen().len();
        eventually("requests came", || service.seen().len() > sent + 200);
        let [client] = running.clients()[..] else { panic!("{:?}", running.clients()) };
        signal(client, Signal::KILL);
        eventually("another client started", || running.clients().iter().any(|&other| other != client));
    }
    let sent = service.seen().len();
    eventually("requests came", || service.seen().len() > sent + 200);
    running.end(Signal::INT).exits(0).says("client 1 died, and another takes its place");
}

#[test]
fn a_full_disk_ends_the_run_with_its_cause_and_a_folder_that_resumes() {
    let (service, work) = (Service::demo(), Workspace::new());
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=8m tmpfs disk || exit 99
         {BINARY} {} --out disk/out --time 2m &
         run=$!
         until [ -e disk/out/campaign ] || ! kill -0 $run; do sleep 0.05; done
         while :; do head -c 8m /dev/zero >> disk/filler 2> /dev/null; sleep 0.05; done > /dev/null 2>&1 &
         wait $run
         code=$?
         kill $!
         cp -R disk/out spanfuzz-out
         exit $code",
        service.demo_run()
    );
    let mut shell = Command::new("unshare");
    shell.args(["--map-root-user", "--mount", "sh", "-c", &script]).current_dir(work.path(""));
    Ran::from(shell.output().unwrap()).exits(2).says("No space left on device");
    assert_intact(&work);
    if work.stored("corpus").is_empty() {
        work.spanfuzz(&format!("{} --requests 200", service.demo_run()));
    }
    assert_resumes(&work, &service);
}

#[test]
fn damaged_files_are_set_aside_and_named_and_the_rest_is_kept() {
    let service = Mock::start(|seen| (if seen.line == "GET /broken" { 500 } else { 200 }, String::new()));
    let work = Workspace::new();
    for name in ["first", "second", "third", "broken"] {
        work.seeds(&format!("seeds/{name}.har"), &[&format!("GET /{name}")]);
    }
    work.spanfuzz(&format!("run --url {} --seeds seeds --requests 200", service.url())).exits(1);
    let (corpus, findings) = (work.stored("corpus"), work.stored("findings"));
    let [cut, flipped, ..] = &corpus[..] else { panic!("{corpus:?}") };
    let mut bytes = std::fs::read(flipped).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(flipped, &bytes).unwrap();
    std::fs::write(cut, "").unwrap();
    std::fs::write(findings[0].join("sequence"), "SPFZ-SEQ").unwrap();
    work.write("spanfuzz-out/summary.json", "{\"format\":");

    let resume = format!("run --url {} --requests 0", service.url());
    let name = |path: &std::path::Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    work.spanfuzz(&resume)
        .exits(i32::from(findings.len() > 1))
        .says(&format!("damaged/corpus/{}", name(cut)))
        .says(&format!("damaged/corpus/{}", name(flipped)))
        .says(&format!("damaged/findings/{}", name(&findings[0])))
        .says("damaged/summary.json");
    assert_eq!(std::fs::read(work.path("spanfuzz-out/damaged/corpus").join(name(flipped))).unwrap(), bytes);
    assert_eq!(work.summary()["last_run"]["clients"][0]["corpus"], corpus.len() - 2);
    assert!(!work.spanfuzz(&resume).stderr.contains("damaged"));
}

#[test]
fn a_cut_link_and_a_restart_are_neither_findings_nor_a_new_build() {
    let (service, work) = (Service::demo(), Workspace::new());
    let (relay, cut) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
    let line = service.demo_run().replace(&service.agent, &relay.local_addr().unwrap().to_string());
    let (agent, wanted) = (service.agent.clone(), cut.clone());
    spawn(move || {
        for near in relay.incoming().flatten() {
            let _ = relay_connection(near, &agent, wanted.clone());
        }
    });
    // With a small window, few sequences are suspected of the crash and sent again.
    let running = Running::start(&work, &format!("{line} --in-flight 2 --rate 200"));

    cut.store(true, Relaxed);
    eventually("the link was cut", || !cut.load(Relaxed));
    work.await_fresh_requests();
    let _service = service.replace("library", Command::new(BINARY).arg("demo-service"));
    work.await_fresh_requests();
    let output = running.end(Signal::INT).says("lost the agent").says("is back");
    assert!(output.code < Some(2) && !output.stderr.contains("new build"), "{}", output.stderr);
    assert!(work.findings().iter().all(|finding| finding["kind"] != "death"), "{:?}", work.findings());
}

/// Relays a connection to an agent. When `cut` is set, it closes the connection in the middle of a frame.
fn relay_connection(mut near: TcpStream, agent: &str, cut: Arc<AtomicBool>) -> io::Result<()> {
    let mut far = TcpStream::connect(agent)?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let (mut from, mut to) = (near.try_clone()?, far.try_clone()?);
    spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
    spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = far.read(&mut buffer) {
            let is_cut = cut.swap(false, Relaxed);
            if near.write_all(&buffer[..length - usize::from(is_cut)]).is_err() || is_cut {
                break;
            }
        }
        near.shutdown(Shutdown::Both)
    });
    Ok(())
}

#[test]
fn responses_that_stall_trickle_or_never_end_time_out_and_the_run_continues() {
    let (listener, work) = (TcpListener::bind("127.0.0.1:0").unwrap(), Workspace::new());
    let url = format!("http://{}", listener.local_addr().unwrap());
    spawn(move || {
        for socket in listener.incoming().flatten() {
            spawn(|| misbehave(socket));
        }
    });
    let hangs = ["stall", "drip-head", "drip-body", "hints"];
    for name in hangs.iter().chain(&["flood", "well"]) {
        work.seeds(&format!("seeds/{name}.har"), &[&format!("GET /{name}")]);
    }
    let ran = work.spanfuzz(&format!("run --url {url} --seeds seeds --timeout 3s --requests 24"));
    ran.exits(i32::from(!work.findings().is_empty()));

    let summary = work.summary();
    let statuses = |name: &str| &summary["operations"][format!("GET /{name}")]["statuses"];
    assert_eq!(summary["requests"], 24);
    assert!(["flood", "well"].iter().all(|name| statuses(name)["200"].is_u64()), "{summary}");
    assert!(hangs.iter().all(|name| statuses(name)["0"].is_u64()), "{summary}");
    assert!(work.findings().iter().all(|finding| finding["kind"] == "hang"), "{:?}", work.findings());
}

/// Writes the start of a response, and then repeats one piece until the fuzzer closes the connection.
fn misbehave(mut socket: TcpStream) -> io::Result<()> {
    let mut request = BufReader::new(socket.try_clone()?);
    let mut line = String::new();
    request.read_line(&mut line)?;
    let flood = format!("10000\r\n{}\r\n", "x".repeat(0x10000));
    let (start, piece, pause) = match line.split(' ').nth(1).unwrap_or_default() {
        "/stall" => return io::copy(&mut request, &mut io::sink()).map(drop),
        "/drip-head" => ("HTTP/1.1 200 OK\r\nX-Slow: ", "x", 50),
        "/drip-body" => ("HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n", "x", 50),
        "/hints" => ("", "HTTP/1.1 103 Early Hints\r\n\r\n", 5),
        "/flood" => ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", &*flood, 0),
        _ => {
            socket.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")?;
            return io::copy(&mut request, &mut io::sink()).map(drop);
        }
    };
    socket.write_all(start.as_bytes())?;
    loop {
        socket.write_all(piece.as_bytes())?;
        sleep(Duration::from_millis(pause));
    }
}
