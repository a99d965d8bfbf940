"""The native half of the executor, written as kernels are. `threads.native()` compiles this file.

Threads that share a command meet in a pool, which is an array of words. Tasks are numbered by tickets that only ever
go up, from one command to the next, so a thread that slept through a command cannot claim a task of it: its
compare-and-swap fails. A command that runs on one thread uses a pool of its own.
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
NEXT, END, BASE, KERNEL, ARGUMENTS, THREADS, POOL_POLL = range(7)
DONE, FAULTED, STOPPING = 16, 17, 18
TAKEN = 32
# Then comes one record for each thread, the caller's first.
RECORDS, RECORD_WORDS = 48, 8
ASLEEP, ALARM, FAULT_TASK, FAULT_CHECK, FAULT_VALUES = range(5)  # the words of `library.guards` follow the values

# A program starts with these words, and each command with those. Each argument is a slot, or -1, and a number.
POOL, ARRAY_TYPE, PROGRAM_POLL, PROGRAM_WORDS = range(4)
COMMAND_WORDS = 4  # kernel, tasks, parallel, argument count

# A thread's watch: the address of `poll`, the pool that it works for, when it last read the clock, when to look for
# signals next, and its Python thread state.
POLL, OWN_POOL, NOW, DEADLINE, PYTHON = range(5)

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
    """Runs Python's signal handlers, and says whether one raised. The exception stays set."""
    watch = pointer(watch_address, index)
    call_c("PyEval_RestoreThread", watch[PYTHON])
    raised = index_cast(index_cast(call_c("PyErr_CheckSignals"), i32), index)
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
def cancel(pool_address: int) -> int:
    """Counts the tasks that nobody has claimed as done."""
    pool = pointer(pool_address, index)
    end = atomic_load(pool, END)
    return atomic_add(pool, DONE, end - atomic_swap(pool, NEXT, end))


@routine
def work(pool_address: int, thread: int, scratch: int, watch_address: int) -> int:
    """Claims and runs chunks of tasks until none is left."""
    pool = pointer(pool_address, index)
    watch = pointer(watch_address, index)
    record = RECORDS + thread * RECORD_WORDS
    watch[OWN_POOL] = pool_address
    pool[record + FAULT_VALUES + WATCH] = watch_address
    limit = 16
    while True:
        ticket = atomic_load(pool, NEXT)
        left = atomic_load(pool, END) - ticket
        if left <= 0:
            return FINISHED
        # Chunks shrink toward the end, so that threads finish together.
        count = min(limit, left if pool[THREADS] == 1 else max(1, left // (2 * pool[THREADS])))
        if not atomic_replace(pool, NEXT, ticket, ticket + count):
            continue
        first = ticket - pool[BASE]
        watch[POLL] = pool[POOL_POLL]
        fault = pool_address + 8 * (record + FAULT_VALUES)
        check = call_address(pool[KERNEL], pool[ARGUMENTS], first, first + count, scratch, fault)
        if check == STOPPED:
            cancel(pool_address)
        elif check != 0:
            # Every lower task has been claimed and will finish, so the lowest fault is among those recorded.
            pool[record + FAULT_TASK] = first
            pool[record + FAULT_CHECK] = check
            pool[FAULTED] = 1
            cancel(pool_address)
        atomic_add(pool, DONE, count)

        # Chunks grow to a few milliseconds at most, so that signals are seen.
        now = nanoseconds()
        if count == limit and now - watch[NOW] < MILLISECOND:
            limit *= 4
        watch[NOW] = now
        if now > watch[DEADLINE] and poll(watch_address):
            cancel(pool_address)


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
    watch = stack_words(5)
    watch[DEADLINE] = NEVER
    while True:
        watch[NOW] = nanoseconds()
        spins = 0
        while atomic_load(pool, NEXT) >= atomic_load(pool, END):
            spins = wait(spins)
            if spins % 256 == 0 and nanoseconds() - watch[NOW] > MILLISECOND:
                # Whoever clears ASLEEP decides: a caller that does will release the alarm exactly once.
                atomic_swap(pool, record + ASLEEP, 1)
                idle = atomic_load(pool, NEXT) >= atomic_load(pool, END)
                if idle or not atomic_replace(pool, record + ASLEEP, 1, 0):
                    call_c("PyThread_acquire_lock", pool[record + ALARM], 1)
                watch[NOW] = nanoseconds()
        work(pool_address, thread, scratch, address_of(watch))


@routine
def share(pool_address: int, function: int, tasks: int, arguments: int, scratch: int, watch: int) -> int:
    """Runs one command on a pool. Whatever happens, no thread is still in its kernel afterwards."""
    pool = pointer(pool_address, index)
    threads = pool[THREADS]
    end = pool[END] + tasks
    pool[BASE] = pool[END]
    pool[KERNEL] = function
    pool[ARGUMENTS] = arguments
    pool[POOL_POLL] = pointer(watch, index)[POLL]
    atomic_swap(pool, END, end)
    for record in range(RECORDS + RECORD_WORDS, RECORDS + min(threads, tasks) * RECORD_WORDS, RECORD_WORDS):
        if atomic_load(pool, record + ASLEEP) and atomic_replace(pool, record + ASLEEP, 1, 0):
            call_c("PyThread_release_lock", pool[record + ALARM])

    work(pool_address, 0, scratch, watch)
    spins = 0
    while atomic_load(pool, DONE) != end:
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
    watch = stack_words(5)
    watch[POLL] = program[PROGRAM_POLL]
    watch[NOW] = nanoseconds()
    watch[DEADLINE] = watch[NOW] + 200 * MILLISECOND
    watch[PYTHON] = call_c("PyEval_SaveThread")

    status = FINISHED
    command = 0
    at = PROGRAM_WORDS
    while status == FINISHED and program[at] != 0:
        count = program[at + 3]
        for i in range(count):
            slot = program[at + COMMAND_WORDS + 2 * i]
            base = 0 if slot < 0 else pointer(items[slot] + ARRAY_DATA, index)[0]
            arguments[i] = base + program[at + COMMAND_WORDS + 2 * i + 1]
        shared = program[at + 2] != 0 and atomic_replace(pool, TAKEN, 0, 1)
        status = share(
            program[POOL] if shared else own[0], program[at], program[at + 1], own[2], own[1], address_of(watch)
        )
        if shared:
            atomic_release(pool, TAKEN, 0)
        arguments[0] = command
        command += 1
        at += COMMAND_WORDS + 2 * count

    call_c("PyEval_RestoreThread", watch[PYTHON])
    return status
