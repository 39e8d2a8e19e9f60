//! `coverage.lcov`: a record for each file of each service.
//!
//! Its lines are those where an edge starts, and the edges of a line that has several are its branches. A campaign
//! keeps whether an edge was reached, not how often, so every count is 0 or 1.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use spanfuzz_observation::{Fingerprint, Functions, Reach, SourceMap};

use crate::Checkout;
use spanfuzz_observation::text::one_line;

pub fn write(out: &mut String, map: &SourceMap, reach: &Reach, checkout: &Checkout) -> fmt::Result {
    let nothing = BTreeSet::new();
    for (service, files) in &map.0 {
        let test = service.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        for (file, functions) in files {
            if file.is_empty() || functions.values().flat_map(BTreeMap::values).all(|&line| line == 0) {
                continue;
            }
            let path = match checkout.find(file) {
                Some(path) => one_line(&checkout.root().join(path).to_string_lossy()),
                None => unfound(file),
            };
            writeln!(out, "TN:{test}\nSF:{path}")?;
            record(out, functions, reach.all.get(service).unwrap_or(&nothing))?;
        }
    }
    Ok(())
}

/// genhtml opens the path that it is given, writes to one made from it, and escapes neither in its pages. So a
/// name that only a service vouches for is made relative and plain.
fn unfound(file: &str) -> String {
    let parts: Vec<_> = file.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let plain = parts.join("/").replace(|c: char| !c.is_alphanumeric() && !"/.-_@+".contains(c), "_");
    if plain.is_empty() { "_".into() } else { plain }
}

fn record(out: &mut String, functions: &Functions, reached: &BTreeSet<Fingerprint>) -> fmt::Result {
    let mut lines: BTreeMap<u64, Vec<bool>> = BTreeMap::new();
    let mut starts: BTreeMap<String, (u64, bool)> = BTreeMap::new();
    for (function, edges) in functions {
        // A comma would end the name.
        let name = if function.is_empty() { "?".into() } else { one_line(function).replace(',', ";") };
        for (edge, &line) in edges.iter().filter(|(_, line)| **line > 0) {
            let hit = reached.contains(edge);
            lines.entry(line).or_default().push(hit);
            let start = starts.entry(name.clone()).or_insert((line, hit));
            *start = (start.0.min(line), start.1 || hit);
        }
    }

    starts.iter().try_for_each(|(name, (line, _))| writeln!(out, "FN:{line},{name}"))?;
    starts.iter().try_for_each(|(name, (_, hit))| writeln!(out, "FNDA:{},{name}", u8::from(*hit)))?;
    totals(out, "FN", starts.values().map(|start| start.1))?;

    let forks = || lines.iter().filter(|(_, edges)| edges.len() > 1);
    for (line, edges) in forks() {
        for (branch, hit) in edges.iter().enumerate() {
            writeln!(out, "BRDA:{line},0,{branch},{}", u8::from(*hit))?;
        }
    }
    totals(out, "BR", forks().flat_map(|(_, edges)| edges).copied())?;

    lines
        .iter()
        .try_for_each(|(line, edges)| writeln!(out, "DA:{line},{}", u8::from(edges.contains(&true))))?;
    totals(out, "L", lines.values().map(|edges| edges.contains(&true)))?;
    writeln!(out, "end_of_record")
}

fn totals(out: &mut String, of: &str, hits: impl Iterator<Item = bool>) -> fmt::Result {
    let (found, hit) = hits.fold((0, 0), |(found, hit), is_hit| (found + 1, hit + u64::from(is_hit)));
    writeln!(out, "{of}F:{found}\n{of}H:{hit}")
}
