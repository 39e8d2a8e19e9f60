//! Turns a drawn buffer into lines with colour codes. Each line ends with its colours reset.

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use ratatui::text::Span;

/// The terminal's own palette, which suits its background, in the order of the ANSI codes from 31.
const COLOURS: [Color; 6] =
    [Color::Red, Color::Green, Color::Yellow, Color::Blue, Color::Magenta, Color::Cyan];

pub fn lines(buffer: &Buffer, colour: bool) -> Vec<String> {
    buffer.content.chunks(buffer.area.width.max(1).into()).map(|cells| line(cells, colour)).collect()
}

fn line(cells: &[Cell], colour: bool) -> String {
    let used = cells.iter().rposition(|cell| cell.symbol() != " ").map_or(0, |last| last + 1);
    let mut line = String::new();
    let mut active_codes = String::new();
    let mut column = 0;
    while let Some(cell) = cells[..used].get(column) {
        let codes = if colour { codes(cell) } else { String::new() };
        if codes != active_codes {
            line += &format!("\x1b[0{codes}m");
            active_codes = codes;
        }
        line += cell.symbol();
        // A wide character covers the next cell too.
        column += Span::raw(cell.symbol()).width().max(1);
    }
    if active_codes.is_empty() { line } else { line + "\x1b[0m" }
}

fn codes(cell: &Cell) -> String {
    let mut codes = String::new();
    if cell.modifier.contains(Modifier::BOLD) {
        codes += ";1";
    }
    if cell.modifier.contains(Modifier::DIM) {
        codes += ";2";
    }
    if let Some(position) = COLOURS.iter().position(|&colour| colour == cell.fg) {
        codes += &format!(";{}", 31 + position);
    }
    codes
}
