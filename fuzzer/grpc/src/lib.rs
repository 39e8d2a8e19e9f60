//! Calls gRPC services, by schemas from reflection, files or executables.
