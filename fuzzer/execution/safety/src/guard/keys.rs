//! The rule that a write gives an object only one key.
//!
//! If a field is repeated, the service may take any of its values. The object would then be tracked under the wrong key.

use spanfuzz_api::{Model, OperationId};
use spanfuzz_ir::Value;

use super::draft::Edit;
use crate::scan::Scan;

/// Returns the edits that remove all but the first of each field that may choose a key.
pub fn without_repeats(model: &Model, id: OperationId, request: &Value, scan: &Scan) -> Vec<Edit> {
    let guessed = scan.new_names.iter().filter_map(|name| name.position.clone());
    let mut edits = Vec::new();
    for position in model.key_positions(id, request).into_iter().chain(guessed) {
        let Some((&index, parent)) = position.split_last() else { continue };
        let Some(Value::Map(entries)) = request.at(parent) else { continue };
        let name = &entries[index as usize].0;
        // Some decoders ignore the case of a field's name.
        let same = (0..).zip(entries.iter()).filter(|(_, (other, _))| other.eq_ignore_ascii_case(name));
        edits.extend(same.skip(1).map(|(repeat, _)| Edit {
            position: [parent, &[repeat]].concat(),
            value: None,
            detail: "removed a second value for the key",
        }));
    }
    edits
}
