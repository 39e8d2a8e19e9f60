//! The HTTP servers that have no hook, so that `spanfuzz doctor` can name them.

use crate::Invocation;

pub const ADVICE: &str = "The Rust agent hooks only servers built on hyper 1 or actix-web 4, such as axum 0.7, \
    warp 0.4 and tonic 0.12 or later. Move to one of those, or fuzz this service without --agent.";

/// Returns whether the crate that is being compiled is such a server.
pub fn is_server(rustc: &Invocation, [major, ..]: [u32; 3]) -> bool {
    match rustc.crate_name() {
        // Rocket 0.5, warp 0.3 and axum 0.6 are built on this.
        "hyper" => major == 0 && rustc.has_feature("server"),
        "actix_web" => major < 4,
        "tiny_http" | "tide" | "ntex" | "may_minihttp" | "trillium_http" | "xitca_http" => true,
        _ => false,
    }
}
