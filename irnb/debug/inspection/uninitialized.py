"""Finds reads of elements of a `tensor.empty` that nothing has written."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from irnb.debug.inspection.host import ByBuffer, Launch
from irnb.dialects import flow, structured
from irnb.dialects.linalg_ext import SCANS, SCATTERS
from irnb.ir import Op, Value
from irnb.passes.host import VIEWS


def _readers(value: Value) -> Iterator[Op]:
    """The ops that use its elements, and not only its shape."""
    for user in value.uses:
        if user.name in (*VIEWS, "tensor.extract_slice"):
            yield from _readers(user.result)
        elif _reads(user, value):
            yield user


def _reads(op: Op, value: Value) -> bool:
    if structured.is_structured(op):
        return any(
            x is value and inner.uses for x, inner in zip(op.operands, structured.body(op).arguments, strict=True)
        )
    if op.name in ("tensor.extract", "tensor.pad", flow.STORE) or (
        "inputs" in op.definition.groups and value in op.inputs
    ):
        return True
    if op.name in SCANS:
        return not op.inclusive and op.outputs[1] is value
    return op.name in SCATTERS and bool(op.body.arguments[1].uses)


def _own_reader(function: Op) -> Op | None:
    """The first op to read a `tensor.empty` of the dispatch's own."""
    readers = {user for op in function.body.ops if op.name == "tensor.empty" for user in _readers(op.result)}
    return next((op for op in function.walk() if op in readers), None)


class Unwritten:
    """Keeps a mask of the elements that are still unwritten, for each empty buffer on the host."""

    def __init__(self, empties: Collection[Op]) -> None:
        self._empties = empties
        self._masks = ByBuffer[np.ndarray]()

    def mask(self, array: Any) -> np.ndarray | None:
        mask = self._masks.get(array) if isinstance(array, np.ndarray) else None
        return mask.reshape(array.shape) if mask is not None and mask.size == array.size else None

    def executed(self, op: Op, operands: Sequence[Any], results: Sequence[Any]) -> bool:
        """Follows an op of the host's, and says whether it read an unwritten element."""
        if op in self._empties and results[0].size:
            self._masks[results[0]] = np.ones(results[0].shape, bool)
        elif not self._masks:
            pass
        elif op.name == "memref.copy":
            self._masks.discard(operands[1])
            if (mask := self.mask(operands[0])) is not None:
                self._masks[operands[1]] = mask.copy()
        elif op.name in ("tensor.extract", "memref.load") and (mask := self.mask(operands[0])) is not None:
            return bool(
                np.any(mask[tuple(np.clip(i, 0, n - 1) for i, n in zip(operands[1:], mask.shape, strict=True))])
            )
        elif op.name == "memref.store" and (mask := self.mask(operands[1])) is not None:
            mask[tuple(np.clip(i, 0, n - 1) for i, n in zip(operands[2:], mask.shape, strict=True))] = False
        return False

    def launched(self, launch: Launch) -> Op | None:
        """Follows a dispatch, and gives its first op to read an unwritten element."""
        site, reader = launch.site, launch.host.prepared(_own_reader, launch.site.function)
        if not self._masks:
            return reader
        for port in site.inputs:
            if (mask := self.mask(launch.operands[port.position])) is not None:
                reader = reader or self._reader(launch, port.position, mask)
        for position in site.tied:
            if (mask := self.mask(array := launch.operands[position])) is not None:
                store = site.partial_stores.get(position)
                (site.part(launch.host, store, mask, launch.operands) if store else mask)[...] = False
                if not mask.any():
                    self._masks.discard(array)
        return reader

    def _reader(self, launch: Launch, position: int, mask: np.ndarray) -> Op | None:
        site = launch.site
        for load in site.accesses(position, flow.LOAD):
            loaded = site.part(launch.host, load, mask, launch.operands)
            slices = [user for user in load.result.uses if user.name == "tensor.extract_slice"]
            is_sliced = len(slices) == len(load.result.uses) and loaded.ndim == load.type.rank
            parts = (
                {op: site.part(launch.host, op, loaded, launch.operands) for op in slices}
                if is_sliced
                else {load: loaded}
            )
            for op, part in parts.items():
                for reader in _readers(op.result):
                    # Which elements a gather picks is not known here.
                    if part.size and (part.all() if reader.name == "tensor.extract" else part.any()):
                        return reader
        return None
