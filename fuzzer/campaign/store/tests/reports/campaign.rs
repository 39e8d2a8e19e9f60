//! Synthetic campaigns.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use spanfuzz_ir::Sequence;
use spanfuzz_observation::{
    FORMAT, Finding, FindingCall, FindingStep, Fingerprint, GROUPING, Location, OperationSummary,
    ReachedEdges, Severity, SourceMap, Summary, TimelinePoint, WorkStats,
};
use spanfuzz_store::OutFolder;
use tempfile::TempDir;

/// Text that would break a browser, an XML parser, a shell or a terminal if it were not escaped.
pub const HOSTILE: &str = "</pre></title></svg><script>document.title='run'</script><img src=x onerror=alert(1)> \
    \"' ]]> &x; $(touch ran) `touch ran` {0} [a](b) %s\\ \x1b[2J\x07\0\r\nend_of_record\n\u{9b}\u{202e}\u{ffff}é";

const SOURCE: &str = "package stock\n\nfunc Reserve(items []Item, at int) error {\n\tif at < 0 {\n\t\treturn errRange\n\t}\n\
    \titems[at].held++ // <b>\n\treturn nil\n}\n";

#[derive(Default)]
pub struct Campaign {
    pub summary: Summary,
    pub findings: Vec<Finding>,
    pub reach: ReachedEdges,
    pub source_map: SourceMap,
}

/// An out folder, beside a folder of source.
pub struct Written {
    root: TempDir,
    /// It stays open, because a child process that another test is starting could inherit the lock and block a
    /// reopening.
    pub folder: OutFolder,
}

impl Written {
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("out").join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

impl Campaign {
    /// `taint` is added to every text that a service or a seed file could have chosen.
    pub fn new(findings: usize, operations: usize, taint: &str) -> Self {
        let services = ["gateway", "orders", "payments", "stock"].map(|name| format!("{name}{taint}"));
        let operation = |number: usize| format!("POST /shelves/{{id}}/items{}{taint}", number % operations);
        let file = format!("example.test/repo/stock/reserve.go{taint}");
        let edges = |at: f64| -> BTreeMap<String, usize> {
            (1..)
                .zip(&services)
                .map(|(size, name)| (name.clone(), size * (90 + (at.sqrt() * 5.0) as usize)))
                .collect()
        };
        let efforts = |names: &[String]| {
            let effort = |rank: u64| WorkStats {
                seconds: 150.0 / rank as f64,
                runs: 90_000 / rank,
                requests: 1000,
                accepted: 700 / rank,
                new_edges: 400 / rank,
            };
            (1..).zip(names).map(|(rank, name)| (name.clone(), effort(rank))).collect()
        };
        let counts = |number: usize| match number % 5 {
            4 => OperationSummary {
                statuses: [(403, 90)].into(),
                first_response: Some(format!("403 admins only{taint}")),
            },
            1 => OperationSummary { statuses: [(0, 2), (200, 900), (500, 70)].into(), first_response: None },
            _ => OperationSummary {
                statuses: [(201, 51_000), (400, 20_300), (404, 77)].into(),
                first_response: None,
            },
        };
        let mut summary = Summary {
            format: FORMAT,
            seconds: 300.0,
            sequences: 310_000,
            requests: 1_250_000,
            edges: edges(300.0),
            seed_edges: edges(0.0),
            stability: 0.98,
            corpus: 412,
            operations: (0..operations).map(|number| (operation(number), counts(number))).collect(),
            timeline: (0..60)
                .map(|at| f64::from(at * 5))
                .map(|seconds| TimelinePoint { seconds, requests: 0, edges: edges(seconds) })
                .collect(),
            tasks: efforts(&["havoc", "sonar", "pilot"].map(|name| format!("{name}{taint}"))),
            mutators: efforts(&["number", "splice"].map(|name| format!("{name}{taint}"))),
            drawn: efforts(&(0..operations).map(operation).collect::<Vec<_>>()),
            ..Summary::default()
        };
        summary.last_run.scheduler = format!("exp3{taint}");
        let [gateway, orders, payments, stock] = services.each_ref().map(String::as_str);
        let calls = [("", gateway), (gateway, orders), (gateway, stock), (orders, stock), (orders, payments)];
        for (times, (caller, callee)) in (1..).zip(calls.into_iter().chain([(payments, orders), (stock, "")]))
        {
            summary.calls.entry(caller.into()).or_default().insert(callee.into(), 900_000 / times);
        }

        let finding = |number: usize| {
            let step = |status, body: &str| FindingStep {
                protocol: "http".into(),
                operation: operation(number),
                wire: format!("POST /shelves/7/items HTTP/1.1\r\nHost: target\r\n\r\n{{\"at\":9}}{taint}"),
                status,
                response: format!("{body}{taint}"),
            };
            let call = |(depth, service): (usize, &str)| FindingCall {
                depth,
                service: service.into(),
                operation: operation(depth),
                status: 500,
            };
            Finding {
                format: FORMAT,
                grouping: GROUPING,
                id: format!("{number:016x}"),
                fingerprint: format!("{number:016x}"),
                kind: format!("{}{taint}", ["panic", "server-error"][number % 2]).into(),
                service: stock.into(),
                operation: operation(number),
                status: 500,
                message: format!("index out of range [9] with length 2{taint}\nstock.Reserve\n\t{file}:7"),
                steps: vec![step(201, r#"{"id":7}"#), step(502, r#"{"error":"upstream"}"#)],
                reproduced: number % 6 != 2,
                severity: [
                    Severity::High,
                    Severity::Note,
                    Severity::Medium,
                    Severity::Critical,
                    Severity::Low,
                ][number % 5],
                in_seeds: number % 5 == 4,
                found_after: 12.5,
                location: (number != 2).then(|| Location { file: file.clone(), line: 7, is_guess: false }),
                calls: [gateway, orders, stock].into_iter().enumerate().map(call).collect(),
                ..Finding::default()
            }
        };

        let lines = (1..).zip([3, 4, 4, 7, 0]).map(|(edge, line)| (fingerprint(edge), line)).collect();
        let functions = [(format!("Reserve[K,V]{taint}"), lines)].into();
        let source_map = SourceMap([(stock.into(), [(file.clone(), functions)].into())].into());
        let reach = ReachedEdges {
            all: [(stock.into(), [1, 2].map(fingerprint).into())].into(),
            ..ReachedEdges::default()
        };
        Self { summary, findings: (0..findings).map(finding).collect(), reach, source_map }
    }

    pub fn write(&self) -> Written {
        self.write_with(&Sequence::default())
    }

    pub fn write_with(&self, sequence: &Sequence) -> Written {
        let root = tempfile::tempdir().unwrap();
        let source = root.path().join("source");
        fs::create_dir_all(source.join("stock")).unwrap();
        fs::write(source.join("stock/reserve.go"), SOURCE).unwrap();
        let folder = OutFolder::open(&root.path().join("out")).unwrap().with_source(&source);
        for finding in &self.findings {
            folder.put_finding(finding, sequence).unwrap();
        }
        folder.put_reports(&self.summary, self.findings.iter(), &self.reach, &self.source_map).unwrap();
        Written { root, folder }
    }
}

fn fingerprint(number: u64) -> Fingerprint {
    serde_json::from_value(number.into()).unwrap()
}
