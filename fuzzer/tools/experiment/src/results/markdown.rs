//! `results.md`. Its columns line up, so it also reads well in a terminal.

use spanfuzz_observation::text::one_line;

use super::Results;
use super::tables::Table;

pub fn page(results: &Results) -> String {
    let mut parts = vec![format!("# {}", escaped(&results.title))];
    for target in &results.targets {
        parts.push(format!("## {}", target.heading()));
        for table in target.tables() {
            parts.push(format!("### {}\n\n{}\n\n{}", table.title, table.legend, grid(&table)));
        }
    }
    parts.push("## Method".into());
    parts.extend(results.method());
    parts.join("\n\n") + "\n"
}

impl Results {
    /// Formats the main tables for a terminal.
    pub fn main_tables(&self) -> String {
        let mut parts = Vec::new();
        for target in &self.targets {
            parts.push(target.heading());
            parts.extend(target.main_tables().map(|table| grid(&table)));
        }
        [parts, self.caveats()].concat().join("\n\n")
    }
}

fn grid(table: &Table) -> String {
    let mut rows: Vec<Vec<_>> =
        table.rows.iter().map(|row| row.iter().map(|cell| escaped(cell)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} ")).collect::<String>() + "|"
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Escapes text that may come from a service, so that it cannot add a column, a tag or a link.
fn escaped(text: &str) -> String {
    ["\\", "|", "<", "["].iter().fold(one_line(text), |text, mark| text.replace(mark, &format!("\\{mark}")))
}
