//! Clean-up deletes only what it can prove to be ours.
