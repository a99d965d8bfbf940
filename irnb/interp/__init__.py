"""The NumPy reference interpreter. It runs every stage of the pipeline, and shares nothing with the passes."""

from irnb.interp import along_dim, arith, control, flow, functions, hal, linalg, memref, scatter, tensor, torch, vector
from irnb.interp.entry import interpret
from irnb.interp.interpreter import Interpreter
from irnb.interp.support import require_runnable

__all__ = [
    "Interpreter", "along_dim", "arith", "control", "flow", "functions", "hal", "interpret", "linalg", "memref",
    "require_runnable", "scatter", "tensor", "torch", "vector",
]  # fmt: skip
