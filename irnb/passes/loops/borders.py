"""Reads a padded tensor in place: lanes that fall in the padding load nothing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import groupby

from irnb.dialects.arith import is_zero
from irnb.dialects.directives import Size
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
        if len(layers) == 1 and is_zero(layers[0][0]) and any(view.strides):
            return value  # lanes that load nothing hold 0
        for padding, inside in layers:
            value = self.compute("arith.select", inside, value, padding)
        return value


def _is_inside(emitter: Emitter, border: Border, position: Sequence[Index]) -> Value:
    place = emitter.address(border.ruler, position)
    shared, varying = place.split()
    stride = (
        varying.terms.get(emitter.value("vector.step", type=emitter.vector(index))) if len(varying.terms) == 1 else None
    )
    if stride not in (1, 2, 4):
        return emitter.compute("arith.cmpi", *map(emitter.materialize, (place, border.size)), predicate="ult")

    def lanes_below(end: Size) -> Value:
        count = emitter.materialize(Index.of(end) - shared + (stride - 1))
        count = emitter.compute("arith.shrsi", count, emitter.constant(stride // 2)) if stride > 1 else count
        return emitter.value("vector.create_mask", count, type=emitter.vector(i1))

    # Two masks cost less than a comparison of 64-bit lanes.
    return emitter.compute("arith.xori", lanes_below(0), lanes_below(border.size))
