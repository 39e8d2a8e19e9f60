//! `coverage.lcov`: a record for each file of each service.
//!
//! A line is listed if an edge starts on it. If several do, they are the line's branches. A campaign stores whether
//! an edge was reached, not how often, so every count is 0 or 1.

use std::collections::{BTreeMap, BTreeSet};

use spanfuzz_observation::text::one_line;
use spanfuzz_observation::{Fingerprint, Functions, ReachedEdges, SourceMap};

use crate::Checkout;

pub fn report(map: &SourceMap, reach: &ReachedEdges, checkout: &Checkout) -> String {
    let mut out = String::new();
    let nothing = BTreeSet::new();
    for (service, files) in &map.0 {
        let test = service.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        for (file, functions) in files {
            if file.is_empty() || functions.values().flat_map(BTreeMap::values).all(|&line| line == 0) {
                continue;
            }
            let path = match checkout.find(file) {
                Some(path) => one_line(&checkout.root().join(path).to_string_lossy()),
                None => sanitise_path(file),
            };
            out += &format!("TN:{test}\nSF:{path}\n");
            out += &record(functions, reach.all.get(service).unwrap_or(&nothing));
        }
    }
    out
}

/// genhtml reads the path that it is given, writes to a path derived from it, and escapes neither in its pages. So a
/// name that was not found in the source folder is made relative and stripped of special characters.
fn sanitise_path(file: &str) -> String {
    let parts: Vec<_> = file.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let plain = parts.join("/").replace(|c: char| !c.is_alphanumeric() && !"/.-_@+".contains(c), "_");
    if plain.is_empty() { "_".into() } else { plain }
}

fn record(functions: &Functions, reached: &BTreeSet<Fingerprint>) -> String {
    let mut lines: BTreeMap<u64, Vec<bool>> = BTreeMap::new();
    let mut starts: BTreeMap<String, (u64, bool)> = BTreeMap::new();
    for (function, edges) in functions {
        // A comma would end the name.
        let name = if function.is_empty() { "?".into() } else { one_line(function).replace(',', ";") };
        for (edge, &line) in edges.iter().filter(|(_, line)| **line > 0) {
            let hit = reached.contains(edge);
            lines.entry(line).or_default().push(hit);
            let (first_line, any_hit) = starts.entry(name.clone()).or_insert((line, hit));
            *first_line = line.min(*first_line);
            *any_hit |= hit;
        }
    }

    let mut out: String = starts.iter().map(|(name, (line, _))| format!("FN:{line},{name}\n")).collect();
    out.extend(starts.iter().map(|(name, (_, hit))| format!("FNDA:{},{name}\n", u8::from(*hit))));
    out += &totals("FN", starts.values().map(|(_, hit)| *hit));

    let branching = || lines.iter().filter(|(_, edges)| edges.len() > 1);
    for (line, edges) in branching() {
        for (branch, hit) in edges.iter().enumerate() {
            out += &format!("BRDA:{line},0,{branch},{}\n", u8::from(*hit));
        }
    }
    out += &totals("BR", branching().flat_map(|(_, edges)| edges).copied());

    out.extend(lines.iter().map(|(line, edges)| format!("DA:{line},{}\n", u8::from(edges.contains(&true)))));
    out + &totals("L", lines.values().map(|edges| edges.contains(&true))) + "end_of_record\n"
}

/// Returns the two lines that count the items found and the items hit.
fn totals(prefix: &str, hits: impl Iterator<Item = bool>) -> String {
    let (found, hit) = hits.fold((0, 0), |(found, hit), is_hit| (found + 1, hit + u64::from(is_hit)));
    format!("{prefix}F:{found}\n{prefix}H:{hit}\n")
}
