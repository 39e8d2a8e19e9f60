//! Where a reader puts what it finds: exchanges, skipped entries and warnings.

use std::fmt::Display;

use spanfuzz_ir::Sequence;

use super::Environment;
use crate::error::Problem;
use crate::exchange::{Exchange, MAX_MESSAGE};
use crate::select::Selection;
use crate::{Import, Skipped};

/// This many skipped entries are listed, and as many warnings. A huge log may have millions.
const MAX_NOTES: usize = 1000;

#[derive(Default)]
pub struct Notes {
    skipped: Vec<Skipped>,
    unlisted: usize,
    warnings: Vec<String>,
}

impl Notes {
    pub fn skip(&mut self, place: String, why: String) {
        if self.skipped.len() < MAX_NOTES {
            self.skipped.push(Skipped { place: printable(&place), why: printable(&why) });
        } else {
            self.unlisted += 1;
        }
    }

    pub fn warn(&mut self, warning: String) {
        let warning = printable(&warning);
        if self.warnings.len() < MAX_NOTES && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn into_import(self, sequences: Vec<Sequence>) -> Import {
        let Self { skipped, unlisted, mut warnings } = self;
        warnings
            .extend((unlisted > 0).then(|| format!("{unlisted} more entries were skipped than are listed")));
        Import { sequences, skipped, warnings, descriptions: Vec::new() }
    }
}

/// Notes quote names from the file, which must not drive a terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub struct Sink<'a> {
    file: &'a str,
    pub environment: &'a Environment,
    selection: &'a mut Selection,
    notes: &'a mut Notes,
    taken: usize,
    first_skipped: Option<Skipped>,
}

impl<'a> Sink<'a> {
    pub fn new(
        file: &'a str,
        environment: &'a Environment,
        selection: &'a mut Selection,
        notes: &'a mut Notes,
    ) -> Self {
        Self { file, environment, selection, notes, taken: 0, first_skipped: None }
    }

    /// Takes the entry at a place, or the reason why it cannot be used.
    pub fn take(&mut self, place: impl Display, entry: Result<Exchange, String>) {
        match entry {
            Ok(exchange) if exchange.request_size() > MAX_MESSAGE => {
                self.take(
                    place,
                    Err(format!("the request is larger than the limit of {} MiB", MAX_MESSAGE >> 20)),
                );
            }
            Ok(exchange) => {
                self.taken += 1;
                self.selection.add(exchange);
            }
            Err(why) => {
                self.first_skipped.get_or_insert_with(|| Skipped {
                    place: printable(&place.to_string()),
                    why: printable(&why),
                });
                self.notes.skip(format!("{}, {place}", self.file), why);
            }
        }
    }

    pub fn warn(&mut self, warning: impl Display) {
        self.notes.warn(format!("{}: {warning}", self.file));
    }

    /// Ends the file. One that gave no request at all is an error.
    pub fn close(self, read: Result<(), Problem>) -> Result<(), Problem> {
        self.selection.end_file(self.file, self.notes);
        read?;
        match self.first_skipped {
            _ if self.taken > 0 => Ok(()),
            Some(Skipped { place, why }) => Err(Problem {
                place: Some(place),
                cause: format!("{why}, and no other entry is usable"),
                fix: None,
            }),
            None => Err(Problem::new("it holds no request")),
        }
    }
}
