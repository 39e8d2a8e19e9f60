//! The user's input files: traffic in any format, API descriptions, protobuf schemas, and binaries that embed one.

use spanfuzz_import::{Import, Options, import_bytes};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Codec, Sequence, Value};

use crate::{samples, stored, wire};

/// The text after this marker is a response body, which is checked against the API description.
const RESPONSE_MARKER: &str = "\n#answer ";

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = samples::traffic();
    let descriptors = wire::METHOD.schema().to_vec();
    seeds.push(Value::encoded(Codec::Gzip, Value::Bytes(descriptors[..].into()), None).to_text().to_vec());
    seeds.push(descriptors);
    seeds
}

pub fn feed(input: &[u8]) -> bool {
    spanfuzz_proto::extract(input);
    // The length picks the selection mode, so both are tested and a seed needs no selector byte.
    let options = Options { keep_all: input.len().is_multiple_of(2) };
    let import = match import_bytes("input", input, &options) {
        Ok(import) => import,
        Err(error) => {
            assert!(error.to_string().contains("input"), "an error names its file: {error}");
            return false;
        }
    };
    import.write_json(std::io::sink()).expect("an import can be listed");
    for sequence in &import.sequences {
        assert_eq!(Sequence::open(&sequence.seal()).as_ref(), Ok(sequence), "a seed can be stored");
        stored::send(sequence);
    }
    if let Some((_, body)) = String::from_utf8_lossy(input).rsplit_once(RESPONSE_MARKER) {
        check_response(&import, body);
    }
    true
}

fn check_response(import: &Import, body: &str) {
    let headers = vec![("content-type".into(), "application/json".into())];
    let response = Response { status: 200, headers, body: body.into() };
    for description in &import.descriptions {
        for operation in description.operations() {
            description.check(operation, &response);
        }
    }
}
