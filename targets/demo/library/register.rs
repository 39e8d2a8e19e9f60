//! Records under IDs that the library makes. The oldest give way, so that memory is bounded.

use std::collections::BTreeMap;

const CAPACITY: usize = 4096;

pub struct Register<T> {
    records: BTreeMap<String, T>,
    made: u64,
}

impl<T> Default for Register<T> {
    fn default() -> Self {
        Self { records: BTreeMap::new(), made: 0 }
    }
}

impl<T> Register<T> {
    /// Returns the new ID, like `bk-00000001`, and the record that gave way.
    pub fn add(&mut self, kind: &str, record: T) -> (String, Option<T>) {
        self.made += 1;
        let id = format!("{kind}-{:08}", self.made);
        self.records.insert(id.clone(), record);
        (id, self.remove(&format!("{kind}-{:08}", self.made.wrapping_sub(CAPACITY as u64))))
    }

    pub fn get(&mut self, id: &str) -> Option<&mut T> {
        self.records.get_mut(id)
    }

    pub fn remove(&mut self, id: &str) -> Option<T> {
        self.records.remove(id)
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &String> {
        self.records.keys().rev()
    }
}
