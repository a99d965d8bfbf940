"""Merges an elementwise op into the body of the op that reads it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from irnb.dialects import linalg, structured, tensor
from irnb.dialects.directives import mixed
from irnb.dialects.structured import STRUCTURES, indexing_maps
from irnb.ir import AffineMap, Builder, IntegerType, Op, Value, byte_width
from irnb.ir.types import static_product
from irnb.passes import canonicalize, layouts
from irnb.passes.host import host_ops, is_loose
from irnb.passes.linalg_rules import copy_body, loops_through, sizes_all_loops
from irnb.rewrite import Patterns, register_pass

_LARGEST_BODY = 128  # in ops: past this a kernel gains nothing, and compiles slowly
_WIDENING = ("arith.extf", "arith.extsi", "arith.extui")
_INDEXING = ("linalg.index", "arith.addi", "arith.subi", "arith.muli", "arith.index_cast", "arith.cmpi")


def _fuse(consumer: Op, build: Builder, worthwhile: Callable[[Op, Op, AffineMap], bool]) -> Op | None:
    """The consumer with the first worthwhile producer merged into it."""
    maps = indexing_maps(consumer)
    for i, value in enumerate(consumer.inputs):
        producer = value.op
        if not producer or not _is_mergeable(producer, consumer) or not worthwhile(producer, consumer, maps[i]):
            continue
        *input_maps, output_map = indexing_maps(producer)
        loops = output_map.inverse().compose(maps[i])  # the producer's loops, from the consumer's
        new_maps = [*maps[:i], *(map.compose(loops) for map in input_maps), *maps[i + 1 :]]
        # The kernel checks an index that is not linear against the tensor that it reads, which must stay.
        is_linear = all(expr.linear() for expr in loops.results)
        # A sum that became a bare loop would claim the loop's size, though its dim may be longer.
        pairs = (pair for map in input_maps for pair in zip(map.positions, map.compose(loops).positions, strict=True))
        if is_linear and sizes_all_loops(new_maps) and not any(old is None and new is not None for old, new in pairs):
            return _merged(build, producer, consumer, i, new_maps, loops)
    return None


def _is_mergeable(producer: Op, consumer: Op) -> bool:
    if producer.block is not consumer.block or len(producer.results) != 1 or not structured.is_elementwise(producer):
        return False
    return is_loose(producer) and is_loose(consumer) and not structured.body(producer).arguments[-1].uses


def _merged(build: Builder, producer: Op, consumer: Op, i: int, maps: list[AffineMap], loops: AffineMap) -> Op:
    end = i + len(producer.inputs)

    def compute(inner: Builder, arguments: list[Value]) -> list[Value]:
        element = copy_body(inner, producer, [*arguments[i:end], arguments[-1]], loops_through(loops))
        return copy_body(inner, consumer, [*arguments[:i], *element, *arguments[end:]])

    inputs = [*consumer.inputs[:i], *producer.inputs, *consumer.inputs[i + 1 :]]
    merged = linalg.generic(build, inputs, consumer.outputs, maps, compute)
    if not producer.is_pure:  # its assertions have moved, and the driver would keep it for them
        consumer.set_operands(())
        producer.erase()
    return merged


def only_rearranges(op: Op, widening: bool = False) -> bool:
    """Whether it is a transpose or a broadcast, perhaps to a wider type."""
    ops = structured.body(op).ops[:-1]
    return len(op.inputs) == 1 and op.name == "linalg.generic" and all(widening and o.name in _WIDENING for o in ops)


_transposes = Patterns(canonicalize.patterns)


@_transposes.on(*STRUCTURES)
def fold_into_map(op: Op, build: Builder) -> Op | None:
    """Reading through another map is free, however many ops do it. So is widening, for a contraction."""

    def worthwhile(producer: Op, consumer: Op, map: AffineMap) -> bool:
        return only_rearranges(producer, widening=bool(structured.as_contraction(consumer)))

    return _fuse(op, build, worthwhile)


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


def only_counts(op: Op) -> bool:
    """Whether it is a little integer arithmetic on its own indices, such as an arange or a causal mask."""
    ops = structured.body(op).ops[:-1]
    return (
        not op.inputs
        and len(op.results) == 1
        and len(ops) <= 8
        and isinstance(op.type.element, IntegerType)
        and all(o.name in _INDEXING for o in ops)
    )


def _is_cheap_to_dequantize(producer: Op, consumer: Op, map: AffineMap) -> bool:
    """Whether it widens narrow weights that the contraction uses too few times to pay for storing them wide."""
    full = [value for value, own in zip(producer.inputs, indexing_maps(producer), strict=False) if own.is_permutation]
    reuse = static_product([size for loop, size in enumerate(structured.loop_shape(consumer)) if loop not in map.dims])
    is_narrow = bool(full) and sum(byte_width(value.type) for value in full) < byte_width(producer.type)
    return is_narrow and map.is_projection and reuse is not None and reuse < 6 and _is_small(producer, consumer)


_elementwise = Patterns(_transposes, layouts.patterns)


@_elementwise.on("linalg.generic")
def fuse_producer(op: Op, build: Builder) -> Op | None:
    """A producer moves into its only reader, if that computes each of its elements once."""

    def worthwhile(producer: Op, consumer: Op, map: AffineMap) -> bool:
        if structured.as_contraction(consumer):
            return producer.result.uses == {consumer: 1} and _is_cheap_to_dequantize(producer, consumer, map)
        is_small = _is_small(producer, consumer)
        return only_counts(producer) or (is_small and producer.result.uses == {consumer: 1} and map.is_permutation)

    return _fuse(op, build, worthwhile)


@register_pass("iree-dispatch-creation-elementwise-op-fusion")
def fuse_elementwise_ops(root: Op) -> Counter[str]:
    """Merges each elementwise op into its reader, so that the tensor between them is never stored."""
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
