"""Gives contractions their weights a second time, in the form that their kernels read fastest.

The contraction stays as it was. It takes its weights through a cast whose second operand is that other form, so the IR
means what it did, and loop lowering is free to read either.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import compress

import numpy as np

from irnb.dialects import linalg, structured, tensor
from irnb.dialects.func import CALLS, is_generated
from irnb.dialects.util import LOADS, initial_value, parameter_key
from irnb.ir import UNIT, AffineExpr, AffineMap, Builder, FunctionType, Op, SymbolRef, TensorType, Value, static_bytes
from irnb.ir.structure import structure_of
from irnb.ir.types import f32, static_product
from irnb.passes.hoisting import Hoister, hoisters
from irnb.passes.host import PREPARED, VIEWS, is_loose
from irnb.passes.loops.contraction import PANELS, PackedContraction
from irnb.passes.loops.winograd import FILTER_TRANSFORM, MOST_CHANNELS, WINOGRAD, Convolution
from irnb.rewrite import erase_unused, register_pass

_MOST_BYTES = 1 << 30  # of copies that a pass adds; further weights are packed in each call
# Below these, Winograd's transforms cost more than they save. Filters that are not constant need more tiles to pay.
_FEWEST_CHANNELS, _FEWEST_PIXELS, _FEWEST_PIXELS_PER_CALL, _LEAST_WORK = 16, 12 * 12, 48 * 48, 1 << 22
_SHORTEST_SIDE = 4  # of images whose pixels count together, since a smaller one leaves most of a tile empty


def _contractions(module: Op) -> Iterator[tuple[Op, Hoister]]:
    for hoister in hoisters(module):
        for op in hoister.function.walk():
            is_new = is_loose(op) and not any(value.defined_by(PREPARED) for value in op.inputs)
            if is_new and structured.as_contraction(op):
                yield op, hoister


def _offer(op: Op, operand: int, form: Value, kind: str) -> None:
    pair, inputs = [op.inputs[operand], form], list(op.inputs)
    inputs[operand] = Builder.before(op).op(PREPARED, [pair], [value.type for value in pair], **{kind: UNIT}).results[0]
    op.set_groups(inputs=inputs)


def _widened(build: Builder, packed: PackedContraction, operand: int, value: Value) -> Value:
    for cast in packed.casts(operand):
        value = build.value(cast.name, value, type=cast.type, **cast.attributes)
    return value


def _padded(build: Builder, value: Value, shape: Sequence[int]) -> Value:
    high = [new - old for new, old in zip(shape, value.type.shape, strict=True)]
    return tensor.pad(build, value, [0] * len(shape), high, build.constant(0, value.type.element))


def _transformed_filters(conv: Convolution, build: Builder, filters: Value) -> Value:
    (panels, *_, width), loops = conv.filter_shape, structured.indexing_maps(conv.op)[conv.filter].positions
    filters = _padded(
        build,
        filters,
        [
            panels * width if loop == conv.feature else size
            for loop, size in zip(loops, filters.type.shape, strict=True)
        ],
    )
    panel, a, b, channel, lane, i, j = map(AffineExpr.dim, range(7))
    places = {conv.feature: panel * width + lane, conv.channel: channel, conv.taps[0]: i, conv.taps[1]: j}
    maps = [
        AffineMap.of(7, each)
        for each in ((a, b, i, j), (places[loop or 0] for loop in loops), (panel, a, b, channel, lane))
    ]
    factors = np.einsum("ai,bj->abij", FILTER_TRANSFORM, FILTER_TRANSFORM)

    def compute(inner: Builder, arguments: list[Value]) -> list[Value]:
        product = inner.value("arith.mulf", arguments[0], _widened(inner, conv.direct, conv.filter, arguments[1]))
        return [inner.value("arith.addf", arguments[2], product)]

    inputs = [build.constant(factors, TensorType(factors.shape, f32)), filters]
    return linalg.generic(
        build, inputs, [linalg.fill(build, build.constant(0, f32), conv.filter_shape)], maps, compute
    ).result


@register_pass("irnb-use-winograd", whole_module=True)
def use_winograd(module: Op) -> Counter[str]:
    """Transforms the filters of large 3x3 convolutions, which then need a quarter of the multiplications."""
    fired, budget = Counter[str](), _MOST_BYTES
    for op, hoister in _contractions(module):
        if not (conv := Convolution.of(op)):
            continue
        shape, filters, size = structured.loop_shape(op), op.inputs[conv.filter], 4 * math.prod(conv.filter_shape)
        is_constant = hoister.is_constant(filters) and size <= budget
        least = _FEWEST_PIXELS if is_constant else _FEWEST_PIXELS_PER_CALL
        sides = [shape[loop] for loop in conv.places]
        images = (
            1 if conv.batch is None or min(side or 0 for side in sides) < _SHORTEST_SIDE else shape[conv.batch] or 1
        )
        pixels = static_product([images, *sides])
        channels = [shape[conv.channel] or 0, shape[conv.feature] or 0]
        if filters.type.size is None or not _FEWEST_CHANNELS <= min(channels) <= max(channels) <= MOST_CHANNELS:
            continue
        if (pixels is None and not is_constant) or (
            pixels is not None and (pixels < least or pixels * filters.type.size < _LEAST_WORK)
        ):
            continue
        if is_constant:
            form = hoister.derive(filters, partial(_transformed_filters, conv))
            budget -= size
        else:
            form = _transformed_filters(conv, Builder.before(op), filters)
        _offer(op, conv.filter, form, WINOGRAD)
        fired["at load time" if is_constant else "in each call"] += 1
    return fired


def _in_panels(packed: PackedContraction, build: Builder, weights: Value) -> Value:
    """See `PackedContraction.panel_shape`."""
    op, shape, tile = packed.op, structured.loop_shape(packed.op), packed.depth_tile
    order = [*packed.batch, *packed.columns, *packed.depth]
    loops = AffineMap.of(len(order), (AffineExpr.dim(order.index(d)) if d in order else 0 for d in range(len(shape))))
    maps = [structured.indexing_maps(op)[packed.right].compose(loops), AffineMap.identity(len(order))]
    empty = tensor.empty(build, [shape[loop] or 0 for loop in order], packed.factor)
    plain = linalg.generic(
        build, [weights], [empty], maps, lambda inner, x: [_widened(inner, packed, packed.right, x[0])]
    ).result
    first, last, count = len(packed.batch), len(packed.batch) + len(packed.columns), len(packed.depth)
    groups = [*([dim] for dim in range(first)), list(range(first, last)), *([dim] for dim in range(last, len(order)))]
    result = packed.panel_shape or ()
    counters = list(map(AffineExpr.dim, range(len(result))))
    blocks, panel, steps, lane = (
        counters[first : first + count],
        counters[first + count],
        counters[-1 - count : -1],
        counters[-1],
    )
    read = [
        *counters[:first],
        panel * result[-1] + lane,
        *(block * tile[loop] + step for block, loop, step in zip(blocks, packed.depth, steps, strict=True)),
    ]
    padded = _padded(
        build,
        tensor.collapse(build, plain, groups),
        [expr.evaluate([size - 1 for size in result]) + 1 for expr in read],
    )
    maps = [AffineMap.of(len(result), read), AffineMap.identity(len(result))]
    return linalg.generic(
        build, [padded], [tensor.empty(build, result, packed.factor)], maps, lambda _, x: x[:1]
    ).result


def _turn_filters(op: Op, operand: int, hoister: Hoister) -> bool:
    """Lanes run along the channels of a channels-last depthwise convolution, so its filters should lie that way too."""
    maps, filters = list(structured.indexing_maps(op)), op.inputs[operand]
    loops, last = maps[operand].positions, maps[2].positions[-1:]
    is_depthwise = not maps[1 - operand].is_projection and set(last) <= maps[1 - operand].dims.intersection(loops[:-1])
    if (
        op.name != "linalg.generic"
        or not last
        or not is_depthwise
        or not maps[operand].is_projection
        or not hoister.is_constant(filters)
    ):
        return False
    order = sorted(range(len(loops)), key=lambda dim: loops[dim] in last)
    inputs, maps[operand] = list(op.inputs), AffineMap.projection(len(order), order).compose(maps[operand])
    inputs[operand] = hoister.derive(filters, lambda build, value: linalg.transposed(build, value, order))
    op.set_groups(inputs=inputs)
    op.attributes["indexing_maps"] = tuple(maps)
    return True


def _is_parameter(value: Value, table: dict[str, Op]) -> bool:
    """Parameters stay in the user's arrays and files, which may be larger than memory."""
    while view := value.defined_by(*VIEWS, "tensor.extract_slice"):
        value = view.source
    load = value.defined_by(*LOADS)
    initial = initial_value(table[load.attributes["global"].path[0]]) if load else None
    return initial is not None and parameter_key(initial) is not None


@register_pass("irnb-pack-weights", whole_module=True)
def pack_weights(module: Op) -> Counter[str]:
    """Lays constant weights out at load time as the matmul reads them, so that no call has to."""
    fired, budget, packers = Counter[str](), _MOST_BYTES, dict[Hashable, Op | None]()
    for op, hoister in _contractions(module):
        for operand in range(2):
            if _turn_filters(op, operand, hoister):
                fired["turned"] += 1
            if not hoister.is_constant(weights := op.inputs[operand]) or _is_parameter(weights, hoister.table):
                continue
            form = operand, structure_of(op, {value: value.type for value in op.operands})
            if form not in packers:
                packed = PackedContraction.with_panels(op, operand)
                packers[form] = hoister.define("pack", weights, partial(_in_panels, packed)) if packed else None
            if (packer := packers[form]) and (size := static_bytes(packer.function_type.results[0])) <= budget:
                _offer(op, operand, hoister.derive(weights, partial(_call, packer)), PANELS)
                fired["packed"], budget = fired["packed"] + 1, budget - size
                break
    return fired


def _call(function: Op, build: Builder, value: Value) -> Value:
    return build.op(
        "func.call", [[value]], function.function_type.results, callee=SymbolRef((function.sym_name,))
    ).result


@register_pass("irnb-drop-unread-arguments", whole_module=True)
def drop_unread_arguments(module: Op) -> Counter[str]:
    """Stops passing kernels what their loops do not read, such as the plain form of weights that were packed."""
    kernels = {op.sym_name: op for op in module.body.ops if is_generated(op)}
    ops = [inner for op in module.body.ops if op.attributes.get("sym_name") not in kernels for inner in op.walk()]
    calls = defaultdict[Op, list[Op]](list)
    for op in ops:
        if op.name in CALLS and (kernel := kernels.get(op.callee.path[0])):
            calls[kernel].append(op)
    fired, dropped = Counter[str](), list[Value]()
    for kernel, its_calls in calls.items():
        is_read = [bool(argument.uses) for argument in kernel.body.arguments]
        if all(is_read):
            continue
        kernel.body.arguments[:] = compress(kernel.body.arguments, is_read)
        kernel.attributes["function_type"] = FunctionType([each.type for each in kernel.body.arguments], [])
        for call in its_calls:
            dropped += call.operands
            call.set_operands(list(compress(call.operands, is_read)))
        fired["arguments"] += is_read.count(False)
    while dropped:
        if producer := dropped.pop().op:
            dropped += producer.operands if not any(result.uses for result in producer.results) else ()
            erase_unused([producer], also=(*LOADS, "bufferization.to_buffer"))
    return fired
