//! The object file that goes with each crate that `spanfuzz build` changes.
#![no_std]

core::arch::global_asm!(
    ".irp section, keys, constants, health",
    ".pushsection .spanfuzz.\\section, \"\", %progbits",
    concat!(".incbin \"", env!("SPANFUZZ_SCRATCH"), "/\\section\""),
    ".popsection",
    ".endr",
    // No entry point returns a value, so one `ret` can stand in for them all.
    ".irp name, __sanitizer_cov_trace_pc_guard, __sanitizer_cov_trace_pc_guard_init, __sanitizer_cov_pcs_init, \
        spanfuzz_gate_init, spanfuzz_compare_integers, spanfuzz_compare_cases, spanfuzz_compare_floats, \
        spanfuzz_compare_texts, spanfuzz_compare_caller, \
        spanfuzz_task_new, spanfuzz_task_poll, spanfuzz_task_drop, \
        spanfuzz_sender_new, spanfuzz_sender_drop, spanfuzz_channel_wait, spanfuzz_mutex_wait, spanfuzz_accepted, \
        spanfuzz_channel_take, \
        spanfuzz_branch_new, spanfuzz_branch_poll, spanfuzz_branch_drop, \
        spanfuzz_serve_start, spanfuzz_serve_run, spanfuzz_serve_respond, spanfuzz_serve_data, \
        spanfuzz_serve_trailers, spanfuzz_serve_wait, spanfuzz_serve_end, \
        spanfuzz_call_start, spanfuzz_call_head, spanfuzz_call_trailers, spanfuzz_call_end, \
        spanfuzz_statement_start, spanfuzz_postgres_parameters, spanfuzz_postgres_row, spanfuzz_statement_end, \
        spanfuzz_request_body, spanfuzz_publish, spanfuzz_log, spanfuzz_error_status, \
        spanfuzz_require, spanfuzz_found_row",
    ".weak \\name",
    ".type \\name, %function",
    "\\name:",
    ".endr",
    "ret",
);
