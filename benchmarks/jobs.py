"""What workers do. Each imports only the contender that it measures."""

import ctypes
import gc
import hashlib
import os
import re
import statistics
import sys
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import contenders

_prepared, _variables = {}, {}
_LONG_CALL = 0.25  # seconds, beside which warming up does not matter


def _check(case, prepared, results):
    case.check(results, prepared.inputs, prepared.to_numpy)


def prepare(key, make, case, compiles_in_first_call):
    prepared = make(case)
    if compiles_in_first_call:
        _check(case, prepared, prepared.call())
    _prepared[key] = case, prepared


def trial(key):
    """One checked call. Gives the seconds of CPU time that it took."""
    case, prepared = _prepared[key]
    start = process_time()
    results = prepared.call()
    seconds = process_time() - start
    _check(case, prepared, results)
    return seconds


def turn(key, seconds):
    """The median time of the calls that fit in `seconds`, after one that wakes the threads and fills the caches."""
    call, times = _prepared[key][1].call, []
    end = perf_counter() + seconds
    while len(times) < 2 or perf_counter() < end:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
        if times[0] > _LONG_CALL:
            return times[0]
    return statistics.median(times[1:])


def forget():
    _prepared.clear()
    gc.collect()
    gc.freeze()  # or each collection would walk all of PyTorch


def _memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def peak_memory(make, case):
    """The most bytes that are resident in three calls: beyond what was before them, and in all."""
    prepared = make(case)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the calls would reuse, unseen, what loading has freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _memory("VmRSS")
    prepared.call()
    prepared.call()
    results = prepared.call()
    peak = _memory("VmHWM")
    _check(case, prepared, results)
    return peak - before, peak


def start_irnb():
    """Seconds for the imports, and for what `%load_ext irnb` does in the background."""
    start = perf_counter()
    import irnb.api  # noqa: F401
    from irnb.runtime.executor import warm_up

    warm_up()
    return perf_counter() - start


def start_iree():
    start = perf_counter()
    import iree.runtime  # noqa: F401

    return perf_counter() - start


def first_result(make, case):
    """Seconds from the file of text to a result. The file is in the system's cache, as one just saved would be."""
    _ = case.arrays
    for path in {case.mlir, case.iree_mlir}:
        with path.open("rb") as file:
            hashlib.file_digest(file, "sha1")
    start = perf_counter()
    prepared = make(case)
    results = prepared.call()
    seconds = perf_counter() - start
    _check(case, prepared, results)
    return seconds


def compiled_by_iree(case, binary, limit):
    contenders.iree_compile(case, "default", binary, limit)
    return contenders.iree(case, binary)


def has_numba():
    return "numba" in sys.modules


def first_result_of_irnb(case):
    """Seconds, how many kernels were compiled, and whether this process has imported numba."""
    kernels = Path(os.environ["IRNB_CACHE_DIR"])
    before = set(kernels.glob("*.bin"))
    seconds = first_result(partial(contenders.irnb, variables=_variables), case)
    return seconds, len(set(kernels.glob("*.bin")) - before), has_numba()


def load_extension():
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    start = perf_counter()
    shell.run_line_magic("load_ext", "irnb")
    return perf_counter() - start


def lowering(case):
    """Seconds to lower as `irnb.compile` does, and with the snapshots that `irnb.lower` keeps."""
    import irnb
    from irnb.passes import lowered

    module, times = irnb.load(case.mlir), []
    for lower in (lowered, lambda module: list(irnb.lower(module))):
        start = perf_counter()
        lower(module)
        times.append(perf_counter() - start)
    return times
