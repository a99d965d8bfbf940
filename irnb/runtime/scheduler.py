"""The native half of the executor, written as kernels are. `threads.native()` compiles this file.

Threads that share a command meet in a pool, which is an array of words. Each is dealt a stretch of the tasks, the same
one in every run, so that its data stays in its own cache. One that finishes early helps the others. A stretch's tasks
are numbered by tickets that only ever go up, from one command to the next, so a thread that slept through a command
cannot claim a task of it: its compare-and-swap fails. A command that runs on one thread uses a pool of its own.
"""

# numba checks these functions, whose calls mean something else to mypy.
# mypy: ignore-errors

from irnb.codegen.library import buffer, i32, index, index_cast, kernel
from irnb.codegen.library.functions import routine
from irnb.codegen.library.guards import STOPPED, WATCH
from irnb.codegen.library.memory import pointer
from irnb.codegen.library.system import (
    address_of,
    atomic_add,
    atomic_load,
    atomic_release,
    atomic_replace,
    atomic_swap,
    call_address,
    call_c,
    nanoseconds,
    pause,
    stack_words,
)

# The words of a pool. Groups that are written at different times lie 128 bytes apart.
KERNEL, ARGUMENTS, THREADS, SHARERS, POOL_POLL = range(5)
DONE, FAULTED, STOPPING = 16, 17, 18
TAKEN, DEALT = 32, 33
# Then comes one record for each thread, the caller's first. A ticket less BASE is the number of its task.
RECORDS, RECORD_WORDS = 48, 32
NEXT, END, BASE, ASLEEP, ALARM = range(5)
FAULT_TASK, FAULT_CHECK, FAULT_VALUES = 16, 17, 18  # the words of `library.guards` follow the values

# A program starts with these words, and each command with those. Each argument is a slot, or -1, and a number.
# WORK is how many nanoseconds the command last took in all, or 0 if it must stay on one thread.
POOL, ARRAY_TYPE, PROGRAM_POLL, PROGRAM_ENTER, PROGRAM_WORDS = range(5)
CODE, TASKS, WORK, ARGUMENT_COUNT, COMMAND_WORDS = range(5)
WORK_FOR_A_THREAD = 2_000  # several times what it takes to bring in one that is awake

# A thread's watch: the address of `poll`, the pool that it works for, when it last read the clock, when to look for
# signals next, its Python thread state, and the object `enter_python`.
POLL, OWN_POOL, NOW, DEADLINE, PYTHON, ENTER = range(6)

# What `run` returns. With FAULT, the first four arguments of the workspace hold the command, the check and two values.
FINISHED, FAULT, INTERRUPTED, NOT_AN_ARRAY = range(4)

TUPLE_ITEMS = tuple.__basicsize__
ARRAY_DATA = object.__basicsize__  # The data pointer is the first field of an ndarray, as NumPy's ABI fixes.
MILLISECOND = 1_000_000
NEVER = 1 << 62


@kernel
def copy(args, first, last, scratch, fault):
    """Arguments: target, source, bytes in all, bytes in a task."""
    start = first * args[3]
    call_c("memmove", args[0] + start, args[1] + start, min(args[2], last * args[3]) - start)
    return 0


@routine
def interrupted(watch_address: int) -> int:
    """Says whether a signal's handler, or another thread, has raised an exception here. It stays set."""
    watch = pointer(watch_address, index)
    call_c("PyEval_RestoreThread", watch[PYTHON])
    raised = index_cast(index_cast(call_c("PyErr_CheckSignals"), i32), index)
    if raised == 0:
        nothing = call_c("PyObject_CallNoArgs", watch[ENTER])
        call_c("Py_DecRef", nothing)
        raised = 0 if nothing else 1
    watch[PYTHON] = call_c("PyEval_SaveThread")
    watch[DEADLINE] = nanoseconds() + 200 * MILLISECOND
    return raised


@routine
def poll(watch_address: int) -> int:
    """Says whether the command must stop. Only the calling thread sees signals, so it tells the others."""
    watch = pointer(watch_address, index)
    pool = pointer(watch[OWN_POOL], index)
    if atomic_load(pool, STOPPING) == 0 and nanoseconds() > watch[DEADLINE] and interrupted(watch_address):
        atomic_release(pool, STOPPING, 1)
    return atomic_load(pool, STOPPING)


@routine
def cancel(pool_address: int, first_record: int) -> int:
    """Takes the tasks that nobody has claimed, from one stretch on, and counts them."""
    pool = pointer(pool_address, index)
    count = 0
    for record in range(first_record, RECORDS + pool[SHARERS] * RECORD_WORDS, RECORD_WORDS):
        end = atomic_load(pool, record + END)
        count += end - atomic_swap(pool, record + NEXT, end)
    return count


@routine
def work(pool_address: int, thread: int, scratch: int, watch_address: int) -> int:
    """Claims and runs chunks of tasks, its own first, until none is left. Gives their number."""
    pool = pointer(pool_address, index)
    watch = pointer(watch_address, index)
    own = RECORDS + thread * RECORD_WORDS
    watch[OWN_POOL] = pool_address
    pool[own + FAULT_VALUES + WATCH] = watch_address
    sharers = pool[SHARERS]
    limit = 16
    done = 0
    turn = 0
    while turn < sharers:
        record = RECORDS + (thread + turn) % sharers * RECORD_WORDS
        ticket = atomic_load(pool, record + NEXT)
        left = atomic_load(pool, record + END) - ticket
        if left <= 0:
            turn += 1
            continue
        # Chunks shrink toward the end, so that threads finish together.
        count = min(limit, left if sharers == 1 else (left + 1) // 2)
        if not atomic_replace(pool, record + NEXT, ticket, ticket + count):
            continue
        first = ticket - pool[record + BASE]
        watch[POLL] = pool[POOL_POLL]
        fault = pool_address + 8 * (own + FAULT_VALUES)
        check = call_address(pool[KERNEL], pool[ARGUMENTS], first, first + count, scratch, fault)
        done += count
        if check != 0 and check != STOPPED:
            # Every lower task will still run, so the lowest fault is among those recorded.
            pool[own + FAULT_TASK] = first
            pool[own + FAULT_CHECK] = check
            pool[FAULTED] = 1
            done += cancel(pool_address, record)

        # Chunks grow to a few milliseconds at most, so that signals are seen.
        now = nanoseconds()
        if count == limit and now - watch[NOW] < MILLISECOND:
            limit *= 4
        watch[NOW] = now
        if check == STOPPED or (now > watch[DEADLINE] and poll(watch_address)):
            done += cancel(pool_address, RECORDS)
    if done:
        atomic_add(pool, DONE, done)
    return done


@routine
def wait(spins: int) -> int:
    """One turn of a spin loop. Now and then it offers the core to whoever else is ready to run."""
    pause()
    if spins % 256 == 255:
        call_c("sched_yield")
    return spins + 1


@routine
def serve(pool_address: int, thread: int, scratch: int) -> int:
    """A worker's whole life. After a millisecond without work it sleeps on its alarm, a lock that it holds."""
    pool = pointer(pool_address, index)
    record = RECORDS + thread * RECORD_WORDS
    watch = stack_words(6)
    watch[DEADLINE] = NEVER
    while True:
        watch[NOW] = nanoseconds()
        spins = 0
        while atomic_load(pool, record + NEXT) >= atomic_load(pool, record + END):
            spins = wait(spins)
            if spins % 256 == 0 and nanoseconds() - watch[NOW] > MILLISECOND:
                # Whoever clears ASLEEP decides: a caller that does will release the alarm exactly once.
                atomic_swap(pool, record + ASLEEP, 1)
                idle = atomic_load(pool, record + NEXT) >= atomic_load(pool, record + END)
                if idle or not atomic_replace(pool, record + ASLEEP, 1, 0):
                    call_c("PyThread_acquire_lock", pool[record + ALARM], 1)
                watch[NOW] = nanoseconds()
        work(pool_address, thread, scratch, address_of(watch))


@routine
def deal(pool_address: int, tasks: int, sharers: int) -> int:
    """The last stretch comes first, so that a thread that faults can cancel all that follow."""
    pool = pointer(pool_address, index)
    pool[SHARERS] = sharers
    pool[DEALT] += tasks
    end = tasks
    for thread in range(sharers - 1, -1, -1):
        record = RECORDS + thread * RECORD_WORDS
        start = (tasks * thread + sharers - 1) // sharers
        pool[record + BASE] = pool[record + END] - start
        atomic_swap(pool, record + END, pool[record + BASE] + end)
        if atomic_load(pool, record + ASLEEP) and atomic_replace(pool, record + ASLEEP, 1, 0):
            call_c("PyThread_release_lock", pool[record + ALARM])
        end = start
    return 0


@routine
def share(pool_address: int, command_address: int, sharers: int, arguments: int, scratch: int, watch: int) -> int:
    """Runs one command on a pool. Whatever happens, no thread is still in its kernel afterwards."""
    pool = pointer(pool_address, index)
    command = pointer(command_address, index)
    pool[KERNEL] = command[CODE]
    pool[ARGUMENTS] = arguments
    pool[POOL_POLL] = pointer(watch, index)[POLL]
    deal(pool_address, command[TASKS], sharers)

    start = nanoseconds() if command[WORK] else 0
    done = work(pool_address, 0, scratch, watch)
    if command[WORK] and done:
        sixteenths = min(16 * command[TASKS] // done, 1 << 14)
        command[WORK] = max((pointer(watch, index)[NOW] - start) * sixteenths // 16, 1)
    spins = 0
    while atomic_load(pool, DONE) != pool[DEALT]:
        spins = wait(spins)
        if spins % 256 == 0:
            poll(watch)
    status = FINISHED if pool[STOPPING] == 0 else INTERRUPTED
    pool[STOPPING] = 0
    if pool[FAULTED] == 0:
        return status

    pool[FAULTED] = 0
    report = pointer(arguments, index)
    lowest = NEVER
    for record in range(RECORDS, RECORDS + pool[THREADS] * RECORD_WORDS, RECORD_WORDS):
        if pool[record + FAULT_CHECK] != 0 and pool[record + FAULT_TASK] < lowest:
            lowest = pool[record + FAULT_TASK]
            report[1] = pool[record + FAULT_CHECK]
            report[2] = pool[record + FAULT_VALUES]
            report[3] = pool[record + FAULT_VALUES + 1]
        pool[record + FAULT_CHECK] = 0
        pool[record + FAULT_VALUES] = 0
        pool[record + FAULT_VALUES + 1] = 0
    return max(status, FAULT)


@routine
def run(program_address: int, arrays: int, workspace: int) -> int:
    """Runs a program on a tuple of arrays. Called with the GIL, which it gives up meanwhile.

    A workspace starts with the addresses of its own pool, its scratch and its room for arguments.
    """
    program = pointer(program_address, index)
    items = pointer(arrays + TUPLE_ITEMS, index)
    for slot in range(call_c("PyTuple_Size", arrays)):
        if index_cast(call_c("PyObject_IsInstance", items[slot], program[ARRAY_TYPE]), i32) != i32(1):
            return NOT_AN_ARRAY

    own = pointer(workspace, index)
    arguments = buffer(own, 2, index)
    pool = buffer(program, POOL, index)
    watch = stack_words(6)
    watch[POLL] = program[PROGRAM_POLL]
    watch[ENTER] = program[PROGRAM_ENTER]
    watch[NOW] = nanoseconds()
    watch[DEADLINE] = watch[NOW] + 200 * MILLISECOND
    watch[PYTHON] = call_c("PyEval_SaveThread")

    status = FINISHED
    command = 0
    at = PROGRAM_WORDS
    while status == FINISHED and program[at + CODE] != 0:
        count = program[at + ARGUMENT_COUNT]
        for i in range(count):
            slot = program[at + COMMAND_WORDS + 2 * i]
            base = 0 if slot < 0 else pointer(items[slot] + ARRAY_DATA, index)[0]
            arguments[i] = base + program[at + COMMAND_WORDS + 2 * i + 1]
        sharers = min(min(pool[THREADS], program[at + TASKS]), program[at + WORK] // WORK_FOR_A_THREAD)
        shared = sharers > 1 and atomic_replace(pool, TAKEN, 0, 1)
        meeting = program[POOL] if shared else own[0]
        status = share(meeting, program_address + 8 * at, sharers if shared else 1, own[2], own[1], address_of(watch))
        if shared:
            atomic_release(pool, TAKEN, 0)
        arguments[0] = command
        command += 1
        at += COMMAND_WORDS + 2 * count

    call_c("PyEval_RestoreThread", watch[PYTHON])
    return status


@routine
def run_from_python(module: int, objects: int, count: int) -> int:
    """`run` as a built-in function, which Python calls in a fraction of the time that ctypes takes."""
    given = pointer(objects, index)
    status = run(call_c("PyLong_AsVoidPtr", given[0]), given[1], call_c("PyLong_AsVoidPtr", given[2]))
    return 0 if status == INTERRUPTED else call_c("PyLong_FromLong", status)  # null passes the exception on
