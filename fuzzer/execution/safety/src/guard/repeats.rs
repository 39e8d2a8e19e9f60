//! Learns from repeated creates whether an operation can return or overwrite an existing object.
//!
//! A create that makes a new object each time that it gets the same values, or that rejects them with 409, is safe
//! with any value. One that returns the same object again is safe only with fresh values.

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::Text;

/// Another client may delete an object between two creates, so one new object is not proof enough.
const NEW_OBJECTS_AS_PROOF: u32 = 3;
const MAX_REQUESTS: usize = 64;
const MAX_PROOFS: usize = 32;

/// What is known about the creates of one operation.
#[derive(Default)]
pub struct Repeats {
    pub returns_existing: bool,
    rejects_duplicates: bool,
    proofs: Vec<Proof>,
    /// The results of recent requests, by the hash of their values.
    recent: AHashMap<u64, Result>,
    /// The greatest numeric ID so far.
    pub greatest_id: u64,
}

/// With fresh values in some fields, the values of these other fields were seen not to choose the object.
struct Proof {
    fresh: Vec<u64>,
    fields: AHashSet<u64>,
}

struct Result {
    id: Text,
    new_objects: u32,
    /// The count of deletes when its request was sent.
    deletes: u64,
}

/// The fields of one create, by their places.
#[derive(Default)]
pub struct CreateRequest {
    /// The hash of all values that are not fresh.
    pub hash: u64,
    pub fresh: Vec<u64>,
    pub fields: Vec<u64>,
    /// How many deletes the client had sent before it.
    pub deletes: u64,
    /// The greatest ID that the operation had returned before it was sent.
    pub greatest_id: u64,
    /// Whether it has a value that we chose, and that could be the key of an existing object.
    pub has_guess: bool,
}

impl Repeats {
    /// Whether no value of this field can make the create address an existing object.
    pub fn is_cleared(&self, place: u64, fresh: &[u64]) -> bool {
        let applies =
            |proof: &Proof| proof.fields.contains(&place) && proof.fresh.iter().all(|it| fresh.contains(it));
        !self.returns_existing && (self.rejects_duplicates || self.proofs.iter().any(applies))
    }

    pub fn add_conflict(&mut self) {
        self.rejects_duplicates = true;
    }

    /// `deletes` is the current count of deletes.
    pub fn add_result(&mut self, request: &CreateRequest, id: &Text, deletes: u64) {
        let number = str::from_utf8(id).ok().and_then(|id| id.parse().ok());
        self.greatest_id = self.greatest_id.max(number.unwrap_or(0));
        let new_objects = match self.recent.get(&request.hash) {
            Some(last) if last.deletes != deletes => last.new_objects,
            Some(last) if last.id == *id => {
                self.returns_existing = true;
                return;
            }
            Some(last) => last.new_objects + 1,
            None => 1,
        };
        if self.recent.len() >= MAX_REQUESTS {
            self.recent.clear();
        }
        self.recent.insert(request.hash, Result { id: id.clone(), new_objects, deletes: request.deletes });
        if new_objects >= NEW_OBJECTS_AS_PROOF {
            self.add_proof(request);
        }
    }

    fn add_proof(&mut self, request: &CreateRequest) {
        if let Some(proof) = self.proofs.iter_mut().find(|proof| proof.fresh == request.fresh) {
            proof.fields.extend(&request.fields);
        } else if self.proofs.len() < MAX_PROOFS {
            self.proofs.push(Proof {
                fresh: request.fresh.clone(),
                fields: request.fields.iter().copied().collect(),
            });
        }
    }
}
