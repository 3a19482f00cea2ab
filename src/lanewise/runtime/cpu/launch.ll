; Runs one launch on the calling thread and, once it proves long enough, on the pool's workers too.
; It is LLVM IR because it must run without the GIL on a machine with no C compiler. Times are in nanoseconds.
;
; It is compiled together with posix.ll or windows.ll, which each define these:
;
;   system.prepare                 Makes the rest ready, also in a forked child.
;   system.lock, system.unlock     The pool's one lock.
;   system.wait, system.wake_all   Sleep without the lock until woken; wake every thread that sleeps so.
;   system.pause                   Lets other threads run, for a thread that has waited for the time given.
;   system.thread                  The calling thread's number, as Python's `threading` has it.
;   system.now                     A steady clock.
;   system.allocate, system.free   Memory in whole cache lines.
;
; And with x86.ll or arm.ll, which each define these:
;
;   processor.swap_float_mode      Sets how this thread rounds floats, and gives the mode that it had.
;   processor.standard_float_mode  The mode that rounds to the nearest, keeps subnormals and never traps.

%Launch = type {
  ptr,        ; 0 the kernel's `main`
  ptr,        ; 1 its arguments
  i64,        ; 2 workspace size
  i64,        ; 3 workgroups along x
  i64,        ; 4 along y
  i64,        ; 5 in all
  i64,        ; 6 the largest chunk
  i32,        ; 7 nonzero once the launch must end
  <8 x i64>,  ;   keeps the counter, which changes, on a cache line of its own
  i64,        ; 9 workgroups claimed
  <8 x i64>
}

%Thread = type {
  ptr,  ; 0 the launch
  ptr,  ; 1 the saved Python thread state, or null in a worker
  i64,  ; 2 when to call for workers
  i64,  ; 3 when to run signal handlers
  i1    ; 4 whether it holds the pool
}

; The pool.
@current = internal global ptr null   ; the launch that workers may join; under the lock
@generation = internal global i64 0   ; counts the launches offered to them; under the lock
@helping = internal global i64 0      ; workers inside a launch
@held = internal global i64 0         ; 1 while a launch has the pool; others run on their own thread
@started = internal global i64 0      ; workers that exist
@workers = internal global i64 0      ; workers wanted
@main_thread = internal global i64 0

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare i64 @PyThread_start_new_thread(ptr, ptr)
declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.umax.i64(i64, i64)

; Leaves the pool with no threads, which is also how a forked child finds it.
define void @empty_pool(i64 %workers, i64 %main_thread, i32 %clock) {
  call void @system.prepare(i32 %clock)
  store ptr null, ptr @current
  store i64 0, ptr @helping
  store i64 0, ptr @held
  store i64 0, ptr @started
  store i64 %workers, ptr @workers
  store i64 %main_thread, ptr @main_thread
  ret void
}

; Called with the GIL. `kernel` holds `main`, the workspace size, the largest chunk, and how long to work alone.
; Gives false for want of memory, and leaves a signal handler's exception set.
define zeroext i1 @launch(ptr %kernel, ptr %arguments, i64 %x, i64 %y, i64 %total) {
entry:
  %launch = alloca %Launch
  %thread = alloca %Thread
  %main = load ptr, ptr %kernel
  %size.at = getelementptr i64, ptr %kernel, i32 1
  %size = load i64, ptr %size.at
  %chunk.at = getelementptr i64, ptr %kernel, i32 2
  %chunk = load i64, ptr %chunk.at
  %l0 = insertvalue %Launch undef, ptr %main, 0
  %l1 = insertvalue %Launch %l0, ptr %arguments, 1
  %l2 = insertvalue %Launch %l1, i64 %size, 2
  %l3 = insertvalue %Launch %l2, i64 %x, 3
  %l4 = insertvalue %Launch %l3, i64 %y, 4
  %l5 = insertvalue %Launch %l4, i64 %total, 5
  %l6 = insertvalue %Launch %l5, i64 %chunk, 6
  %l7 = insertvalue %Launch %l6, i32 0, 7
  %l9 = insertvalue %Launch %l7, i64 0, 9
  store %Launch %l9, ptr %launch

  %now = call i64 @system.now()
  %patience.at = getelementptr i64, ptr %kernel, i32 3
  %patience = load i64, ptr %patience.at
  %recruit = add i64 %now, %patience
  ; Only the main thread runs signal handlers.
  %self = call i64 @system.thread()
  %main_thread = load i64, ptr @main_thread
  %is_main = icmp eq i64 %self, %main_thread
  %soon = add i64 %now, 50000000
  %listen = select i1 %is_main, i64 %soon, i64 -1
  %state = call ptr @PyEval_SaveThread()
  %t0 = insertvalue %Thread zeroinitializer, ptr %launch, 0
  %t1 = insertvalue %Thread %t0, ptr %state, 1
  %t2 = insertvalue %Thread %t1, i64 %recruit, 2
  %t3 = insertvalue %Thread %t2, i64 %listen, 3
  store %Thread %t3, ptr %thread

  %ran = call i1 @work(ptr %thread, i64 %now)
  %holds.at = getelementptr %Thread, ptr %thread, i32 0, i32 4
  %holds = load i1, ptr %holds.at
  br i1 %holds, label %dismiss, label %done
dismiss:
  call void @dismiss(ptr %thread)
  br label %done
done:
  call void @PyEval_RestoreThread(ptr %state)
  ret i1 %ran
}

; Claims chunks of workgroups until none is left. A chunk is sized to take some tens of microseconds.
define internal i1 @work(ptr %thread, i64 %begun) noinline {
entry:
  %launch = load ptr, ptr %thread
  %size.at = getelementptr %Launch, ptr %launch, i32 0, i32 2
  %total.at = getelementptr %Launch, ptr %launch, i32 0, i32 5
  %largest.at = getelementptr %Launch, ptr %launch, i32 0, i32 6
  %stop.at = getelementptr %Launch, ptr %launch, i32 0, i32 7
  %claimed.at = getelementptr %Launch, ptr %launch, i32 0, i32 9
  %size = load i64, ptr %size.at
  %total = load i64, ptr %total.at
  %largest = load i64, ptr %largest.at
  %workers = load i64, ptr @workers
  %threads = add i64 %workers, 1
  %shares = mul i64 %threads, 4
  %some = call i64 @llvm.umax.i64(i64 %size, i64 64)
  %workspace = call ptr @system.allocate(i64 %some)
  %failed = icmp eq ptr %workspace, null
  br i1 %failed, label %fail, label %begin
begin:
  ; The caller may flush subnormals, and a worker inherits the mode of whichever thread started it.
  %standard_mode = call i64 @processor.standard_float_mode()
  %own_mode = call i64 @processor.swap_float_mode(i64 %standard_mode)
  br label %claim
claim:
  %chunk = phi i64 [1, %begin], [%next_chunk, %resize]
  %before = phi i64 [%begun, %begin], [%now, %resize]
  %first = atomicrmw add ptr %claimed.at, i64 %chunk monotonic
  %any = icmp ult i64 %first, %total
  br i1 %any, label %run, label %done
run:
  %wanted_end = add i64 %first, %chunk
  %end = call i64 @llvm.umin.i64(i64 %wanted_end, i64 %total)
  %ended = call i1 @run(ptr %thread, ptr %workspace, i64 %first, i64 %end)
  br i1 %ended, label %stop, label %more
more:
  %left = sub i64 %total, %end
  %last = icmp eq i64 %left, 0
  br i1 %last, label %done, label %attend
attend:
  %now = call i64 @system.now()
  %stopped = call i1 @attend(ptr %thread, i64 %now)
  br i1 %stopped, label %done, label %resize
resize:
  %took = sub i64 %now, %before
  %quick = icmp ult i64 %took, 25000
  %slow = icmp ugt i64 %took, 200000
  %grown = shl i64 %chunk, 2
  %shrunk = lshr i64 %chunk, 2
  %kept = select i1 %slow, i64 %shrunk, i64 %chunk
  %timed = select i1 %quick, i64 %grown, i64 %kept
  ; Towards the end chunks shrink, so that the threads finish together.
  %share = udiv i64 %left, %shares
  %fair = call i64 @llvm.umin.i64(i64 %timed, i64 %share)
  %allowed = call i64 @llvm.umin.i64(i64 %fair, i64 %largest)
  %next_chunk = call i64 @llvm.umax.i64(i64 %allowed, i64 1)
  br label %claim
stop:
  store atomic i32 1, ptr %stop.at monotonic, align 4
  br label %done
done:
  call i64 @processor.swap_float_mode(i64 %own_mode)
  call void @system.free(ptr %workspace)
  ret i1 true
fail:
  ret i1 false
}

; Runs a range of workgroups, row by row. Gives true if the launch must end.
define internal i1 @run(ptr %thread, ptr %workspace, i64 %first, i64 %end) {
entry:
  %launch = load ptr, ptr %thread
  %arguments.at = getelementptr %Launch, ptr %launch, i32 0, i32 1
  %width.at = getelementptr %Launch, ptr %launch, i32 0, i32 3
  %height.at = getelementptr %Launch, ptr %launch, i32 0, i32 4
  %main = load ptr, ptr %launch
  %arguments = load ptr, ptr %arguments.at
  %width = load i64, ptr %width.at
  %height = load i64, ptr %height.at
  br label %row
row:
  %at = phi i64 [%first, %entry], [%next, %more]
  %x = urem i64 %at, %width
  %rows = udiv i64 %at, %width
  %y = urem i64 %rows, %height
  %z = udiv i64 %rows, %height
  %in_row = sub i64 %width, %x
  %in_range = sub i64 %end, %at
  %count = call i64 @llvm.umin.i64(i64 %in_row, i64 %in_range)
  %end_x = add i64 %x, %count
  %x32 = trunc i64 %x to i32
  %end_x32 = trunc i64 %end_x to i32
  %y32 = trunc i64 %y to i32
  %z32 = trunc i64 %z to i32
  %ended = call i1 %main(ptr %arguments, ptr %workspace, i32 %x32, i32 %end_x32, i32 %y32, i32 %z32,
                         ptr @poll, ptr %thread)
  br i1 %ended, label %done, label %more
more:
  %next = add i64 %at, %count
  %finished = icmp eq i64 %next, %end
  br i1 %finished, label %done, label %row
done:
  ret i1 %ended
}

define internal i1 @poll(ptr %thread) {
  %now = call i64 @system.now()
  %stopped = call i1 @attend(ptr %thread, i64 %now)
  ret i1 %stopped
}

; Does what has fallen due, and gives true if the launch must end.
define internal i1 @attend(ptr %thread, i64 %now) noinline {
entry:
  %launch = load ptr, ptr %thread
  %state.at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  %recruit.at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %listen.at = getelementptr %Thread, ptr %thread, i32 0, i32 3
  %stop.at = getelementptr %Launch, ptr %launch, i32 0, i32 7
  %recruit = load i64, ptr %recruit.at
  %long = icmp uge i64 %now, %recruit
  br i1 %long, label %call_workers, label %signals
call_workers:
  call void @recruit(ptr %thread)
  br label %signals
signals:
  %listen = load i64, ptr %listen.at
  %due = icmp uge i64 %now, %listen
  br i1 %due, label %handle, label %answer
handle:
  %state = load ptr, ptr %state.at
  call void @PyEval_RestoreThread(ptr %state)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  ; Seldom, since taking the GIL can mean waiting for another thread's time slice.
  %after = call i64 @system.now()
  %later = add i64 %after, 50000000
  store i64 %later, ptr %listen.at
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %interrupt, label %answer
interrupt:
  store i64 -1, ptr %listen.at
  store atomic i32 1, ptr %stop.at monotonic, align 4
  br label %answer
answer:
  %stop = load atomic i32, ptr %stop.at monotonic, align 4
  %stopped = icmp ne i32 %stop, 0
  ret i1 %stopped
}

; Offers the launch to the workers, if it has workgroups left and no other launch has them.
define internal void @recruit(ptr %thread) {
entry:
  %launch = load ptr, ptr %thread
  %total.at = getelementptr %Launch, ptr %launch, i32 0, i32 5
  %claimed.at = getelementptr %Launch, ptr %launch, i32 0, i32 9
  %total = load i64, ptr %total.at
  %claimed = load atomic i64, ptr %claimed.at monotonic, align 8
  %any = icmp ult i64 %claimed, %total
  br i1 %any, label %take, label %done
take:
  %was_held = atomicrmw xchg ptr @held, i64 1 acquire
  %got = icmp eq i64 %was_held, 0
  br i1 %got, label %offer, label %done
offer:
  %recruit.at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %holds.at = getelementptr %Thread, ptr %thread, i32 0, i32 4
  store i64 -1, ptr %recruit.at
  store i1 true, ptr %holds.at
  call void @system.lock()
  store ptr %launch, ptr @current
  %generation = load i64, ptr @generation
  %next_generation = add i64 %generation, 1
  store i64 %next_generation, ptr @generation
  call void @system.unlock()
  call void @system.wake_all()
  br label %count
count:
  %started = load i64, ptr @started
  %workers = load i64, ptr @workers
  %short = icmp ult i64 %started, %workers
  br i1 %short, label %start, label %done
start:
  ; A worker that the system refuses is done without.
  call i64 @PyThread_start_new_thread(ptr @worker, ptr null)
  %one_more = add i64 %started, 1
  store i64 %one_more, ptr @started
  br label %count
done:
  ret void
}

; Waits for the workers that joined, but not for those still waking, and gives the pool back.
define internal void @dismiss(ptr %thread) {
entry:
  call void @system.lock()
  store ptr null, ptr @current
  call void @system.unlock()
  %begun = call i64 @system.now()
  br label %look
look:
  %helping = load atomic i64, ptr @helping acquire, align 8
  %alone = icmp eq i64 %helping, 0
  br i1 %alone, label %done, label %wait
wait:
  %now = call i64 @system.now()
  call i1 @attend(ptr %thread, i64 %now)
  %waited = sub i64 %now, %begun
  call void @system.pause(i64 %waited)
  br label %look
done:
  store atomic i64 0, ptr @held release, align 8
  ret void
}

define internal void @worker(ptr %unused) {
entry:
  %thread = alloca %Thread
  store %Thread { ptr null, ptr null, i64 -1, i64 -1, i1 false }, ptr %thread
  call void @system.lock()
  br label %look
look:
  %seen = phi i64 [0, %entry], [%generation, %sleep], [%generation, %help]
  %generation = load i64, ptr @generation
  %launch = load ptr, ptr @current
  %new = icmp ne i64 %generation, %seen
  %open = icmp ne ptr %launch, null
  %wanted = and i1 %new, %open
  br i1 %wanted, label %help, label %sleep
sleep:
  call void @system.wait()
  br label %look
help:
  atomicrmw add ptr @helping, i64 1 monotonic
  call void @system.unlock()
  store ptr %launch, ptr %thread
  %now = call i64 @system.now()
  call i1 @work(ptr %thread, i64 %now)
  atomicrmw sub ptr @helping, i64 1 release
  call void @system.lock()
  br label %look
}
