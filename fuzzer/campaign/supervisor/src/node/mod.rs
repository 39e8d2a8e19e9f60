//! The channels of a node in a cluster. `link` connects its launcher to the other nodes, and `mail` passes what
//! arrives on to its clients. The launcher decides what to send through them.

pub mod link;
pub mod mail;
