"""The array that rules compute with. Its operators broadcast and promote as PyTorch's do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partialmethod, reduce
from typing import Any

from irnb.aten import dtypes, scalars
from irnb.aten.backend import Backend, Data
from irnb.aten.dtypes import BOOL, FLOAT, INTEGER, DType, si64
from irnb.aten.scalars import Scalar, Shape, Size, Symbol, agreed, require
from irnb.dialects.torch import signless
from irnb.ir import AffineExpr, Error, TensorType
from irnb.ir.types import f32, f64, i1

# The scalar op for bools, signed integers, unsigned integers and floats.
_OPS = {
    "add": ("ori", "addi", "addi", "addf"),
    "subtract": (None, "subi", "subi", "subf"),
    "multiply": ("andi", "muli", "muli", "mulf"),
    "divide": (None, "divsi", "divui", "divf"),
    "floor_divide": (None, "floordivsi", "divui", None),
    "fmod": (None, "remsi", "remui", "remf"),
    "maximum": ("ori", "maxsi", "maxui", "maximumf"),
    "minimum": ("andi", "minsi", "minui", "minimumf"),
    "fmax": ("ori", "maxsi", "maxui", "maxnumf"),
    "fmin": ("andi", "minsi", "minui", "minnumf"),
    "and": ("andi", "andi", "andi", None),
    "or": ("ori", "ori", "ori", None),
    "xor": ("xori", "xori", "xori", None),
    "left_shift": (None, "shli", "shli", None),
    "right_shift": (None, "shrsi", "shrui", None),
}


def _op_name(operation: str, dtype: DType) -> str:
    column = {BOOL: 0, INTEGER: 1 + dtypes.is_unsigned(dtype), FLOAT: 3}[dtypes.kind(dtype)]
    if (name := _OPS[operation][column]) is None:
        raise Error(f"it does not take elements of type {dtype}")
    return f"arith.{name}"


def binary(operation: str, a: Tensor | Scalar, b: Tensor | Scalar) -> Tensor:
    x, y = promoted(a, b)
    return pointwise(_op_name(operation, x.dtype), x, y)


class Tensor:
    def __init__(self, backend: Backend, data: Data, shape: Iterable[Size], dtype: DType) -> None:
        self.backend = backend
        self.data = data
        self.shape = tuple(shape)
        self.dtype = dtype

    def _with(self, data: Data, shape: Iterable[Size] | None = None) -> Tensor:
        return Tensor(self.backend, data, self.shape if shape is None else shape, self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return dtypes.kind(self.dtype) == FLOAT

    @property
    def type(self) -> TensorType:
        """What is static about it, as a builtin type."""
        return TensorType([size if isinstance(size, int) else None for size in self.shape], signless(self.dtype))

    def count(self, dims: Iterable[int] | None = None) -> Size:
        """The number of elements, in all dims or in some."""
        return scalars.product(self.shape if dims is None else [self.shape[dim] for dim in dims])

    def shape_with(self, dim: int, size: Size) -> list[Size]:
        return [*self.shape[:dim], size, *self.shape[dim + 1 :]]

    def __repr__(self) -> str:
        return f"a {list(self.shape)} tensor of {self.dtype}"

    def settled(self) -> Tensor:
        """Computed now rather than where it is used, which ends a long chain of steps."""
        return self._with(self.backend.stored(self))

    # Element by element

    def to(self, dtype: DType) -> Tensor:
        if dtype is i1 and self.dtype is not i1:
            return self.widened().ne(0)
        if self.is_float and dtypes.kind(dtype) == INTEGER and dtype.width < 32:
            return self.to(si64).to(dtype)  # values out of range wrap
        if signless(dtype) is signless(self.dtype):
            return self if dtype is self.dtype else Tensor(self.backend, self.data, self.shape, dtype)
        is_unsigned = dtypes.is_unsigned(dtype if self.is_float else self.dtype)
        return Tensor(self.backend, self.backend.convert(self, signless(dtype), is_unsigned), self.shape, dtype)

    def widened(self) -> Tensor:
        return self.to(dtypes.widened(self.dtype))

    def math(self, name: str, *others: Tensor | Scalar) -> Tensor:
        """An op of the math dialect."""
        return pointwise(f"math.{name}", *promoted(self, *others))

    def compare(self, relation: str, other: Tensor | Scalar) -> Tensor:
        x, y = promoted(self, other)
        predicate = scalars.predicate(relation, x.is_float, dtypes.is_unsigned(x.dtype))
        return pointwise("arith.cmpf" if x.is_float else "arith.cmpi", x, y, dtype=i1, predicate=predicate)

    def binary(self, operation: str, other: Tensor | Scalar) -> Tensor:
        return binary(operation, self, other)

    def _reflected(self, operation: str, other: Tensor | Scalar) -> Tensor:
        return binary(operation, other, self)

    __add__ = __radd__ = partialmethod(binary, "add")
    __mul__ = __rmul__ = partialmethod(binary, "multiply")
    __sub__, __rsub__ = partialmethod(binary, "subtract"), partialmethod(_reflected, "subtract")
    __truediv__, __rtruediv__ = partialmethod(binary, "divide"), partialmethod(_reflected, "divide")
    __and__, __or__, __xor__ = partialmethod(binary, "and"), partialmethod(binary, "or"), partialmethod(binary, "xor")
    maximum, minimum = partialmethod(binary, "maximum"), partialmethod(binary, "minimum")
    eq, ne = partialmethod(compare, "eq"), partialmethod(compare, "ne")
    __lt__, __le__ = partialmethod(compare, "lt"), partialmethod(compare, "le")
    __gt__, __ge__ = partialmethod(compare, "gt"), partialmethod(compare, "ge")
    exp, log, sqrt = partialmethod(math, "exp"), partialmethod(math, "log"), partialmethod(math, "sqrt")

    def __neg__(self) -> Tensor:
        return pointwise("arith.negf", self) if self.is_float else constant(self.backend, 0, self.dtype) - self

    def __invert__(self) -> Tensor:
        return self ^ (True if self.dtype is i1 else -1)

    def __abs__(self) -> Tensor:
        return self if dtypes.is_unsigned(self.dtype) else self.math("absf" if self.is_float else "absi")

    # Rearranging

    def reindex(self, shape: Shape, subscripts: Iterable[AffineExpr | int | None]) -> Tensor:
        """Each of its dims follows a dim of the result or an expression of them, or stays at 0 for None."""
        exprs = [
            AffineExpr.of(0) if entry is None else AffineExpr.dim(entry) if isinstance(entry, int) else entry
            for entry in subscripts
        ]
        if len(shape) == self.rank and all(expr.position == dim for dim, expr in enumerate(exprs)):
            return self.relabel(shape)
        return self._with(self.backend.reindex(self, shape, exprs), shape)

    def relabel(self, shape: Shape) -> Tensor:
        """The same tensor under sizes that are known to equal its own."""
        return self if tuple(shape) == self.shape else self._with(self.backend.relabel(self, shape), shape)

    def permute(self, order: Sequence[int]) -> Tensor:
        if sorted(order) != list(range(self.rank)):
            raise Error(f"{list(order)} is not an order of {self.rank} dims")
        return self.reindex([self.shape[dim] for dim in order], map(order.index, range(self.rank)))

    def unsqueeze(self, *dims: int) -> Tensor:
        """`dims` are dims of the result."""
        rank = self.rank + len(dims)
        kept = [dim for dim in range(rank) if dim not in dims]
        return self.reindex([1 if dim in dims else self.shape[kept.index(dim)] for dim in range(rank)], kept)

    def squeeze(self, *dims: int) -> Tensor:
        for dim in dims:
            require(self.shape[dim], "eq", 1, f"dim {dim} must have size 1 to be dropped")
        kept = [dim for dim in range(self.rank) if dim not in dims]
        subscripts = [None if dim in dims else kept.index(dim) for dim in range(self.rank)]
        return self.reindex([self.shape[dim] for dim in kept], subscripts)

    def expand(self, shape: Shape) -> Tensor:
        """Only a static 1 is stretched."""
        if (extra := len(shape) - self.rank) < 0:
            raise Error(f"it cannot broadcast {self} to {list(shape)}")
        sizes = list(shape)
        for dim, size in enumerate(self.shape, extra):
            if size != 1:
                sizes[dim] = _broadcast_size(sizes[dim], size, dim)
        return self._stretched(sizes)

    def _stretched(self, shape: Shape) -> Tensor:
        dims = enumerate(self.shape, len(shape) - self.rank)
        return self.reindex(shape, [None if size == 1 and shape[dim] != 1 else dim for dim, size in dims])

    def along(self, dim: int, shape: Shape) -> Tensor:
        """A vector, repeated so that it runs along one dim of `shape`."""
        if self.rank != 1 or dim >= len(shape):
            raise Error(f"it needs a vector for dim {dim} of {list(shape)}, not {self}")
        require(self.shape[0], "eq", shape[dim], f"it needs one element for each position in dim {dim}")
        return self.reindex(shape, [dim])

    def reshape(self, shape: Shape) -> Tensor:
        """The caller sees to it that the sizes fit."""
        return self if tuple(shape) == self.shape else self._with(self.backend.reshape(self, shape), shape)

    def _only(self, dim: int, value: Size, otherwise: int) -> list[Size]:
        return [value if other == dim else otherwise for other in range(self.rank)]

    def slice(self, dim: int, start: Size, length: Size, step: Size = 1) -> Tensor:
        """The caller sees to it that the slice is in bounds."""
        if start == 0 and step == 1 and scalars.same(length, self.shape[dim]):
            return self
        shape = self.shape_with(dim, length)
        return self._with(self.backend.slice(self, self._only(dim, start, 0), shape, self._only(dim, step, 1)), shape)

    def insert(self, part: Tensor, dim: int, start: Size, step: Size = 1) -> Tensor:
        part = part.to(self.dtype)
        return self._with(self.backend.insert(self, part, self._only(dim, start, 0), self._only(dim, step, 1)))

    def pad(self, low: Shape, high: Shape, value: Scalar = 0) -> Tensor:
        """`low` and `high` are for the last dims, and are not negative."""
        low, high = ([*[0] * (self.rank - len(side)), *side] for side in (low, high))
        if all(amount == 0 for amount in (*low, *high)):
            return self
        shape = [size + (before + after) for size, before, after in zip(self.shape, low, high, strict=True)]
        return self._with(self.backend.pad(self, low, high, constant(self.backend, value, self.dtype), shape), shape)

    def gather(self, indices: Sequence[Tensor]) -> Tensor:
        """`self[indices]` for one index tensor per dim. Negative indices do not wrap."""
        if not indices:
            return self
        indices = broadcast(*(index.to(si64) for index in indices))
        return self._with(self.backend.gather(self, indices), indices[0].shape)

    def scatter(self, indices: Sequence[Tensor], updates: Tensor, operation: str | None = None) -> Tensor:
        """`self[indices] = updates` for the leading dims; `updates` has the indices' shape, then the other dims."""
        count = indices[0].count()
        rows = concat([index.to(si64).reshape([count, 1]) for index in indices], 1)
        updates = updates.to(self.dtype).reshape([count, *self.shape[len(indices) :]])
        return self._with(self.backend.scatter(operation and _op_name(operation, self.dtype), self, rows, updates))

    def positions(self, dim: int) -> Tensor:
        """Each element's index in one dim."""
        return iota(self.backend, self.shape[dim]).reindex(self.shape, [dim])

    def item(self) -> Scalar:
        x = self.squeeze(*range(self.rank)).to({BOOL: i1, INTEGER: si64, FLOAT: f64}[dtypes.kind(self.dtype)])
        return scalars.from_builtin(self.backend, self.backend.item(x), signless(x.dtype))

    def size(self) -> Size:
        """Its one element, which is a count."""
        count: Any = self.item()
        return scalars.maximum(count, 0)

    # Reducing

    def reduce(self, operation: str, dims: Sequence[int], keep: bool = False) -> Tensor:
        if not (dims := sorted(dims) if self.rank else []):
            return self
        least, greatest = dtypes.limits(self.dtype)
        initial = {"add": 0, "multiply": 1, "maximum": least, "minimum": greatest}[operation]
        data = self.backend.reduce(_op_name(operation, self.dtype), self, dims, initial)
        result = self._with(data, [size for dim, size in enumerate(self.shape) if dim not in dims])
        return result.unsqueeze(*dims) if keep else result

    sum, amax = partialmethod(reduce, "add"), partialmethod(reduce, "maximum")

    def scan(self, operation: str, dim: int) -> Tensor:
        name = operation if operation == "logaddexp" else _op_name(operation, self.dtype)
        return self._with(self.backend.scan(name, self, dim)) if self.rank else self

    def sort(self, dim: int, descending: bool = False, count: int | None = None) -> tuple[Tensor, Tensor]:
        """The elements in order, or the first `count`, and where each was. It is stable, and NaN is the greatest."""
        if not self.rank:
            return self, constant(self.backend, 0, si64)
        keys, shape = self.widened(), self.shape if count is None else self.shape_with(dim, count)
        values, positions = self.backend.sort(keys, dim, descending, count)
        places = Tensor(self.backend, positions, shape, si64 if count is None else dtypes.si32)
        return Tensor(self.backend, values, shape, keys.dtype).to(self.dtype), places.to(si64)

    def mean(self, dims: Sequence[int], keep: bool = False) -> Tensor:
        return self.sum(dims, keep) / self.count(dims if self.rank else ())


def constant(backend: Backend, value: Scalar, dtype: DType) -> Tensor:
    """A tensor of rank 0."""
    if not isinstance(value, Symbol):
        value = bool(value) if dtype is i1 else value
        return Tensor(backend, backend.from_scalar(value, signless(dtype)), (), dtype)
    own = value.type if value.type in (i1, f64) else si64
    return Tensor(backend, backend.from_scalar(scalars.to(value, signless(own)), signless(own)), (), own).to(dtype)


def as_tensor(backend: Backend, value: Tensor | Scalar, dtype: DType) -> Tensor:
    return value.to(dtype) if isinstance(value, Tensor) else constant(backend, value, dtype)


def iota(backend: Backend, size: Size) -> Tensor:
    return Tensor(backend, backend.iota(size), [size], si64)


def result_type(*operands: Tensor | Scalar) -> DType:
    """`torch.result_type`: tensors of rank 0, and after them scalars, count only if they are of a higher kind."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    numbers = [scalars.type_of(operand) for operand in operands if not isinstance(operand, Tensor)]
    tiers: list[list[Any]] = [
        [tensor.dtype for tensor in tensors if tensor.rank],
        [tensor.dtype for tensor in tensors if not tensor.rank],
        [i1 if type is i1 else f32 if type is f64 else si64 for type in numbers],
    ]
    return max((reduce(dtypes.promote, tier) for tier in tiers if tier), key=dtypes.kind)


def promoted(*operands: Tensor | Scalar) -> list[Tensor]:
    backend = next(operand.backend for operand in operands if isinstance(operand, Tensor))
    dtype = result_type(*operands)
    return [as_tensor(backend, operand, dtype) for operand in operands]


def _broadcast_size(a: Size, b: Size, dim: int) -> Size:
    return agreed(a, b, f"the sizes in dim {dim} must be equal, since only a static 1 broadcasts")


def broadcast_shape(*shapes: Shape) -> list[Size]:
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and size is not result[dim]:
                result[dim] = size if result[dim] == 1 else _broadcast_size(result[dim], size, dim)
    return result


def broadcast(*tensors: Tensor) -> list[Tensor]:
    shape = broadcast_shape(*(tensor.shape for tensor in tensors))
    return [tensor._stretched(shape) for tensor in tensors]


def pointwise(name: str, *operands: Tensor, dtype: DType | None = None, **attributes: str) -> Tensor:
    """An arith or math op. Its result has the last operand's type, unless another is given."""
    *_, last = tensors = broadcast(*operands)
    dtype = dtype or last.dtype
    return Tensor(last.backend, last.backend.pointwise(name, signless(dtype), tensors, **attributes), last.shape, dtype)


def where(condition: Tensor, a: Tensor | Scalar, b: Tensor | Scalar) -> Tensor:
    dtype, backend = result_type(a, b), condition.backend
    return pointwise("arith.select", condition.to(i1), as_tensor(backend, a, dtype), as_tensor(backend, b, dtype))


def concat(pieces: Sequence[Tensor], dim: int) -> Tensor:
    first, *others = pieces = promoted(*pieces)
    shape = list(first.shape)
    for piece in others:
        if piece.rank != first.rank:
            raise Error(f"it cannot join {first} and {piece}")
        for other, size in enumerate(piece.shape):
            message = f"the pieces must have the same size in dim {other}"
            shape[other] = shape[other] + size if other == dim else agreed(shape[other], size, message)
    pieces = [piece.relabel([*shape[:dim], piece.shape[dim], *shape[dim + 1 :]]) for piece in pieces]
    return first._with(first.backend.concat(pieces, dim, shape), shape) if others else first


def contract(a: Tensor, a_labels: Sequence[Any], b: Tensor, b_labels: Sequence[Any], labels: Sequence[Any]) -> Tensor:
    """Einstein summation, accumulated in the widened type and left in it. Each label is once in an operand at most."""
    if a.dtype is not b.dtype or a.dtype is i1:
        raise Error(f"it needs numbers of one type, not {a.dtype} and {b.dtype}")
    sizes = dict(zip(a_labels, a.shape, strict=True))
    for label, size in zip(b_labels, b.shape, strict=True):
        what = "batch sizes" if label in labels else "sizes that are summed over"
        sizes[label] = agreed(sizes[label], size, f"the {what} must be equal") if label in sizes else size
    order = list(dict.fromkeys([*labels, *a_labels, *b_labels]))
    loops = [[order.index(label) for label in own] for own in (a_labels, b_labels)]
    a, b, shape = a.widened(), b.widened(), [sizes[label] for label in labels]
    return a._with(a.backend.contract(a, b, loops, shape), shape)
