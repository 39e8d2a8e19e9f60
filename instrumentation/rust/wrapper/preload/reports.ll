; What is put before each comparison. Once inlined, it is one branch that is not taken,
; unless some thread is working for a span that asks for comparisons.

@spanfuzz_comparing = weak hidden global i32 0

define void @spanfuzz.integers(i32 %site, i32 %signed, i64 %left, i64 %right) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_integers(i32 %site, i32 %signed, i64 %left, i64 %right)
  br label %done
done:
  ret void
}

define void @spanfuzz.cases(i32 %site, i64 %value, ptr %cases, i64 %count) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_cases(i32 %site, i64 %value, ptr %cases, i64 %count)
  br label %done
done:
  ret void
}

define void @spanfuzz.floats(i32 %site, double %left, double %right) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_floats(i32 %site, double %left, double %right)
  br label %done
done:
  ret void
}

define void @spanfuzz.texts(i32 %site, i32 %how, ptr %left, i64 %m, ptr %right, i64 %n) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_texts(i32 %site, i32 %how, ptr %left, i64 %m, ptr %right, i64 %n)
  br label %done
done:
  ret void
}

define void @spanfuzz.caller(i32 %site) #0 {
  %asked = call i1 @spanfuzz.asked()
  br i1 %asked, label %report, label %done, !prof !0
report:
  call void @spanfuzz_compare_caller(i32 %site)
  br label %done
done:
  ret void
}

define i1 @spanfuzz.asked() #0 {
  %threads = load atomic i32, ptr @spanfuzz_comparing unordered, align 4
  %asked = icmp ne i32 %threads, 0
  ret i1 %asked
}

declare void @spanfuzz_compare_integers(i32, i32, i64, i64) #1
declare void @spanfuzz_compare_cases(i32, i64, ptr, i64) #1
declare void @spanfuzz_compare_floats(i32, double, double) #1
declare void @spanfuzz_compare_texts(i32, i32, ptr nocapture, i64, ptr nocapture, i64) #1
declare void @spanfuzz_compare_caller(i32) #1

attributes #0 = { alwaysinline nosanitize_coverage nounwind }
attributes #1 = { nounwind willreturn memory(read, inaccessiblemem: readwrite) }

!0 = !{!"branch_weights", i32 1, i32 100000}
