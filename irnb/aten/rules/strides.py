"""Ops that look at how a tensor lies in memory. The IR does not say, so a tensor counts as dense and row-major."""

from __future__ import annotations

from irnb.aten import scalars
from irnb.aten.dtypes import si64
from irnb.aten.registry import Dim, aten, rule_named
from irnb.aten.rules.creation import filled
from irnb.aten.rules.views import ravel
from irnb.aten.scalars import Shape, Size, require
from irnb.aten.tensor import Tensor
from irnb.dialects import torch
from irnb.ir import Error, Op, Value


def _inherits_strides(op: Op) -> bool:
    stem, family = torch.stem_of(op), getattr(rule_named(torch.name_of(op)), "family", None)
    if stem in ("clone", "contiguous", "_to_copy"):
        return op.operands[-1].constant != 0  # the format that makes it row-major
    return stem in torch.VIEWS or torch.name_of(op) in torch.FORWARDING or family in ("pointwise", "activations")


def _require_row_major(value: Value) -> None:
    """Refuses a tensor to which PyTorch may have given other strides, rather than read the wrong elements."""
    pending, seen = [value], set()
    while pending:
        if not isinstance(source := pending.pop().owner, Op) or source in seen:
            continue
        seen.add(source)
        stem = torch.stem_of(source)
        takes_format = stem in ("clone", "contiguous", "_to_copy", "to")
        if stem in torch.REARRANGEMENTS or (takes_format and source.operands[-1].constant in torch.CHANNELS_LAST):
            raise Error(f"it depends on the strides that {torch.name_of(source)} leaves, which the IR does not record")
        if _inherits_strides(source):
            pending += source.operands


def _places(x: Tensor, shape: Shape, strides: Shape, offset: Size | None, op: Op) -> Tensor:
    _require_row_major(op.operands[0])
    if len(shape) != len(strides):
        raise Error(f"it needs a stride for each of {len(shape)} dims")
    places = filled(x.backend, shape, 0 if offset is None else offset, si64)
    return sum((places.positions(dim) * stride for dim, stride in enumerate(strides)), places)


@aten("as_strided")
def as_strided(x: Tensor, shape: Shape, strides: Shape, offset: Size | None = None, *, op: Op) -> Tensor:
    return ravel(x).gather([_places(x, shape, strides, offset, op)])


@aten("as_strided_scatter")
def as_strided_scatter(
    x: Tensor, part: Tensor, shape: Shape, strides: Shape, offset: Size | None = None, *, op: Op
) -> Tensor:
    return ravel(x).scatter([_places(x, shape, strides, offset, op)], part.expand(shape)).reshape(x.shape)


@aten("resize")
def resize(x: Tensor, shape: Shape, *_: object, op: Op) -> Tensor:
    """What it adds is zeros, so that runs repeat."""
    _require_row_major(op.operands[0])
    for size in shape:
        require(size, "ge", 0, "a size cannot be negative")
    count = scalars.product(shape)
    return ravel(x).pad([0], [scalars.maximum(count - x.count(), 0)]).slice(0, 0, count).reshape(shape)


@aten("stride.int", "sym_stride.int")
def stride(x: Tensor, dim: Dim, *, op: Op) -> Size:
    _require_row_major(op.operands[0])
    return scalars.product(scalars.maximum(size, 1) for size in x.shape[dim + 1 :])


@aten("storage_offset", "sym_storage_offset")
def storage_offset(x: Tensor, *, op: Op) -> int:
    _require_row_major(op.operands[0])
    return 0


@aten("is_contiguous", "sym_is_contiguous")
def is_contiguous(x: Tensor, memory_format: int | None = 0, *, op: Op) -> bool:
    _require_row_major(op.operands[0])
    if memory_format:
        raise Error("irnb can only tell whether a tensor is row-major")
    return True
