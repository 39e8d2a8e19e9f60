//! Calls SOFA Bolt services.
