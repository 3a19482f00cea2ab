; What launch.ll asks of the processor, on 64-bit Arm. Its header says what each function does.

declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)

define i64 @processor.swap_float_mode(i64 %mode) {
  %previous = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret i64 %previous
}

define i64 @processor.standard_float_mode() {
  ret i64 0
}
