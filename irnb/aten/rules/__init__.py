"""The rules, by family. Importing this package registers them all."""

from irnb.aten.rules import (  # noqa: F401
    activations,
    creation,
    indexing,
    losses,
    norms,
    pointwise,
    products,
    reductions,
    resampling,
    scalar_ops,
    slicing,
    views,
    windows,
)
