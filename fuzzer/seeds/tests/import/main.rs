//! Tests of the public API, in one binary so that it is linked once.

mod references;
mod traffic;
