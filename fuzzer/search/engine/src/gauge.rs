//! Counts the pieces of some work that are under way.

use std::rc::Rc;

#[derive(Default)]
pub struct Gauge(Rc<()>);

/// Counts toward its gauge until it is dropped.
pub struct Active {
    _count: Rc<()>,
}

impl Gauge {
    pub fn start(&self) -> Active {
        Active { _count: self.0.clone() }
    }

    pub fn get(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }
}
