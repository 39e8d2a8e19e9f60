//! spanfuzz with one more oracle, which reports a private key in any response as a finding of kind `leaked-key`.
//!
//! ```sh
//! cargo run --release --example custom_oracle -- run --url … --seeds …
//! ```

use std::process::ExitCode;

use spanfuzz::Extensions;
use spanfuzz::observation::Severity;
use spanfuzz::oracle::{Oracle, Run, Symptom};

struct LeakedKey;

impl Oracle for LeakedKey {
    fn name(&self) -> &'static str {
        "leaked-key"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        let mut symptoms = Vec::new();
        for exchange in run.exchanges {
            if let Ok(response) = &exchange.response
                && response.body.to_string().contains("PRIVATE KEY-----")
            {
                symptoms.push(Symptom::new(
                    self.name(),
                    Severity::High,
                    exchange,
                    "the response holds a private key",
                ));
            }
        }
        symptoms
    }
}

fn main() -> ExitCode {
    let mut extensions = Extensions::default();
    extensions.oracles.register(LeakedKey);
    spanfuzz::main(extensions)
}
