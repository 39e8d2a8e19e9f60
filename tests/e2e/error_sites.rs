//! What the agents report about an error.
