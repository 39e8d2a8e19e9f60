//! Tests of the public API, in one binary so that it is linked once.

mod bad_input;
mod credentials;
mod curl;
mod har;
mod http_file;
mod inputs;
mod log;
mod openapi;
mod postman;
mod proto;
mod references;
mod samples;
mod selection;
mod traffic;
