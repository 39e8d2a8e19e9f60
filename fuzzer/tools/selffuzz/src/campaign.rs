//! A campaign's other inputs: messages from the broker, a baseline, the plan and trials of an experiment, and the
//! object log that an earlier run left.

use std::fs;
use std::sync::LazyLock;

use spanfuzz_cluster::{ClusterMessage, Head, Stamped, Tallies, merge_reach};
use spanfuzz_experiment::{Cell, Plan, Record, Results};
use spanfuzz_gate::{Baseline, Day, Justification};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::stored::Stored;
use spanfuzz_observation::{FaultPosition, Finding, ReachedEdges, SourceMap, Summary};
use spanfuzz_safety::{ObjectLog, SeedPermissions, TrackedObject};

use crate::stored::{self, in_folder, report, scratch, send};
use crate::{dispatch, samples, with_selectors};

/// The target that the sample object log names. Nothing is sent to it.
const TARGET: &str = "127.0.0.1:8080";

/// The two findings in the sample baseline, the second of which has moved, and one new finding.
static FINDINGS: LazyLock<[Finding; 3]> = LazyLock::new(|| {
    let finding =
        |id: &str, spot| Finding { id: id.into(), fingerprint: id.into(), spot, ..Finding::default() };
    let moved = Some(FaultPosition { offset: 12, wording: 0x38d3_94c2 });
    [
        finding("1d4e895249097c89", None),
        finding("c7d3a90b5e1f2468", moved),
        finding("00000000000000ab", moved),
    ]
});

static SEEDED: LazyLock<SeedPermissions> =
    LazyLock::new(|| SeedPermissions::open(&fixtures("objects/seeded")[0]).expect("the sample opens"));

fn fixtures(name: &str) -> Vec<Vec<u8>> {
    samples::files(format!("tests/stored/1/{name}"))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let messages = fixtures("messages");
    let bodies = messages.iter().flat_map(|message| Head::parse(message)?.into_body()).collect();
    let edited = "format = 1 # ours\r\n\r\n# Ada is on it.\r\n[[known]]\r\nid = 'C7D3A90B5E1F2468'  # here\r\n\
        spot = \"3:38d394c2\"\r\nreason = '''\r\ntwo\r\nlines'''\r\nexpires = '2020-01-31'\r\n# the end";
    // A plan with `targets-from` is only complete once those targets are appended.
    let targets = samples::files("experiments/targets.toml").concat();
    let complete = |plan: Vec<u8>| {
        let is_part = String::from_utf8_lossy(&plan).contains("targets-from");
        if is_part { [plan, targets.clone()].concat() } else { plan }
    };
    with_selectors([
        messages,
        bodies,
        [fixtures("baseline.toml"), vec![edited.into(), Baseline::default().to_string().into()]].concat(),
        samples::files("experiments").into_iter().map(complete).collect(),
        fixtures("experiment"),
        fixtures("objects/0.jsonl"),
        stored::bodies(fixtures("objects/seeded")),
    ])
}

pub fn feed(input: &[u8]) -> bool {
    dispatch(&[frame, cluster_message, baseline, plan, trial, object_log, seeded], input)
}

fn frame(message: &[u8]) -> bool {
    Head::parse(message).and_then(Head::into_body).inspect(|body| assert!(message.ends_with(body))).is_ok()
}

/// Any message that a node accepts can be published again, stored, and put in every report.
fn cluster_message(body: &[u8]) -> bool {
    let Ok(Stamped { builds, message }) = ClusterMessage::decode(body) else { return false };
    assert!(
        ClusterMessage::decode(&message.encode(&builds, false).body).is_ok(),
        "a message can be published again"
    );
    match message {
        ClusterMessage::Entry(entry) | ClusterMessage::Replaced { by: entry, .. } => {
            send(&entry.sequence);
            assert_eq!(Stored::open(&entry.seal()), Ok(entry), "an entry can be stored");
        }
        ClusterMessage::Values(values) => {
            for (_, value) in values {
                value.to_text();
            }
        }
        ClusterMessage::Finding(update) => {
            assert!(in_folder(|folder| folder.put_finding(&update.finding, &update.sequence)));
            assert!(report(&Summary::default(), Some(&update.finding), &SourceMap::default()));
        }
        ClusterMessage::Reach(reach) => merge_reach(&mut ReachedEdges::default(), &reach),
        ClusterMessage::Sources(sources) => assert!(report(&Summary::default(), None, &sources)),
        ClusterMessage::Tally(mut tally) => {
            let out = scratch();
            let mut tallies = Tallies::open(out.path());
            for run in [tally.run, !tally.run] {
                tally.run = run;
                tallies.put(&tally).expect("a tally can be stored");
            }
            assert!(report(&tallies.total(&Summary::default()), None, &SourceMap::default()));
        }
    }
    true
}

/// After any edit, a baseline reads back from its file unchanged.
fn baseline(bytes: &[u8]) -> bool {
    let Ok(Ok(mut baseline)) = str::from_utf8(bytes).map(str::parse::<Baseline>) else { return false };
    let reads_back = |baseline: &Baseline| {
        let text = baseline.to_string();
        assert!(text.parse().is_ok_and(|again: Baseline| again.entries() == baseline.entries()), "{text}");
    };
    let day: Day = "2027-01-31".parse().expect("a date");
    baseline.update(&*FINDINGS, &Justification { reason: "a\r\n'b'".into(), expires: Some(day.clone()) });
    assert!(baseline.entries_of(&FINDINGS.each_ref()).iter().all(Option::is_some), "an update adds all");
    reads_back(&baseline);
    baseline.prune(&FINDINGS[..1], &day, |_, _| true);
    reads_back(&baseline);
    true
}

/// A trial's process receives its cell as JSON, which must lose no flag. No command is run.
fn plan(bytes: &[u8]) -> bool {
    let Some(plan) = toml::from_slice::<Plan>(bytes).ok().filter(|plan| plan.check().is_ok()) else {
        return false;
    };
    for (target, arm) in plan.targets.iter().zip(plan.arms.iter().rev()) {
        let cell = Cell::new(&plan, target, arm);
        let sent = serde_json::to_vec(&cell).expect("a cell can be written");
        let received: Cell = serde_json::from_slice(&sent).expect("a cell can be read");
        let flags =
            |cell: &Cell| cell.arm_flags(&cell.variables([("TRIAL_PORT1".into(), "1".into())].into()));
        assert_eq!(flags(&received).len(), flags(&cell).len());
    }
    true
}

/// A trial can be compared with one of another arm, in every format.
fn trial(json: &[u8]) -> bool {
    let Ok(record) = serde_json::from_slice::<Record>(json) else { return false };
    let rival = Record { arm: "rival".into(), coverage: vec![(0.0, 0), (1.0, 9)], ..record.clone() };
    let results = Results::new(&Plan::default(), &[record, rival], 0);
    results.main_tables();
    results.write(scratch().path()).is_ok()
}

/// A run that takes over an object log rewrites it without loss.
fn object_log(lines: &[u8]) -> bool {
    let out = scratch();
    fs::create_dir(out.path().join("objects")).expect("a scratch folder");
    fs::write(out.path().join("objects/0.jsonl"), lines).expect("a scratch file");
    let read = || {
        let object_log = ObjectLog::take(out.path(), TARGET, &SEEDED).ok()?;
        Some((object_log.objects().clone(), object_log.undeletable().clone()))
    };
    let Some(first) = read() else { return false };
    assert_eq!(read().as_ref(), Some(&first));
    for object in first.0.values() {
        delete(object, &SEEDED);
    }
    !first.0.is_empty()
}

fn seeded(body: &[u8]) -> bool {
    let Some(seeded) = stored::open::<SeedPermissions>(body) else { return false };
    for (operation, path) in [("POST /notes/delete", "/notes/delete"), ("DELETE /tags/{id}", "/tags/42")] {
        let object = TrackedObject {
            operation: operation.into(),
            path: path.into(),
            id: "42".into(),
            is_guess: false,
            proof: Box::default(),
        };
        delete(&object, &seeded);
    }
    true
}

/// Builds the request that `cleanup` would send.
fn delete(object: &TrackedObject, seeded: &SeedPermissions) {
    if seeded.can_delete(object) {
        send(&Sequence { steps: vec![seeded.deletion(object)] });
    }
}
