import ctypes
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from irnb.codegen.cache import load_kernel
from irnb.runtime.executor import Address, Commands, Fault
from tests.codegen.library.harness import source

# Passes each sum through scratch, so that threads which shared it would lose some.
ADD = source("""
x = buffer(args, 0, index)
mine = local(scratch, (4 << 20) - 8, index)
for task in range(first, last):
    mine[0] = x[task]
    x[task] = args[1]
    x[task] += mine[0]
""")
CHECK = source("""
x = buffer(args, 0, index)
for task in range(first, last):
    if violated(x[task] >= 0, fault, x[task], task):
        return 3
""")
# Takes about args[1] * 10 ns a task, then records which thread's scratch it had.
SLOW = source("""
from_seed = sitofp(args[1], f64)
for task in range(first, last):
    for i in range(args[1]):
        from_seed = sqrt(from_seed + f64(2.0))
    mine = local(scratch, 0, f64)
    mine[1] = from_seed
    if mine[0] == f64(0.0):
        mine[0] = sitofp(task + 1, f64)
    buffer(args, 0, f64)[task % 64] = mine[0]
""")


def recorded(text, tasks, *arguments, parallel=True):
    commands = Commands()
    commands.dispatch(load_kernel(text), tasks, parallel, arguments)
    return commands


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("tasks", [0, 1, 2, 17, 100_003])
def test_each_task_runs_once(tasks, parallel):
    commands = recorded(ADD, tasks, Address(1, 8), 5, parallel=parallel)
    commands.dispatch(load_kernel(ADD), tasks, parallel, [Address(1, 8), 2**64 - 2])
    for _ in range(3):
        x = np.arange(tasks + 2)
        assert commands.run([np.empty(0), x]) is None
        np.testing.assert_array_equal(x - np.arange(tasks + 2), [0, *[3] * tasks, 0])


@pytest.mark.parametrize("size", [0, 5, 3_000_001])
def test_copy(size):
    data = np.random.default_rng(0).integers(0, 256, size + 9, np.uint8)
    out, expected = np.zeros_like(data), np.zeros_like(data)
    commands = Commands()
    commands.copy(Address(0, 1), Address(1, 2), size)
    commands.copy(Address(0, 4), Address(0, 1), size)
    commands.run([out, data])
    expected[1 : 1 + size] = expected[4 : 4 + size] = data[2 : 2 + size]
    np.testing.assert_array_equal(out, expected)


def test_the_lowest_fault_of_the_first_faulting_command_stops_the_run():
    commands = recorded(ADD, 1, Address(1), 1)
    commands.dispatch(load_kernel(CHECK), 5000, True, [Address(0)])
    commands.dispatch(load_kernel(ADD), 1, False, [Address(1), 10])
    for lowest in range(0, 5000, 7):
        x, count = np.zeros(5000, np.int64), np.zeros(1, np.int64)
        x[lowest:] = -1 - np.arange(5000 - lowest)
        assert commands.run([x, count]) == Fault(1, 3, -1, lowest)
        assert count[0] == 1
    assert commands.run([abs(x), count]) is None


def test_callers_may_run_at_once():
    commands = recorded(ADD, 3000, Address(0), 1)

    def count(_):
        x = np.zeros(3000, np.int64)
        for _ in range(1000):
            commands.run([x])
        return set(x.tolist())

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count, range(4))) == [{1000}] * 4


def test_another_thread_can_stop_a_run():
    commands, started = recorded(SLOW, 10**12, Address(0), 100), threading.Event()

    def stop(thread):
        started.wait()
        time.sleep(0.05)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(InterruptedError))

    threading.Thread(target=stop, args=[threading.get_ident()]).start()
    with pytest.raises(InterruptedError):
        started.set(), commands.run([np.zeros(64)])


def test_wrong_arrays_are_refused():
    commands = recorded(ADD, 1, Address(1), 1)
    with pytest.raises(ValueError, match="use 2 arrays"):
        commands.run([np.zeros(1)])
    with pytest.raises(TypeError, match="NumPy array"):
        commands.run([np.zeros(1), [0]])


def in_a_process(script):
    prelude = "import os, signal, threading, time\nfrom tests.runtime.test_executor import *\nx = np.zeros(64)\n"
    environment = os.environ | {"IRNB_NUM_THREADS": "3"}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", prelude + script]
    return subprocess.check_output(
        command, env=environment, text=True, timeout=120, cwd=Path(__file__).parents[2]
    ).split()


def test_workers_start_when_needed_wake_from_sleep_and_return_after_a_fork():
    script = """
recorded(SLOW, 64, Address(0), 1, parallel=False).run([x])
print(threading.active_count())
commands = recorded(SLOW, 64, Address(0), 300_000)
recorded(ADD, 2, Address(0), 0).run([x])
time.sleep(0.1)
commands.run([x])
print(threading.active_count(), len(set(x)) > 1, flush=True)
if os.fork() == 0:
    x[:] = 0
    commands.run([x])
    print(threading.active_count(), len(set(x)) > 1 and x.all())
else:
    print(os.wait()[1])
    commands.run([x])
"""
    assert in_a_process(script) == ["1", "3", "True", "3", "True", "0"]


def test_ctrl_c_ends_a_run_that_would_take_days_and_leaves_nothing_running():
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
for parallel in (False, True):
    commands = recorded(SLOW, 10**12, Address(0), 100, parallel=parallel)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        commands.run([x])
    except KeyboardInterrupt:
        x[:] = 0
        time.sleep(0.05)
        print(x.any())
print(recorded(SLOW, 64, Address(0), 1).run([x]), x.all())
"""
    assert in_a_process(script) == ["False", "False", "None", "True"]


def test_a_program_is_called_and_another_compiled_after_a_fork():
    script = """
import irnb
def made(op):
    t = "tensor<?xf64>"
    return irnb.compile(irnb.parse(f"func.func @f(%a: {t}) -> {t} {{ %b = math.{op} %a : {t} return %b : {t} }}"))
exp, x = made("exp"), np.zeros(1 << 20)
def check():
    print(all((exp(x) == 1).all() for _ in range(3)), (made("cos")(x) == 1).all(), flush=True)
exp(x), exp(x)
if os.fork() == 0:
    check()
else:
    print(os.wait()[1])
    check()
"""
    assert in_a_process(script) == ["True", "True", "0", "True", "True"]
