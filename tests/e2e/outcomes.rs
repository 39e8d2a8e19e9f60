//! Responses and runs are judged truthfully.
