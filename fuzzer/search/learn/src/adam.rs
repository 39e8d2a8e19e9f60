//! The Adam optimiser (Kingma and Ba, 2015), with its usual constants.

use candle_core::{Result, Tensor, Var};

const MEAN_DECAY: f64 = 0.9;
const SQUARE_DECAY: f64 = 0.999;
const EPSILON: f64 = 1e-8;

#[derive(Default)]
pub struct Adam {
    /// The running mean of each weight's gradient, and of its square.
    moments: Vec<(Tensor, Tensor)>,
    steps: f64,
}

impl Adam {
    pub fn descend(&mut self, weights: &[Var], loss: &Tensor, rate: f64) -> Result<()> {
        for weight in &weights[self.moments.len()..] {
            self.moments.push((weight.zeros_like()?, weight.zeros_like()?));
        }
        self.steps += 1.0;
        let rate = rate * (1.0 - SQUARE_DECAY.powf(self.steps)).sqrt() / (1.0 - MEAN_DECAY.powf(self.steps));
        let gradients = loss.backward()?;
        for (weight, (mean, square)) in weights.iter().zip(&mut self.moments) {
            // Attached, the moments would keep every step's computation alive.
            let Some(gradient) = gradients.get(weight).map(Tensor::detach) else { continue };
            *mean = ((&*mean * MEAN_DECAY)? + (&gradient * (1.0 - MEAN_DECAY))?)?;
            *square = ((&*square * SQUARE_DECAY)? + (gradient.sqr()? * (1.0 - SQUARE_DECAY))?)?;
            let change = (&*mean / square.sqrt()?.affine(1.0 / rate, EPSILON / rate)?)?;
            weight.set(&(weight.as_detached_tensor() - change)?)?;
        }
        Ok(())
    }
}
