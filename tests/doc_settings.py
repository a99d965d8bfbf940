"""What the examples of each page take as given. A function named for the page writes its files, and gives its names."""

import subprocess
from pathlib import Path

import numpy as np

import irnb

X = np.float32([[1, 2], [3, 4]])
LAYERS = """
!m = tensor<2x2xf32>
func.func @main(%x: !m, %y: !m) -> !m {
  %zeros = arith.constant dense<0.0> : !m
  %a = linalg.matmul ins(%x, %y : !m, !m) outs(%zeros : !m) -> !m
  %b = linalg.matmul ins(%a, %y : !m, !m) outs(%zeros : !m) -> !m
  return %b : !m
}
"""
# IREE gives NaN for a negative base.
POWER = """
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %seven = arith.constant dense<7.0> : tensor<2x2xf32>
  %y = math.powf %x, %seven : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}
"""


def _model(text):
    Path("model.mlir").write_text(text)
    return irnb.load("model.mlir")


def _compile_with_iree():
    flags = ["--compile-to=flow", "--mlir-print-ir-after-all", "--iree-flow-dump-dispatch-graph"]
    with Path("dump.log").open("w") as log:
        subprocess.run(["iree-compile", "model.mlir", *flags, "-o", "flow.mlir"], stderr=log, check=True)


def api():
    _model(POWER)
    return {"x": X}


def architecture():
    from irnb.dialects import arith, linalg_named

    return vars(arith) | vars(linalg_named)


def command():
    _model(LAYERS)
    np.save("x.npy", X)
    np.save("y.npy", X @ X @ X)
    return {}


def dialects():
    from irnb.dialects import hal_runtime, linalg_named, util

    return vars(hal_runtime) | vars(linalg_named) | vars(util)


def graph():
    drawn = irnb.graph(_model(LAYERS))
    errors = {dispatch: 0.1**number for number, dispatch in enumerate(drawn.dispatches)}
    return {"graph": drawn, "errors": errors, "outputs": dict.fromkeys(errors, X)}


def logs():
    _model(LAYERS)
    _compile_with_iree()
    Path("crash.mlir").write_text(f"// configuration: -pass-pipeline='func.func(cse)'\n{LAYERS}")
    return {}


def miscompiles():
    module = _model(POWER)
    _compile_with_iree()
    return {"module": module, "x": -X}
