//! Calls SOFA Bolt services, and records the calls of others.
//!
//! A step's path is the request's class, its headers are the header map, and its body is the object in Hessian 2.

pub mod answer;
mod call;
mod client;
pub mod frame;
mod relay;

pub use client::Client;
pub use relay::relay;
