//! The object file that goes with each crate that `spanfuzz build` changes.
#![no_std]

core::arch::global_asm!(
    ".pushsection .spanfuzz.keys, \"\", %progbits",
    concat!(".incbin \"", env!("SPANFUZZ_SCRATCH"), "/keys\""),
    ".popsection",
    ".pushsection .spanfuzz.constants, \"\", %progbits",
    concat!(".incbin \"", env!("SPANFUZZ_SCRATCH"), "/constants\""),
    ".popsection",
    // No entry point returns a value, so one `ret` can stand in for them all.
    ".irp name, __sanitizer_cov_trace_pc_guard, __sanitizer_cov_trace_pc_guard_init, __sanitizer_cov_pcs_init, \
        spanfuzz_compare_integers, spanfuzz_compare_cases, spanfuzz_compare_floats, \
        spanfuzz_compare_texts, spanfuzz_compare_caller, \
        spanfuzz_task_new, spanfuzz_task_poll, spanfuzz_task_drop, \
        spanfuzz_call_start, spanfuzz_call_head, spanfuzz_call_trailers, spanfuzz_call_end, \
        spanfuzz_request_body, spanfuzz_publish, spanfuzz_log, spanfuzz_error_status",
    ".weak \\name",
    ".type \\name, %function",
    "\\name:",
    ".endr",
    "ret",
);
