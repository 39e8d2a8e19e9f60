//! Calls SOFA Bolt services, and records the calls of others.
//!
//! A step's path is the request's class, its headers are the header map, and its body is the object in Hessian 2.

mod answer;
mod call;
mod client;
mod frame;
mod relay;

pub use client::Client;
pub use relay::relay;
