//! A list of named implementations, from which the user chooses.

use std::sync::Arc;

/// Factories of type `F`, in the order of their registration. Clones share them.
pub struct Registry<F: ?Sized>(Vec<Arc<Registration<F>>>);

struct Registration<F: ?Sized> {
    name: &'static str,
    description: &'static str,
    factory: Box<F>,
}

impl<F: ?Sized> Registry<F> {
    pub(crate) fn empty() -> Self {
        Self(Vec::new())
    }

    /// A registration replaces an earlier one of the same name.
    pub(crate) fn insert(&mut self, name: &'static str, description: &'static str, factory: Box<F>) {
        self.0.retain(|other| other.name != name);
        self.0.push(Arc::new(Registration { name, description, factory }));
    }

    /// Each name with its line of help.
    pub fn choices(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.0.iter().map(|item| (item.name, item.description))
    }

    pub(crate) fn factories(&self) -> impl Iterator<Item = (&'static str, &F)> {
        self.0.iter().map(|item| (item.name, &*item.factory))
    }
}

impl<F: ?Sized> Clone for Registry<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
