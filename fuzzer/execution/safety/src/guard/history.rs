//! What the writes and responses of one client have shown about the service, across runs.

use ahash::AHashMap;
use spanfuzz_api::{Effect, guess};
use spanfuzz_ir::Value;
use spanfuzz_ir::http::{Response, succeeded};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::foreign::{self, ForeignValues};
use super::ownership::PendingWrite;
use super::repeats::{CreateRequest, Repeats};
use crate::input::Input;
use crate::name_cache::NameCache;
use crate::permissions::{Fact, SeedPermissions};
use crate::routes::WriteKind;
use crate::scan::Origin;
use crate::value::{is_text, matches_nothing};

#[derive(Default)]
pub struct History {
    pub foreign: ForeignValues,
    /// The keys are the hashes of operations.
    pub repeats: AHashMap<u64, Repeats>,
    /// This grows when a delete is sent, and again when its response arrives.
    deletes: u64,
}

impl History {
    /// Notes a write that is about to be sent, and adds to it what [`History::on_response`] needs.
    pub fn on_sending(
        &mut self,
        write: &mut PendingWrite,
        kind: WriteKind,
        inputs: &[Input],
        permissions: &SeedPermissions,
    ) {
        let operation = &write.operation;
        self.deletes += u64::from(operation.effect == Effect::Delete);
        let literals = || inputs.iter().filter(|input| input.origin == Origin::Literal);
        write.values =
            literals().filter_map(|input| foreign::hash(&input.value, input.key?.field.hash)).collect();
        if operation.effect != Effect::Create || kind == WriteKind::Action {
            return;
        }

        let repeats = self.repeats.entry(operation.hash).or_default();
        let mut request = CreateRequest {
            deletes: self.deletes,
            greatest_id: repeats.greatest_id,
            ..CreateRequest::default()
        };
        for input in inputs {
            if input.origin == Origin::Fresh {
                request.fresh.push(input.place);
                request.hash = request.hash.wrapping_add(input.place);
                continue;
            }
            let value = input.value.bytes();
            request.hash = request.hash.wrapping_add(xxh3_64_with_seed(&value, input.place));
            // The service may generate a key that is left empty.
            if foreign::hash(&input.value, 0).is_some() {
                request.fields.push(input.place);
            }
        }
        request.has_guess = literals().any(|input| {
            is_text(&input.value)
                && !matches_nothing(&input.value)
                && !repeats.is_cleared(input.place, &request.fresh)
                && !permissions.contains(Fact::SeedValue(operation, input.exact_hash()))
        });
        write.create = Some(request);
    }

    /// Learns from the response to a write. Returns `false` if it was a create that returned an existing object.
    pub fn on_response(&mut self, write: &PendingWrite, response: &Response, names: &mut NameCache) -> bool {
        let operation = &write.operation;
        self.deletes += u64::from(operation.effect == Effect::Delete);
        if succeeded(response.status) {
            self.foreign.add_sent(write.values.iter().copied());
        }
        let (Some(request), Some(repeats)) = (&write.create, self.repeats.get_mut(&operation.hash)) else {
            return true;
        };
        if response.status == 409 {
            repeats.add_conflict();
        }
        let is_settled = repeats.returns_existing
            || request.fields.iter().all(|it| repeats.is_cleared(*it, &request.fresh));
        if !succeeded(response.status) || (is_settled && !request.has_guess) {
            return true;
        }
        let Some(found) = guess::created(operation, response, &mut |name| names.key(name).field).own else {
            return true;
        };
        // An update through the same operation echoes the ID that it was given.
        if write.ids.iter().any(|(_, id)| *id == found.id) {
            return true;
        }
        repeats.add_result(request, &found.id, self.deletes);

        let id = Value::scalar(&found.id);
        let is_old = match id {
            Value::Integer(number) => number.unsigned_abs() <= request.greatest_id,
            _ => foreign::hash(&id, 0).is_some_and(|hash| self.foreign.contains(hash, &id)),
        };
        response.status == 201 || !request.has_guess || !is_old
    }
}
