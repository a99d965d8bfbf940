"""Times irnb beside IREE, PyTorch and torch.compile, checking every result.

    python benchmarks/programs.py [WORKLOAD ...] [--only irnb] [--seconds 3]

Each contender runs alone in a new process with empty caches, so that no idle thread pool spins beside another, and a
compiler that crashes takes only its own row with it. Memory is read from /proc, so this needs Linux.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from contenders import CONTENDERS
from workloads import WORKLOADS


class Measurement(NamedTuple):
    run: float  # the median, in seconds
    first_result: float  # from text, imports included
    peak_bytes: int  # of the process while it runs, beyond what it held once compiled


def _memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def _check(case, prepared, results):
    results = results if isinstance(results, tuple | list) else [results]
    written = [(prepared.inputs[position], expected) for position, expected in case.mutated.items()]
    for result, expected in [*zip(results, case.outputs, strict=True), *written]:
        if not np.allclose(prepared.to_numpy(result), expected, rtol=case.tolerance, atol=case.tolerance):
            raise ValueError("wrong result")


def measure(workload, contender, case, seconds):
    with tempfile.TemporaryDirectory() as caches:
        os.environ.update(IRNB_CACHE_DIR=f"{caches}/irnb", TORCHINDUCTOR_CACHE_DIR=f"{caches}/inductor")
        start = time.perf_counter()
        prepared = CONTENDERS[contender](WORKLOADS[workload], case)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        resident = _memory("VmRSS")
        first = prepared.call()
        first_result = time.perf_counter() - start
        times, end = [], time.perf_counter() + seconds
        while len(times) < 5 or time.perf_counter() < end:
            start = time.perf_counter()
            last = prepared.call()
            times.append(time.perf_counter() - start)
        peak_bytes = _memory("VmHWM") - resident
        for results in (first, last):
            _check(case, prepared, results)
    return Measurement(statistics.median(times), first_result, peak_bytes)


def compare(workload, contenders, seconds):
    print(f"\n{workload:30} {'run, ms':>10} {'x irnb':>8} {'first result, s':>16} {'peak, MB':>9}")
    case, runs = SimpleNamespace(**vars(WORKLOADS[workload].case())), {}
    for name in contenders:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                run, first_result, peak_bytes = process.submit(measure, workload, name, case, seconds).result()
            except Exception as error:
                if name == "irnb":
                    raise
                print(f"  {name:28} failed: {type(error).__name__}: {str(error).strip().splitlines()[0][:70]}")
                continue
        runs[name] = run
        ratio = run / runs.get("irnb", run)
        print(f"  {name:28} {run * 1e3:10.4g} {ratio:8.2f} {first_result:16.2f} {peak_bytes / 1e6:9.0f}", flush=True)
    if (own := runs.pop("irnb", None)) and runs:
        fastest = min(runs, key=runs.get)
        print(f"  irnb is {runs[fastest] / own:.2f}x as fast as the fastest peer, {fastest}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--only", default="", help="a regular expression for the contenders to run")
    parser.add_argument("--seconds", type=float, default=3, help="how long to call each contender for")
    options = parser.parse_args()
    for workload in options.workloads:
        compare(workload, [name for name in CONTENDERS if re.search(options.only, name)], options.seconds)


if __name__ == "__main__":
    main()
