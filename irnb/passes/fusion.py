"""Merges an elementwise op into the body of the op that reads it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from irnb.dialects import linalg, structured
from irnb.dialects.structured import STRUCTURES, indexing_maps
from irnb.ir import AffineMap, Builder, IntegerType, Op, Value
from irnb.passes import canonicalize
from irnb.passes.host import is_loose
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
        if sizes_all_loops(new_maps) and all(expr.linear() for expr in loops.results):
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


def _only_rearranges(op: Op, widening: bool = False) -> bool:
    """Whether it is a transpose or a broadcast, perhaps to a wider type."""
    ops = structured.body(op).ops[:-1]
    return len(op.inputs) == 1 and op.name == "linalg.generic" and all(widening and o.name in _WIDENING for o in ops)


_transposes = Patterns(canonicalize.patterns)


@_transposes.on(*STRUCTURES)
def fold_into_map(op: Op, build: Builder) -> Op | None:
    """Reading through another map is free, however many ops do it. So is widening, for a contraction."""

    def worthwhile(producer: Op, consumer: Op, map: AffineMap) -> bool:
        return _only_rearranges(producer, widening=bool(structured.as_contraction(consumer)))

    return _fuse(op, build, worthwhile)


@register_pass("iree-global-opt-propagate-linalg-transpose")
def propagate_transposes(root: Op) -> Counter[str]:
    """Folds transposes and broadcasts into the indexing maps of the ops that read them."""
    return _transposes.apply(root)


def _only_counts(op: Op) -> bool:
    """Whether it is a little integer arithmetic on its own indices, such as an arange or a causal mask."""
    ops = structured.body(op).ops[:-1]
    return (
        not op.inputs
        and len(ops) <= 8
        and isinstance(op.type.element, IntegerType)
        and all(o.name in _INDEXING for o in ops)
    )


_elementwise = Patterns(_transposes)


@_elementwise.on("linalg.generic")
def fuse_producer(op: Op, build: Builder) -> Op | None:
    """A producer moves into its only reader, if that computes each of its elements once."""

    def worthwhile(producer: Op, consumer: Op, map: AffineMap) -> bool:
        if structured.as_contraction(consumer):
            return False
        is_small = len(structured.body(producer).ops) + len(consumer.body.ops) <= _LARGEST_BODY
        return _only_counts(producer) or (is_small and producer.result.uses == {consumer: 1} and map.is_permutation)

    return _fuse(op, build, worthwhile)


@register_pass("iree-dispatch-creation-elementwise-op-fusion")
def fuse_elementwise_ops(root: Op) -> Counter[str]:
    """Merges each elementwise op into its reader, so that the tensor between them is never stored."""
    return _elementwise.apply(root)
