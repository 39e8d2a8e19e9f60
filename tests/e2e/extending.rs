//! The example programs, which add their own parts to the command line.
