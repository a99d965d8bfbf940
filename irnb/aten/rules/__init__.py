"""The rules, by family. Importing this package registers them all."""

from irnb.aten.rules import activations, creation, indexing, pointwise, scalar_ops, views  # noqa: F401
