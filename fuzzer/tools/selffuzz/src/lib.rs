//! Feeds arbitrary bytes to spanfuzz's own parsers, and panics if one violates an invariant.
//!
//! `scripts/fuzz-parsers` drives each group with libFuzzer. The tests drive the same groups with seeded random mutations.

mod campaign;
mod codecs;
mod extreme;
mod frames;
mod importers;
mod samples;
mod stored;
mod wire;

pub use extreme::put_extreme;

pub struct Group {
    pub name: &'static str,
    /// Returns well-formed inputs, built from the files in the checkout.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Returns whether a parser accepted the input, so that a test can tell that the seeds get past the first check.
    pub feed: fn(&[u8]) -> bool,
}

pub const GROUPS: [Group; 5] = [
    Group { name: "frames", seeds: frames::seeds, feed: frames::feed },
    Group { name: "importers", seeds: importers::seeds, feed: importers::feed },
    Group { name: "codecs", seeds: codecs::seeds, feed: codecs::feed },
    Group { name: "stored", seeds: stored::seeds, feed: stored::feed },
    Group { name: "campaign", seeds: campaign::seeds, feed: campaign::feed },
];

type Reader = fn(&[u8]) -> bool;

/// Passes the rest of the input to the reader that its first byte selects.
fn dispatch(readers: &[Reader], input: &[u8]) -> bool {
    input.split_first().is_some_and(|(&selector, rest)| readers[usize::from(selector) % readers.len()](rest))
}

/// Prefixes each seed with the byte that makes `dispatch` select the reader at the same position as its list.
fn with_selectors<const N: usize>(seeds: [Vec<Vec<u8>>; N]) -> Vec<Vec<u8>> {
    let lists = (0..).zip(seeds);
    lists
        .flat_map(|(selector, list)| list.into_iter().map(move |seed| [vec![selector], seed].concat()))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use fastrand::Rng;

    use super::*;

    /// Returns a seed with extreme numbers, or with a few bytes changed or taken from another.
    fn damaged(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
        let mut input = seeds[rng.usize(..seeds.len())].clone();
        if rng.bool() {
            for _ in 0..rng.usize(1..4) {
                put_extreme(&mut input, rng);
            }
            return input;
        }
        for _ in 0..rng.usize(1..4) {
            let other = &seeds[rng.usize(..seeds.len())];
            let piece = if rng.bool() { &other[rng.usize(..=other.len())..] } else { &[rng.u8(..)] };
            let at = rng.usize(..=input.len());
            let length = rng.usize(1..9);
            let end = input.len().min(at + if rng.bool() { length.min(piece.len()) } else { rng.usize(..9) });
            input.splice(at..end, piece.iter().copied().take(length));
        }
        input
    }

    fn survives(name: &str, rounds: usize) {
        let group = GROUPS.iter().find(|group| group.name == name).unwrap();
        let seeds = (group.seeds)();
        let accepted = seeds.iter().filter(|seed| (group.feed)(seed)).count();
        assert!(accepted * 4 > seeds.len() * 3, "only {accepted} of {} seeds are accepted", seeds.len());
        let mut rng = Rng::with_seed(1);
        for _ in 0..rounds {
            let input = damaged(&seeds, &mut rng);
            assert!(catch_unwind(|| (group.feed)(&input)).is_ok(), "on {}", input.escape_ascii());
        }
    }

    #[test]
    fn damaged_frames_violate_no_invariant() {
        survives("frames", 1000);
    }

    #[test]
    fn damaged_imports_violate_no_invariant() {
        survives("importers", 150);
    }

    #[test]
    fn damaged_values_violate_no_invariant() {
        survives("codecs", 5000);
    }

    #[test]
    fn damaged_stored_files_violate_no_invariant() {
        survives("stored", 500);
    }

    #[test]
    fn damaged_messages_baselines_plans_and_object_logs_violate_no_invariant() {
        survives("campaign", 400);
    }
}
