//! API descriptions: Swagger 2.0, and OpenAPI 3.0 and 3.1.
//!
//! `read` makes a [`Description`] of any version, and `conform` holds an answer against it.
//! Nothing here opens a file or a connection.
#![allow(dead_code)]

mod conform;
mod description;
mod read;
mod schema;

pub use conform::{Breach, Broken};
pub use description::{Credential, Description, Place};
pub use read::{Error, Surroundings, parse, read};
