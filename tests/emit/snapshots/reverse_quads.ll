@workspace_size = constant i64 0
@communicates = constant i8 0
@runs_alone = constant i8 0

define zeroext i1 @main(ptr noalias readonly %arguments, ptr noalias align 64 %workspace,
    i32 %first_x, i32 %end_x, i32 %group_y, i32 %group_z, ptr %poll, ptr %thread)
    nounwind "no-builtins" "probe-stack"="inline-asm" {
entry:
  %fuel = alloca i32
  %reached = alloca i32
  %a3.slot = getelementptr i8, ptr %arguments, i64 8
  %a3 = load i32, ptr %a3.slot, align 1
  %s10 = alloca <16 x i1>
  %a22.slot = getelementptr i8, ptr %arguments, i64 0
  %a22 = load ptr, ptr %a22.slot, align 1
  %s25 = alloca <16 x float>
  %s26 = alloca <16 x float>
  %s27 = alloca <16 x float>
  %s28 = alloca <16 x float>
  store i32 4096, ptr %fuel
  br label %workgroup
workgroup:
  %group_x = phi i32 [%first_x, %entry], [%following_x, %next_workgroup]
  %following_x = add i32 %group_x, 1
  br label %sweep
sweep:
  %phase = phi i32 [0, %workgroup], [%following_phase, %next_phase]
  br label %resume
resume:
  %subgroup = phi i32 [0, %sweep], [%following_subgroup, %next_subgroup]
  %first_index = mul nuw nsw i32 %subgroup, 16
  %frame_number = zext i32 %subgroup to i64
  %frame_offset = mul i64 %frame_number, 0
  %frames = getelementptr i8, ptr %workspace, i64 0
  %frame = getelementptr i8, ptr %frames, i64 %frame_offset
  switch i32 %phase, label %start []
start:
  %v1 = mul i32 %group_x, 256
  %v2 = add i32 %v1, %first_index
  %v4 = insertelement <16 x i32> poison, i32 %a3, i32 0
  %v5 = shufflevector <16 x i32> %v4, <16 x i32> poison, <16 x i32> zeroinitializer
  %v6 = insertelement <16 x i32> poison, i32 %v2, i32 0
  %v7 = shufflevector <16 x i32> %v6, <16 x i32> poison, <16 x i32> zeroinitializer
  %v8 = add <16 x i32> %v7, <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v9 = icmp sle <16 x i32> %v5, %v8
  store <16 x i1> zeroinitializer, ptr %s10
  %v13 = xor <16 x i1> %v9, splat (i1 true)
  %v15 = load <16 x i1>, ptr %s10
  %v16 = or <16 x i1> %v15, %v13
  store <16 x i1> %v16, ptr %s10
  br label %b11
b11:
  %v17 = load <16 x i1>, ptr %s10
  %v18 = bitcast <16 x i1> %v17 to i16
  %v19 = icmp ne i16 %v18, 0
  br i1 %v19, label %b20, label %b0
b20:
  %v21 = mul i32 %v2, 4
  %v23 = bitcast <16 x i1> %v17 to i16
  %v24 = icmp eq i16 %v23, -1
  br i1 %v24, label %b30, label %b31
b30:
  %v32 = getelementptr float, ptr %a22, i32 %v21
  %v33 = load <64 x float>, ptr %v32, align 4
  %v34 = shufflevector <64 x float> %v33, <64 x float> poison, <16 x i32> <i32 0, i32 4, i32 8, i32 12, i32 16, i32 20, i32 24, i32 28, i32 32, i32 36, i32 40, i32 44, i32 48, i32 52, i32 56, i32 60>
  %v35 = shufflevector <64 x float> %v33, <64 x float> poison, <16 x i32> <i32 1, i32 5, i32 9, i32 13, i32 17, i32 21, i32 25, i32 29, i32 33, i32 37, i32 41, i32 45, i32 49, i32 53, i32 57, i32 61>
  %v36 = shufflevector <64 x float> %v33, <64 x float> poison, <16 x i32> <i32 2, i32 6, i32 10, i32 14, i32 18, i32 22, i32 26, i32 30, i32 34, i32 38, i32 42, i32 46, i32 50, i32 54, i32 58, i32 62>
  %v37 = shufflevector <64 x float> %v33, <64 x float> poison, <16 x i32> <i32 3, i32 7, i32 11, i32 15, i32 19, i32 23, i32 27, i32 31, i32 35, i32 39, i32 43, i32 47, i32 51, i32 55, i32 59, i32 63>
  store <16 x float> %v34, ptr %s25
  store <16 x float> %v35, ptr %s26
  store <16 x float> %v36, ptr %s27
  store <16 x float> %v37, ptr %s28
  br label %b29
b31:
  %v38 = getelementptr float, ptr %a22, i32 %v21
  %v39 = shufflevector <16 x i1> %v17, <16 x i1> zeroinitializer, <64 x i32> <i32 0, i32 0, i32 0, i32 0, i32 1, i32 1, i32 1, i32 1, i32 2, i32 2, i32 2, i32 2, i32 3, i32 3, i32 3, i32 3, i32 4, i32 4, i32 4, i32 4, i32 5, i32 5, i32 5, i32 5, i32 6, i32 6, i32 6, i32 6, i32 7, i32 7, i32 7, i32 7, i32 8, i32 8, i32 8, i32 8, i32 9, i32 9, i32 9, i32 9, i32 10, i32 10, i32 10, i32 10, i32 11, i32 11, i32 11, i32 11, i32 12, i32 12, i32 12, i32 12, i32 13, i32 13, i32 13, i32 13, i32 14, i32 14, i32 14, i32 14, i32 15, i32 15, i32 15, i32 15>
  %v40 = call <64 x float> @llvm.masked.load.v64f32.p0(ptr %v38, i32 4, <64 x i1> %v39, <64 x float> zeroinitializer)
  %v41 = freeze <64 x float> %v40
  %v42 = shufflevector <64 x float> %v41, <64 x float> poison, <16 x i32> <i32 0, i32 4, i32 8, i32 12, i32 16, i32 20, i32 24, i32 28, i32 32, i32 36, i32 40, i32 44, i32 48, i32 52, i32 56, i32 60>
  %v43 = shufflevector <64 x float> %v41, <64 x float> poison, <16 x i32> <i32 1, i32 5, i32 9, i32 13, i32 17, i32 21, i32 25, i32 29, i32 33, i32 37, i32 41, i32 45, i32 49, i32 53, i32 57, i32 61>
  %v44 = shufflevector <64 x float> %v41, <64 x float> poison, <16 x i32> <i32 2, i32 6, i32 10, i32 14, i32 18, i32 22, i32 26, i32 30, i32 34, i32 38, i32 42, i32 46, i32 50, i32 54, i32 58, i32 62>
  %v45 = shufflevector <64 x float> %v41, <64 x float> poison, <16 x i32> <i32 3, i32 7, i32 11, i32 15, i32 19, i32 23, i32 27, i32 31, i32 35, i32 39, i32 43, i32 47, i32 51, i32 55, i32 59, i32 63>
  store <16 x float> %v42, ptr %s25
  store <16 x float> %v43, ptr %s26
  store <16 x float> %v44, ptr %s27
  store <16 x float> %v45, ptr %s28
  br label %b29
b29:
  %v46 = load <16 x float>, ptr %s25
  %v47 = load <16 x float>, ptr %s26
  %v48 = load <16 x float>, ptr %s27
  %v49 = load <16 x float>, ptr %s28
  %v50 = bitcast <16 x i1> %v17 to i16
  %v51 = icmp eq i16 %v50, -1
  br i1 %v51, label %b53, label %b54
b53:
  %v55 = getelementptr float, ptr %a22, i32 %v21
  %v56 = shufflevector <16 x float> %v49, <16 x float> %v48, <32 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23, i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  %v57 = shufflevector <16 x float> %v47, <16 x float> %v46, <32 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23, i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  %v58 = shufflevector <32 x float> %v56, <32 x float> %v57, <64 x i32> <i32 0, i32 16, i32 32, i32 48, i32 1, i32 17, i32 33, i32 49, i32 2, i32 18, i32 34, i32 50, i32 3, i32 19, i32 35, i32 51, i32 4, i32 20, i32 36, i32 52, i32 5, i32 21, i32 37, i32 53, i32 6, i32 22, i32 38, i32 54, i32 7, i32 23, i32 39, i32 55, i32 8, i32 24, i32 40, i32 56, i32 9, i32 25, i32 41, i32 57, i32 10, i32 26, i32 42, i32 58, i32 11, i32 27, i32 43, i32 59, i32 12, i32 28, i32 44, i32 60, i32 13, i32 29, i32 45, i32 61, i32 14, i32 30, i32 46, i32 62, i32 15, i32 31, i32 47, i32 63>
  store <64 x float> %v58, ptr %v55, align 4
  br label %b52
b54:
  %v59 = getelementptr float, ptr %a22, i32 %v21
  %v60 = shufflevector <16 x i1> %v17, <16 x i1> zeroinitializer, <64 x i32> <i32 0, i32 0, i32 0, i32 0, i32 1, i32 1, i32 1, i32 1, i32 2, i32 2, i32 2, i32 2, i32 3, i32 3, i32 3, i32 3, i32 4, i32 4, i32 4, i32 4, i32 5, i32 5, i32 5, i32 5, i32 6, i32 6, i32 6, i32 6, i32 7, i32 7, i32 7, i32 7, i32 8, i32 8, i32 8, i32 8, i32 9, i32 9, i32 9, i32 9, i32 10, i32 10, i32 10, i32 10, i32 11, i32 11, i32 11, i32 11, i32 12, i32 12, i32 12, i32 12, i32 13, i32 13, i32 13, i32 13, i32 14, i32 14, i32 14, i32 14, i32 15, i32 15, i32 15, i32 15>
  %v61 = shufflevector <16 x float> %v49, <16 x float> %v48, <32 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23, i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  %v62 = shufflevector <16 x float> %v47, <16 x float> %v46, <32 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23, i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  %v63 = shufflevector <32 x float> %v61, <32 x float> %v62, <64 x i32> <i32 0, i32 16, i32 32, i32 48, i32 1, i32 17, i32 33, i32 49, i32 2, i32 18, i32 34, i32 50, i32 3, i32 19, i32 35, i32 51, i32 4, i32 20, i32 36, i32 52, i32 5, i32 21, i32 37, i32 53, i32 6, i32 22, i32 38, i32 54, i32 7, i32 23, i32 39, i32 55, i32 8, i32 24, i32 40, i32 56, i32 9, i32 25, i32 41, i32 57, i32 10, i32 26, i32 42, i32 58, i32 11, i32 27, i32 43, i32 59, i32 12, i32 28, i32 44, i32 60, i32 13, i32 29, i32 45, i32 61, i32 14, i32 30, i32 46, i32 62, i32 15, i32 31, i32 47, i32 63>
  call void @llvm.masked.store.v64f32.p0(<64 x float> %v63, ptr %v59, i32 4, <64 x i1> %v60)
  br label %b52
b52:
  br label %b0
b0:
  store i32 0, ptr %reached
  br label %next_subgroup
next_subgroup:
  %following_subgroup = add nuw nsw i32 %subgroup, 1
  %swept = icmp eq i32 %following_subgroup, 16
  br i1 %swept, label %next_phase, label %resume
next_phase:
  %following_phase = load i32, ptr %reached
  %ended = icmp eq i32 %following_phase, 0
  br i1 %ended, label %next_workgroup, label %sweep
next_workgroup:
  %finished = icmp eq i32 %following_x, %end_x
  br i1 %finished, label %finish, label %workgroup
finish:
  ret i1 false
stop:
  ret i1 true
}

declare <64 x float> @llvm.masked.load.v64f32.p0(ptr, i32, <64 x i1>, <64 x float>)
declare void @llvm.masked.store.v64f32.p0(<64 x float>, ptr, i32, <64 x i1>)
!0 = !{!"branch_weights", i32 2000, i32 1}
!1 = !{!"branch_weights", i32 1, i32 2000}
