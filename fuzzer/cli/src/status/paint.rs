//! Turns a drawn buffer into lines with colour codes. Each line ends with its colours reset.

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use ratatui::text::Span;

/// The terminal's own colours, which suit its background. Their codes are 31 and up.
const COLOURS: [Color; 6] =
    [Color::Red, Color::Green, Color::Yellow, Color::Blue, Color::Magenta, Color::Cyan];

pub fn lines(buffer: &Buffer, colour: bool) -> Vec<String> {
    buffer.content.chunks(buffer.area.width.max(1).into()).map(|cells| line(cells, colour)).collect()
}

fn line(cells: &[Cell], colour: bool) -> String {
    let used = cells.iter().rposition(|cell| cell.symbol() != " ").map_or(0, |last| last + 1);
    let (mut line, mut pen, mut column) = (String::new(), String::new(), 0);
    while let Some(cell) = cells[..used].get(column) {
        let codes = if colour { codes(cell) } else { String::new() };
        if codes != pen {
            line += &format!("\x1b[0{codes}m");
            pen = codes;
        }
        line += cell.symbol();
        // A wide character covers the next cell too.
        column += Span::raw(cell.symbol()).width().max(1);
    }
    if pen.is_empty() { line } else { line + "\x1b[0m" }
}

fn codes(cell: &Cell) -> String {
    let weights = [(Modifier::BOLD, 1), (Modifier::DIM, 2)].into_iter();
    let weights = weights.filter_map(|(modifier, code)| cell.modifier.contains(modifier).then_some(code));
    let colour = COLOURS.iter().position(|&colour| colour == cell.fg).map(|position| 31 + position);
    weights.chain(colour).map(|code| format!(";{code}")).collect()
}
