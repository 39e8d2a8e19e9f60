//! The literals, enum sets and records that `spanfuzz build` left in the section `.spanfuzz.constants`.
//!
//! A line has tab-separated fields: `constants`, a file, its space-separated integers, and its strings;
//! `enum`, a name, and its members; `record`, a name, its fields, and one type for each field; or `route`, a group, an
//! operation, the type of its body, and its query parameters.

use std::collections::HashSet;

use crate::frames::Frames;

/// Writes a frame for each line. The wrapper has already kept the lines within the protocol's limits.
pub fn describe(section: &[u8], frames: &mut Frames) {
    let mut seen = HashSet::new();
    for line in section.split(|byte| *byte == b'\n').filter(|line| seen.insert(*line)) {
        match &line.split(|byte| *byte == b'\t').collect::<Vec<_>>()[..] {
            [b"constants", file, integers, strings @ ..] => {
                let integers = integers.split(|byte| *byte == b' ').filter(|digits| !digits.is_empty());
                frames.constants(file, strings, &integers.collect::<Vec<_>>());
            }
            [b"enum", name, members @ ..] => frames.enums(name, members),
            [b"record", name, both @ ..] => frames.records(name, both.split_at(both.len() / 2)),
            [b"route", group, operation, body, query @ ..] => frames.routes(group, operation, query, body),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frames::tests::golden;

    #[test]
    fn each_distinct_line_becomes_its_golden_frame() {
        let lines = "constants\tshop/cart.go\t-40 86400\tgift\texpress\nenum\tColour\tRED\tGREEN\nenum\n\
            record\tOrder\tnote\tlines\ttext\t[Line\nroute\tapi\tPUT /carts/{id}\tOrder\tdry\n";
        let mut frames = Frames::default();
        describe(lines.repeat(2).as_bytes(), &mut frames);
        assert_eq!(
            frames.0,
            [golden("constants"), golden("enums"), golden("records"), golden("routes")].concat()
        );
    }
}
