//! One finding for each fault, at the right place.
