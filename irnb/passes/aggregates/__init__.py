"""Rewrites ops that stand for several loop nests into generics, slices and scatters."""

from __future__ import annotations

from collections import Counter

from irnb.ir import Op
from irnb.passes.aggregates import attention, fft, flow_tensors, indexing, layouts, outputs
from irnb.rewrite import Patterns, register_pass

_patterns = Patterns(
    attention.patterns, fft.patterns, flow_tensors.patterns, indexing.patterns, layouts.patterns, outputs.patterns
)


@register_pass("irnb-decompose-aggregate-ops")
def decompose_aggregate_ops(root: Op) -> Counter[str]:
    """Spells out attention, gathers, packing, Winograd transforms and flow's tensor ops in simpler ops."""
    return _patterns.apply(root, tidy=False)
