//! The numbers of one step: its numeric fields, and the numbers inside texts that have a required form.

use std::ops::Range;

use spanfuzz_ir::{Sequence, Value};

use crate::{Knowledge, Mutant, Site, sites};

const MAX_VARIABLES: usize = 16;

/// A longer run of digits is not exact as a floating-point number.
const MAX_DIGITS: usize = 15;

pub struct Variables<'a> {
    sequence: &'a Sequence,
    places: Vec<Place>,
    /// The value that each has in the sequence.
    pub start: Vec<f64>,
}

struct Place {
    site: Site,
    /// Where the number is, if it is a part of a text.
    digits: Option<Range<usize>>,
}

impl<'a> Variables<'a> {
    pub fn of(sequence: &'a Sequence, position: usize, knowledge: &Knowledge) -> Self {
        let mut variables = Self { sequence, places: Vec::new(), start: Vec::new() };
        let derived = knowledge.requirements.derived(&sequence.steps[position].operation);
        for site in sites(sequence) {
            let node = site.value(sequence);
            if site.step != position || derived.iter().any(|it| it.field == site.field) {
                continue;
            }
            let forms = knowledge.requirements.forms(site.field);
            match node {
                Value::Text(text) if !forms.is_empty() => {
                    let in_time = forms.iter().find_map(|form| form.numbers(text));
                    for digits in in_time.unwrap_or_else(|| runs_of_digits(text)) {
                        variables.add(&site, &text[digits.clone()], Some(digits));
                    }
                }
                Value::Integer(_) | Value::Number(_) => variables.add(&site, &node.bytes(), None),
                _ => {}
            }
        }
        variables
    }

    fn add(&mut self, site: &Site, number: &[u8], digits: Option<Range<usize>>) {
        let value = str::from_utf8(number).ok().and_then(|text| text.parse::<f64>().ok());
        if let Some(value) = value.filter(|value| value.is_finite())
            && self.places.len() < MAX_VARIABLES
        {
            self.places.push(Place { site: site.clone(), digits });
            self.start.push(value);
        }
    }

    pub fn may_have_fraction(&self, variable: usize) -> bool {
        self.places[variable].digits.is_none()
    }

    /// Returns the sequence with these values. A number inside a text keeps at least its width.
    pub fn mutant(&self, values: &[f64]) -> Mutant {
        let mut mutant = Mutant::of(self.sequence.clone());
        // From the last, so that a number which grows moves none that is still to be written.
        for at in (0..values.len()).rev().filter(|&at| values[at] != self.start[at]) {
            let (Place { site, digits }, value) = (&self.places[at], values[at]);
            let node = match digits {
                None => Value::scalar(value.to_string().as_bytes()),
                Some(digits) => {
                    let text = site.value(&mutant.sequence).to_text();
                    let number = format!("{value:0width$}", width = digits.len());
                    Value::text([&text[..digits.start], number.as_bytes(), &text[digits.end..]].concat())
                }
            };
            mutant = Mutant { value_to_learn: None, ..Mutant::with(&mutant.sequence, site, node) };
        }
        mutant
    }
}

fn runs_of_digits(text: &[u8]) -> Vec<Range<usize>> {
    let (mut runs, mut end) = (Vec::new(), 0);
    for run in text.chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit()) {
        end += run.len();
        if run[0].is_ascii_digit() && run.len() <= MAX_DIGITS {
            runs.push(end - run.len()..end);
        }
    }
    runs
}
