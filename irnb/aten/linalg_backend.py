"""The primitives, emitted as linalg and tensor ops. Tensors are SSA values or deferred, and symbols are SSA values."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from irnb.aten import dtypes, scalars
from irnb.aten.backend import Backend, Data
from irnb.aten.loop_body import Body, Cost, Deferred, Point, cost_of
from irnb.aten.scalars import Scalar, Shape, Size, Symbol
from irnb.aten.tensor import Tensor
from irnb.dialects import arith, cf, linalg, orderings, reshapes, sizes, structured, tensor
from irnb.dialects.directives import split
from irnb.dialects.torch import name_of
from irnb.ir import (
    AffineExpr,
    AffineMap,
    Block,
    Builder,
    Dense,
    DenseArray,
    Op,
    Resource,
    ScalarType,
    TensorType,
    Type,
    Value,
    make_constant,
)
from irnb.ir.types import dtype_of, i1, i32, i64, index

# The named ops that a reduction may turn out to be.
# They are listed by the op that combines and by the number of sliding windows.
_CONTRACTIONS = {
    ("arith.addf", 0): ("matmul", "batch_matmul", "matvec", "vecmat", "batch_matvec", "dot"),
    ("arith.addf", 1): ("conv_1d_ncw_fcw",),
    ("arith.addf", 2): ("conv_2d_nchw_fchw", "depthwise_conv_2d_nchw_chw", "conv_2d_ngchw_gfchw"),
    ("arith.addf", 3): ("conv_3d_ncdhw_fcdhw",),
}
_SHARED = ("arith.constant", "tensor.empty", "linalg.fill")  # of which a model repeats a few very often
_POOLINGS = {("arith.maximumf", 2): ("pooling_nchw_max",), ("arith.addf", 2): ("pooling_nchw_sum",)}


def _loops(positions: Sequence[int]) -> Point:
    return tuple(map(AffineExpr.dim, positions))


def _log_add_exp(build: Builder, a: Value, b: Value) -> Value:
    """Equal operands are 0 apart even if they are infinite."""
    high, low = (build.value(f"arith.{name}f", a, b) for name in ("maximum", "minimum"))
    are_equal = build.value("arith.cmpf", a, b, predicate="oeq")
    gap = build.value("arith.select", are_equal, build.constant(0.0, a.type), build.value("arith.subf", low, high))
    return build.value("arith.addf", high, build.value("math.log1p", build.value("math.exp", gap)))


class LinalgBackend(Backend):
    """Emits ahead of the op last given to `move_to`. Equal scalars are one value for as long as it stays in a block."""

    def __init__(self, op: Op) -> None:
        self.build = Builder.before(op)
        self.op = op
        self._known: dict[Hashable, Any] = {}
        self._equal: dict[Value, Value] = {}  # a size, and one that it has been checked against

    def move_to(self, op: Op) -> None:
        assert op.block is not None
        if op.block is not self.build.block:
            self._known, self._equal = {}, {}
        self.op = op
        self.build.block, self.build.anchor, self.build.location = op.block, op, op.location

    def copy(self, block: Block, copies: dict[Any, Any]) -> None:
        """Emits a block's ops. `copies` has the stand-ins for its arguments, and gains those for the ops' results."""
        build = self.build
        for op in block.ops:
            if op.name in _SHARED:
                key = (op.name, op.type, op.attributes.get("value"), *[copies[value] for value in op.operands])
                if key not in self._known:
                    self._known[key] = build.insert(op.clone(copies, build.location)).result
                copies[op.result] = self._known[key]
            else:
                copy = build.insert(op.clone(copies, build.location))
                if op.definition.fold:
                    copies[op.result] = build.folded(copy)

    # Scalars

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _leader(self, value: Value) -> Value:
        while value in self._equal:
            value = self._equal[value]
        return value

    def _sizes(self, shape: Shape) -> list[int | Value]:
        return [self._leader(size.data) if isinstance(size, Symbol) else size for size in shape]

    def number(self, value: int | float, type: ScalarType) -> Data:
        return self._once(
            ("arith.constant", type, make_constant(value, type)), lambda: self.build.constant(value, type)
        )

    def scalar(self, name: str, type: ScalarType, operands: Sequence[Data], **attributes: str) -> Data:
        values = tuple(map(self._leader, operands))
        key = (name, type, values, *attributes.values())
        result = self._once(key, lambda: self.build.value(name, *values, type=type, **attributes))
        return result if result.constant is None else result.constant

    def check(self, a: Data, relation: str, b: Data, message: str) -> None:
        holds = self.scalar("arith.cmpi", i1, [a, b], predicate=relation)
        if holds is True:
            return
        a, b = self._leader(a), self._leader(b)
        # Not folded even if it cannot hold: the comparison is what tells the user the sizes.
        holds = holds or self.build.op("arith.cmpi", [a, b], predicate=relation).result
        self._once(("check", holds), lambda: cf.check(self.build, holds, f"{name_of(self.op)}: {message}"))
        if relation == "eq" and a is not b and a.constant is None and b.constant is None:
            self._equal[b] = a

    def size(self, data: Data, dim: int) -> Data:
        return sizes.as_value(self.build, sizes.size_of(self.build, data, dim))

    # Deferred tensors

    def from_scalar(self, value: Scalar, type: ScalarType) -> Data:
        scalar = value.data if isinstance(value, Symbol) else self.number(value, type)
        return Deferred(lambda body, point: scalar, Cost.GENERATED)

    def iota(self, size: Size) -> Data:
        def element(body: Body, point: Point) -> Value:
            loops = {loop: linalg.loop_index(body.build, loop) for loop in sorted(point[0].dims())}
            position = sizes.apply(body.build, point[0], [loops.get(i, 0) for i in range(max(loops, default=0) + 1)])
            return arith.convert(body.build, sizes.as_value(body.build, position), i64)

        return Deferred(element, Cost.GENERATED)

    def pointwise(self, name: str, type: ScalarType, operands: Sequence[Tensor], **attributes: str) -> Data:
        def element(body: Body, point: Point) -> Value:
            return body.build.value(name, *(body.read(x, point) for x in operands), type=type, **attributes)

        is_generated = name.startswith("arith.") and max(map(cost_of, operands)) == Cost.GENERATED
        return Deferred(element, Cost.GENERATED if is_generated else Cost.COMPUTED)

    def convert(self, x: Tensor, type: ScalarType, is_unsigned: bool) -> Data:
        def element(body: Body, point: Point) -> Value:
            return arith.convert(body.build, body.read(x, point), type, is_unsigned)

        return Deferred(element, cost_of(x))

    def reindex(self, x: Tensor, shape: Shape, subscripts: Sequence[AffineExpr]) -> Data:
        followed = [subscript.position for subscript in subscripts]
        if cost_of(x) == Cost.COMPUTED and any(size != 1 and dim not in followed for dim, size in enumerate(shape)):
            self.stored(x)

        def element(body: Body, point: Point) -> Value:
            return body.read(x, tuple(AffineExpr.of(subscript.evaluate(point)) for subscript in subscripts))

        return Deferred(element, cost_of(x))

    def relabel(self, x: Tensor, shape: Shape) -> Data:
        """A stored value keeps its type until `stored` is asked for it."""
        return x.data

    def gather(self, x: Tensor, indices: Sequence[Tensor]) -> Data:
        source = self.stored(x)

        def element(body: Body, point: Point) -> Value:
            position = [arith.convert(body.build, body.read(entry, point), index) for entry in indices]
            return body.build.value("tensor.extract", source, position)

        return Deferred(element, Cost.COMPUTED)

    def stored(self, x: Tensor) -> Data:
        if isinstance(x.data, Deferred):
            x.data = self._computed(x)
        return tensor.cast(self.build, x.data, x.type)

    def _computed(self, x: Tensor) -> Value:
        body, point, shape = Body(self.build), _loops(range(x.rank)), self._sizes(x.shape)
        element = body.read(x, point)
        if element.constant is not None and element.owner.block is body.block:  # type: ignore[union-attr]
            element = self.number(element.constant, element.type)
        if element.owner is not body.block and getattr(element.owner, "block", None) is not body.block:
            self._discard(body)
            return linalg.fill(self.build, element, shape)
        if element.owner is body.block:
            source, subscripts = body.inputs[element.index]
            moving = [subscript for subscript in subscripts if subscript.dims()]
            if moving == [loop for loop, size in zip(point, shape, strict=True) if size != 1 or loop in moving]:
                # It only gains or loses dims of size 1.
                self._discard(body)
                return self._reshaped(source, [shape[s.value] if s.dims() else 1 for s in subscripts], shape)
        output = tensor.empty(self.build, shape, element.type)
        return self._generic(body, x.rank, output, lambda accumulator: element).result

    @staticmethod
    def _discard(body: Body) -> None:
        for op in body.block.ops[::-1]:
            op.erase()

    def _generic(self, body: Body, loops: int, output: Value, finish: Callable[[Value], Value]) -> Op:
        """The output follows the first loops, and the others are reductions."""
        body.build.op("linalg.yield", [finish(body.block.add_argument(output.type.element, "out"))], [])
        rank = output.type.rank
        maps = [*(AffineMap(loops, point) for _, point in body.inputs), AffineMap.projection(loops, range(rank))]
        kinds = ("parallel",) * rank + ("reduction",) * (loops - rank)
        operands = [[value for value, _ in body.inputs], [output]]
        return self.build.op(
            "linalg.generic", operands, None, [body.block], indexing_maps=tuple(maps), iterator_types=kinds
        )

    # Reductions

    def reduce(self, name: str, x: Tensor, dims: Sequence[int], initial: int | float) -> Data:
        if cost_of(x) == Cost.COMPUTED:
            self.stored(x)
        order = [*(dim for dim in range(x.rank) if dim not in dims), *dims]
        body = Body(self.build)
        element = body.read(x, _loops([order.index(dim) for dim in range(x.rank)]))
        return self._reduction(body, name, element, initial, [x.shape[dim] for dim in order], len(dims))

    def scan(self, name: str, x: Tensor, dim: int) -> Data:
        build, source = self.build, self.stored(x)
        element, block = source.type.element, Block([source.type.element] * 2)
        inner = build.inside(block)
        total = _log_add_exp(inner, *block.arguments) if name == "logaddexp" else inner.value(name, *block.arguments)
        inner.op("iree_linalg_ext.yield", [total], [])
        across = [sizes.size_of(build, source, other) for other in range(x.rank) if other != dim]
        outputs = [tensor.empty_like(build, source), linalg.fill(build, self.number(0, element), across)]
        types = [output.type for output in outputs]
        return build.op(
            "iree_linalg_ext.scan", [[source], outputs], types, [block], dimension=dim, inclusive=True
        ).results[0]

    def sort(self, x: Tensor, dim: int, descending: bool, count: int | None) -> tuple[Data, Data]:
        def comes_first(build: Builder, first: Sequence[Value], second: Sequence[Value]) -> Value:
            low, high = (second[0], first[0]) if descending else (first[0], second[0])
            if not x.is_float:
                predicate = scalars.predicate("lt", False, dtypes.is_unsigned(x.dtype))
                return build.value("arith.cmpi", low, high, predicate=predicate)
            is_number = build.value("arith.cmpf", low, low, predicate="ord")
            return build.value("arith.andi", is_number, build.value("arith.cmpf", low, high, predicate="ult"))

        if count is None:
            values, positions = orderings.sort(
                self.build, [self.stored(x), self.stored(x.positions(dim))], dim, comes_first
            )
            return values, positions
        least, greatest = dtypes.limits(x.dtype)
        last = least if descending else math.nan if x.is_float else greatest
        starts = (
            self.build.constant(last, x.type.element),
            self.build.constant(2**31 - 1, i32),
        )  # any element beats these
        outputs = [linalg.fill(self.build, start, self._sizes(x.shape_with(dim, count))) for start in starts]
        values, positions = orderings.topk(self.build, self.stored(x), outputs, dim, comes_first)
        return values, positions

    def contract(self, a: Tensor, b: Tensor, loops: Sequence[Sequence[int]], shape: Shape) -> Data:
        body, extents, factors = Body(self.build), dict(enumerate(shape)), []
        for x, own in zip((a, b), loops, strict=True):
            if cost_of(x) != Cost.READ:
                self.stored(x)
            factors.append(body.read(x, _loops(own)))
            extents = dict(zip(own, x.shape, strict=True)) | extents
        suffix = "f" if a.is_float else "i"
        element = body.build.value(f"arith.mul{suffix}", *factors)
        space = [extents[loop] for loop in range(len(extents))]
        return self._reduction(body, f"arith.add{suffix}", element, 0, space, len(space) - len(shape))

    def _reduction(self, body: Body, name: str, element: Value, initial: float, space: Shape, reduced: int) -> Value:
        """`space` has each loop's trip count. The last `reduced` loops are combined, starting from `initial`."""
        rank, extents = len(space) - reduced, self._sizes(space)
        sized = {subscript.position for _, point in body.inputs for subscript in point}
        if unsized := [loop for loop in range(rank, len(space)) if loop not in sized]:
            body.add_input(tensor.empty(self.build, [extents[loop] for loop in unsized], element.type), _loops(unsized))
        output = linalg.fill(self.build, self.number(initial, element.type), extents[:rank])
        generic = self._generic(body, len(space), output, lambda total: body.build.value(name, total, element))
        return self._named(generic, name).result

    def _named(self, generic: Op, combiner: str) -> Op:
        """The named op that means the same as a reduction, in its place, if there is one."""
        steps = [op.name for op in generic.body.ops[:-2] if op.name != "arith.extf"]
        if len(generic.inputs) != 2 or steps not in ([], ["arith.mulf"]):
            return generic
        maps = list(generic.indexing_maps)
        linear = (subscript.linear() for subscript in maps[0].results)
        windows = [[scale for _, scale in sorted(terms[0].items())] for terms in linear if terms and len(terms[0]) == 2]
        columns = zip(("strides", "dilations"), zip(*windows, strict=True), strict=False)
        attributes = {key: make_constant(column, TensorType([len(column)], i64)) for key, column in columns}
        table = _CONTRACTIONS if structured.as_contraction(generic) else {} if steps else _POOLINGS
        for name in table.get((combiner, len(windows)), ()):
            if list(structured.indexing_maps(Op(f"linalg.{name}", attributes=attributes))) == maps:
                named = self.build.op(f"linalg.{name}", [generic.inputs, generic.outputs], **attributes)
                generic.erase()
                return named
        return generic

    # Ops on stored tensors

    def literal(self, attribute: Dense | Resource, type: TensorType) -> Data:
        if isinstance(attribute, Resource):
            return self.build.op("arith.constant", (), [type], value=Resource(attribute.blob, type)).result
        return self.build.op(
            "arith.constant", (), [type], value=Dense(attribute.data.view(dtype_of(type)), type)
        ).result

    def item(self, x: Tensor) -> Data:
        return self.build.value("tensor.extract", self.stored(x), [])

    def reshape(self, x: Tensor, shape: Shape) -> Data:
        return self._reshaped(self.stored(x), self._sizes(x.shape), self._sizes(shape))

    def _reshaped(self, source: Value, before: Sequence[int | Value], after: Sequence[int | Value]) -> Value:
        source = tensor.cast(self.build, source, source.type.with_shape(sizes.as_shape(before)))
        if not before or not after:
            return reshapes.reshape(self.build, source, after)
        merged, divided = zip(*reshapes.common_groups(before, after), strict=True)
        return tensor.expand(self.build, tensor.collapse(self.build, source, merged), divided, after)

    def slice(self, x: Tensor, offsets: Shape, shape: Shape, strides: Shape) -> Data:
        if 0 in shape:  # MLIR rejects an offset at the very end
            return tensor.empty(self.build, self._sizes(shape), x.type.element)
        starts, extents, steps = map(self._sizes, (offsets, shape, strides))
        return tensor.extract_slice(self.build, self.stored(x), starts, extents, steps)

    def insert(self, x: Tensor, part: Tensor, offsets: Shape, strides: Shape) -> Data:
        window = map(self._sizes, (offsets, part.shape, strides))
        return tensor.insert_slice(self.build, self.stored(part), self.stored(x), *window)

    def concat(self, pieces: Sequence[Tensor], dim: int, shape: Shape) -> Data:
        return tensor.concat(self.build, [self.stored(piece) for piece in pieces], dim)

    def pad(self, x: Tensor, low: Shape, high: Shape, value: Tensor, shape: Shape) -> Data:
        (static_low, lows), (static_high, highs) = split(self._sizes(low)), split(self._sizes(high))
        source, body = self.stored(x), Body(self.build)
        body.build.op("tensor.yield", [body.read(value, ())], [])
        for _ in shape:
            body.block.add_argument(index)
        type = source.type.with_shape(sizes.as_shape(self._sizes(shape)))
        attributes = {"static_low": static_low, "static_high": static_high}
        return self.build.op("tensor.pad", [source, lows, highs], [type], [body.block], **attributes).result

    def scatter(self, name: str | None, x: Tensor, indices: Tensor, updates: Tensor) -> Data:
        element: Type = x.type.element
        block = Block([element, element])
        inner, (update, old) = self.build.inside(block), block.arguments
        inner.op("iree_linalg_ext.yield", [inner.value(name, old, update) if name else update], [])
        operands = [[self.stored(updates), self.stored(indices)], [self.stored(x)]]
        attributes = {"dimension_map": DenseArray(range(x.rank - updates.rank + 1)), "unique_indices": False}
        return self.build.op("iree_linalg_ext.scatter", operands, None, [block], **attributes).result
