"""What torch ops mean. Each is one rule, written as array code, which a back end either computes or emits as linalg."""

from irnb.aten import rules  # noqa: F401
from irnb.aten.linalg_backend import LinalgBackend
from irnb.aten.numpy_backend import NumpyBackend
from irnb.aten.registry import RULES, evaluate, families, has_rule, is_torch

__all__ = ["RULES", "LinalgBackend", "NumpyBackend", "evaluate", "families", "has_rule", "is_torch"]
