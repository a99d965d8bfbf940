"""The rules, by family. Importing this package registers them all."""

from irnb.aten.rules import (  # noqa: F401
    activations,
    creation,
    indexing,
    norms,
    pointwise,
    products,
    reductions,
    resampling,
    scalar_ops,
    views,
    windows,
)
