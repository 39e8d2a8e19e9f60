//! End-to-end tests: the built command and its libraries, against real services with real agents.
//!
//! Services listen on free ports, and tests wait for conditions instead of sleeping. A test of search power states one
//! budget of requests for a single run, and never retries. Each budget is a few times the most that the test needed in
//! repeated runs, so a failure means that the search has become weaker.

mod agent_access;
mod api;
mod attribution;
mod bad_input;
mod bolt;
mod campaign;
mod checkers;
mod checks;
mod cleanup;
mod cluster;
mod confirmation;
mod conformance;
mod containers;
mod depth;
mod error_sites;
mod experiment;
mod extending;
mod fuzzing;
mod gate;
mod grouping;
mod grpc;
mod harness;
mod install;
mod learned;
mod logging;
mod metrics;
mod mishaps;
mod mqtt;
mod openapi;
mod oracles;
mod outage;
mod outcomes;
mod ownership;
mod pace;
mod rebuild;
mod replay;
mod reports;
mod safety;
mod secrets;
mod shared_data;
mod shop;
mod stored;
mod system;
mod traffic;
