"""Loops that people wrote: lowering them to a few kinds of op, making kernels of them, and checking their accesses."""

from irnb.passes.handwritten import (  # noqa: F401  (each registers its passes)
    buffer_linalg,
    guards,
    invariants,
    lower_affine,
    normalize,
    outlining,
    tensors,
)
