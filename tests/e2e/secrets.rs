//! No secret is in what we write.
