@workspace_size = constant i64 0
@communicates = constant i8 0
@runs_alone = constant i8 0

define zeroext i1 @main(ptr noalias readonly %arguments, ptr noalias align 64 %workspace,
    i32 %first_x, i32 %end_x, i32 %group_y, i32 %group_z, ptr %poll, ptr %thread)
    nounwind "no-builtins" "probe-stack"="inline-asm" {
entry:
  %fuel = alloca i32
  %reached = alloca i32
  %a3.slot = getelementptr i8, ptr %arguments, i64 24
  %a3 = load i32, ptr %a3.slot, align 1
  %s10 = alloca <16 x i1>
  %s21 = alloca <16 x i1>
  %a22.slot = getelementptr i8, ptr %arguments, i64 28
  %a22 = load i32, ptr %a22.slot, align 1
  %a29.slot = getelementptr i8, ptr %arguments, i64 32
  %a29 = load i32, ptr %a29.slot, align 1
  %a33.slot = getelementptr i8, ptr %arguments, i64 36
  %a33 = load i32, ptr %a33.slot, align 1
  %s46 = alloca <16 x float>
  %s53 = alloca <16 x float>
  %s54 = alloca i32
  %a69.slot = getelementptr i8, ptr %arguments, i64 0
  %a69 = load ptr, ptr %a69.slot, align 1
  %s99 = alloca <16 x float>
  %s100 = alloca i32
  %a155.slot = getelementptr i8, ptr %arguments, i64 44
  %a155 = load i32, ptr %a155.slot, align 1
  %a182.slot = getelementptr i8, ptr %arguments, i64 8
  %a182 = load ptr, ptr %a182.slot, align 1
  %a190.slot = getelementptr i8, ptr %arguments, i64 16
  %a190 = load ptr, ptr %a190.slot, align 1
  %record = alloca [21 x i32]
  %a193.slot = getelementptr i8, ptr %arguments, i64 40
  %a193 = load i32, ptr %a193.slot, align 1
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
  store <16 x i1> zeroinitializer, ptr %s21
  store <16 x i1> splat (i1 false), ptr %s21
  %v23 = insertelement <16 x i32> poison, i32 %v2, i32 0
  %v24 = shufflevector <16 x i32> %v23, <16 x i32> poison, <16 x i32> zeroinitializer
  %v25 = add <16 x i32> %v24, <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v26 = insertelement <16 x i32> poison, i32 %a22, i32 0
  %v27 = shufflevector <16 x i32> %v26, <16 x i32> poison, <16 x i32> zeroinitializer
  %v28 = icmp slt <16 x i32> %v25, %v27
  %v30 = sub i32 %a29, 1
  %v31 = icmp slt i32 0, %a29
  %v32 = icmp ult i32 %v30, %a29
  %v34 = insertelement <16 x i32> poison, i32 %v2, i32 0
  %v35 = shufflevector <16 x i32> %v34, <16 x i32> poison, <16 x i32> zeroinitializer
  %v36 = add <16 x i32> %v35, <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v37 = insertelement <16 x i32> poison, i32 %a33, i32 0
  %v38 = shufflevector <16 x i32> %v37, <16 x i32> poison, <16 x i32> zeroinitializer
  %v39 = mul <16 x i32> %v36, %v38
  %v40 = insertelement <16 x i1> poison, i1 %v31, i32 0
  %v41 = shufflevector <16 x i1> %v40, <16 x i1> poison, <16 x i32> zeroinitializer
  %v42 = and <16 x i1> %v28, %v41
  %v43 = insertelement <16 x i1> poison, i1 %v32, i32 0
  %v44 = shufflevector <16 x i1> %v43, <16 x i1> poison, <16 x i32> zeroinitializer
  %v45 = and <16 x i1> %v42, %v44
  store <16 x float> zeroinitializer, ptr %s46
  %v48 = and <16 x i1> %v17, %v45
  %v50 = bitcast <16 x i1> %v48 to i16
  %v51 = icmp ne i16 %v50, 0
  br i1 %v51, label %b52, label %b49
b52:
  store <16 x float> zeroinitializer, ptr %s53
  store <16 x float> splat (float 0x0000000000000000), ptr %s53
  store i32 zeroinitializer, ptr %s54
  store i32 0, ptr %s54
  br label %b56
b56:
  %v57 = load <16 x float>, ptr %s53
  %v58 = load i32, ptr %s54
  %v59 = icmp sle i32 %a29, %v58
  br i1 %v59, label %b61, label %b62
b61:
  %v63 = load <16 x float>, ptr %s46
  %v64 = select <16 x i1> %v48, <16 x float> %v57, <16 x float> %v63
  store <16 x float> %v64, ptr %s46
  br label %b55
b65:
  br label %b60
b62:
  br label %b60
b60:
  %v66 = insertelement <16 x i32> poison, i32 %v58, i32 0
  %v67 = shufflevector <16 x i32> %v66, <16 x i32> poison, <16 x i32> zeroinitializer
  %v68 = add <16 x i32> %v39, %v67
  %v70 = bitcast <16 x i1> %v48 to i16
  %v71 = zext i16 %v70 to i64
  %v72 = call i64 @llvm.cttz.i64(i64 %v71, i1 true)
  %v73 = trunc i64 %v72 to i32
  %v74 = extractelement <16 x i32> %v68, i32 %v73
  %v75 = insertelement <16 x i32> poison, i32 %v74, i32 0
  %v76 = shufflevector <16 x i32> %v75, <16 x i32> poison, <16 x i32> zeroinitializer
  %v77 = select <16 x i1> %v48, <16 x i32> %v68, <16 x i32> %v76
  %v78 = getelementptr float, ptr %a69, <16 x i32> %v77
  %v79 = getelementptr float, <16 x ptr> %v78, i32 0
  %v80 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v79, i32 4, <16 x i1> splat (i1 true), <16 x float> zeroinitializer)
  %v81 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v80, <16 x float> splat (float 0x3fe0000000000000), <16 x float> %v57)
  %v82 = add i32 %v58, 1
  store i32 %v82, ptr %s54
  store <16 x float> %v81, ptr %s53
  %v83 = load i32, ptr %fuel
  %v84 = sub nsw i32 %v83, 1
  store i32 %v84, ptr %fuel
  %v85 = icmp eq i32 %v84, 0
  br i1 %v85, label %b86, label %b87, !prof !1
b86:
  store i32 4096, ptr %fuel
  %v88 = call i1 %poll(ptr %thread) cold
  br i1 %v88, label %stop, label %b87, !prof !1
b87:
  br label %b56
b55:
  %v89 = load <16 x i1>, ptr %s21
  %v90 = select <16 x i1> %v48, <16 x i1> splat (i1 true), <16 x i1> %v89
  store <16 x i1> %v90, ptr %s21
  br label %b49
b49:
  br label %b47
b47:
  %v91 = load <16 x i1>, ptr %s21
  %v92 = xor <16 x i1> %v91, splat (i1 true)
  %v94 = and <16 x i1> %v17, %v92
  %v96 = bitcast <16 x i1> %v94 to i16
  %v97 = icmp ne i16 %v96, 0
  br i1 %v97, label %b98, label %b95
b98:
  store <16 x float> zeroinitializer, ptr %s99
  store <16 x float> splat (float 0x0000000000000000), ptr %s99
  store i32 zeroinitializer, ptr %s100
  store i32 0, ptr %s100
  br label %b102
b102:
  %v103 = load <16 x float>, ptr %s99
  %v104 = load i32, ptr %s100
  %v105 = icmp sle i32 %a29, %v104
  br i1 %v105, label %b107, label %b108
b107:
  %v109 = load <16 x float>, ptr %s46
  %v110 = select <16 x i1> %v94, <16 x float> %v103, <16 x float> %v109
  store <16 x float> %v110, ptr %s46
  br label %b101
b111:
  br label %b106
b108:
  br label %b106
b106:
  %v113 = add i32 %v2, 15
  %v114 = icmp slt i32 %v113, %a22
  br i1 %v114, label %b112, label %b115, !prof !0
b115:
  %v116 = xor <16 x i1> %v28, splat (i1 true)
  %v117 = and <16 x i1> %v94, %v116
  %v118 = bitcast <16 x i1> %v117 to i16
  %v119 = icmp ne i16 %v118, 0
  br i1 %v119, label %b120, label %b121, !prof !1
b120:
  %v122 = bitcast <16 x i1> %v117 to i16
  %v123 = zext i16 %v122 to i64
  %v124 = call i64 @llvm.cttz.i64(i64 %v123, i1 true)
  %v125 = trunc i64 %v124 to i32
  %v126 = getelementptr i32, ptr %record, i32 0
  store i32 0, ptr %v126, align 4
  %v127 = getelementptr i32, ptr %record, i32 1
  store i32 %v125, ptr %v127, align 4
  %v128 = mul i32 %v125, 1
  %v129 = add i32 %v2, %v128
  %v130 = getelementptr i32, ptr %record, i32 5
  store i32 %v129, ptr %v130, align 4
  %v131 = getelementptr i32, ptr %record, i32 6
  store i32 %a22, ptr %v131, align 4
  br label %fault
b121:
  br label %b112
b112:
  %v132 = insertelement <16 x i32> poison, i32 %v104, i32 0
  %v133 = shufflevector <16 x i32> %v132, <16 x i32> poison, <16 x i32> zeroinitializer
  %v134 = add <16 x i32> %v39, %v133
  %v135 = bitcast <16 x i1> %v94 to i16
  %v136 = zext i16 %v135 to i64
  %v137 = call i64 @llvm.cttz.i64(i64 %v136, i1 true)
  %v138 = trunc i64 %v137 to i32
  %v139 = extractelement <16 x i32> %v134, i32 %v138
  %v140 = insertelement <16 x i32> poison, i32 %v139, i32 0
  %v141 = shufflevector <16 x i32> %v140, <16 x i32> poison, <16 x i32> zeroinitializer
  %v142 = select <16 x i1> %v94, <16 x i32> %v134, <16 x i32> %v141
  %v143 = getelementptr float, ptr %a69, <16 x i32> %v142
  %v144 = getelementptr float, <16 x ptr> %v143, i32 0
  %v145 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v144, i32 4, <16 x i1> splat (i1 true), <16 x float> zeroinitializer)
  %v146 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v145, <16 x float> splat (float 0x3fe0000000000000), <16 x float> %v103)
  %v147 = add i32 %v104, 1
  store i32 %v147, ptr %s100
  store <16 x float> %v146, ptr %s99
  %v148 = load i32, ptr %fuel
  %v149 = sub nsw i32 %v148, 1
  store i32 %v149, ptr %fuel
  %v150 = icmp eq i32 %v149, 0
  br i1 %v150, label %b151, label %b152, !prof !1
b151:
  store i32 4096, ptr %fuel
  %v153 = call i1 %poll(ptr %thread) cold
  br i1 %v153, label %stop, label %b152, !prof !1
b152:
  br label %b102
b101:
  br label %b95
b95:
  br label %b93
b93:
  %v154 = load <16 x float>, ptr %s46
  %v156 = insertelement <16 x i32> poison, i32 %v2, i32 0
  %v157 = shufflevector <16 x i32> %v156, <16 x i32> poison, <16 x i32> zeroinitializer
  %v158 = add <16 x i32> %v157, <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v159 = insertelement <16 x i32> poison, i32 %a155, i32 0
  %v160 = shufflevector <16 x i32> %v159, <16 x i32> poison, <16 x i32> zeroinitializer
  %v161 = icmp slt <16 x i32> %v158, %v160
  %v163 = add i32 %v2, 15
  %v164 = icmp slt i32 %v163, %a155
  br i1 %v164, label %b162, label %b165, !prof !0
b165:
  %v166 = xor <16 x i1> %v161, splat (i1 true)
  %v167 = and <16 x i1> %v17, %v166
  %v168 = bitcast <16 x i1> %v167 to i16
  %v169 = icmp ne i16 %v168, 0
  br i1 %v169, label %b170, label %b171, !prof !1
b170:
  %v172 = bitcast <16 x i1> %v167 to i16
  %v173 = zext i16 %v172 to i64
  %v174 = call i64 @llvm.cttz.i64(i64 %v173, i1 true)
  %v175 = trunc i64 %v174 to i32
  %v176 = getelementptr i32, ptr %record, i32 0
  store i32 2, ptr %v176, align 4
  %v177 = getelementptr i32, ptr %record, i32 1
  store i32 %v175, ptr %v177, align 4
  %v178 = mul i32 %v175, 1
  %v179 = add i32 %v2, %v178
  %v180 = getelementptr i32, ptr %record, i32 5
  store i32 %v179, ptr %v180, align 4
  %v181 = getelementptr i32, ptr %record, i32 6
  store i32 %a155, ptr %v181, align 4
  br label %fault
b171:
  br label %b162
b162:
  %v183 = bitcast <16 x i1> %v17 to i16
  %v184 = icmp eq i16 %v183, -1
  br i1 %v184, label %b186, label %b187
b186:
  %v188 = getelementptr float, ptr %a182, i32 %v2
  store <16 x float> %v154, ptr %v188, align 4
  br label %b185
b187:
  %v189 = getelementptr float, ptr %a182, i32 %v2
  call void @llvm.masked.store.v16f32.p0(<16 x float> %v154, ptr %v189, i32 4, <16 x i1> %v17)
  br label %b185
b185:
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
fault:
  %v191 = and i32 0, 1023
  %v192 = getelementptr [64 x i32], ptr %a190, i32 %v191
  %v194 = getelementptr i32, ptr %record, i32 0
  %v195 = load volatile i32, ptr %v194
  %v196 = add i32 %a193, %v195
  %v197 = getelementptr i32, ptr %v192, i32 0
  %v198 = cmpxchg ptr %v197, i32 0, i32 %v196 monotonic monotonic
  %v199 = extractvalue {i32, i1} %v198, 1
  br i1 %v199, label %b200, label %stop
b200:
  %v201 = getelementptr i32, ptr %v192, i32 21
  store i32 0, ptr %v201
  %v202 = getelementptr i32, ptr %record, i32 1
  %v203 = load volatile i32, ptr %v202
  %v204 = add i32 %first_index, %v203
  %v205 = getelementptr i32, ptr %v192, i32 1
  store i32 %v204, ptr %v205
  %v206 = getelementptr i32, ptr %v192, i32 2
  store i32 %group_x, ptr %v206
  %v207 = getelementptr i32, ptr %v192, i32 3
  store i32 %group_y, ptr %v207
  %v208 = getelementptr i32, ptr %v192, i32 4
  store i32 %group_z, ptr %v208
  %v209 = getelementptr i32, ptr %record, i32 5
  %v210 = load volatile <16 x i32>, ptr %v209, align 4
  %v211 = getelementptr i32, ptr %v192, i32 5
  store <16 x i32> %v210, ptr %v211, align 4
  br label %stop
stop:
  ret i1 true
}

declare i64 @llvm.cttz.i64(i64, i1)
declare <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr>, i32, <16 x i1>, <16 x float>)
declare <16 x float> @llvm.fma.v16f32(<16 x float>, <16 x float>, <16 x float>)
declare void @llvm.masked.store.v16f32.p0(<16 x float>, ptr, i32, <16 x i1>)
!0 = !{!"branch_weights", i32 2000, i32 1}
!1 = !{!"branch_weights", i32 1, i32 2000}
