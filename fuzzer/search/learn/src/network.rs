//! The sequence-to-sequence autoencoder (section III-B1): an embedding, one GRU layer that summarises a sequence in a
//! latent vector, and one that reconstructs the sequence from that vector.

use candle_core::{Device, Result, Tensor, Var};
use fastrand::Rng;

use crate::preset::Sizes;
use crate::vocabulary::{END, Token};

/// The matrices are the embedding, the output layer, and two for each gate of each GRU. There are no biases, because
/// every gate reads an embedding, which can hold the same information.
const MATRICES: usize = 2 + 2 * 3 * 2;

pub struct Network {
    pub weights: Vec<Var>,
}

/// The network's layers for one computation, restricted to the tokens that are in use.
pub struct Layers {
    encoder: Gru,
    decoder: Gru,
    output: Tensor,
}

/// This is not `candle_nn::GRU`, which computes a different function and so cannot run the stored models. That one
/// applies the reset gate after it multiplies the state by the weights, and this one applies it before.
struct Gru {
    reset: Gate,
    update: Gate,
    candidate: Gate,
}

struct Gate {
    /// Each token's embedding times the gate's input weights, computed once.
    by_token: Tensor,
    by_state: Tensor,
}

/// Returns the rows and columns of each matrix, in the order in which they are stored.
pub fn shapes(sizes: &Sizes) -> impl Iterator<Item = (usize, usize)> {
    let gate = [(sizes.embedding, sizes.hidden), (sizes.hidden, sizes.hidden)];
    let by_rule = [(sizes.rules, sizes.embedding), (sizes.rules, sizes.hidden)];
    by_rule.into_iter().chain(gate.into_iter().cycle()).take(MATRICES)
}

impl Network {
    pub fn random(sizes: &Sizes, rng: &mut Rng) -> Result<Self> {
        let matrix = |(rows, columns): (usize, usize)| {
            let bound = (3.0 / rows.min(columns) as f32).sqrt();
            (0..rows * columns).map(|_| (rng.f32() * 2.0 - 1.0) * bound).collect()
        };
        Self::of(sizes, shapes(sizes).map(matrix).collect())
    }

    pub fn of(sizes: &Sizes, matrices: Vec<Vec<f32>>) -> Result<Self> {
        let weight = |(numbers, shape)| Var::from_vec(numbers, shape, &Device::Cpu);
        Ok(Self { weights: matrices.into_iter().zip(shapes(sizes)).map(weight).collect::<Result<_>>()? })
    }

    pub fn matrices(&self) -> Result<Vec<Vec<f32>>> {
        self.weights.iter().map(|weight| weight.flatten_all()?.to_vec1()).collect()
    }

    /// Returns layers that record their computation, so that gradients can be taken.
    pub fn trainable(&self, tokens: usize) -> Result<Layers> {
        Layers::new(self.weights.iter().map(|weight| weight.as_tensor().clone()).collect(), tokens)
    }

    pub fn frozen(&self, tokens: usize) -> Result<Layers> {
        Layers::new(self.weights.iter().map(Var::as_detached_tensor).collect(), tokens)
    }
}

impl Layers {
    fn new(weights: Vec<Tensor>, tokens: usize) -> Result<Self> {
        let embedding = weights[0].narrow(0, 0, tokens)?;
        let gate = |at: usize| -> Result<Gate> {
            Ok(Gate { by_token: embedding.matmul(&weights[at])?, by_state: weights[at + 1].clone() })
        };
        let gru = |at| -> Result<Gru> {
            Ok(Gru { reset: gate(at)?, update: gate(at + 2)?, candidate: gate(at + 4)? })
        };
        Ok(Self { encoder: gru(2)?, decoder: gru(8)?, output: weights[1].narrow(0, 0, tokens)?.t()? })
    }

    /// Returns a latent vector for each sequence. The sequences are read backwards, so that the first rule to be
    /// decoded is the last one that the encoder saw.
    pub fn encode(&self, batch: &[&[Token]]) -> Result<Tensor> {
        let inputs: Vec<Vec<_>> =
            batch.iter().map(|tokens| [END].iter().chain(tokens.iter().rev()).copied().collect()).collect();
        let zero = Tensor::zeros((batch.len(), self.output.dim(0)?), self.output.dtype(), &Device::Cpu)?;
        let last = batch.iter().enumerate().map(|(row, tokens)| tokens.len() * batch.len() + row);
        self.encoder.run(&inputs, zero)?.index_select(&indices(last)?, 0)
    }

    /// Decodes greedily, until a sequence ends or has `max_length` rules.
    pub fn decode(&self, latent: &Tensor, max_length: usize) -> Result<Vec<Vec<Token>>> {
        let rows = latent.dim(0)?;
        let mut state = latent.clone();
        let mut tokens = Tensor::new(vec![END; rows], &Device::Cpu)?;
        let mut decoded = vec![Vec::new(); rows];
        for time in 0..max_length {
            state = self.decoder.step(&tokens, &state)?;
            tokens = self.logits(&state, latent)?.argmax(1)?;
            for (row, token) in decoded.iter_mut().zip(tokens.to_vec1()?) {
                if row.len() == time && token != END {
                    row.push(token);
                }
            }
            if decoded.iter().all(|row| row.len() <= time) {
                break;
            }
        }
        Ok(decoded)
    }

    /// Returns the mean cross-entropy of each rule, given the latent vector and the true rules before it.
    pub fn loss(&self, batch: &[&[Token]]) -> Result<Tensor> {
        let inputs: Vec<_> = batch.iter().map(|tokens| [&[END], *tokens].concat()).collect();
        let (mut places, mut wanted) = (Vec::new(), Vec::new());
        for (row, tokens) in batch.iter().enumerate() {
            places.extend((0..=tokens.len()).map(|time| time * batch.len() + row));
            wanted.extend(tokens.iter().chain(&[END]).map(|&token| token as usize));
        }
        let latent = self.encode(batch)?;
        let rows = indices(places.iter().map(|place| place % batch.len()))?;
        let states = self.decoder.run(&inputs, latent.clone())?.index_select(&indices(places)?, 0)?;
        let logits = self.logits(&states, &latent.index_select(&rows, 0)?)?;
        // Subtracting the maximum keeps the exponentials in range, and changes neither the loss nor its gradient.
        let highest = logits.detach().max_keepdim(1)?.broadcast_as(logits.shape())?;
        let logits = (logits - highest)?;
        let right = logits.gather(&indices(wanted)?.unsqueeze(1)?, 1)?;
        (logits.exp()?.sum_keepdim(1)?.log()? - right)?.mean_all()
    }

    /// Every rule also depends directly on the latent vector, as in the paper. A decoder that only starts from the
    /// vector ignores it for much of the training, and outputs the corpus's average.
    fn logits(&self, states: &Tensor, latent: &Tensor) -> Result<Tensor> {
        (states + latent)?.matmul(&self.output)
    }
}

impl Gru {
    /// Returns the states of all rows, one time step after another.
    fn run(&self, inputs: &[Vec<Token>], mut state: Tensor) -> Result<Tensor> {
        let mut states = Vec::new();
        for time in 0..inputs.iter().map(Vec::len).max().unwrap_or(0) {
            let tokens = inputs.iter().map(|row| *row.get(time).unwrap_or(&END) as usize);
            state = self.step(&indices(tokens)?, &state)?;
            states.push(state.clone());
        }
        Tensor::cat(&states, 0)
    }

    fn step(&self, tokens: &Tensor, state: &Tensor) -> Result<Tensor> {
        // This is the logistic function of twice the input. The weights absorb the factor.
        let sigmoid = |input: Tensor| input.tanh()?.affine(0.5, 0.5);
        let reset = sigmoid(self.reset.input(tokens, state)?)?;
        let update = sigmoid(self.update.input(tokens, state)?)?;
        let candidate = self.candidate.input(tokens, &(reset * state)?)?.tanh()?;
        (update * (state - &candidate)?)? + candidate
    }
}

impl Gate {
    fn input(&self, tokens: &Tensor, state: &Tensor) -> Result<Tensor> {
        self.by_token.index_select(tokens, 0)? + state.matmul(&self.by_state)?
    }
}

fn indices(numbers: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    Tensor::from_iter(numbers.into_iter().map(|number| number as u32), &Device::Cpu)
}
