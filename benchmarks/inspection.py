"""What `irnb.inspect` costs beside a plain run, and the memory that it takes on a large f16 decoder block.

    python benchmarks/inspection.py [WORKLOAD ...]     # "decoder" is the large block

"First" is from a parsed module to a result, with kernels in the disk cache. "Again" is a later call. Each is the best
of several, taken in turns. The decoder block runs in a process of its own, whose peak resident size is reported.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from cases import CACHE
from tables import Table, duration, ratio

import irnb

DECODER = (1, 128, 1024, 1024)


def best(count, *calls):
    times = [[] for _ in calls]
    for _ in range(count):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def compared(plain, inspected):
    return duration(plain), duration(inspected), ratio(inspected / plain)


def measure(case):
    module, arguments, parameters = irnb.load(case.mlir), case.arguments, case.parameters or None
    program = irnb.compile(module, parameters)[case.entry]
    run = irnb.inspect(module, *arguments, entry=case.entry, parameters=parameters)
    case.check(run.results)
    if run.findings:
        raise SystemExit(f"a false alarm on {case.name}: {run.findings[0]}")
    first = best(
        2,
        lambda: irnb.compile(module, parameters)[case.entry](*arguments),
        lambda: irnb.inspect(module.clone(), *arguments, entry=case.entry, parameters=parameters),
    )
    return *compared(*first), *compared(*best(12, lambda: program(*arguments), lambda: run.again(*arguments)))


def export_decoder(path):
    import models
    import torch

    block = models.vae_block(torch.float16)[0].eval()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(str(irnb.from_torch(block, torch.empty(DECODER, dtype=torch.float16))))


def inspect_decoder(path):
    """Healthy, then with an overflow in the last element that the last dispatch computes, which is the worst place."""
    module, x = irnb.load(path), np.empty(DECODER, np.float16)
    x[...] = np.random.default_rng(0).standard_normal(DECODER[2:], np.float32)

    def report(name):
        start = time.perf_counter()
        run = irnb.inspect(module, x)
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
        found = run.first_nonfinite.message if run.first_nonfinite else "nothing found"
        print(f"  {name}: {duration(seconds)}, peak {gigabytes:.2f} GB, {found}", flush=True)

    report("first")
    report("again")
    join = [op for op in module.walk() if op.name == "torch.aten.add.Tensor"][-1]
    join.set_operands([join.operands[1], join.operands[0], constant(join, 2)])
    x[0, -1, -1, -1] = 60_000
    report("with an overflow")
    program = irnb.compile(module)
    print(f"  a plain run: {duration(best(2, lambda: program(x))[0])}")


def constant(user, number):
    """A copy of the constant that scales an addition's second operand, with another value."""
    copy = user.operands[2].op.clone()
    copy.attributes["value"], copy.result.name = number, None
    return user.block.insert(copy, user).result


def main(names):
    if names[:1] == ["--decoder"]:
        inspect_decoder(Path(names[1]))
        return
    import workloads

    names = names or [*workloads.PROGRAMS, "decoder"]
    if "decoder" in names:  # first, since a child starts with its parent's peak
        export_decoder(path := CACHE / "inspection" / "decoder.mlir")
        print(f"\nAn f16 decoder block at {'x'.join(map(str, DECODER))}", flush=True)
        names.remove("decoder")
        subprocess.run([sys.executable, __file__, "--decoder", path], check=True)
    if names:
        columns = ["First: plain", "inspect", "ratio", "Again: plain", "inspect", "ratio"]
        table = Table("Inspection", names, columns, is_markdown=False)
        for name in names:
            table.row(name, *measure(workloads.load(name)))


if __name__ == "__main__":
    main(sys.argv[1:])
