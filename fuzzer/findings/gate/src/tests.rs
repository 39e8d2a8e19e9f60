//! Tests of baselines and `--require-success` with synthetic findings and summaries.

use spanfuzz_observation::{FaultPosition, Finding, GROUPING, Location, OperationSummary, Summary};

use crate::{Baseline, Day, Justification, Share, Staleness, SuccessRate};

/// Returns a finding for a 500 in the function with this number.
fn fault(function: u64, offset: u64, wording: u32) -> Finding {
    Finding {
        id: format!("{function:08x}{offset:08x}"),
        fingerprint: format!("{function:016x}"),
        spot: Some(FaultPosition { offset, wording }),
        location: Some(Location { file: format!("f{function}.go"), line: offset, is_guess: false }),
        ..without_agent("", "500 it broke")
    }
}

fn without_agent(id: &str, message: &str) -> Finding {
    let (id, kind, operation) = (id.repeat(16), "server-error".into(), "GET /a".into());
    Finding {
        fingerprint: id.clone(),
        id,
        kind,
        operation,
        message: message.into(),
        grouping: GROUPING,
        ..Finding::default()
    }
}

/// Returns a baseline of these findings, after writing it out and parsing it again.
fn baseline(findings: &[Finding]) -> Baseline {
    let mut baseline = Baseline::default();
    baseline.update(findings, &Justification::default());
    baseline.to_string().parse().unwrap()
}

fn known<const N: usize>(baseline: &Baseline, findings: [Finding; N]) -> Vec<bool> {
    baseline.entries_of(&findings.each_ref()).iter().map(Option::is_some).collect()
}

#[test]
fn a_fault_is_known_when_it_moves_or_is_reworded_and_hides_no_other() {
    let one = baseline(&[fault(1, 5, 7)]);
    assert_eq!(known(&one, [fault(1, 9, 7)]), [true]);
    assert_eq!(known(&one, [fault(1, 5, 8)]), [true]);
    assert_eq!(known(&one, [fault(1, 9, 8), fault(2, 5, 7)]), [false, false]);
    assert_eq!(known(&one, [fault(1, 5, 8), fault(1, 9, 7)]), [false, true], "the new one took its line");
    assert_eq!(known(&one, [fault(1, 2, 7), fault(1, 5, 7)]), [false, true], "both have the same wording");
}

#[test]
fn with_no_agent_the_same_words_are_the_same_fault() {
    let one = baseline(&[without_agent("a", "500 no shelf 17")]);
    assert_eq!(
        known(&one, [without_agent("b", "500 no shelf 4"), without_agent("c", "500 no disk")]),
        [true, false]
    );
}

#[test]
fn a_stored_gist_matches_a_finding_that_needs_earlier_writes() {
    // Release 0.1.0 wrote this entry, for a finding with the first of the two lines below.
    let stored: Baseline =
        "format = 1\n[[known]]\nid = 'aaaaaaaaaaaaaaaa'\ngist = '42c5bee0'".parse().unwrap();
    for line in [
        "It comes of what earlier requests stored. The steps hold the writes from the time when it was first seen.",
        "It is caused by data that earlier requests stored. The steps include the writes from when it was first seen.",
    ] {
        let finding = |error| without_agent("b", &format!("{error}\n{line}"));
        assert_eq!(
            known(&stored, [finding("500 no disk"), finding("500 no shelf 4")]),
            [false, true],
            "{line}"
        );
    }
}

#[test]
fn a_reworded_finding_without_a_spot_is_known_by_its_id() {
    let hang = |message| Finding { kind: "hang".into(), ..without_agent("a", message) };
    assert_eq!(
        known(&baseline(&[hang("no answer came in 5000 ms")]), [hang("no response within 5000 ms")]),
        [true]
    );
}

#[test]
fn a_finding_with_no_fingerprint_matches_both_ways_and_its_entry_is_brought_up_to_date() {
    // The store gives such a finding its ID as a fingerprint.
    let old = Finding { fingerprint: fault(1, 5, 7).id, spot: None, grouping: 1, ..fault(1, 5, 7) };
    assert_eq!(known(&baseline(&[fault(1, 5, 7)]), [old.clone()]), [true]);
    let mut of_old = baseline(&[old]);
    assert_eq!(of_old.update(&[fault(1, 8, 7)], &Justification::default()), (Vec::new(), 1));
    assert_eq!(
        of_old.to_string().parse::<Baseline>().unwrap().entries(),
        baseline(&[fault(1, 8, 7)]).entries()
    );
}

#[test]
fn a_500_that_needed_a_mutation_does_not_excuse_one_that_a_seed_gets() {
    let bare = |in_seeds| Finding { in_seeds, ..without_agent("a", "500 Internal Server Error") };
    assert_eq!(known(&baseline(&[bare(false)]), [bare(false)]), [true]);
    assert_eq!(known(&baseline(&[bare(false)]), [bare(true)]), [false]);
    assert_eq!(known(&baseline(&[bare(true)]), [bare(false)]), [true]);
    let panic = |in_seeds| Finding { in_seeds, kind: "panic".into(), ..fault(1, 5, 7) };
    assert_eq!(known(&baseline(&[panic(false)]), [panic(true)]), [true], "a stack shows that it is the same");
}

#[test]
fn an_entry_of_the_first_release_excuses_only_the_fault_that_it_describes_and_is_migrated() {
    // That release gave all three faults the ID of the clean-up code that ran after them.
    let text = "format = 1\n[[known]]\nid = 'cccccccccccccccc' # Ours.\nkind = 'server-error'\noperation = 'GET /a'\n\
                file = 'cleanup.go'\nmessage = '500 no shelf 3'\nspot = '2:00000007'\nreason = 'SHOP-12'";
    let mut file: Baseline = text.parse().unwrap();
    let described = fault(1, 5, 7);
    let hidden = [fault(1, 9, 8), Finding { operation: "GET /b".into(), ..fault(2, 5, 7) }];
    assert_eq!(known(&file, hidden.clone()), [false, false]);
    assert_eq!(known(&file, [hidden[0].clone(), described.clone()]), [false, true]);

    assert_eq!(file.update(std::slice::from_ref(&described), &Justification::default()), (Vec::new(), 1));
    let text = file.to_string();
    assert!(text.contains("# Ours.") && text.contains("SHOP-12") && !text.contains("cleanup.go"), "{text}");
    let migrated: Baseline = text.parse().unwrap();
    assert_eq!(known(&migrated, [fault(3, 5, 7)]), [false], "its words alone no longer count");
    assert_eq!(known(&migrated, [described]), [true]);
}

#[test]
fn an_update_changes_only_what_it_must() {
    let edited = baseline(&[fault(1, 5, 7)])
        .to_string()
        .replace("[[known]]", "# Ada is on it.\n[[known]]")
        .replace("00000007\"", "00000007\"  # here")
        .replace("reason = \"\"", "reason = 'SHOP-12'\nexpires = 2020-01-31")
        .replace('\n', "\r\n");
    let mut file: Baseline = edited.parse().unwrap();
    let excuse = Justification { reason: "new".into(), expires: "2031-02-03".parse().ok() };
    file.update(&[fault(1, 5, 8), Finding { fixed: true, ..fault(3, 1, 1) }], &excuse);
    assert_eq!(file.to_string(), edited);

    file.update(&[fault(2, 1, 1), fault(1, 6, 7)], &excuse);
    let text = file.to_string();
    let added = text.strip_prefix(&edited.replace("\"5:", "\"6:")).expect(&text);
    assert!(added.ends_with("reason = \"new\"\r\nexpires = 2031-02-03\r\n"), "{added}");
}

#[test]
fn a_reason_of_several_lines_reads_the_same_with_any_line_ends() {
    let mut file: Baseline = "format = 1\r\n".parse().unwrap();
    file.update(&[fault(1, 1, 1)], &Justification { reason: "one\ntwo".into(), expires: None });
    assert_eq!(file.to_string().parse::<Baseline>().unwrap().entries()[0].reason, "one\ntwo");
}

#[test]
fn only_an_entry_with_no_open_finding_is_offered_for_pruning() {
    let mut file = Baseline::default();
    file.update(
        &[fault(1, 1, 1), fault(2, 1, 1)],
        &Justification { expires: "2020-01-31".parse().ok(), ..Justification::default() },
    );
    file.update(&[fault(3, 1, 1), fault(4, 1, 1)], &Justification::default());
    let mut offered = Vec::new();
    file.prune(&[fault(1, 1, 1), Finding { fixed: true, ..fault(3, 1, 1) }], &Day::today(), |_, why| {
        offered.push(why);
        why != Staleness::Unseen
    });
    assert_eq!(offered, [Staleness::Expired, Staleness::Fixed, Staleness::Unseen]);
    let kept = known(&file.to_string().parse().unwrap(), [1, 2, 3, 4].map(|function| fault(function, 1, 1)));
    assert_eq!(kept, [true, false, false, true]);
}

#[test]
fn an_entry_applies_through_its_last_day() {
    let day = |text: &str| text.parse::<Day>().unwrap();
    let file: Baseline =
        "format = 1\n[[known]]\nid = '0000000000000001'\nexpires = '2027-01-31'".parse().unwrap();
    assert_eq!(
        ["2027-01-31", "2027-02-01"].map(|today| file.entries()[0].has_expired(&day(today))),
        [false, true]
    );
    assert!(day("30d") > Day::today());
    assert!(["2027-02-30", "31/01/2027", "9999years"].iter().all(|text| text.parse::<Day>().is_err()));
}

#[test]
fn a_bad_file_is_rejected_with_its_line() {
    for (text, start) in [
        ("", "1: a baseline starts with"),
        ("\nformat = 2\nnovelty = 1", "2: it was written by a later"),
        ("format = 1\na = = 1\na.b = 2", "2: "),
        ("format = 1\n[[known]]\nid = '0000000000000001'\nin-seeds = 1", "4: `in-seeds` must be"),
        ("format = 1\n[known]", "2: `known` is not a list"),
        ("format = 1\n[[known]]\nid = 'x'", "3: `id` must be"),
        ("format = 1\n[[known]]\n\nexpiry = 2027-01-31", "4: unknown key `expiry`"),
        ("format = 1\n[[known]]\nid = '0000000000000001'\nexpires = '01/02/2027'", "4: `expires` must be"),
    ] {
        let error = text.parse::<Baseline>().err().unwrap().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn any_message_round_trips_and_a_damaged_file_causes_no_panic() {
    let mut rng = fastrand::Rng::with_seed(10);
    let pieces = ["\"", "'", "\\", "\n", "\r", "\0", "#", "[[known]]", "é", "\u{202e}", "=", " "];
    for _ in 0..300 {
        let mut text = || (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
        let finding = Finding { operation: text(), message: text(), ..fault(1, 2, 3) };
        let file = baseline(std::slice::from_ref(&finding));
        assert_eq!(known(&file, [finding.clone()]), [true]);

        let mut bytes = file.to_string().into_bytes();
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        if let Ok(mut damaged) = String::from_utf8_lossy(&bytes).parse::<Baseline>() {
            damaged.update(&[finding], &Justification::default());
            assert!(damaged.to_string().parse::<Baseline>().is_ok());
        }
    }
}

#[test]
fn success_counts_only_this_run_and_includes_unsent_operations() {
    let summary = |operations: &[(&str, &[(u16, u64)])]| {
        let operations = operations.iter().map(|&(name, statuses)| {
            (
                name.into(),
                OperationSummary { statuses: statuses.iter().copied().collect(), first_response: None },
            )
        });
        Summary { operations: operations.collect(), ..Summary::default() }
    };
    let before = summary(&[("a", &[(200, 5)])]);
    let after = summary(&[("a", &[(200, 5), (401, 9), (0, 1)]), ("b", &[(201, 1)]), ("x", &[(404, 1)])]);
    let success = SuccessRate::of(&before, &after, ["b", "c", "x"].into_iter(), |name| name != "x");
    let short =
        "1 of 3 operations succeeded (33%), but 34% is required\na: 9 of 10 requests got 401\nc: never sent";
    assert_eq!(
        ["33%", "0.34"].map(|share| success.shortfall(share.parse().unwrap())),
        [None, Some(short.into())]
    );
    assert!(["80", "-1%", "NaN", ""].iter().all(|text| text.parse::<Share>().is_err()));
}
