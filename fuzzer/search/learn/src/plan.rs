//! Algorithm 1. A plan is what the model says of one seed (lines 3 to 16), and is worked out once for many
//! mutants (lines 17 to 34). The paper runs every pair of leaf and rule; a round here draws some of them.

use std::f32::consts::TAU;
use std::sync::Arc;

use candle_core::{Device, Result, Tensor};
use fastrand::Rng;
use spanfuzz_ir::Value;
use spanfuzz_mutate::{FieldWeights, Mutant, Site, around};

use crate::grammar::{Derivation, Rule};
use crate::model::Model;
use crate::vocabulary::Token;

/// A decoding may be this many rules longer than its seed.
const OVERHANG: usize = 8;

/// Few leaves differ, and they are what the model has to say. So each is drawn this much more often.
const DIFFERING: f32 = 4.0;

/// Without its live value, a step mostly ends at "not found". So such a leaf is drawn this much less often.
const LIVE: f32 = 16.0;

const MAX_RANDOM_BYTES: usize = 3;

/// Draws of a terminal, before giving up on finding one that the seed lacks.
const TRIES: usize = 8;

pub struct Plan {
    pub seed: Arc<Derivation>,
    /// The position of each leaf among the seed's rules, and whether the perturbed decoding differs there.
    pub leaves: Vec<(usize, bool)>,
    /// Line 27: the terminals of the perturbed decoding.
    pub decoded: Vec<Value>,
    /// The terminals of the whole grammar.
    pub alphabet: Arc<[Value]>,
}

impl Plan {
    /// Nothing if the seed has no leaf.
    pub fn new(
        model: &Model,
        seed: Arc<Derivation>,
        alphabet: Arc<[Value]>,
        rng: &mut Rng,
    ) -> Result<Option<Self>> {
        let start = seed.start(model.sizes.length);
        if seed.sites[start..].iter().all(Option::is_none) {
            return Ok(None);
        }
        let tokens = model.tokens(&seed);
        let perturbed = perturb(model, &tokens, rng)?;
        let differs = |at: usize| perturbed.get(at - start) != tokens.get(at - start);
        let leaves = (start..seed.rules.len()).filter(|&at| seed.sites[at].is_some());
        let decoded = perturbed.iter().filter_map(|&token| model.vocabulary.rule(token)?.value().cloned());
        let (leaves, decoded) = (leaves.map(|at| (at, differs(at))).collect(), decoded.collect());
        Ok(Some(Self { seed, leaves, decoded, alphabet }))
    }

    pub fn mutant(&self, heat: &FieldWeights, rng: &mut Rng) -> Option<Mutant> {
        let (site, differs) = self.draw_leaf(heat, rng)?;
        let terminal = if differs {
            // Lines 28 and 29, case 2: the model has seen this leaf vary, so it gets what the model decoded.
            rng.choice(&self.decoded)
        } else {
            // Lines 18 to 20, case 1: the model has seen little else here, so it gets what the seed lacks.
            let is_new = |value: &&Value| self.seed.rules.iter().all(|rule| rule.value() != Some(value));
            (0..TRIES).filter_map(|_| rng.choice(self.alphabet.iter())).find(is_new)
        };
        let own = site.value(&self.seed.sequence).bare();
        let terminal = terminal.unwrap_or(own);
        // Lines 21 and 30. At times no byte is added, or no number or enum would ever get past its parser.
        let random_bytes = rng.usize(usize::from(terminal == own)..=MAX_RANDOM_BYTES);
        let value = pollute(terminal, random_bytes, rng);

        // Lines 22 and 31. As in havoc, steps that have no bearing on this one are not sent.
        let (sequence, step) = around(&self.seed.sequence, site.step);
        let mutant = Mutant::with(&sequence, &Site { step, ..site.clone() }, value);
        Some(Mutant { word: mutant.word.filter(|_| random_bytes == 0), ..mutant })
    }

    fn draw_leaf(&self, heat: &FieldWeights, rng: &mut Rng) -> Option<(&Site, bool)> {
        let (mut total, mut chosen) = (0.0, None);
        for &(at, differs) in &self.leaves {
            let site = self.seed.sites[at].as_ref()?;
            let weight = heat.of(site.field) * favour(&self.seed.rules[at], differs);
            total += weight;
            if rng.f32() * total < weight {
                chosen = Some((site, differs));
            }
        }
        chosen
    }
}

fn favour(leaf: &Rule, differs: bool) -> f32 {
    match (leaf.is_live(), differs) {
        (true, _) => 1.0 / LIVE,
        (false, true) => DIFFERING,
        (false, false) => 1.0,
    }
}

/// The decoding under the least noise that changes it.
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
        layers.decode(&starts, tokens.len() + OVERHANG)
    };
    // Line 6, after a row with no noise.
    let tries = || (0..model.sizes.batch).map(|row| row as f32);
    let scales: Vec<_> = [0.0].into_iter().chain(tries().map(f32::exp2)).collect();
    let decodings = decode(&scales)?;
    // Line 16. The paper compares with the seed, which is the same for a model that makes no mistake. For one
    // that does, that would take its mistakes for the effect of the least noise.
    let plain = &decodings[0];
    let Some(first) = decodings.iter().position(|decoding| decoding != plain) else {
        return Ok(plain.clone());
    };

    // A doubling often goes from no change to nonsense, so the last one is searched for the slightest change.
    let between = tries().map(|row| scales[first] / (row / model.sizes.batch as f32).exp2());
    let finer = decode(&between.collect::<Vec<_>>())?;
    let distance = |other: &&Vec<Token>| {
        (0..plain.len().max(other.len())).filter(|&at| plain.get(at) != other.get(at)).count()
    };
    let changed = finer.iter().filter(|decoding| *decoding != plain).chain([&decodings[first]]);
    Ok(changed.min_by_key(distance).unwrap_or(plain).clone())
}

/// Box and Muller's transform.
fn normal(rng: &mut Rng) -> f32 {
    (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (TAU * rng.f32()).cos()
}

/// Each random byte is put in, or takes another's place, as in figures 5 and 6.
fn pollute(terminal: &Value, count: usize, rng: &mut Rng) -> Value {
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
