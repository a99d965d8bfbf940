"""Lowers each kernel from tensors to tiled, vectorised loops on flat buffers."""

from irnb.passes.loops.kernel import lower_to_loops

__all__ = ["lower_to_loops"]
