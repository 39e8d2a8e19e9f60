//! Each module defines the arguments of one command, calls the libraries, and prints the result.

pub mod agent;
pub mod api;
pub mod baseline;
pub mod build;
pub mod cleanup;
pub mod cmin;
pub mod completions;
pub mod demo;
pub mod doctor;
pub mod experiment;
pub mod import;
pub mod proto;
pub mod record;
pub mod replay;
pub mod report;
pub mod rules;
pub mod run;
pub mod show;
pub mod total;
pub mod trace;
pub mod train;
