"""The NumPy reference interpreter. It runs every stage of the pipeline, and shares nothing with the passes."""

from irnb.interp import (  # noqa: F401  (each registers its rules)
    affine,
    along_dim,
    arith,
    attention,
    check,
    control,
    flow,
    functions,
    hal,
    indexing,
    layouts,
    linalg,
    memref,
    orderings,
    scatter,
    tensor,
    torch,
    vector,
)
from irnb.interp.entry import interpret
from irnb.interp.interpreter import Interpreter
from irnb.interp.support import require_runnable

__all__ = ["Interpreter", "interpret", "require_runnable"]
