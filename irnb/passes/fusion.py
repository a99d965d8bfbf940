"""Merges an elementwise op into the body of the op that reads it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import lru_cache

from irnb.dialects import linalg, structured, tensor
from irnb.dialects.directives import mixed
from irnb.dialects.structured import STRUCTURES, indexing_maps
from irnb.ir import AffineMap, Builder, IntegerType, Op, Value, byte_width
from irnb.ir.types import element_of, static_product
from irnb.passes import canonicalize, layouts
from irnb.passes.host import host_ops, is_loose
from irnb.passes.linalg_rules import copy_body, loops_through, move_body, sizes_all_loops, take_body
from irnb.rewrite import Patterns, register_pass

Maps = tuple[AffineMap, ...]

_LARGEST_BODY = 128  # in ops: past this a kernel gains nothing, and compiles slowly
_WIDENING = ("arith.extf", "arith.extsi", "arith.extui")
_INDEXING = ("linalg.index", "arith.addi", "arith.subi", "arith.muli", "arith.index_cast", "arith.cmpi")


def _fuse(consumer: Op, build: Builder, worthwhile: Callable[[Op, Op, AffineMap], bool]) -> Op | None:
    """The consumer with the first worthwhile producer merged into it."""
    for i, value in enumerate(consumer.inputs):
        producer = value.op
        if producer is None or producer.name not in STRUCTURES or len(producer.results) != 1:
            continue
        maps = indexing_maps(consumer)
        if not worthwhile(producer, consumer, maps[i]) or not _is_mergeable(producer, consumer):
            continue
        if merged := _merged_maps(tuple(indexing_maps(producer)), tuple(maps), i):
            return _merged(build, producer, consumer, i, *merged)
    return None


@lru_cache(maxsize=4096)
def _merged_maps(producer: Maps, consumer: Maps, i: int) -> tuple[Maps, AffineMap] | None:
    """The maps once the producer of input `i` is merged, and its loops from the consumer's."""
    *input_maps, output_map = producer
    loops = output_map.inverse().compose(consumer[i])
    maps = (*consumer[:i], *(map.compose(loops) for map in input_maps), *consumer[i + 1 :])
    # The kernel checks an index that is not linear against the tensor that it reads, which must stay.
    is_linear = all(expr.linear() for expr in loops.results)
    # A sum that became a bare loop would claim the loop's size, though its dim may be longer.
    pairs = (pair for map in input_maps for pair in zip(map.positions, map.compose(loops).positions, strict=True))
    if is_linear and sizes_all_loops(maps) and not any(old is None and new is not None for old, new in pairs):
        return maps, loops
    return None


def _is_mergeable(producer: Op, consumer: Op) -> bool:
    if producer.block is not consumer.block or not structured.is_elementwise(producer):
        return False
    return is_loose(producer) and is_loose(consumer) and not structured.body(producer).arguments[-1].uses


def _merged(build: Builder, producer: Op, consumer: Op, i: int, maps: Maps, loops: AffineMap) -> Op:
    """The producer's body goes to the top of the consumer's. It is copied only if others need it too."""
    body, inputs = take_body(consumer), consumer.inputs
    arguments = [Value(element_of(value.type), body) for value in producer.inputs]
    emit = move_body if producer.result.uses == {consumer: 1} else copy_body
    top = Builder(body, body.first, build.location)
    (element,) = emit(top, producer, [*arguments, body.arguments[-1]], loops_through(loops))
    body.arguments[i].replace_uses(element)
    body.arguments[i : i + 1] = arguments
    inputs = [*inputs[:i], *producer.inputs, *inputs[i + 1 :]]
    linalg.name_arguments(body, len(inputs))
    return linalg.generic_with(build, inputs, consumer.outputs, maps, body)


def only_rearranges(op: Op, widening: bool = False) -> bool:
    """Whether it is a transpose or a broadcast, perhaps to a wider type."""
    if op.name != "linalg.generic":
        return False
    inner = op.body.first
    while widening and inner is not None and inner.name in _WIDENING:
        inner = inner.next
    return inner is op.body.last and len(op.inputs) == 1


_transposes = Patterns(canonicalize.patterns)


@_transposes.on(*STRUCTURES)
def fold_into_map(op: Op, build: Builder) -> Op | None:
    """Reading through another map is free, however many ops do it. So is widening, for a contraction."""
    return _fuse(op, build, _is_free_to_read)


def _is_free_to_read(producer: Op, consumer: Op, map: AffineMap) -> bool:
    if not only_rearranges(producer, widening=True):
        return False
    return only_rearranges(producer) or structured.as_contraction(consumer) is not None


@_transposes.on("tensor.pad")
def pad_before_transposing(op: Op, build: Builder) -> Op | None:
    """The transpose can then fold into the pad's readers."""
    turn, padding = op.source.op, tensor.uniform_padding(op)
    if not turn or not padding or not is_loose(turn) or not only_rearranges(turn) or len(op.source.uses) > 1:
        return None
    read, written = maps = indexing_maps(turn)
    if (
        not read.is_permutation
        or not written.is_permutation
        or turn.body.terminator.operands[0] is not turn.body.arguments[0]
    ):
        return None
    low, high = (
        [mixed(op, side)[written.positions.index(loop)] for loop in read.positions] for side in ("low", "high")
    )
    padded = tensor.pad(build, turn.inputs[0], low, high, padding)
    return linalg.generic(build, [padded], [tensor.empty_like(build, op.result)], maps, lambda _, x: x[:1])


@register_pass("iree-global-opt-propagate-linalg-transpose")
def propagate_transposes(root: Op) -> Counter[str]:
    """Folds transposes and broadcasts into the indexing maps of the ops that read them."""
    return _transposes.apply(root)


def only_counts(op: Op, choosing: bool = False) -> bool:
    """Whether it is a little integer arithmetic on its own indices, such as an arange or a causal mask.

    If `choosing`, that may end in a choice between two numbers of any type, as in a mask that is added.
    """
    if len(op.operands) != 1 or len(op.results) != 1:
        return False
    ops = structured.body(op).ops[:-1]
    if choosing and ops and ops[-1].name == "arith.select":
        ops.pop()
    elif not isinstance(op.type.element, IntegerType):
        return False
    return len(ops) <= 8 and all(inner.name in _INDEXING for inner in ops)


def _is_cheap_to_dequantize(producer: Op, consumer: Op, map: AffineMap) -> bool:
    """Whether it widens narrow weights that the contraction uses too few times to pay for storing them wide."""
    full = [value for value, own in zip(producer.inputs, indexing_maps(producer), strict=False) if own.is_permutation]
    reuse = static_product([size for loop, size in enumerate(structured.loop_shape(consumer)) if loop not in map.dims])
    is_narrow = bool(full) and sum(byte_width(value.type) for value in full) < byte_width(producer.type)
    most = 48 if byte_width(consumer.type) >= 4 else 5  # a narrow sum is rounded at each step, which is slow here
    return is_narrow and map.is_projection and reuse is not None and reuse <= most and _is_small(producer, consumer)


_elementwise = Patterns(_transposes, layouts.patterns)


@_elementwise.on("linalg.generic")
def fuse_producer(op: Op, build: Builder) -> Op | None:
    """A producer moves into its only reader, if that computes each of its elements once."""
    return _fuse(op, build, _is_computed_once)


def _is_computed_once(producer: Op, consumer: Op, map: AffineMap) -> bool:
    is_only_reader = producer.result.uses == {consumer: 1}
    if structured.as_contraction(consumer):
        return is_only_reader and _is_cheap_to_dequantize(producer, consumer, map)
    is_once = is_only_reader and map.is_permutation and _is_small(producer, consumer)
    return is_once or only_counts(producer, choosing=True)


@register_pass("iree-dispatch-creation-elementwise-op-fusion")
def fuse_elementwise_ops(root: Op) -> Counter[str]:
    """Merges each elementwise op into its reader, so that the tensor between them is never stored.
    Forming dispatch regions fuses too, so to see every op by itself, switch that pass off as well.
    """
    return _elementwise.apply(root)


@register_pass("iree-dispatch-creation-fuse-multi-use-elementwise-producer")
def fuse_multi_use_producers(root: Op) -> Counter[str]:
    """Merges the elementwise ops of a dispatch into one with several results, so that they share registers."""
    fired: Counter[str] = Counter()
    for region in host_ops(root):
        if region.name == "flow.dispatch.region":
            while any(map(_absorb_producer, region.body.ops)):
                fired["merged"] += 1
    return fired


def _only_writes(op: Op) -> bool:
    """Whether it is an elementwise generic that does not read its outputs."""
    if op.name != "linalg.generic" or not structured.is_elementwise(op):
        return False
    return not any(argument.uses for argument in op.body.arguments[len(op.inputs) :])


def _absorb_producer(consumer: Op) -> bool:
    if not _only_writes(consumer):
        return False
    assert consumer.block is not None
    ops = consumer.block.ops
    earlier = set(ops[: ops.index(consumer)])
    for producer in dict.fromkeys(value.op for value in consumer.inputs if value.op):
        if producer not in earlier or not _only_writes(producer) or not _is_small(producer, consumer):
            continue
        reads = [
            (value, map)
            for value, map in zip(consumer.operands, consumer.indexing_maps, strict=True)
            if value.op is producer
        ]
        loops = {structured.output_maps(producer)[value.index].inverse().compose(map) for value, map in reads}
        is_next = not any(
            user.ancestor_in(consumer.block) in earlier for value in producer.results for user in value.uses
        )
        if is_next and len(loops) == 1 and (only := loops.pop()).is_permutation:
            _merge_keeping_results(producer, consumer, only)
            return True
    return False


def _merge_keeping_results(producer: Op, consumer: Op, loops: AffineMap) -> None:
    build, count = Builder.before(consumer), len(producer.inputs)
    producer_maps = [map.compose(loops) for map in producer.indexing_maps]
    own = [i for i, value in enumerate(consumer.inputs) if value.op is not producer]
    kept = [value.index for value in producer.results if set(value.uses) - {consumer}]
    inputs = [*producer.inputs, *(consumer.inputs[i] for i in own)]
    maps = [*producer_maps[:count], *(consumer.indexing_maps[i] for i in own)]
    maps += [*(producer_maps[count + i] for i in kept), *structured.output_maps(consumer)]

    def compute(inner: Builder, arguments: list[Value]) -> list[Value]:
        unread = arguments[-1]  # a stand-in for the outputs
        elements = copy_body(
            inner, producer, [*arguments[:count], *[unread] * len(producer.outputs)], loops_through(loops)
        )
        others = iter(arguments[count:])
        read = [elements[value.index] if value.op is producer else next(others) for value in consumer.inputs]
        return [*(elements[i] for i in kept), *copy_body(inner, consumer, [*read, *[unread] * len(consumer.outputs)])]

    merged = linalg.generic(build, inputs, [*(producer.outputs[i] for i in kept), *consumer.outputs], maps, compute)
    consumer.replace(merged.results[len(kept) :])
    for i, result in zip(kept, merged.results, strict=False):
        result.name = producer.results[i].name
        producer.results[i].replace_uses(result)
    producer.erase()


def _is_small(*ops: Op) -> bool:
    return sum(len(structured.body(op).ops) for op in ops) <= _LARGEST_BODY
