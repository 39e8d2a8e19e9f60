//! The files of an out folder. A file that opens is also used: its requests are built, or it goes into every report.
//!
//! Each input is given a valid checksum, since every mutant would otherwise be rejected at once.

use serde_json::from_slice;
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::Request;
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Reference, Sequence, Value};
use spanfuzz_observation::{Entry, Finding, Fingerprint, ReachedEdges, SourceMap, Summary};
use spanfuzz_proto::{Method, SCHEMA};
use spanfuzz_store::OutFolder;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use crate::{dispatch, samples, with_selectors};

/// The size of the magic number, the version and the checksum.
const HEADER_SIZE: usize = 17;

const FIXTURES: &str = "tests/stored/1/out";

pub fn seeds() -> Vec<Vec<u8>> {
    let fixtures = |name| samples::files(format!("{FIXTURES}/{name}"));
    let function = [("total".into(), [(Fingerprint::of("shop", "edge"), 7)].into())];
    let sources = SourceMap([("shop".into(), [("cart.go".into(), function.into())].into())].into());
    with_selectors([
        bodies(samples::sequences().iter().map(Stored::seal).collect()),
        bodies(fixtures("corpus")),
        bodies(fixtures("campaign")),
        bodies(vec![sources.seal()]),
        fixtures("findings").into_iter().filter(|file| file.starts_with(b"{")).collect(),
        fixtures("summary.json"),
    ])
}

pub fn bodies(files: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    files.iter().map(|file| file[HEADER_SIZE..].to_vec()).collect()
}

pub fn feed(input: &[u8]) -> bool {
    dispatch(&[sequence, entry, reach, sources, finding, summary], input)
}

/// Opens a file with this body, and checks that it can be stored again without loss.
pub fn open<T: Stored>(body: &[u8]) -> Option<T> {
    let file = [&T::MAGIC[..], &[T::VERSION], &xxh3_64(body).to_be_bytes(), body].concat();
    let opened = T::open(&file).ok()?;
    assert!(T::open(&opened.seal()).is_ok_and(|again| again.seal() == opened.seal()));
    Some(opened)
}

fn sequence(body: &[u8]) -> bool {
    let Some(sequence) = open::<Sequence>(body) else { return false };
    send(&sequence);
    in_folder(|folder| folder.put_finding(&Finding::default(), &sequence))
}

fn entry(body: &[u8]) -> bool {
    open::<Entry>(body)
        .map(|entry| ReachedEdges::default().add(&entry.coverage, entry.origin.is_seed))
        .is_some()
}

fn reach(body: &[u8]) -> bool {
    open::<ReachedEdges>(body).is_some()
}

fn sources(body: &[u8]) -> bool {
    open(body).is_some_and(|sources| report(&Summary::default(), None, &sources))
}

fn finding(json: &[u8]) -> bool {
    let Ok(finding) = from_slice::<Finding>(json) else { return false };
    // A name may be too long for a folder.
    in_folder(|folder| folder.put_finding(&finding, &Sequence::default()));
    report(&Summary::default(), Some(&finding), &SourceMap::default())
}

fn summary(json: &[u8]) -> bool {
    from_slice(json).is_ok_and(|summary| report(&summary, None, &SourceMap::default()))
}

pub fn report(summary: &Summary, finding: Option<&Finding>, sources: &SourceMap) -> bool {
    in_folder(|folder| {
        folder.rewrite_reports(summary, finding.into_iter(), &ReachedEdges::default(), sources)
    })
}

pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("a scratch folder")
}

pub fn in_folder<T, E>(write: impl FnOnce(&OutFolder) -> Result<T, E>) -> bool {
    let root = scratch();
    write(&OutFolder::open(root.path()).expect("the scratch folder opens").with_source(root.path())).is_ok()
}

/// Prepares each step as a run does, up to the point of writing to a socket.
pub fn send(sequence: &Sequence) {
    sequence.unused_id();
    sequence.slice(sequence.steps.len().saturating_sub(1));
    for step in &sequence.steps {
        let request = Request::from_tree(&bind(&step.request, &Echo(&step.request)));
        request.wire_for(step.protocol);
        if let Some(Ok(method)) = step.request.field(SCHEMA).map(|schema| Method::open(schema.to_text())) {
            method.request_json(&method.frames(&request.body.unwrap_or_default(), false).0);
        }
    }
}

/// A run in which every response equals the request.
struct Echo<'a>(&'a Value);

impl Run for Echo<'_> {
    fn look_up(&self, reference: &Reference) -> Option<Value> {
        self.0.follow(&reference.hops)
    }

    fn nonce(&self) -> u64 {
        u64::MAX - 7
    }

    fn now_ms(&self) -> i64 {
        1_800_000_000_000
    }
}
