//! libFuzzer's entry point. `PARSERS_GROUP` names the group, and `PARSERS_CORPUS` the folder for its seeds.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use spanfuzz_selffuzz::{GROUPS, Group, put_extreme};

static GROUP: LazyLock<&Group> = LazyLock::new(|| {
    let name = env::var("PARSERS_GROUP").unwrap_or_default();
    GROUPS.iter().find(|group| group.name == name).expect("PARSERS_GROUP names a group")
});

fn write_seeds() {
    let Some(corpus) = env::var_os("PARSERS_CORPUS").map(PathBuf::from) else { return };
    for (number, seed) in (GROUP.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (GROUP.feed)(input);
});

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    if rng.u8(..4) > 0 {
        return libfuzzer_sys::fuzzer_mutate(buffer, size, max_size);
    }
    let mut input = buffer[..size].to_vec();
    put_extreme(&mut input, &mut rng);
    input.truncate(max_size);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});
