//! The agent's settings, which it takes out of the environment so that no child process inherits them.

use std::collections::HashMap;
use std::env;

const PREFIX: &str = "SPANFUZZ_";

/// The variables that are not empty, by their names without the prefix.
pub struct Environment(HashMap<String, String>);

impl Environment {
    /// An inert agent takes nothing.
    pub fn take() -> Option<Self> {
        env::var_os("SPANFUZZ_LISTEN").filter(|address| !address.is_empty())?;
        let mut taken = HashMap::new();
        for (variable, value) in env::vars_os() {
            let Some(name) = variable.to_str().and_then(|name| name.strip_prefix(PREFIX)) else { continue };
            // SAFETY: Rust code reaches the environment under a lock. For C code in another thread, removing a
            // variable only moves pointers within the array: nothing that the process was started with is freed.
            unsafe { env::remove_var(&variable) };
            if !value.is_empty() {
                taken.insert(name.into(), value.to_string_lossy().into_owned());
            }
        }
        Some(Self(taken))
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }
}
