; What is put on each edge and before each comparison. Once inlined, it is one branch that is not taken,
; unless this thread is recording. `src/edges.rs` in the agent explains the gate, and sets it.
;
; The calls are declared not to touch the gate, and `probes.rs` marks the program's stores likewise. So LLVM reads the
; gate once before a loop that calls nothing, and runs a copy of the loop that has no probes if the gate is 0.

@spanfuzz_gate = weak hidden thread_local(initialexec) global i64 0
@spanfuzz_watching = weak hidden global i64 0

@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 2, ptr @spanfuzz.init, ptr null }]

; Stable Rust cannot name a thread-local of another object, so the agent gets a function that returns its address.
define void @spanfuzz.init() #4 {
  call void @spanfuzz_gate_init(ptr @spanfuzz.gate_address)
  ret void
}

define ptr @spanfuzz.gate_address() #4 {
  %address = call ptr @llvm.threadlocal.address.p0(ptr @spanfuzz_gate)
  ret ptr %address
}

define i64 @spanfuzz.gate() #0 {
  %address = call ptr @llvm.threadlocal.address.p0(ptr @spanfuzz_gate)
  %own = load i64, ptr %address, align 8, !tbaa !1
  %watching = load atomic i64, ptr @spanfuzz_watching unordered, align 8, !tbaa !1
  %gate = or i64 %own, %watching
  ret i64 %gate
}

; A counter that is saturated needs no call, so a long loop stays cheap while it is recorded.
define void @spanfuzz.edge(ptr %guard) #0 {
  %gate = call i64 @spanfuzz.gate()
  %open = icmp ne i64 %gate, 0
  br i1 %open, label %check, label %done
check:
  %distance = and i64 %gate, -4
  %from = ptrtoint ptr %guard to i64
  %to = add i64 %from, %distance
  %counter = inttoptr i64 %to to ptr
  %hits = load volatile i32, ptr %counter, align 4, !tbaa !1
  %counts = icmp ne i32 %hits, 255
  br i1 %counts, label %count, label %done, !prof !0
count:
  call void @__sanitizer_cov_trace_pc_guard(ptr %guard) #3
  br label %done
done:
  ret void
}

define void @spanfuzz.integers(i32 %site, i32 %signed, i64 %left, i64 %right) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_integers(i32 %site, i32 %signed, i64 %left, i64 %right) #3
  br label %done
done:
  ret void
}

define void @spanfuzz.cases(i32 %site, i64 %value, ptr %cases, i64 %count) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_cases(i32 %site, i64 %value, ptr %cases, i64 %count) #3
  br label %done
done:
  ret void
}

define void @spanfuzz.floats(i32 %site, double %left, double %right) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_floats(i32 %site, double %left, double %right) #3
  br label %done
done:
  ret void
}

define void @spanfuzz.texts(i32 %site, i32 %how, ptr %left, i64 %m, ptr %right, i64 %n) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_texts(i32 %site, i32 %how, ptr %left, i64 %m, ptr %right, i64 %n) #3
  br label %done
done:
  ret void
}

define void @spanfuzz.caller(i32 %site) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_caller(i32 %site) #3
  br label %done
done:
  ret void
}

define i1 @spanfuzz.asked() #0 {
  %gate = call i64 @spanfuzz.gate()
  %bit = and i64 %gate, 1
  %asked = icmp ne i64 %bit, 0
  ret i1 %asked
}

; This is never called. `probes.rs` copies the mark of its store to the program's stores.
define void @spanfuzz.store(ptr %place) #0 {
  store i8 0, ptr %place, !tbaa !2
  ret void
}

declare ptr @llvm.threadlocal.address.p0(ptr)
declare void @spanfuzz_gate_init(ptr)
declare void @__sanitizer_cov_trace_pc_guard(ptr) #2
declare void @spanfuzz_compare_integers(i32, i32, i64, i64) #2
declare void @spanfuzz_compare_cases(i32, i64, ptr, i64) #1
declare void @spanfuzz_compare_floats(i32, double, double) #2
declare void @spanfuzz_compare_texts(i32, i32, ptr nocapture, i64, ptr nocapture, i64) #1
declare void @spanfuzz_compare_caller(i32) #2

attributes #0 = { alwaysinline nosanitize_coverage nounwind }
attributes #1 = { nounwind willreturn memory(read, inaccessiblemem: readwrite) }
attributes #2 = { nounwind willreturn memory(inaccessiblemem: readwrite) }
; The bonus makes up for a probe's size, so that LLVM inlines the functions that it would inline in a plain build.
attributes #3 = { "call-threshold-bonus"="70" }
attributes #4 = { nosanitize_coverage nounwind }

!0 = !{!"branch_weights", i32 1, i32 100000}
!1 = !{!4, !4, i64 0}
!2 = !{!5, !5, i64 0}
!3 = !{!"spanfuzz"}
!4 = !{!"agent", !3, i64 0}
!5 = !{!"program", !3, i64 0}
