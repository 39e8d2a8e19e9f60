//! Assigns tokens to rules. A rule keeps its token, so that training can continue as the corpus grows.

use std::cmp::Reverse;

use ahash::AHashMap;

use crate::grammar::{Derivation, Rule};

pub type Token = u32;

/// The rule `sequence → ε`. It also starts the decoder, and pads a batch.
pub const END: Token = 0;

/// This token stands for every rule that did not fit in the vocabulary.
pub const UNKNOWN: Token = 1;

pub const RESERVED: usize = 2;

/// A fuzzer's corpus is full of values that were tried once, so a value only gets a rule when it is seen this often.
const MIN_OCCURRENCES: usize = 2;

/// This limit keeps a key with many different values from crowding out the others.
const MAX_VALUES_PER_KEY: usize = 12;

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
        for rule in rules {
            vocabulary.add(rule);
        }
        vocabulary
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Returns the number of tokens, including the reserved ones.
    pub fn size(&self) -> usize {
        RESERVED + self.rules.len()
    }

    pub fn rule(&self, token: Token) -> Option<&Rule> {
        self.rules.get((token as usize).checked_sub(RESERVED)?)
    }

    pub fn token(&self, rule: &Rule) -> Token {
        *self.tokens.get(rule).or_else(|| self.tokens.get(&rule.general())).unwrap_or(&UNKNOWN)
    }

    /// Adds new rules, the most frequent first. Rules for values leave a quarter of the capacity to operations and
    /// keys.
    pub fn extend<'a>(&mut self, corpus: impl Iterator<Item = &'a Derivation>, capacity: usize) {
        // The rules are listed in the order of their first use, which the stable sort keeps among equal counts.
        let mut new_rules = Vec::new();
        let mut counts = AHashMap::<Rule, usize>::new();
        for rule in corpus.flat_map(|derivation| &derivation.rules) {
            let general = rule.value().map(|_| rule.general());
            for form in general.iter().chain([rule]).filter(|form| !self.tokens.contains_key(form)) {
                let count = counts.entry(form.clone()).or_default();
                if *count == 0 {
                    new_rules.push(form.clone());
                }
                *count += 1;
            }
        }
        new_rules.sort_by_cached_key(|rule| Reverse(counts[rule]));
        for rule in new_rules {
            let count = counts[&rule];
            let values_of_key = self.values.get(&rule.general()).copied().unwrap_or(0);
            let fits = match rule.value() {
                Some(_) => {
                    count >= MIN_OCCURRENCES
                        && values_of_key < MAX_VALUES_PER_KEY
                        && self.size() < capacity * 3 / 4
                }
                None => self.size() < capacity,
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
