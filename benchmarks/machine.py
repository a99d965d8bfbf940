"""Measures the machine's limits, with two loops in LLVM IR: f32 multiply-adds in registers, and reads."""

import ctypes
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

import numpy as np
from cases import CACHE

_CHAINS = 12  # independent sums: enough to hide the latency, and few enough for 16 registers
_FOOTPRINTS = [1 << 16, 1 << 20, 1 << 24, 1 << 29]


class Limits(NamedTuple):
    flops: float  # a second
    bandwidths: list[float]  # for each footprint

    def share(self, case, seconds):
        """The greater of a run's shares of the two limits, and which it is."""
        bandwidth = self.bandwidths[min(np.searchsorted(_FOOTPRINTS, case.bytes), len(_FOOTPRINTS) - 1)]
        return max((case.flops / seconds / self.flops, "FLOP/s"), (case.bytes / seconds / bandwidth, "B/s"))

    def __str__(self):
        reads = (f"{rate / 1e9:.0f} over {size >> 10:,} KiB" for size, rate in zip(_FOOTPRINTS, self[1], strict=True))
        return f"{self.flops / 1e9:.0f} GFLOP/s in f32; reads, in GB/s: {', '.join(reads)}"


def limits(threads):
    """The best rates that any run has seen, since noise only lowers them."""
    record, rates = CACHE / f"limits-{threads}.json", _measure(threads)
    if record.exists():
        rates = list(map(max, rates, json.loads(record.read_text())))
    record.write_text(json.dumps(rates))
    return Limits(rates[0], rates[1:])


def _loop(name, vector, step):
    """A function of (data, trips, mask). Its sums start from, and end in, the data, so that none can be folded."""
    chains = range(_CHAINS)
    lines = [f"define void @{name}(ptr %data, i64 %trips, i64 %mask) {{", "entry:"]
    for c in chains:
        lines += [f"%home{c} = getelementptr {vector}, ptr %data, i64 {c}", f"%start{c} = load {vector}, ptr %home{c}"]
    lines += ["br label %loop", "loop:", "%i = phi i64 [0, %entry], [%next, %loop]"]
    lines += [f"%sum{c} = phi {vector} [%start{c}, %entry], [%new{c}, %loop]" for c in chains]
    lines += ["%row = and i64 %i, %mask", *(step.replace("#", str(c)) for c in chains)]
    lines += ["%next = add i64 %i, 1", "%more = icmp ult i64 %next, %trips", "br i1 %more, label %loop, label %end"]
    return "\n".join([*lines, "end:", *(f"store {vector} %new{c}, ptr %home{c}" for c in chains), "ret void", "}"])


def _measure(threads):
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    vector, row = f"<{lanes} x float>", 4 * lanes * _CHAINS
    multiply = f"%p# = fmul contract {vector} %start0, %sum#\n%new# = fadd contract {vector} %p#, %start0"
    read = f"""%at# = getelementptr [{_CHAINS} x {vector}], ptr %data, i64 %row, i64 #
        %x# = load {vector}, ptr %at#
        %new# = fadd {vector} %sum#, %x#"""
    module = llvm.parse_assembly(_loop("multiply", vector, multiply) + "\n" + _loop("read", vector, read))
    target = llvm.Target.from_default_triple().create_target_machine(llvm.get_host_cpu_name(), features.flatten())
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)

    def trips_a_second(name, rows, trips):
        function, barrier = prototype(engine.get_function_address(name)), threading.Barrier(threads)

        def spans(_):
            data = np.empty(rows * row + 64, np.uint8)
            data[:] = 0  # untouched pages would all be one
            times = []
            for _ in range(5):
                barrier.wait()
                start = perf_counter()
                function(data.ctypes.data + -data.ctypes.data % 64, trips, rows - 1)
                times.append((start, perf_counter()))
            return times

        with ThreadPoolExecutor(threads) as pool:
            times = np.array(list(pool.map(spans, range(threads))))
        return threads * trips / (times[..., 1].max(0) - times[..., 0].min(0)).min()

    rates = [2 * lanes * _CHAINS * trips_a_second("multiply", 1, 1 << 20)]
    for footprint in _FOOTPRINTS:
        rows = 1 << (footprint // threads // row).bit_length() - 1
        rates.append(row * trips_a_second("read", rows, max(rows, (1 << (30 if footprint < 1 << 24 else 28)) // row)))
    return rates
