//! Numbers the rules. A rule keeps its number, so a model goes on training as the corpus grows.

use std::cmp::Reverse;

use ahash::AHashMap;

use crate::grammar::{Derivation, Rule};

pub type Token = u32;

/// The rule `sequence → ε`. It also starts the decoder, and pads a batch.
pub const END: Token = 0;

/// Any rule for which there was no room.
pub const UNKNOWN: Token = 1;

pub const RESERVED: usize = 2;

/// A fuzzer's corpus is full of values that were tried once. A value gets a rule when it is seen this often.
const USUAL: usize = 2;

/// Keeps a key with endless values from crowding out the others.
const VALUES_OF_A_KEY: usize = 12;

#[derive(Default)]
pub struct Vocabulary {
    rules: Vec<Rule>,
    tokens: AHashMap<Rule, Token>,
    /// How many values each general rule has.
    values: AHashMap<Rule, usize>,
}

impl Vocabulary {
    pub fn of(rules: Vec<Rule>) -> Self {
        let mut vocabulary = Self::default();
        rules.into_iter().for_each(|rule| vocabulary.add(rule));
        vocabulary
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// One more than the highest token.
    pub fn size(&self) -> usize {
        RESERVED + self.rules.len()
    }

    pub fn rule(&self, token: Token) -> Option<&Rule> {
        self.rules.get((token as usize).checked_sub(RESERVED)?)
    }

    pub fn token(&self, rule: &Rule) -> Token {
        *self.tokens.get(rule).or_else(|| self.tokens.get(&rule.general())).unwrap_or(&UNKNOWN)
    }

    /// Takes in new rules, the most frequent first. Values leave a quarter of the room to operations and keys.
    pub fn extend<'a>(&mut self, corpus: impl Iterator<Item = &'a Derivation>, room: usize) {
        let mut seen = AHashMap::<Rule, (Reverse<usize>, usize)>::new();
        for rule in corpus.flat_map(|derivation| &derivation.rules) {
            let forms = rule.value().map(|_| rule.general()).into_iter().chain([rule.clone()]);
            for form in forms.filter(|form| !self.tokens.contains_key(form)) {
                let order = seen.len();
                seen.entry(form).or_insert((Reverse(0), order)).0.0 += 1;
            }
        }
        let mut seen: Vec<_> = seen.into_iter().collect();
        seen.sort_unstable_by_key(|&(_, rank)| rank);
        for (rule, (Reverse(count), _)) in seen {
            let siblings = self.values.get(&rule.general()).copied().unwrap_or(0);
            let fits = match rule.value() {
                Some(_) => count >= USUAL && siblings < VALUES_OF_A_KEY && self.size() < room * 3 / 4,
                None => self.size() < room,
            };
            if fits {
                self.add(rule);
            }
        }
    }

    fn add(&mut self, rule: Rule) {
        if rule.value().is_some() {
            *self.values.entry(rule.general()).or_default() += 1;
        }
        self.tokens.insert(rule.clone(), self.size() as Token);
        self.rules.push(rule);
    }
}
