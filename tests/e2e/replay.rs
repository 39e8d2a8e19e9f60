//! Replay, trace, doctor and the generated scripts.
