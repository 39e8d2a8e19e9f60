//! The secrets of the configuration, which neither the terminal nor the debug log may show, whatever prints them.
//!
//! They are all added before any client is forked. Tokens that a login returns later are known to the executor's
//! redactor, through which every text from a service passes first.

use std::sync::{LazyLock, PoisonError, RwLock};

use spanfuzz_ir::Text;
use spanfuzz_redact::{KnownValues, TextKind, TextSearch, is_plain};
use spanfuzz_session::{Config, Session};
use spanfuzz_transport::Target;

#[derive(Default)]
struct Configured {
    all: KnownValues,
    /// Without ordinary words and parts of the target's URL, which are also in the paths and commands that we print.
    distinctive: KnownValues,
}

static CONFIGURED: LazyLock<RwLock<Configured>> = LazyLock::new(RwLock::default);

pub fn hide(secret: &[u8]) {
    add(secret, !is_plain(secret));
}

pub fn hide_credentials(config: &Config, target: &Target) {
    // An invalid configuration is reported by the code that goes on to use it.
    let Ok(session) = Session::new(config, target.url(), target.tls().clone()) else { return };
    for secret in session.secrets().values().all() {
        add(secret, !is_plain(secret) && !target.url().as_str().contains(&*String::from_utf8_lossy(secret)));
    }
}

fn add(secret: &[u8], is_distinctive: bool) {
    let mut configured = CONFIGURED.write().unwrap_or_else(PoisonError::into_inner);
    configured.all.add(secret);
    if is_distinctive {
        configured.distinctive.add(secret);
    }
}

pub fn mask_output(text: &str) -> String {
    let masked = CONFIGURED.read().unwrap_or_else(PoisonError::into_inner).distinctive.mask(text.as_bytes());
    masked.map_or_else(|| text.into(), |masked| Text::from(masked).to_string())
}

pub fn mask_log_line(text: &str) -> String {
    let configured = CONFIGURED.read().unwrap_or_else(PoisonError::into_inner);
    TextSearch::new(TextKind::Log, &[&configured.all]).mask_str(text)
}
