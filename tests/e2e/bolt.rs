//! bolt.
