"""Times the opening of a long log, and the showing of its steps in the stepper.

    python benchmarks/logs.py [--megabytes 500] [--repeats 3]

The logs are generated, and removed afterwards. Each repeat is a new process, and each time is the best of the repeats.
Memory is read from /proc, so this needs Linux.
"""

import argparse
import multiprocessing
import random
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SHAPES = {"small dumps": (4, 25), "large dumps": (1, 9_900)}  # functions in the module, and lines in each
PASSES_PER_MODULE_DUMP = 10
SAMPLED_STEPS = 40
OPS = ["arith.addf", "arith.mulf", "arith.subf", "arith.maximumf"]


def function_text(name, ops):
    """Values are numbered afresh, as MLIR does. Each op uses the one before it and an argument."""
    lines = [f"func.func @{name}(%arg0: tensor<4x?xf32>, %arg1: tensor<4x?xf32>) -> tensor<4x?xf32> {{"]
    for number, (op, argument) in enumerate(ops):
        previous = f"%{number - 1}" if number else "%arg0"
        lines.append(f"  %{number} = {op} {previous}, %arg{argument} : tensor<4x?xf32>")
    return "\n".join([*lines, f"  return %{len(ops) - 1} : tensor<4x?xf32>", "}"])


def write_log(path, size, functions, lines):
    """Every pass deletes an op and adds another, so every dump has changed and is renumbered."""
    rng = random.Random(0)
    bodies = {f"f{n}": [(rng.choice(OPS), rng.randrange(2)) for _ in range(lines)] for n in range(functions)}
    texts = {}
    with path.open("w") as log:
        while log.tell() < size:
            for number in range(PASSES_PER_MODULE_DUMP):
                for name, ops in bodies.items():
                    del ops[rng.randrange(lines // 10)]
                    ops.insert(rng.randrange(lines // 2, lines), (rng.choice(OPS), rng.randrange(2)))
                    texts[name] = function_text(name, ops)
                    log.write(f"// -----// IR Dump After Pass{number} (pass-{number}) //----- //\n{texts[name]}\n\n")
            inside = "\n".join(texts.values()).replace("\n", "\n  ")
            log.write(f"// -----// IR Dump After SymbolDCE (symbol-dce) //----- //\nmodule {{\n  {inside}\n}}\n\n\n")


def measure(path):
    import irnb
    from irnb.widgets import Stepper

    start = time.perf_counter()
    trace = irnb.load_log(path)
    trace._repr_mimebundle_()
    stepper = Stepper(trace)
    stepper.answer_outline(stepper.index)
    stepper.answer_step(index=stepper.index)
    first = time.perf_counter() - start
    others = []
    for index in random.Random(0).sample(range(len(trace)), min(SAMPLED_STEPS, len(trace))):
        start = time.perf_counter()
        stepper.answer_step(index=index)
        others.append(time.perf_counter() - start)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3
    return len(trace), first, others, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Log | Dumps | First step | Other step, median | Slowest | Peak memory |\n|---|--:|--:|--:|--:|--:|")
    for shape, sizes in SHAPES.items():
        for megabytes in (options.megabytes // 10, options.megabytes):
            with tempfile.TemporaryDirectory() as folder:
                write_log(path := Path(folder, "dumps.log"), megabytes * 10**6, *sizes)
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                    counts, firsts, others, peaks = zip(*pool.map(measure, [path] * options.repeats), strict=True)
            steps = [1e3 * min(times) for times in zip(*others, strict=True)]
            times = f"{min(firsts):.2f} s | {statistics.median(steps):.1f} ms | {max(steps):.1f} ms"
            print(f"| {megabytes} MB, {shape} | {counts[0]:,} | {times} | {max(peaks):.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
