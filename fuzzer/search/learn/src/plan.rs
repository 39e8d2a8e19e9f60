//! Algorithm 1. A plan holds the model's output for one corpus entry (lines 3 to 16), and is computed once for many
//! mutants (lines 17 to 34). The paper runs every pair of leaf and rule, but we draw a sample of them.

use std::f32::consts::TAU;
use std::sync::Arc;

use candle_core::{Device, Result, Tensor};
use fastrand::Rng;
use spanfuzz_ir::Value;
use spanfuzz_mutate::{FieldWeights, Mutant, Site, related_steps};

use crate::grammar::Derivation;
use crate::model::Model;
use crate::vocabulary::Token;

/// A decoding may be this many rules longer than its entry.
const MAX_EXTRA_RULES: usize = 8;

/// Few leaves differ, and they carry the model's information, so each is drawn this many times more often.
const DIFFERING_FACTOR: f32 = 4.0;

/// A step whose live value is replaced usually gets "not found", so such a leaf is drawn this many times less often.
const LIVE_DIVISOR: f32 = 16.0;

const MAX_RANDOM_BYTES: usize = 3;

/// The search for a terminal that the entry lacks ends after this many draws.
const MAX_DRAWS: usize = 8;

pub struct Plan {
    pub entry: Arc<Derivation>,
    pub leaves: Vec<Leaf>,
    /// Line 27: the terminals of the perturbed decoding.
    pub decoded: Vec<Value>,
    /// The terminals of the whole grammar.
    pub alphabet: Arc<[Value]>,
}

pub struct Leaf {
    /// The position of the leaf among the entry's rules.
    pub position: usize,
    /// Whether the perturbed decoding has another rule there.
    pub differs: bool,
}

impl Plan {
    /// Returns `None` if the entry has no leaf.
    pub fn new(
        model: &Model,
        entry: Arc<Derivation>,
        alphabet: Arc<[Value]>,
        rng: &mut Rng,
    ) -> Result<Option<Self>> {
        let start = entry.start(model.sizes.length);
        if entry.sites[start..].iter().all(Option::is_none) {
            return Ok(None);
        }
        let tokens = model.tokens(&entry);
        let perturbed = perturb(model, &tokens, rng)?;
        let differs = |at: usize| perturbed.get(at - start) != tokens.get(at - start);
        let leaves = (start..entry.rules.len()).filter(|&at| entry.sites[at].is_some());
        let decoded = perturbed.iter().filter_map(|&token| model.vocabulary.rule(token)?.value().cloned());
        let leaves = leaves.map(|position| Leaf { position, differs: differs(position) }).collect();
        Ok(Some(Self { entry, leaves, decoded: decoded.collect(), alphabet }))
    }

    pub fn mutant(&self, weights: &FieldWeights, rng: &mut Rng) -> Option<Mutant> {
        let leaf = self.draw_leaf(weights, rng)?;
        let site = self.entry.sites[leaf.position].as_ref()?;
        let terminal = if leaf.differs {
            // Lines 28 and 29, case 2: the model has seen this leaf vary, so it gets what the model decoded.
            rng.choice(&self.decoded)
        } else {
            // Lines 18 to 20, case 1: the model has seen little else here, so the leaf gets a value that the entry
            // lacks.
            let is_new = |value: &&Value| self.entry.rules.iter().all(|rule| rule.value() != Some(value));
            (0..MAX_DRAWS).filter_map(|_| rng.choice(self.alphabet.iter())).find(is_new)
        };
        let own = site.value(&self.entry.sequence).bare();
        let terminal = terminal.unwrap_or(own);
        // Lines 21 and 30. Sometimes no byte is added, because otherwise no number or enum would get past its parser.
        let random_bytes = rng.usize(usize::from(terminal == own)..=MAX_RANDOM_BYTES);
        let value = add_random_bytes(terminal, random_bytes, rng);

        // Lines 22 and 31. As in havoc, steps that are unrelated to this one are not sent.
        let related = related_steps(&self.entry.sequence, site.step);
        let mut mutant =
            Mutant::with(&related.sequence, &Site { step: related.position, ..site.clone() }, value);
        if random_bytes > 0 {
            mutant.value_to_learn = None;
        }
        Some(mutant)
    }

    fn draw_leaf(&self, weights: &FieldWeights, rng: &mut Rng) -> Option<&Leaf> {
        let mut total = 0.0;
        let mut chosen = None;
        for leaf in &self.leaves {
            let site = self.entry.sites[leaf.position].as_ref()?;
            let factor = match (self.entry.rules[leaf.position].is_live(), leaf.differs) {
                (true, _) => 1.0 / LIVE_DIVISOR,
                (false, true) => DIFFERING_FACTOR,
                (false, false) => 1.0,
            };
            let weight = weights.of(site.field) * factor;
            total += weight;
            if rng.f32() * total < weight {
                chosen = Some(leaf);
            }
        }
        chosen
    }
}

/// Returns the decoding under the least noise that changes it.
pub fn perturb(model: &Model, tokens: &[Token], rng: &mut Rng) -> Result<Vec<Token>> {
    let layers = model.frozen()?;
    // Line 3.
    let latent: Vec<f32> = layers.encode(&[tokens])?.flatten_all()?.to_vec1()?;
    let norm = latent.iter().map(|part| part * part).sum::<f32>().sqrt().max(f32::EPSILON);
    // Lines 8 to 13, for a batch of scales at once.
    let mut decode = |scales: &[f32]| {
        let mut starts = Vec::new();
        for scale in scales {
            starts.extend(latent.iter().map(|part| part + scale * normal(rng) / norm));
        }
        let starts = Tensor::from_vec(starts, (scales.len(), latent.len()), &Device::Cpu)?;
        layers.decode(&starts, tokens.len() + MAX_EXTRA_RULES)
    };
    // Line 6. The first row has no noise.
    let rows = || (0..model.sizes.batch).map(|row| row as f32);
    let scales: Vec<_> = [0.0].into_iter().chain(rows().map(f32::exp2)).collect();
    let decodings = decode(&scales)?;
    // Line 16. The paper compares with the input, which is equivalent for a model that makes no mistakes. For any other
    // model, that would mistake its errors for the effect of the noise.
    let noiseless = &decodings[0];
    let Some(first) = decodings.iter().position(|decoding| decoding != noiseless) else {
        return Ok(noiseless.clone());
    };

    // One doubling often goes from no change to nonsense, so the last interval is searched for the smallest change.
    let between = rows().map(|row| scales[first] / (row / model.sizes.batch as f32).exp2());
    let finer = decode(&between.collect::<Vec<_>>())?;
    let distance = |other: &&Vec<Token>| {
        (0..noiseless.len().max(other.len())).filter(|&at| noiseless.get(at) != other.get(at)).count()
    };
    let changed = finer.iter().filter(|decoding| *decoding != noiseless).chain([&decodings[first]]);
    Ok(changed.min_by_key(distance).unwrap_or(noiseless).clone())
}

/// Draws from the standard normal distribution, by the Box-Muller transform.
fn normal(rng: &mut Rng) -> f32 {
    (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (TAU * rng.f32()).cos()
}

/// Inserts random bytes, or replaces existing bytes with them, as in figures 5 and 6.
fn add_random_bytes(terminal: &Value, count: usize, rng: &mut Rng) -> Value {
    if count == 0 {
        return terminal.clone();
    }
    let mut bytes = terminal.bytes().into_owned();
    for _ in 0..count {
        let at = rng.usize(..=bytes.len());
        match bytes.get_mut(at) {
            Some(byte) if rng.bool() => *byte ^= rng.u8(1..),
            _ => bytes.insert(at, rng.u8(..)),
        }
    }
    if matches!(terminal, Value::Bytes(_)) { Value::Bytes(bytes.into()) } else { Value::text(bytes) }
}
