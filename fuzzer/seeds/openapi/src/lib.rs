//! API descriptions: Swagger 2.0, and OpenAPI 3.0 and 3.1.
//!
//! `read` makes a [`Description`] of any version. `sample` makes valid values of its schemas, `request` puts them in
//! an operation's request, and `explore` finds the sequences that a service accepts. `conform` holds an answer against
//! the description. Nothing here opens a file or a connection.

mod conform;
mod description;
mod explore;
mod pattern;
mod read;
mod request;
mod sample;
mod schema;
mod seeds;

pub use conform::{Breach, Broken};
pub use description::{Credential, Description, Place};
pub use explore::{Reply, Run, RunOptions, Service, explore};
pub use read::{Error, Surroundings, parse, read};
