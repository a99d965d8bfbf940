"""Times the stepper and the graph viewer in a real JupyterLab, in Chromium, and weighs a saved notebook."""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # the tests' driver of JupyterLab serves here too

from tests.widgets.lab import Lab, jupyter_lab
from tests.widgets.samples import layered

LINES, DISPATCHES, RUNS = 50_000, 2_000, 3
PAUSE = 250  # milliseconds between keys
PIPELINE = (
    "cse,iree-global-opt-generalize-linalg-named-ops,iree-dispatch-creation-elementwise-op-fusion,canonicalize,"
    "iree-dispatch-creation-form-dispatch-regions"
)
# From a key's event to the frame after the one that has the new rows.
STEP = """(root, key) => new Promise((resolve) => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  }).observe(root.querySelector(".ir-rows"), { childList: true });
  root.dispatchEvent(new KeyboardEvent("keydown", { key }));
})"""


def long_module(lines: int) -> str:
    """Layers of a product and two elementwise ops, so that each pass changes it all along."""
    type, maps = "tensor<64x64xf32>", ", ".join(["affine_map<(i, j) -> (i, j)>"] * 2)
    body = [f"%zeros = arith.constant dense<0.0> : {type}"]
    for n in range(lines // 13 + 1):
        body.append(f"%m{n} = linalg.matmul ins(%x{n}, %w : {type}, {type}) outs(%zeros : {type}) -> {type}")
        for result, operand, op in ((f"a{n}", f"m{n}", "math.exp"), (f"x{n + 1}", f"a{n}", "math.tanh")):
            body += [
                f"%e{result} = tensor.empty() : {type}",
                f'%{result} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}'
                f" ins(%{operand} : {type}) outs(%e{result} : {type}) {{",
                f"^bb0(%in: f32, %out: f32):\n%r = {op} %in : f32\nlinalg.yield %r : f32\n}} -> {type}",
            ]
    head = f"func.func @main(%x0: {type}, %w: {type}) -> {type} {{"
    return "\n".join([head, *body, f"return %x{lines // 13 + 1} : {type}", "}"])


def time_steps(lab: Lab) -> None:
    (lab.folder / "long.mlir").write_text(long_module(LINES))
    lab.run(f"trace = irnb.lower(irnb.load('long.mlir'), {PIPELINE!r})\ntrace")
    stepper = lab.page.locator(".ir-stepper")
    stepper.locator(".ir-columns > div").first.wait_for()
    stepper.scroll_into_view_if_needed()
    sizes = lab.python("[len(step.lines) for step in trace if step.changed]")
    print(f"Stepping through {len(sizes)} states of {min(sizes):,} to {max(sizes):,} lines")

    def report(name: str, keys: list[str]) -> None:
        times = []
        for key in keys:
            lab.page.wait_for_timeout(PAUSE)
            times.append(stepper.evaluate(STEP, key))
        print(f"  {name:13} median {statistics.median(times):4.0f} ms, worst {max(times):4.0f} ms of {len(times)}")

    stepper.evaluate(STEP, "Home")
    for name, key in (("unified", None), ("side by side", "s"), ("full text", "t")):
        if key:
            stepper.evaluate(STEP, key)
        keys = (["ArrowRight"] * (len(sizes) - 1) + ["ArrowLeft"] * (len(sizes) - 1)) * RUNS
        report(name, keys)
    stepper.evaluate(STEP, "u")
    report("far jumps", ["End", "Home"] * 3 * RUNS)  # these are not fetched ahead
    lab.command("docmanager:save")
    saved = (lab.folder / "a.ipynb").stat().st_size
    state = lab.python("len(__import__('json').dumps(irnb.widgets.Stepper(trace).get_state()))")
    print(f"The saved notebook has {saved / 1e3:.0f} kB, and {state / 1e3:.0f} kB more if widget state is saved")


def time_graphs(lab: Lab) -> None:
    """Each run has other shapes, so that it finds no layout cached."""
    print(f"Drawing {DISPATCHES:,} dispatches, from running `irnb.graph(module)` to the live view")
    for name, period in (("100 equal layers", DISPATCHES // 100), ("no repeats", DISPATCHES)):
        times = []
        for run in range(RUNS):
            widths = [10**run * (width + 2) for width in range(period)]
            (lab.folder / "graph.mlir").write_text(layered(DISPATCHES // period, widths))
            lab.run("module = irnb.load('graph.mlir')")
            start = time.perf_counter()
            lab.run("irnb.graph(module)", wait=False)
            lab.page.wait_for_function("document.querySelector('.ir-graph:not([hidden]) .node')")
            times.append(time.perf_counter() - start)
        print(f"  {name:17} median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {RUNS}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, jupyter_lab(Path(folder)) as lab:
        lab.start()
        time_steps(lab)
        time_graphs(lab)
        assert not lab.errors, lab.errors


if __name__ == "__main__":
    main()
