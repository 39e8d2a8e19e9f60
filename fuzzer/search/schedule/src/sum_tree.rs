//! Weights that can be changed, added to and drawn from, each in O(log K).

#[cfg(test)]
thread_local!(pub static STEPS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// A binary heap of partial sums, with the weights as its leaves. A parent is always recomputed from its
/// children, so rounding errors do not pile up.
#[derive(Debug, Default)]
pub struct SumTree {
    nodes: Vec<f64>,
    count: usize,
}

impl SumTree {
    pub fn total(&self) -> f64 {
        self.nodes.get(1).copied().unwrap_or_default()
    }

    pub fn weight(&self, leaf: usize) -> f64 {
        self.nodes[self.first_leaf() + leaf]
    }

    pub fn push(&mut self, weight: f64) {
        if self.count == self.first_leaf() {
            let nodes = vec![0.0; (self.count * 4).max(2)];
            let old = std::mem::replace(self, Self { nodes, count: 0 });
            for leaf in 0..old.count {
                self.push(old.weight(leaf));
            }
        }
        self.count += 1;
        self.set(self.count - 1, weight);
    }

    pub fn set(&mut self, leaf: usize, weight: f64) {
        let mut node = self.first_leaf() + leaf;
        self.nodes[node] = weight;
        while node > 1 {
            node /= 2;
            #[cfg(test)]
            STEPS.set(STEPS.get() + 1);
            self.nodes[node] = self.nodes[2 * node] + self.nodes[2 * node + 1];
        }
    }

    /// The leaf at this distance along all the weights laid end to end.
    pub fn find(&self, mut distance: f64) -> usize {
        let mut node = 1;
        while node < self.first_leaf() {
            node *= 2;
            #[cfg(test)]
            STEPS.set(STEPS.get() + 1);
            if distance >= self.nodes[node] {
                distance -= self.nodes[node];
                node += 1;
            }
        }
        (node - self.first_leaf()).min(self.count - 1)
    }

    fn first_leaf(&self) -> usize {
        self.nodes.len() / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_running_sum_as_it_grows_and_changes() {
        let mut rng = fastrand::Rng::with_seed(7);
        let (mut tree, mut weights) = (SumTree::default(), Vec::new());
        for _ in 0..300 {
            weights.push(f64::from(rng.u8(1..)));
            tree.push(weights[weights.len() - 1]);
            let changed = rng.usize(..weights.len());
            weights[changed] = f64::from(rng.u8(1..));
            tree.set(changed, weights[changed]);

            let leaf = rng.usize(..weights.len());
            assert_eq!(tree.find(weights[..leaf].iter().sum::<f64>() + 0.5), leaf);
            assert_eq!(tree.total(), weights.iter().sum());
        }
    }
}
