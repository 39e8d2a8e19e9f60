//! Feeds any bytes to spanfuzz's own parsers, and panics if one breaks a promise.
//!
//! `scripts/fuzz-parsers` drives each group with libFuzzer. The tests drive the same groups with seeded damage.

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
    /// Well-formed inputs, made of the files in the checkout.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Returns whether a parser took the input, so that a test can tell that the seeds get past the first check.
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

/// Hands the rest of the input to the reader that its first byte picks.
fn dispatch(readers: &[Reader], input: &[u8]) -> bool {
    input.split_first().is_some_and(|(&pick, rest)| readers[usize::from(pick) % readers.len()](rest))
}

/// The inputs by which `dispatch` hands each list of seeds to the reader at the same position.
fn addressed<const N: usize>(seeds: [Vec<Vec<u8>>; N]) -> Vec<Vec<u8>> {
    let lists = (0..).zip(seeds);
    lists.flat_map(|(pick, list)| list.into_iter().map(move |seed| [vec![pick], seed].concat())).collect()
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use fastrand::Rng;

    use super::*;

    /// A seed with extreme numbers, or with a few bytes changed or taken from another.
    fn damaged(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
        let mut input = seeds[rng.usize(..seeds.len())].clone();
        if rng.bool() {
            (0..rng.usize(1..4)).for_each(|_| put_extreme(&mut input, rng));
            return input;
        }
        for _ in 0..rng.usize(1..4) {
            let other = &seeds[rng.usize(..seeds.len())];
            let piece = if rng.bool() { &other[rng.usize(..=other.len())..] } else { &[rng.u8(..)] };
            let (at, length) = (rng.usize(..=input.len()), rng.usize(1..9));
            let end = input.len().min(at + if rng.bool() { length.min(piece.len()) } else { rng.usize(..9) });
            input.splice(at..end, piece.iter().copied().take(length));
        }
        input
    }

    fn survives(name: &str, rounds: usize) {
        let group = GROUPS.iter().find(|group| group.name == name).unwrap();
        let seeds = (group.seeds)();
        let taken = seeds.iter().filter(|seed| (group.feed)(seed)).count();
        assert!(taken * 4 > seeds.len() * 3, "only {taken} of {} seeds are taken", seeds.len());
        let mut rng = Rng::with_seed(1);
        for _ in 0..rounds {
            let input = damaged(&seeds, &mut rng);
            assert!(catch_unwind(|| (group.feed)(&input)).is_ok(), "on {}", input.escape_ascii());
        }
    }

    #[test]
    fn damaged_frames_break_no_promise() {
        survives("frames", 1000);
    }

    #[test]
    fn damaged_imports_break_no_promise() {
        survives("importers", 150);
    }

    #[test]
    fn damaged_values_break_no_promise() {
        survives("codecs", 5000);
    }

    #[test]
    fn damaged_stored_files_break_no_promise() {
        survives("stored", 500);
    }

    #[test]
    fn damaged_messages_baselines_plans_and_ledgers_break_no_promise() {
        survives("campaign", 400);
    }
}
