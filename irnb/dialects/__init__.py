"""One file per dialect: declarations, old spellings, checks and folds. Importing this package registers them all."""

from irnb.dialects import (
    affine,
    arith,
    bufferization,
    builtin,
    cf,
    complex,
    flow,
    func,
    hal,
    hal_runtime,
    index,
    linalg,
    linalg_ext,
    linalg_named,
    math,
    memref,
    ml_program,
    orderings,
    scf,
    stream,
    stream_parameters,
    tensor,
    torch,
    torch_script,
    util,
    vector,
)

__all__ = [
    "affine", "arith", "bufferization", "builtin", "cf", "complex", "flow", "func", "hal", "hal_runtime", "index",
    "linalg", "linalg_ext", "linalg_named", "math", "memref", "ml_program", "orderings", "scf", "stream", "stream_parameters",
    "tensor", "torch", "torch_script", "util", "vector",
]  # fmt: skip
