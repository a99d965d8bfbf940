"""Arithmetic on sizes that are integers where they are static and index values where not, and the sizes of values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce

from irnb.dialects.directives import Size
from irnb.ir import AffineExpr, Builder, MemRefType, Op, Value
from irnb.ir.types import Shape, index

# By op name: for a result and one of its dynamic dims, the size, or an operand and dim that have the same one.
SizeRule = Callable[[Op, Builder, int, int], "Size | tuple[Value, int] | None"]
SIZE_RULES: dict[str, SizeRule] = {}


def static(size: Size) -> Size:
    """An integer in place of a constant."""
    return size if not isinstance(size, Value) or size.constant is None else size.constant


def as_value(build: Builder, size: Size) -> Value:
    return size if isinstance(size, Value) else build.constant(size)


def as_shape(sizes: Iterable[Size]) -> Shape:
    return tuple([None if type(size) is Value else size for size in sizes])  # type: ignore[misc]


def _binary(
    name: str, function: Callable[[int, int], int], identity: int | None, build: Builder, a: Size, b: Size
) -> Size:
    a, b = static(a), static(b)
    if isinstance(a, int) and isinstance(b, int) and (b or "div" not in name):
        return function(a, b)
    if b == identity or (a == identity and name in ("addi", "muli")):
        return a if b == identity else b
    return static(build.value(f"arith.{name}", as_value(build, a), as_value(build, b)))


add = partial(_binary, "addi", operator.add, 0)
subtract = partial(_binary, "subi", operator.sub, 0)
multiply = partial(_binary, "muli", operator.mul, 1)
floor_divide = partial(_binary, "floordivsi", operator.floordiv, 1)
ceil_divide = partial(_binary, "ceildivsi", lambda a, b: -(-a // b), 1)
minimum = partial(_binary, "minsi", min, None)
maximum = partial(_binary, "maxsi", max, None)


def modulo(build: Builder, a: Size, b: Size) -> Size:
    """Python's `%`."""
    return subtract(build, a, multiply(build, floor_divide(build, a, b), b))


def product(build: Builder, sizes: Iterable[Size]) -> Size:
    ordered = sorted(map(static, sizes), key=lambda size: isinstance(size, Value))  # so that the static part folds
    return reduce(partial(multiply, build), [1, *ordered])


def total(build: Builder, sizes: Iterable[Size]) -> Size:
    return reduce(partial(add, build), [0, *sizes])


def compare(build: Builder, predicate: str, a: Size, b: Size) -> Value:
    return build.value("arith.cmpi", as_value(build, a), as_value(build, b), predicate=predicate)


def row_major_strides(build: Builder, sizes: Sequence[Size]) -> list[Size]:
    return [product(build, sizes[dim + 1 :]) for dim in range(len(sizes))]


def apply(build: Builder, expr: AffineExpr, dims: Sequence[Size], symbols: Sequence[Size] = ()) -> Size:
    """An affine expression's value."""
    if not expr.operands:
        return expr.evaluate(dims, symbols)
    functions: dict[str, Callable[[Builder, Size, Size], Size]]
    functions = {"+": add, "*": multiply, "floordiv": floor_divide, "ceildiv": ceil_divide, "mod": modulo}
    return functions[expr.kind](build, *(apply(build, operand, dims, symbols) for operand in expr.operands))


class SizedBuilder(Builder):
    """Spares `size_of` the walk past values whose sizes are `known`, by value and dim. Those must be in scope."""

    known: Mapping[tuple[Value, int], Size]


def size_of(build: Builder, value: Value, dim: int) -> Size:
    """One size of a tensor or memref, traced to where it comes from, so that equal sizes are the same value."""
    while (size := value.type.shape[dim]) is None:
        if isinstance(build, SizedBuilder) and (value, dim) in build.known:
            return build.known[value, dim]
        op = value.op
        try:
            found = SIZE_RULES[op.name](op, build, value.index, dim) if op and op.name in SIZE_RULES else None
        except RecursionError:
            assert op is not None
            raise op.error("a dynamic size is computed through hundreds of ops in a row, which is too many") from None
        if found is None:
            name = "memref.dim" if isinstance(value.type, MemRefType) else "tensor.dim"
            return build.op(name, [value, build.constant(dim)], [index]).result
        if not isinstance(found, tuple):
            size = static(found)
            return size if isinstance(size, Value) else max(size, 0)  # no type may be negative; a check reports it
        value, dim = found
    return size


def sizes_of(build: Builder, value: Value) -> list[Size]:
    shape = value.type.shape
    return [size_of(build, value, dim) for dim in range(len(shape))] if None in shape else list(shape)


def dynamic_sizes_of(build: Builder, *values: Value) -> list[Value]:
    """The sizes that the values' types leave open, as ops that list them want them. Scalars have none."""
    dims = ((value, dim) for value in values for dim in getattr(value.type, "dynamic_dims", ()))
    return [as_value(build, size_of(build, value, dim)) for value, dim in dims]


def listed_in(group: str) -> SizeRule:
    """The rule for an op whose operand group holds the dynamic sizes of all its results."""

    def rule(op: Op, build: Builder, result: int, dim: int) -> Size:
        earlier = sum(len(getattr(value.type, "dynamic_dims", ())) for value in op.results[:result])
        return op.group(group)[earlier + op.results[result].type.dynamic_dims.index(dim)]

    return rule


def same_as(group: str) -> SizeRule:
    """The rule for an op whose results have the shapes of an operand group."""
    return lambda op, build, result, dim: (op.group(group)[result], dim)
