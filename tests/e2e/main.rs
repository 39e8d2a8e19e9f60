//! End-to-end tests: the built command and its libraries, against real services with real agents.
//!
//! Services take free ports, and runs have budgets of requests. Nothing sleeps to wait for something.

mod bad_input;
mod bolt;
mod campaign;
mod checkers;
mod conformance;
mod depth;
mod fuzzing;
mod grpc;
mod harness;
mod learned;
mod mqtt;
mod openapi;
mod oracles;
mod outage;
mod reports;
mod shop;
mod stored;
mod system;
mod traffic;
