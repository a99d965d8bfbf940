"""One file per dialect: declarations, old spellings, checks and folds. Importing this package registers them all."""

from irnb.dialects import (
    affine,
    arith,
    builtin,
    cf,
    flow,
    func,
    hal,
    linalg,
    linalg_ext,
    math,
    memref,
    scf,
    tensor,
    torch,
    util,
    vector,
)

__all__ = [
    "affine", "arith", "builtin", "cf", "flow", "func", "hal", "linalg", "linalg_ext", "math", "memref", "scf",
    "tensor", "torch", "util", "vector",
]  # fmt: skip
