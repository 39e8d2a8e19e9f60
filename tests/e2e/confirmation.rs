//! Only real faults are reported, and none is lost.
