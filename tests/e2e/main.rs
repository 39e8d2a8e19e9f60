//! End-to-end tests: the built command and its libraries, against real services with real agents.
//!
//! Services take free ports, and runs have budgets of requests. Nothing sleeps to wait for something.

mod api;
mod bad_input;
mod bolt;
mod campaign;
mod checkers;
mod cleanup;
mod cluster;
mod conformance;
mod containers;
mod depth;
mod experiment;
mod fuzzing;
mod gate;
mod grpc;
mod harness;
mod install;
mod learned;
mod metrics;
mod mishaps;
mod mqtt;
mod openapi;
mod oracles;
mod outage;
mod pace;
mod rebuild;
mod reports;
mod safety;
mod shop;
mod stored;
mod system;
mod traffic;
