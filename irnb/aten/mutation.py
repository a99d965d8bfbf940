"""Mutable tensors. Each is some storage and the view ops that lead from that to it, so rules only ever see values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from irnb.aten.complex import Complex
from irnb.aten.registry import evaluate, rule_named
from irnb.aten.rules.creation import reinterpret
from irnb.aten.scalars import Size, agreed
from irnb.aten.tensor import Tensor, iota
from irnb.dialects import torch
from irnb.dialects.torch import name_of
from irnb.ir import Error, Op

_INVERSES = {
    "torch.aten.slice.Tensor": "torch.aten.slice_scatter",
    "torch.aten.select.int": "torch.aten.select_scatter",
}


class Storage:
    """`twins` may or may not be the same memory: only a run can tell. Writing one makes the others unreadable."""

    def __init__(self, value: Any, sources: Iterable[Storage] = (), is_argument: bool = False) -> None:
        self.value: Tensor = value  # or a `Complex`, which is only read
        self.is_argument = is_argument
        self.is_stale = False
        self.twins: set[Storage] = {twin for source in sources for twin in (source, *source.twins)}
        for twin in self.twins:
            twin.twins.add(self)

    def load(self) -> Tensor:
        if self.is_stale:
            raise Error("irnb cannot tell whether an earlier write changed this tensor; clone what was written")
        return self.value

    def store(self, value: Tensor) -> None:
        if any(twin.is_argument for twin in self.twins):
            raise Error("irnb cannot tell whether the tensor that it writes is an argument; clone that tensor")
        for twin in self.twins:
            twin.is_stale = True
        value.data = value.backend.stored(value)
        self.value = value


@dataclass(frozen=True)
class _View:
    op: Op
    others: Sequence[Any]  # the operands after the tensor
    piece: int | None  # of an op that gives a list

    @property
    def keeps_order(self) -> bool:
        return torch.stem_of(self.op).removesuffix("_") not in torch.REARRANGEMENTS

    def of(self, base: Tensor) -> Tensor:
        (result,) = evaluate(self.op, [base, *self.others], base.backend)
        return result if self.piece is None else result[self.piece]

    def written(self, base: Tensor, value: Tensor) -> Tensor:
        """`base`, with `value` in place of this view of it."""
        backend = base.backend
        if self.keeps_order:
            if value.dtype is not base.dtype:
                value = reinterpret(value, base.dtype)
            return value.reshape(base.shape)
        if inverse := rule_named(_INVERSES.get(name_of(self.op), "")):
            return inverse(self.op, [base, value, *self.others], backend)
        count, rule = base.count(), rule_named(name_of(self.op))
        assert rule is not None
        positions = rule(self.op, [iota(backend, count).reshape(base.shape), *self.others], backend)
        positions = positions if self.piece is None else positions[self.piece]
        return base.reshape([count]).scatter([positions], value).reshape(base.shape)


@dataclass(frozen=True, eq=False)
class Reference:
    """The value of a `!torch.tensor`."""

    storage: Storage
    views: tuple[_View, ...] = ()

    def _stages(self) -> list[Tensor]:
        stages = [self.storage.load()]
        for view in self.views:
            stages.append(view.of(stages[-1]))
        return stages

    def read(self) -> Tensor:
        return self._stages()[-1]

    def write(self, value: Tensor) -> None:
        *bases, old = self._stages()
        if isinstance(old, Complex):
            raise Error("irnb cannot write a complex tensor in place")
        if value.rank != old.rank or value.dtype is not old.dtype:
            raise Error(f"{value} cannot overwrite {old}")
        for new, size in zip(value.shape, old.shape, strict=True):
            agreed(new, size, "what it writes must have the shape of the tensor that it overwrites")
        value = value.relabel(old.shape)
        for view, base in zip(self.views[::-1], bases[::-1], strict=True):
            value = view.written(base, value)
        self.storage.store(value)

    def viewed(self, op: Op, operands: Sequence[Any], result: Tensor, piece: int | None = None) -> Reference:
        """The reference for the result of one of `VIEWS`. The first operand is what this one holds."""
        (source, *others), stem = operands, torch.stem_of(op)
        flags = [other for other in others if isinstance(other, bool)]
        if stem in torch.CONVERSIONS and (result.dtype is not source.dtype or (stem == "to" and flags[-1:] == [True])):
            return Reference(Storage(result))
        if stem in ("contiguous", "to") and op.operands[-1].constant in torch.CHANNELS_LAST:
            return Reference(Storage(result, [self.storage]))
        if stem in torch.CONVERSIONS:
            return self
        if stem in torch.IF_CONTIGUOUS and not all(view.keeps_order for view in self.views):
            return Reference(Storage(result, [self.storage]))
        return Reference(self.storage, (*self.views, _View(op, others, piece)))


@dataclass
class NamedSize:
    """The value of a `torch.symbolic_int`. The first shape that mentions it sets it."""

    op: Op
    size: Size | None = None

    def read(self) -> Size:
        if self.size is None:
            raise self.op.error("it is used before any argument's shape gives it a value")
        return self.size


def contents(value: Any) -> Any:
    """The value, with what each reference and named size in it holds now."""
    if isinstance(value, Reference | NamedSize):
        return value.read()
    return [contents(item) for item in value] if isinstance(value, list) else value
