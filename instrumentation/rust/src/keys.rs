//! Matches the keys that `spanfuzz build` left in the program with the guards that they belong to.
//!
//! Each line of the section `.spanfuzz.keys` is an edge, in tab-separated fields: the symbol of its
//! function, how many guards that function has, the edge's index among them, its key, and 1 if it is implicit.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek};
use std::ops::Range;

use crate::elf::Elf;
use crate::frames::{Key, MAX_MESSAGE};

/// An entry of SanitizerCoverage's PC table, which is parallel to the array of guards.
#[repr(C)]
pub struct Block {
    address: u64,
    /// This is 1 for the first block of a function.
    flags: u64,
}

/// The edges of a process.
#[derive(Default)]
pub struct Table {
    /// The keys by edge index. If several crates contain a copy of one function, the copies share their keys and
    /// indices.
    pub keys: Vec<Key>,
    /// For each guard of the program, the index of its edge plus 1, or 0 if it has no edge.
    pub guards: Vec<u32>,
    /// How many files have functions whose guards do not match their keys.
    pub skipped: usize,
    /// The section that [`crate::constants`] reads.
    pub constants: Vec<u8>,
    /// The section that [`crate::health`] reads.
    pub health: String,
}

impl Table {
    pub fn read(program: impl Read + Seek, blocks: &[Block]) -> io::Result<Self> {
        let mut elf = Elf::open(program)?;
        let Some(linked_at) = elf.address("__sancov_pcs") else { return Ok(Self::default()) };
        let moved_by = (blocks.as_ptr() as u64).wrapping_sub(linked_at);
        let mut by_address = HashMap::new();
        let mut start = 0;
        for function in blocks.chunk_by(|_, next| next.flags & 1 == 0) {
            by_address.insert(function[0].address.wrapping_sub(moved_by), start..start + function.len());
            start += function.len();
        }
        let mut by_symbol = HashMap::<_, Vec<_>>::new();
        for (symbol, address) in elf.symbols(|address| by_address.contains_key(&address))? {
            // ThinLTO adds a suffix to the names of private functions that it shares between modules.
            let symbol = symbol.split(".llvm.").next().unwrap_or_default().to_owned();
            by_symbol.entry(symbol).or_default().push(by_address[&address].clone());
        }
        let text = String::from_utf8(elf.content(".spanfuzz.keys")?).map_err(io::Error::other)?;
        let constants = elf.content(".spanfuzz.constants")?;
        let health = String::from_utf8(elf.content(".spanfuzz.health")?).map_err(io::Error::other)?;
        Ok(Self { constants, health, ..Self::join(text.leak(), blocks.len(), &by_symbol) })
    }

    /// A symbol has guards for each crate that holds a copy of it, and none if the linker dropped it.
    fn join(text: &'static str, guards: usize, by_symbol: &HashMap<String, Vec<Range<usize>>>) -> Self {
        let mut table = Self { guards: vec![0; guards], ..Self::default() };
        let mut indices = HashMap::new();
        let mut skipped = HashSet::new();
        for (symbol, length, slot, key) in text.lines().filter_map(parse) {
            for guards in by_symbol.get(symbol).into_iter().flatten() {
                if guards.len() != length as usize || slot >= length {
                    skipped.insert(key.file);
                    continue;
                }
                table.guards[guards.start + slot as usize] =
                    *indices.entry(key.clone()).or_insert_with(|| {
                        table.keys.push(key.clone());
                        table.keys.len() as u32
                    });
            }
        }
        Self { skipped: skipped.len(), ..table }
    }
}

fn parse(entry: &'static str) -> Option<(&'static str, u32, u32, Key)> {
    let [symbol, length, slot, file, function, line, column, ordinal, implicit] =
        entry.split('\t').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let [file, function] = [file, function].map(|text| &text[..text.floor_char_boundary(MAX_MESSAGE)]);
    let [length, slot, line, column, ordinal] = [length, slot, line, column, ordinal].map(|n| n.parse().ok());
    let key =
        Key { file, function, line: line?, column: column?, ordinal: ordinal?, implicit: implicit == "1" };
    Some((symbol, length?, slot?, key))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: &str = "\
        first\t2\t1\ta.rs\tmax\t3\t5\t0\t0\n\
        second\t2\t0\ta.rs\tmax\t2\t1\t0\t0\n\
        second\t2\t1\ta.rs\tmax\t3\t5\t0\t0\n\
        unused\t1\t0\tb.rs\tdead\t1\t1\t0\t0\n\
        changed\t9\t0\tc.rs\tother\t1\t1\t0\t0\n";

    fn join(text: &'static str) -> Table {
        let functions = [("first", 0..2), ("second", 2..4), ("changed", 4..5)];
        Table::join(text, 5, &functions.map(|(symbol, guards)| (symbol.to_owned(), vec![guards])).into())
    }

    #[test]
    fn copies_share_an_index_and_misfits_are_counted() {
        let table = join(KEYS);
        assert_eq!(table.guards, [0, 1, 2, 1, 0]);
        assert_eq!(table.keys.iter().map(|key| key.line).collect::<Vec<_>>(), [3, 2]);
        assert_eq!(table.skipped, 1);
    }

    #[test]
    fn damaged_keys_never_give_a_guard_an_index_without_a_key() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut text = KEYS.to_owned();
            text.insert(random.usize(..KEYS.len()), random.choice(['\t', '\n', '9', '-', 'é']).unwrap());
            let table = join(text.leak());
            assert!(table.guards.iter().all(|guard| *guard as usize <= table.keys.len()));
        }
    }
}
