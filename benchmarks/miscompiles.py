"""Times the hunts for a miscompile, on workloads that have none: python benchmarks/miscompiles.py [WORKLOAD...]

Times are of this process's CPU, so they leave out IREE's compiler and runtime.
"""

import sys
import time

import workloads

import irnb


def seconds(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def row(name):
    case = workloads.load(name)
    module, options = irnb.load(case.mlir), {"entry": case.entry, "parameters": case.parameters}
    _, once = seconds(irnb.interpret, module, *case.arguments, **options)
    bad_pass, passes = seconds(irnb.find_bad_pass, irnb.lower(module, to="stream"), *case.arguments, **options)
    bad_dispatch, dispatches = seconds(irnb.find_bad_dispatch, module, *case.arguments, **options)
    assert not bad_pass, bad_pass
    assert not bad_dispatch, bad_dispatch
    kept, calls = module.walk()[len(module.walk()) // 2].name, []

    def predicate(candidate):
        calls.append(None)
        return any(op.name == kept for op in candidate.walk())

    _, reducing = seconds(irnb.reduce, module, predicate)
    return f"| {name} | {once:.2f} s | {passes:.1f} s | {dispatches:.1f} s | {reducing:.1f} s, {len(calls)} calls |"


if __name__ == "__main__":
    print("| Workload | One interpretation | Bad pass | Bad dispatch | Reduce |\n|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or ["layers4", "resnet18", "bert"]:
        print(row(name), flush=True)
