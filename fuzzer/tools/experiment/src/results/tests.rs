use super::*;

/// Returns a trial that has half of its edges after one second, and all of them at `seconds`.
fn trial(target: &str, arm: &str, number: u32, edges: usize, seconds: f64) -> Record {
    let coverage = vec![(0.0, 0), (1.0, edges / 2), (seconds, edges)];
    let target = target.into();
    let arm = arm.into();
    Record { target, arm, number, coverage, budget_seconds: Some(30.0), seconds: 30.0, ..Record::default() }
}

fn results(records: &[Record]) -> Results {
    let plan =
        toml::from_str("compare = [['slow', 'fast']]\narm = [{ name = 'fast' }, { name = 'slow' }]").unwrap();
    Results::new(&plan, records, 0)
}

fn file(results: &Results, name: &str) -> String {
    csv::files(results).into_iter().find(|file| file.0 == name).unwrap().1
}

/// On each target, every trial of `fast` is ahead of every trial of `slow`.
fn clear_lead(targets: &[&str], trials: u32) -> Vec<Record> {
    let pair =
        |target, n| [trial(target, "slow", n, 100 + n as usize, 25.0), trial(target, "fast", n, 150, 8.0)];
    targets.iter().flat_map(|target| (1..=trials).flat_map(|number| pair(target, number))).collect()
}

#[test]
fn a_lead_counts_only_if_it_survives_the_correction_over_all_targets() {
    let verdicts = |targets: &[&str]| {
        let results = results(&clear_lead(targets, 4));
        let all = results.targets.iter().flat_map(|target| &target.comparisons);
        all.map(|comparison| (comparison.corrected, comparison.verdict())).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&["a"]), [(2.0 / 70.0, "ahead")]);
    assert_eq!(verdicts(&["a", "b"]), [(4.0 / 70.0, "not significant"); 2]);
}

#[test]
fn the_time_to_another_arms_coverage_is_empty_if_it_was_not_reached() {
    let results = results(&clear_lead(&["a"], 5));
    let reach = file(&results, "reach.csv");
    assert!(reach.contains("a,fast,slow,103,8,5,5\n") && reach.contains("a,slow,fast,150,,0,5\n"), "{reach}");
    assert!(file(&results, "coverage.csv").contains("a,slow,30,103,101,105\n"));
    assert!(results.main_tables().contains("+45.6%") && results.main_tables().contains("8s (5/5)"));
}

#[test]
fn failed_trials_are_shown_and_count_if_their_tool_ran() {
    let crashed = |number| Record { failure: Some("crashed".into()), ..trial("a", "fast", number, 10, 2.0) };
    let never_started =
        |arm| Record { failure: Some("no start".into()), coverage: vec![], ..trial("a", arm, 9, 0, 0.0) };
    let results = results(&[
        trial("a", "fast", 1, 99, 2.0),
        crashed(2),
        crashed(3),
        never_started("fast"),
        never_started("gone"),
    ]);
    assert_eq!(results.targets[0].arms[0].edges().unwrap().median(), 10.0);
    for page in [markdown::page(&results), html::page(&results)] {
        assert!(
            ["4 (3 failed)", "crashed", "no start", "gone"].iter().all(|text| page.contains(text)),
            "{page}"
        );
        assert!(!page.contains("NaN"));
    }
    assert_eq!(file(&results, "trials.csv").lines().count(), 6);
}

#[test]
fn text_from_a_service_is_escaped() {
    let mut record = trial("a", "fast", 1, 10, 2.0);
    let title = "log: <script>|\"x\",\n[a](b)".to_string();
    record.faults.insert("key".into(), Fault { title, seconds: 1.5, symptom: None, is_located: false });
    let results = results(&[record]);
    assert!(!html::page(&results).contains("<script>"));
    assert!(markdown::page(&results).contains(r#"| log: \<script>\|"x",\\n\[a](b) | 1.5s (1/1) |"#));
    assert!(file(&results, "faults.csv").ends_with("a,fast,1,\"log: <script>|\"\"x\"\",\\n[a](b)\",1.5\n"));
}

#[test]
fn a_black_box_finding_shares_the_row_of_the_one_that_looks_the_same() {
    let finder = |arm, title: &str, is_located| {
        let fault = Fault { title: title.into(), seconds: 2.0, symptom: Some("GET / no".into()), is_located };
        Record { faults: [(title.into(), fault)].into(), ..trial("a", arm, 1, 10, 2.0) }
    };
    let mut records = vec![finder("fast", "panic at a:1", true), finder("slow", "500", false)];
    assert_eq!(results(&records).targets[0].faults(), [("panic at a:1", &records[0].faults["panic at a:1"])]);
    records.push(finder("other", "panic at b:2", true));
    assert_eq!(results(&records).targets[0].faults().len(), 3);
}

#[test]
fn trials_of_several_builds_are_pointed_out() {
    let of = |arm, build: &str| {
        let mut record = trial("a", arm, 1, 10, 2.0);
        record.digests.binary = build.into();
        record.service_builds = [("s".into(), build.into())].into();
        record
    };
    assert!(results(&[of("fast", "1"), of("slow", "1")]).caveats().is_empty());
    let text = results(&[of("fast", "1"), of("slow", "2")]).main_tables();
    assert!(text.contains("2 builds of spanfuzz") && text.contains("on a used 2 builds"), "{text}");
}
