//! Grafted into sqlx-postgres: the agent sees each statement with its parameters and rows, if the fuzzer asked for payloads.

use std::ptr::null_mut;

use sqlx_core::column::Column;

use crate::{PgArguments, PgRow, PgTypeInfo, PgValueFormat};

/// The agent's record of the statement, or null if it keeps none.
type Handle = *mut ();

/// A value's type ID, or 0 if the server has yet to resolve it, and its bytes unless it is NULL.
type Value<'a> = (u32, Option<&'a [u8]>);

unsafe extern "Rust" {
    fn spanfuzz_statement_start(handle: &mut Handle, digest: &mut u64, text: &str);
    fn spanfuzz_postgres_parameters(handle: Handle, values: &[Value<'_>]);
    fn spanfuzz_postgres_row(handle: Handle, is_binary: bool, names: &[&str], values: &[Value<'_>]);
    fn spanfuzz_found_row(digest: u64);
    fn spanfuzz_statement_end(handle: Handle, has_succeeded: bool);
}

/// The statement is reported when this is dropped, if it has returned a row or has completed.
pub(crate) struct Statement {
    handle: Handle,
    /// The digest of the text, until the first row. It is 0 if no span records.
    digest: u64,
    pub(crate) has_succeeded: bool,
}

// SAFETY: the agent's record is `Send`, and is only used through `&mut self`.
unsafe impl Send for Statement {}
// SAFETY: as above.
unsafe impl Sync for Statement {}

impl Statement {
    pub(crate) fn start(text: &str, arguments: &Option<PgArguments>) -> Self {
        let mut statement = Self { handle: null_mut(), digest: 0, has_succeeded: false };
        // SAFETY: the agent declares its entry points as above.
        unsafe { spanfuzz_statement_start(&mut statement.handle, &mut statement.digest, text) };
        if let (Some(arguments), false) = (arguments, statement.handle.is_null()) {
            let mut buffer = &arguments.buffer[..];
            let values: Vec<_> =
                arguments.types.iter().map(|kind| (type_id(kind), next_value(&mut buffer))).collect();
            // SAFETY: the handle is live.
            unsafe { spanfuzz_postgres_parameters(statement.handle, &values) };
        }
        statement
    }

    pub(crate) fn row(&mut self, row: &PgRow) {
        self.has_succeeded = true;
        if self.digest != 0 {
            // SAFETY: the agent declares its entry points as above.
            unsafe { spanfuzz_found_row(std::mem::take(&mut self.digest)) };
        }
        if self.handle.is_null() {
            return;
        }
        let columns = &row.metadata.columns;
        let names: Vec<_> = columns.iter().map(Column::name).collect();
        let value = |at: usize| (type_id(columns[at].type_info()), row.data.get(at));
        let values: Vec<_> = (0..columns.len().min(row.data.values.len())).map(value).collect();
        // SAFETY: the handle is live.
        unsafe { spanfuzz_postgres_row(self.handle, row.format == PgValueFormat::Binary, &names, &values) };
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again, and null is ignored.
        unsafe { spanfuzz_statement_end(self.handle, self.has_succeeded) }
    }
}

fn type_id(kind: &PgTypeInfo) -> u32 {
    kind.0.try_oid().map_or(0, |id| id.0)
}

/// Each parameter follows its length, which is negative for NULL.
fn next_value<'a>(buffer: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = i32::from_be_bytes(buffer.split_off(..4)?.try_into().ok()?);
    buffer.split_off(..usize::try_from(length).ok()?)
}
