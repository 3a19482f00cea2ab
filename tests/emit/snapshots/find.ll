@workspace_size = constant i64 0
@communicates = constant i8 0
@runs_alone = constant i8 0

define zeroext i1 @main(ptr noalias readonly %arguments, ptr noalias align 64 %workspace,
    i32 %first_x, i32 %end_x, i32 %group_y, i32 %group_z, ptr %poll, ptr %thread)
    nounwind "no-builtins" "probe-stack"="inline-asm" {
entry:
  %fuel = alloca i32
  %reached = alloca i32
  %a3.slot = getelementptr i8, ptr %arguments, i64 32
  %a3 = load i32, ptr %a3.slot, align 1
  %s10 = alloca <16 x i1>
  %a21.slot = getelementptr i8, ptr %arguments, i64 36
  %a21 = load i32, ptr %a21.slot, align 1
  %a48.slot = getelementptr i8, ptr %arguments, i64 0
  %a48 = load ptr, ptr %a48.slot, align 1
  %s53 = alloca <16 x i8>
  %s59 = alloca i16
  %s70 = alloca <16 x i8>
  %a80.slot = getelementptr i8, ptr %arguments, i64 44
  %a80 = load i32, ptr %a80.slot, align 1
  %s101 = alloca i32
  %s110 = alloca <16 x i32>
  %a117.slot = getelementptr i8, ptr %arguments, i64 48
  %a117 = load i32, ptr %a117.slot, align 1
  %a132.slot = getelementptr i8, ptr %arguments, i64 8
  %a132 = load ptr, ptr %a132.slot, align 1
  %s133 = alloca i16
  %s142 = alloca <16 x i32>
  %s164 = alloca i32
  %a201.slot = getelementptr i8, ptr %arguments, i64 52
  %a201 = load i32, ptr %a201.slot, align 1
  %a225.slot = getelementptr i8, ptr %arguments, i64 16
  %a225 = load ptr, ptr %a225.slot, align 1
  %s226 = alloca <16 x i32>
  %s227 = alloca i16
  %a243.slot = getelementptr i8, ptr %arguments, i64 24
  %a243 = load ptr, ptr %a243.slot, align 1
  %record = alloca [21 x i32]
  %a246.slot = getelementptr i8, ptr %arguments, i64 40
  %a246 = load i32, ptr %a246.slot, align 1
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
  %v22 = insertelement <16 x i32> poison, i32 %v2, i32 0
  %v23 = shufflevector <16 x i32> %v22, <16 x i32> poison, <16 x i32> zeroinitializer
  %v24 = add <16 x i32> %v23, <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v25 = insertelement <16 x i32> poison, i32 %a21, i32 0
  %v26 = shufflevector <16 x i32> %v25, <16 x i32> poison, <16 x i32> zeroinitializer
  %v27 = icmp slt <16 x i32> %v24, %v26
  %v29 = add i32 %v2, 15
  %v30 = icmp slt i32 %v29, %a21
  br i1 %v30, label %b28, label %b31, !prof !0
b31:
  %v32 = xor <16 x i1> %v27, splat (i1 true)
  %v33 = and <16 x i1> %v17, %v32
  %v34 = bitcast <16 x i1> %v33 to i16
  %v35 = icmp ne i16 %v34, 0
  br i1 %v35, label %b36, label %b37, !prof !1
b36:
  %v38 = bitcast <16 x i1> %v33 to i16
  %v39 = zext i16 %v38 to i64
  %v40 = call i64 @llvm.cttz.i64(i64 %v39, i1 true)
  %v41 = trunc i64 %v40 to i32
  %v42 = getelementptr i32, ptr %record, i32 0
  store i32 0, ptr %v42, align 4
  %v43 = getelementptr i32, ptr %record, i32 1
  store i32 %v41, ptr %v43, align 4
  %v44 = mul i32 %v41, 1
  %v45 = add i32 %v2, %v44
  %v46 = getelementptr i32, ptr %record, i32 5
  store i32 %v45, ptr %v46, align 4
  %v47 = getelementptr i32, ptr %record, i32 6
  store i32 %a21, ptr %v47, align 4
  br label %fault
b37:
  br label %b28
b28:
  %v49 = getelementptr i8, ptr %a48, i32 %v2
  %v50 = ptrtoint ptr %v49 to i64
  %v51 = and i64 %v50, 4095
  %v52 = icmp ule i64 %v51, 4080
  br i1 %v52, label %b55, label %b56
b55:
  %v57 = getelementptr i8, ptr %a48, i32 %v2
  %v58 = load <16 x i8>, ptr %v57, align 1
  store <16 x i8> %v58, ptr %s53
  br label %b54
b56:
  %v60 = bitcast <16 x i1> %v17 to i16
  store i16 %v60, ptr %s59
  br label %b61
b61:
  %v62 = load i16, ptr %s59
  %v63 = zext i16 %v62 to i64
  %v64 = call i64 @llvm.cttz.i64(i64 %v63, i1 true)
  %v65 = trunc i64 %v64 to i32
  %v66 = mul i32 %v65, 1
  %v67 = add i32 %v2, %v66
  %v68 = getelementptr i8, ptr %a48, i32 %v67
  %v69 = load i8, ptr %v68
  %v71 = getelementptr i8, ptr %s70, i32 %v65
  store i8 %v69, ptr %v71
  %v72 = sub i16 %v62, 1
  %v73 = and i16 %v62, %v72
  store i16 %v73, ptr %s59
  %v74 = icmp eq i16 %v73, 0
  br i1 %v74, label %b75, label %b61
b75:
  %v76 = load <16 x i8>, ptr %s70
  %v77 = freeze <16 x i8> %v76
  store <16 x i8> %v77, ptr %s53
  br label %b54
b54:
  %v78 = load <16 x i8>, ptr %s53
  %v79 = zext <16 x i8> %v78 to <16 x i32>
  %v81 = insertelement <16 x i32> poison, i32 %a80, i32 0
  %v82 = shufflevector <16 x i32> %v81, <16 x i32> poison, <16 x i32> zeroinitializer
  %v83 = icmp eq <16 x i32> %v79, %v82
  %v85 = and <16 x i1> %v17, %v83
  %v87 = bitcast <16 x i1> %v85 to i16
  %v88 = icmp ne i16 %v87, 0
  br i1 %v88, label %b89, label %b86
b89:
  %v90 = and <16 x i1> %v85, splat (i1 true)
  %v91 = bitcast <16 x i1> %v90 to i16
  %v92 = zext i16 %v91 to i64
  %v93 = lshr i64 %v92, 0
  %v94 = trunc i64 %v93 to i32
  %v95 = and <16 x i1> %v85, splat (i1 true)
  %v96 = bitcast <16 x i1> %v95 to i16
  %v97 = zext i16 %v96 to i64
  %v98 = lshr i64 %v97, 0
  %v99 = trunc i64 %v98 to i32
  %v100 = icmp ne i32 %v99, 0
  store i32 zeroinitializer, ptr %s101
  br i1 %v100, label %b103, label %b104
b103:
  %v105 = call i32 @llvm.cttz.i32(i32 %v99, i1 false)
  store i32 %v105, ptr %s101
  br label %b102
b104:
  store i32 -1, ptr %s101
  br label %b102
b102:
  %v106 = load i32, ptr %s101
  %v107 = insertelement <16 x i32> poison, i32 %v106, i32 0
  %v108 = shufflevector <16 x i32> %v107, <16 x i32> poison, <16 x i32> zeroinitializer
  %v109 = icmp eq <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>, %v108
  store <16 x i32> zeroinitializer, ptr %s110
  %v112 = and <16 x i1> %v85, %v109
  %v114 = bitcast <16 x i1> %v112 to i16
  %v115 = icmp ne i16 %v114, 0
  br i1 %v115, label %b116, label %b113
b116:
  %v118 = icmp slt i32 0, %a117
  %v120 = xor i1 %v118, true
  br i1 %v120, label %b121, label %b122, !prof !1
b121:
  %v123 = bitcast <16 x i1> %v112 to i16
  %v124 = zext i16 %v123 to i64
  %v125 = call i64 @llvm.cttz.i64(i64 %v124, i1 true)
  %v126 = trunc i64 %v125 to i32
  %v127 = getelementptr i32, ptr %record, i32 0
  store i32 2, ptr %v127, align 4
  %v128 = getelementptr i32, ptr %record, i32 1
  store i32 %v126, ptr %v128, align 4
  %v129 = getelementptr i32, ptr %record, i32 5
  store i32 0, ptr %v129, align 4
  %v130 = getelementptr i32, ptr %record, i32 6
  store i32 %a117, ptr %v130, align 4
  br label %fault
b122:
  br label %b119
b119:
  %v131 = call i32 @llvm.ctpop.i32(i32 %v94)
  %v134 = bitcast <16 x i1> %v112 to i16
  store i16 %v134, ptr %s133
  br label %b135
b135:
  %v136 = load i16, ptr %s133
  %v137 = zext i16 %v136 to i64
  %v138 = call i64 @llvm.cttz.i64(i64 %v137, i1 true)
  %v139 = trunc i64 %v138 to i32
  %v140 = getelementptr i32, ptr %a132, i32 0
  %v141 = atomicrmw add ptr %v140, i32 %v131 monotonic
  %v143 = getelementptr i32, ptr %s142, i32 %v139
  store i32 %v141, ptr %v143
  %v144 = sub i16 %v136, 1
  %v145 = and i16 %v136, %v144
  store i16 %v145, ptr %s133
  %v146 = icmp eq i16 %v145, 0
  br i1 %v146, label %b147, label %b135
b147:
  %v148 = load <16 x i32>, ptr %s142
  %v149 = freeze <16 x i32> %v148
  %v150 = load <16 x i32>, ptr %s110
  %v151 = select <16 x i1> %v112, <16 x i32> %v149, <16 x i32> %v150
  store <16 x i32> %v151, ptr %s110
  br label %b113
b113:
  %v152 = xor <16 x i1> %v109, splat (i1 true)
  %v153 = and <16 x i1> %v85, %v152
  %v155 = load <16 x i32>, ptr %s110
  %v156 = select <16 x i1> %v153, <16 x i32> splat (i32 0), <16 x i32> %v155
  store <16 x i32> %v156, ptr %s110
  br label %b111
b111:
  %v157 = load <16 x i32>, ptr %s110
  %v158 = and <16 x i1> %v85, splat (i1 true)
  %v159 = bitcast <16 x i1> %v158 to i16
  %v160 = zext i16 %v159 to i64
  %v161 = lshr i64 %v160, 0
  %v162 = trunc i64 %v161 to i32
  %v163 = icmp ne i32 %v162, 0
  store i32 zeroinitializer, ptr %s164
  br i1 %v163, label %b166, label %b167
b166:
  %v168 = call i32 @llvm.cttz.i32(i32 %v162, i1 false)
  store i32 %v168, ptr %s164
  br label %b165
b167:
  store i32 -1, ptr %s164
  br label %b165
b165:
  %v169 = load i32, ptr %s164
  %v170 = and i32 %v169, 15
  %v171 = extractelement <16 x i32> %v157, i32 %v170
  %v172 = insertelement <16 x i32> poison, i32 %v94, i32 0
  %v173 = shufflevector <16 x i32> %v172, <16 x i32> poison, <16 x i32> zeroinitializer
  %v174 = and <16 x i32> %v173, <i32 0, i32 1, i32 3, i32 7, i32 15, i32 31, i32 63, i32 127, i32 255, i32 511, i32 1023, i32 2047, i32 4095, i32 8191, i32 16383, i32 32767>
  %v175 = call <16 x i32> @llvm.ctpop.v16i32(<16 x i32> %v174)
  %v176 = insertelement <16 x i32> poison, i32 %v171, i32 0
  %v177 = shufflevector <16 x i32> %v176, <16 x i32> poison, <16 x i32> zeroinitializer
  %v178 = call {<16 x i32>, <16 x i1>} @llvm.sadd.with.overflow.v16i32(<16 x i32> %v177, <16 x i32> %v175)
  %v179 = extractvalue {<16 x i32>, <16 x i1>} %v178, 1
  %v180 = xor <16 x i1> %v179, splat (i1 true)
  %v182 = xor <16 x i1> %v180, splat (i1 true)
  %v183 = and <16 x i1> %v85, %v182
  %v184 = bitcast <16 x i1> %v183 to i16
  %v185 = icmp ne i16 %v184, 0
  br i1 %v185, label %b186, label %b187, !prof !1
b186:
  %v188 = bitcast <16 x i1> %v183 to i16
  %v189 = zext i16 %v188 to i64
  %v190 = call i64 @llvm.cttz.i64(i64 %v189, i1 true)
  %v191 = trunc i64 %v190 to i32
  %v192 = getelementptr i32, ptr %record, i32 0
  store i32 5, ptr %v192, align 4
  %v193 = getelementptr i32, ptr %record, i32 1
  store i32 %v191, ptr %v193, align 4
  %v194 = getelementptr i32, ptr %record, i32 5
  store i32 %v171, ptr %v194, align 4
  %v195 = extractelement <16 x i32> %v175, i32 %v191
  %v196 = getelementptr i32, ptr %record, i32 6
  store i32 %v195, ptr %v196, align 4
  br label %fault
b187:
  br label %b181
b181:
  %v197 = insertelement <16 x i32> poison, i32 %v171, i32 0
  %v198 = shufflevector <16 x i32> %v197, <16 x i32> poison, <16 x i32> zeroinitializer
  %v199 = add <16 x i32> %v198, %v175
  %v200 = icmp slt <16 x i32> %v199, splat (i32 0)
  %v202 = insertelement <16 x i32> poison, i32 %a201, i32 0
  %v203 = shufflevector <16 x i32> %v202, <16 x i32> poison, <16 x i32> zeroinitializer
  %v204 = add <16 x i32> %v199, %v203
  %v205 = select <16 x i1> %v200, <16 x i32> %v204, <16 x i32> %v199
  %v206 = insertelement <16 x i32> poison, i32 %a201, i32 0
  %v207 = shufflevector <16 x i32> %v206, <16 x i32> poison, <16 x i32> zeroinitializer
  %v208 = icmp ult <16 x i32> %v205, %v207
  %v210 = xor <16 x i1> %v208, splat (i1 true)
  %v211 = and <16 x i1> %v85, %v210
  %v212 = bitcast <16 x i1> %v211 to i16
  %v213 = icmp ne i16 %v212, 0
  br i1 %v213, label %b214, label %b215, !prof !1
b214:
  %v216 = bitcast <16 x i1> %v211 to i16
  %v217 = zext i16 %v216 to i64
  %v218 = call i64 @llvm.cttz.i64(i64 %v217, i1 true)
  %v219 = trunc i64 %v218 to i32
  %v220 = getelementptr i32, ptr %record, i32 0
  store i32 6, ptr %v220, align 4
  %v221 = getelementptr i32, ptr %record, i32 1
  store i32 %v219, ptr %v221, align 4
  %v222 = extractelement <16 x i32> %v199, i32 %v219
  %v223 = getelementptr i32, ptr %record, i32 5
  store i32 %v222, ptr %v223, align 4
  %v224 = getelementptr i32, ptr %record, i32 6
  store i32 %a201, ptr %v224, align 4
  br label %fault
b215:
  br label %b209
b209:
  store <16 x i32> %v205, ptr %s226
  %v228 = bitcast <16 x i1> %v85 to i16
  store i16 %v228, ptr %s227
  br label %b229
b229:
  %v230 = load i16, ptr %s227
  %v231 = zext i16 %v230 to i64
  %v232 = call i64 @llvm.cttz.i64(i64 %v231, i1 true)
  %v233 = trunc i64 %v232 to i32
  %v234 = getelementptr i32, ptr %s226, i32 %v233
  %v235 = load i32, ptr %v234
  %v236 = mul i32 %v233, 1
  %v237 = add i32 %v2, %v236
  %v238 = getelementptr i32, ptr %a225, i32 %v235
  store i32 %v237, ptr %v238
  %v239 = sub i16 %v230, 1
  %v240 = and i16 %v230, %v239
  store i16 %v240, ptr %s227
  %v241 = icmp eq i16 %v240, 0
  br i1 %v241, label %b242, label %b229
b242:
  br label %b86
b86:
  br label %b84
b84:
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
  %v244 = and i32 0, 1023
  %v245 = getelementptr [64 x i32], ptr %a243, i32 %v244
  %v247 = getelementptr i32, ptr %record, i32 0
  %v248 = load volatile i32, ptr %v247
  %v249 = add i32 %a246, %v248
  %v250 = getelementptr i32, ptr %v245, i32 0
  %v251 = cmpxchg ptr %v250, i32 0, i32 %v249 monotonic monotonic
  %v252 = extractvalue {i32, i1} %v251, 1
  br i1 %v252, label %b253, label %stop
b253:
  %v254 = getelementptr i32, ptr %v245, i32 21
  store i32 0, ptr %v254
  %v255 = getelementptr i32, ptr %record, i32 1
  %v256 = load volatile i32, ptr %v255
  %v257 = add i32 %first_index, %v256
  %v258 = getelementptr i32, ptr %v245, i32 1
  store i32 %v257, ptr %v258
  %v259 = getelementptr i32, ptr %v245, i32 2
  store i32 %group_x, ptr %v259
  %v260 = getelementptr i32, ptr %v245, i32 3
  store i32 %group_y, ptr %v260
  %v261 = getelementptr i32, ptr %v245, i32 4
  store i32 %group_z, ptr %v261
  %v262 = getelementptr i32, ptr %record, i32 5
  %v263 = load volatile <16 x i32>, ptr %v262, align 4
  %v264 = getelementptr i32, ptr %v245, i32 5
  store <16 x i32> %v263, ptr %v264, align 4
  br label %stop
stop:
  ret i1 true
}

declare i64 @llvm.cttz.i64(i64, i1)
declare i32 @llvm.cttz.i32(i32, i1)
declare i32 @llvm.ctpop.i32(i32)
declare <16 x i32> @llvm.ctpop.v16i32(<16 x i32>)
declare {<16 x i32>, <16 x i1>} @llvm.sadd.with.overflow.v16i32(<16 x i32>, <16 x i32>)
!0 = !{!"branch_weights", i32 2000, i32 1}
!1 = !{!"branch_weights", i32 1, i32 2000}
