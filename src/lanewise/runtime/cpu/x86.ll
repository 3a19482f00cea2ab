; What launch.ll asks of the processor, on x86-64. Its header says what each function does.

declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)

define i64 @processor.swap_float_mode(i64 %mode) {
  %mxcsr = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %mxcsr)
  %old = load i32, ptr %mxcsr
  %new = trunc i64 %mode to i32
  store i32 %new, ptr %mxcsr
  call void @llvm.x86.sse.ldmxcsr(ptr %mxcsr)
  %previous = zext i32 %old to i64
  ret i64 %previous
}

define i64 @processor.standard_float_mode() {
  ; Bits 7 to 12 of MXCSR mask the six exceptions.
  ret i64 u0x1F80
}
