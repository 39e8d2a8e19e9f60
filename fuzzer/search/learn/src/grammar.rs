//! Represents a sequence as the rules that derive it, depth first (section III-A).
//!
//! ```text
//! sequence → operation leaf* sequence | ε
//! leaf     → a key's value | a key's reference, fresh value or timestamp
//! ```
//!
//! The paper's chain of rules from a request down to a leaf is one rule here, which names the leaf's key. Only
//! mutation sites are leaves, so what is secret or pinned is neither learned nor changed.

use serde::{Deserialize, Serialize};
use spanfuzz_ir::{MASK, Mark, Operation, Sequence, Text, Value};
use spanfuzz_mutate::{Site, sites};

use crate::preset::PAPER;

/// A longer value is not a terminal, and a longer key is truncated.
const MAX_TEXT: usize = 64;

/// Rules are stored in the model's file, so new variants must be added at the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rule {
    Request(Operation),
    Leaf(Text, Terminal),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Terminal {
    Value(Value),
    /// A value that is too long or too rare for a rule of its own.
    Other,
    /// A value from an earlier response, which the paper calls a consumer.
    Reference,
    Fresh,
    Time,
}

pub struct Derivation {
    pub sequence: Sequence,
    /// A long sequence keeps only its last rules, because its last step found its new coverage.
    pub rules: Vec<Rule>,
    /// The site of each rule that is a leaf.
    pub sites: Vec<Option<Site>>,
}

impl Rule {
    pub fn value(&self) -> Option<&Value> {
        if let Self::Leaf(_, Terminal::Value(value)) = self { Some(value) } else { None }
    }

    /// Returns the rule that stands for all rare values of the same key.
    pub fn general(&self) -> Self {
        match self {
            Self::Leaf(key, Terminal::Value(_)) => Self::Leaf(key.clone(), Terminal::Other),
            other => other.clone(),
        }
    }

    /// Returns whether the leaf gets its value when the step is sent.
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Leaf(_, Terminal::Reference | Terminal::Fresh | Terminal::Time))
    }
}

impl Derivation {
    pub fn of(sequence: Sequence) -> Self {
        let mut derived = Vec::new();
        let mut sites = sites(&sequence).into_iter().peekable();
        for (position, step) in sequence.steps.iter().enumerate() {
            derived.push((Rule::Request(step.operation.clone()), None));
            while let Some(site) = sites.next_if(|site| site.step == position) {
                let Some(terminal) = terminal(site.value(&sequence)) else { continue };
                // The value under a mark comes just before the mark, and they are one leaf.
                derived.pop_if(|(_, last)| {
                    last.as_ref().is_some_and(|last: &Site| last.path.starts_with(&site.path))
                });
                let key = site.key.as_deref().unwrap_or_default();
                derived.push((Rule::Leaf(key[..key.len().min(MAX_TEXT)].into(), terminal), Some(site)));
            }
        }
        let (rules, sites) = derived.drain(derived.len().saturating_sub(PAPER.length)..).unzip();
        Self { sequence, rules, sites }
    }

    /// Returns the position of the first rule for a model that reads `length` rules.
    pub fn start(&self, length: usize) -> usize {
        self.rules.len().saturating_sub(length)
    }
}

pub fn is_terminal(value: &Value) -> bool {
    is_scalar(value) && value.bytes().len() <= MAX_TEXT
}

fn is_scalar(value: &Value) -> bool {
    !matches!(value, Value::List(_) | Value::Map(_) | Value::Encoded(_) | Value::Marked(_))
}

/// Returns `None` for an inner node, and for a reference to a credential.
fn terminal(node: &Value) -> Option<Terminal> {
    if !is_scalar(node.bare()) || *node.bytes() == *MASK.as_bytes() {
        return None;
    }
    match node {
        Value::Marked(marked) => match marked.mark {
            Mark::Reference(_) => Some(Terminal::Reference),
            Mark::Time { .. } => Some(Terminal::Time),
            Mark::Fresh if is_scalar(&marked.value) => Some(Terminal::Fresh),
            Mark::Fresh | Mark::Pinned | Mark::Secret | Mark::Rare | Mark::Segments | Mark::Hint(_) => None,
        },
        _ if is_terminal(node) => Some(Terminal::Value(node.clone())),
        _ => Some(Terminal::Other),
    }
}
