"""Reads a padded tensor in place: lanes that fall in the padding load nothing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import groupby

from irnb.ir import Type, Value
from irnb.ir.types import i1, index
from irnb.passes.loops.addressing import Border, Index, View
from irnb.passes.loops.emitter import Emitter


class BorderedEmitter(Emitter):
    def load(self, view: View, position: Sequence[Index], element: Type) -> Value:
        if not view.borders:
            return super().load(view, position, element)
        both = partial(reduce, partial(self.compute, "arith.andi"))
        layers = [
            (padding, both([_is_inside(self, border, position) for border in borders]))
            for padding, borders in groupby(view.borders, lambda border: border.padding)
        ]
        with self.only_where(both([inside for _, inside in layers])):
            value = super().load(view, position, element)
        for padding, inside in layers:
            value = self.compute("arith.select", inside, value, padding)
        return value


def _is_inside(emitter: Emitter, border: Border, position: Sequence[Index]) -> Value:
    place = emitter.address(border.ruler, position)
    shared, varying = place.split()
    if not varying.terms or varying.terms != {emitter.value("vector.step", type=emitter.vector(index)): 1}:
        return emitter.compute("arith.cmpi", *map(emitter.materialize, (place, border.size)), predicate="ult")
    # Two masks cost less than a comparison of 64-bit lanes.
    before, within = (
        emitter.value("vector.create_mask", emitter.materialize(Index.of(end) - shared), type=emitter.vector(i1))
        for end in (0, border.size)
    )
    return emitter.compute("arith.xori", before, within)
