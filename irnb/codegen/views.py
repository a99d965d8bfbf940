"""A memref in generated source: a pointer, with expressions for its offset, sizes and strides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from irnb.codegen.expressions import Expression, literal
from irnb.dialects import memref, structured, tensor
from irnb.dialects.directives import Size, mixed
from irnb.dialects.func import CALLS
from irnb.ir import Op, SymbolTable, Value
from irnb.ir.types import index

Term = int | Expression


def spelled(term: Term) -> Expression:
    return literal(term, index) if isinstance(term, int) else term


def plus(a: Term, b: Term) -> Term:
    if isinstance(a, int) and isinstance(b, int):
        return index.wrap(a + b)
    return a if b == 0 else b if a == 0 else spelled(a).apply("+", spelled(b))


def times(a: Term, b: Term) -> Term:
    if isinstance(a, int) and isinstance(b, int):
        return index.wrap(a * b)
    return 0 if 0 in (a, b) else a if b == 1 else b if a == 1 else spelled(a).apply("*", spelled(b))


def product(terms: Sequence[Term]) -> Term:
    return reduce(times, [1, *terms])


def row_major(sizes: Sequence[Term], unit: Term = 1) -> list[Term]:
    return [times(product(sizes[dim + 1 :]), unit) for dim in range(len(sizes))]


class View(NamedTuple):
    pointer: Expression
    sizes: Sequence[Term]
    strides: Sequence[Term]
    offset: Term = 0

    def position(self, indices: Sequence[Term]) -> Term:
        return reduce(plus, map(times, indices, self.strides), self.offset)

    @property
    def is_contiguous(self) -> bool:
        triples = zip(self.sizes, self.strides, row_major(self.sizes), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in triples)


def derived(op: Op, source: View, get: Callable[[Size], Term]) -> View:
    """The result of one of `memref.VIEWS`."""
    pointer, sizes, strides, offset = source
    if op.name in ("memref.reinterpret_cast", "memref.collapse_shape") and not source.is_contiguous:
        raise op.error(f"irnb can compile it only on a contiguous buffer, which {op.source} may not be")
    if op.name == "memref.subview":
        starts, counts, steps = ([get(size) for size in part] for part in tensor.slice_of(op))
        kept, offset = tensor.kept_dims(mixed(op, "sizes"), op.type.shape) or [], source.position(starts)
        sizes, strides = [counts[dim] for dim in kept], [times(strides[dim], steps[dim]) for dim in kept]
    elif op.name == "memref.reinterpret_cast":
        (start,), sizes, strides = ([get(size) for size in part] for part in tensor.slice_of(op))
        offset = plus(offset, start)
    elif op.name == "memref.transpose":
        sizes, strides = op.permutation.evaluate(sizes), op.permutation.evaluate(strides)
    elif op.name == "memref.collapse_shape":
        sizes = [product([sizes[dim] for dim in group]) for group in op.reassociation]
        strides = row_major(sizes)
    elif op.name == "memref.expand_shape":
        sizes = [get(size) for size in mixed(op, "output_shape")]
        parts = (
            row_major([sizes[d] for d in group], step) for group, step in zip(op.reassociation, strides, strict=True)
        )
        strides = row_major(sizes) if source.is_contiguous else [stride for part in parts for stride in part]
    elif op.name == "memref.view" or not hasattr(op.type, "rank"):
        raise op.error("it cannot be compiled inside a kernel")
    view = View(pointer, sizes, strides, offset)
    # The checks have compared the sizes with those that the type fixes.
    fixed = [own if size is None else size for own, size in zip(sizes, op.type.shape, strict=True)]
    return view._replace(sizes=fixed, strides=row_major(fixed) if view.is_contiguous else strides)


def is_written(buffer: Value, table: SymbolTable, seen: set[Value] | None = None) -> bool:
    """Whether a kernel may write to a buffer."""
    seen = set() if seen is None else seen
    if buffer in seen:
        return False
    seen.add(buffer)
    for user in buffer.uses:
        if user.name in CALLS:
            pairs = zip(user.operands, table.resolve(user.callee, user).body.arguments, strict=True)
            writes = any(is_written(new, table, seen) for old, new in pairs if old is buffer)
        elif user.name in memref.VIEWS:
            writes = is_written(user.result, table, seen)
        elif structured.is_structured(user):
            writes = buffer in user.outputs
        else:
            writes = not user.results or bool(user.regions)
        if writes:
            return True
    return False
