"""Gathers as generics that extract, every other scatter as IREE's plain one, and arg_compare as a reduction."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from irnb.dialects import arith, cf, linalg, reshapes, scf, sizes, tensor
from irnb.dialects.directives import Size
from irnb.dialects.indexing import GATHERS, MAP_LOAD, MAP_STORE, Lookup
from irnb.dialects.orderings import ARG_COMPARE
from irnb.ir import AffineMap, Block, Builder, DenseArray, Op, Value
from irnb.ir.types import i1, i64, index
from irnb.rewrite import Patterns

patterns = Patterns()
# In a body, from the position of an element: its place in the other tensor, and whether it counts.
_Place = Callable[[Builder, list[Value]], tuple[list[Value], Value | None]]


def _looked_up(op: Op, build: Builder) -> _Place:
    lookup = Lookup.of(op)
    rank = lookup.batch_rank
    for value in filter(None, [lookup.indices, lookup.mask]):
        for dim in range(rank):
            agree = sizes.compare(build, "eq", sizes.size_of(build, lookup.part, dim), sizes.size_of(build, value, dim))
            cf.check(build, agree, f"{op.name}: {lookup.part} and {value} disagree in dim {dim}")

    def place(inner: Builder, position: list[Value]) -> tuple[list[Value], Value | None]:
        along: dict[int, Size] = dict(zip(lookup.slice_dims, position[rank:], strict=True))
        for part, dim in enumerate(lookup.offset_dims):
            entry = [*position[:rank], *[inner.constant(part)] * (lookup.indices.type.rank - rank)]
            offset = arith.convert(inner, inner.value("tensor.extract", lookup.indices, entry), index)
            along[dim] = sizes.add(inner, along.get(dim, 0), offset)
        counts = inner.value("tensor.extract", lookup.mask, position[:rank]) if lookup.mask else None
        if counts and counts.type is not i1:
            counts = inner.value("arith.cmpi", counts, inner.constant(0, counts.type), predicate="ne")
        return [sizes.as_value(inner, along[dim]) for dim in sorted(along)], counts

    return place


def _where(build: Builder, counts: Value | None, compute: Callable[[Builder], Value], otherwise: Value) -> Value:
    """A place that does not count may be out of bounds, so what reads or checks it stands in a branch."""
    if counts is None:
        return compute(build)
    branch = scf.if_(build, counts, [otherwise.type])
    taken, other = (build.inside(region.blocks[0]) for region in branch.regions)
    scf.yield_(taken, [compute(taken)])
    scf.yield_(other, [otherwise])
    return branch.result


@patterns.on(*GATHERS)
def gather_to_generic(op: Op, build: Builder) -> Value:
    lookup, place = Lookup.of(op), _looked_up(op, build)

    def compute(inner: Builder, position: list[Value], old: Value) -> Value:
        found, counts = place(inner, position)
        return _where(inner, counts, lambda taken: taken.value("tensor.extract", lookup.whole, found), old)

    return linalg.generate(build, lookup.part if lookup.mask else tensor.empty_like(build, lookup.part), compute)


@patterns.on(MAP_LOAD)
def map_load_to_generic(op: Op, build: Builder) -> Value:
    shape = sizes.sizes_of(build, op.source)

    def compute(inner: Builder, position: list[Value], _: Value) -> Value:
        *found, padding = inner.inline(op.body, position)
        tests = [sizes.compare(inner, "ult", value, size) for value, size in zip(found, shape, strict=True)]
        inside = reduce(partial(inner.value, "arith.andi"), tests, inner.constant(True, i1))
        return _where(inner, inside, lambda taken: taken.value("tensor.extract", op.source, found), padding)

    return linalg.generate(build, op.dest, compute)


def _scatter_elements(op: Op, build: Builder, updates: Value, dest: Value, place: _Place, is_masked: bool) -> Value:
    """Scatters into the flattened destination. What does not count goes to a spare element at its end."""
    shape, element = sizes.sizes_of(build, dest), dest.type.element
    total, strides = sizes.product(build, shape), sizes.row_major_strides(build, shape)

    def flattened(found: list[Value], inner: Builder) -> Value:
        for dim, (value, size) in enumerate(zip(found, shape, strict=True)):
            message = f"{op.name}: the index is out of bounds in dim {dim} of {dest.type}"
            cf.check(inner, sizes.compare(inner, "ult", value, size), message)
        return sizes.as_value(inner, sizes.total(inner, map(partial(sizes.multiply, inner), found, strides)))

    def flat_index(inner: Builder, position: list[Value], _: Value) -> Value:
        found, counts = place(inner, position)
        return arith.convert(inner, _where(inner, counts, partial(flattened, found), sizes.as_value(inner, total)), i64)

    count = sizes.product(build, sizes.sizes_of(build, updates))
    indices = linalg.generate(build, tensor.empty_like(build, updates, i64), flat_index)
    target = reshapes.reshape(build, dest, [total])
    if is_masked:
        target = tensor.concat(build, [target, linalg.fill(build, build.constant(0, element), [1])], 0)
    body = Block([element] * 2)
    inner = build.inside(body)
    combined = inner.inline(op.body, body.arguments) if op.name == "iree_linalg_ext.scatter" else body.arguments[:1]
    inner.op("iree_linalg_ext.yield", [combined], [])
    inputs = [reshapes.reshape(build, updates, [count]), reshapes.reshape(build, indices, [count])]
    scatter = build.op(
        "iree_linalg_ext.scatter", [inputs, [target]], None, [body], dimension_map=DenseArray([0]), unique_indices=False
    )
    return tensor.cast(
        build, reshapes.reshape(build, tensor.extract_slice(build, scatter.result, [0], [total]), shape), op.type
    )


@patterns.on("iree_linalg_ext.scatter", "tensor.scatter")
def scatter_by_elements(op: Op, build: Builder) -> Value | None:
    lookup = Lookup.of(op)
    if op.name != "tensor.scatter" and not lookup.mask:
        return None
    return _scatter_elements(op, build, lookup.part, lookup.whole, _looked_up(op, build), bool(lookup.mask))


@patterns.on(MAP_STORE)
def map_store_to_scatter(op: Op, build: Builder) -> Value:
    is_masked = op.body.terminator.operands[-1].constant is not True

    def place(inner: Builder, position: list[Value]) -> tuple[list[Value], Value | None]:
        *found, counts = inner.inline(op.body, position)
        return found, counts if is_masked else None

    return _scatter_elements(op, build, op.source, op.dest, place, is_masked)


@patterns.on(ARG_COMPARE)
def arg_compare_to_generic(op: Op, build: Builder) -> Op:
    rank = op.inputs[0].type.rank
    kept = AffineMap.projection(rank, (dim for dim in range(rank) if dim != op.dimension))

    def compute(inner: Builder, arguments: list[Value]) -> list[Value]:
        value, *given, best, place = arguments
        position = arith.convert(inner, given[0], index) if given else linalg.loop_index(inner, op.dimension)
        position = sizes.as_value(inner, sizes.add(inner, position, op.index_base or 0))
        (wins,) = inner.inline(op.body, [value, best])
        pairs = (value, best), (arith.convert(inner, position, place.type), place)
        return [inner.value("arith.select", wins, new, old) for new, old in pairs]

    return linalg.generic(
        build, op.inputs, op.outputs, [AffineMap.identity(rank)] * len(op.inputs) + [kept] * 2, compute
    )
