//! Remembers the values that the mutators were given by the services, so that they can be recognised in a mutant.
//!
//! A mutator may cut, extend or change such a value, so any [`WINDOW`] bytes of it count, in either case. What the
//! seeds or the code's constants have is public, wherever else it was seen.

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::Text;
use xxhash_rust::xxh3::xxh3_64;

use crate::placeholder;
use crate::spans::{Span, is_whole_word, runs};

const WINDOW: usize = 8;

/// Live values are many, so only every fourth of their windows is kept.
const LIVE_STRIDE: usize = 4;

/// Only the start of a longer public value is indexed.
const MAX_PUBLIC_LENGTH: usize = 512;

/// The limit of each set of hashes, which then takes about 18 MB.
const MAX_HASHES: usize = 1 << 20;
const MAX_OPERANDS: usize = 1 << 16;

#[derive(Default)]
pub struct Observed {
    /// The hashes of whole values, and of the words and windows of the seeds.
    public: AHashSet<u64>,
    /// The hashes of the windows of values from responses, and of the values that are shorter than a window.
    live: AHashSet<u64>,
    operands: Vec<Text>,
    /// The indices of the operands, by the hash of their first bytes.
    operands_by_start: AHashMap<u64, Vec<usize>>,
    /// The index of an operand that has each window.
    operand_windows: AHashMap<u64, usize>,
}

fn hash(text: &[u8]) -> u64 {
    xxh3_64(&text.to_ascii_lowercase())
}

fn words(text: &[u8]) -> impl Iterator<Item = Span> {
    runs(text, |byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
}

impl Observed {
    pub fn add_constant(&mut self, constant: &[u8]) {
        if self.public.len() < MAX_HASHES {
            self.public.insert(hash(constant));
            // A list of choices is often one constant that the code splits.
            self.public.extend(constant.split(|byte| b",;|/ ".contains(byte)).map(hash));
        }
    }

    pub fn add_seed_value(&mut self, value: &[u8]) {
        if self.public.len() < MAX_HASHES {
            let start = &value[..value.len().min(MAX_PUBLIC_LENGTH)];
            self.public.insert(hash(value));
            self.public
                .extend(words(start).map(|word| hash(&start[word])).chain(start.windows(WINDOW).map(hash)));
        }
    }

    /// Whether a value is a constant, or is part of a seed's value or route.
    pub fn is_public(&self, value: &[u8]) -> bool {
        let is_known = |part: &[u8]| self.public.contains(&hash(part));
        is_known(value) || (value.len() > WINDOW && value.windows(WINDOW).all(is_known))
    }

    /// Returns `false` if there is no room for the operand, which then must not be used.
    pub fn add_operand(&mut self, operand: &[u8]) -> bool {
        if operand.len() < placeholder::MIN_LENGTH || self.is_public(operand) || self.is_operand(operand) {
            return true;
        }
        if self.operands.len() >= MAX_OPERANDS {
            return false;
        }
        let index = self.operands.len();
        self.operands.push(operand.into());
        self.operands_by_start.entry(hash(&operand[..placeholder::MIN_LENGTH])).or_default().push(index);
        self.operand_windows.extend(operand.windows(WINDOW).map(|window| (hash(window), index)));
        true
    }

    /// Whether a value is exactly an operand that is not public.
    pub fn is_operand(&self, value: &[u8]) -> bool {
        self.operands_at(value).any(|operand| operand.len() == value.len())
    }

    /// An agent may report a constant only after it was compared, so whether an operand is public is decided late.
    fn operands_at(&self, text: &[u8]) -> impl Iterator<Item = &Text> {
        let indices =
            text.get(..placeholder::MIN_LENGTH).and_then(|start| self.operands_by_start.get(&hash(start)));
        indices.into_iter().flatten().map(|&index| &self.operands[index]).filter(move |operand| {
            text.get(..operand.len()).is_some_and(|start| start.eq_ignore_ascii_case(operand))
                && !self.is_public(operand)
        })
    }

    /// Finds the operands, and the parts of operands, in a text.
    pub fn find_operands(&self, text: &[u8]) -> Vec<Span> {
        let mut found = Vec::new();
        if self.operands.is_empty() || self.is_public(text) {
            return found;
        }
        for at in 0..text.len() {
            for operand in self.operands_at(&text[at..]) {
                let span = at..at + operand.len();
                // A short one may be in a word by chance, unless it was added as a prefix or a suffix.
                if operand.len() >= WINDOW || at == 0 || span.end == text.len() || is_whole_word(text, &span)
                {
                    found.push(span);
                }
            }
            if let Some(window) = text.get(at..at + WINDOW)
                && let Some(&index) = self.operand_windows.get(&hash(window))
                && !self.is_public(window)
                && !self.is_public(&self.operands[index])
            {
                found.push(at..at + WINDOW);
            }
        }
        found
    }

    /// Returns `false` if there is no room for the value, which then must not be used.
    pub fn add_live(&mut self, value: &[u8]) -> bool {
        let last = &value[value.len().saturating_sub(WINDOW)..];
        let hashes = || value.windows(WINDOW).step_by(LIVE_STRIDE).chain([last]).map(hash);
        if self.live.len() < MAX_HASHES {
            self.live.extend(hashes());
        }
        hashes().all(|hash| self.live.contains(&hash))
    }

    /// Finds the words of a text that come from a response.
    pub fn find_live(&self, text: &[u8]) -> Vec<Span> {
        if self.live.is_empty() || self.is_public(text) {
            return Vec::new();
        }
        let windows = (0..(text.len() + 1).saturating_sub(WINDOW)).map(|at| at..at + WINDOW);
        let parts = windows.chain(words(text)).chain(std::iter::once(0..text.len()));
        let is_live = |part: &Span| self.live.contains(&hash(&text[part.clone()]));
        let is_in_word =
            |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"@.".contains(byte);
        let widened = |Span { start, end }: Span| {
            let before = text[..start].iter().rev().take(MAX_PUBLIC_LENGTH).take_while(is_in_word).count();
            start - before..end + text[end..].iter().take(MAX_PUBLIC_LENGTH).take_while(is_in_word).count()
        };
        parts.filter(|part| is_live(part) && !self.is_public(&text[part.clone()])).map(widened).collect()
    }
}
