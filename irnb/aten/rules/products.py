"""Matrix products and einsum. Narrow floats accumulate in f32 and are rounded once."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from string import ascii_letters

from irnb.aten import scalars
from irnb.aten.dtypes import DType, si32
from irnb.aten.registry import Axis, Operand, Order, Real, aten, axis
from irnb.aten.rules.pointwise import scaled
from irnb.aten.rules.slicing import remapped
from irnb.aten.scalars import Scalar, Symbol, agreed
from irnb.aten.tensor import Tensor, broadcast, contract, iota, promoted
from irnb.ir import Error

Labelled = tuple[Tensor, list[Hashable]]  # a tensor, and a label for each of its dims


def _unbroadcast(term: Labelled, other: Labelled, labels: Sequence[Hashable]) -> Labelled:
    """Drops the dims with these labels where a 1 meets another size."""
    (x, own), (y, others) = term, other
    shared = [dim for dim, label in enumerate(own) if label in labels and label in others]
    dropped = [dim for dim in shared if x.shape[dim] == 1 and y.shape[others.index(own[dim])] != 1]
    return x.squeeze(*dropped), [label for dim, label in enumerate(own) if dim not in dropped]


def _multiply(a: Labelled, b: Labelled, labels: Sequence[Hashable], broadcasting: Sequence[Hashable]) -> Tensor:
    return contract(*_unbroadcast(a, b, broadcasting), *_unbroadcast(b, a, broadcasting), labels)


def wide_matmul(a: Tensor, b: Tensor, right: str = "kn") -> Tensor:
    """The widened product. `right` is the order of the last dims of `b`."""
    if not a.rank or not b.rank:
        raise Error("its operands need at least one dim")
    left, right = "mk" if a.rank > 1 else "k", right if b.rank > 1 else "k"
    a_batch, b_batch = range(len(left) - a.rank, 0), range(len(right) - b.rank, 0)
    batch = max(a_batch, b_batch, key=len)
    labels = [*batch, *(left + right).replace("k", "")]
    return _multiply((a, [*a_batch, *left]), (b, [*b_batch, *right]), labels, batch)


@aten("matmul", "linalg_matmul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return wide_matmul(a, b).to(a.dtype)


def _product(left: str, right: str, result: str, plain: Sequence[str], added: Sequence[str] = ()) -> None:
    def wide(a: Tensor, b: Tensor) -> Tensor:
        if (a.rank, b.rank) != (len(left), len(right)):
            raise Error(f"its operands must have {len(left)} and {len(right)} dims, not {a.rank} and {b.rank}")
        return contract(a, left, b, right, result)

    @aten(*plain)
    def product(a: Tensor, b: Tensor) -> Tensor:
        return wide(a, b).to(a.dtype)

    @aten(*added)
    def plus_product(x: Tensor, a: Tensor, b: Tensor, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
        total = scaled(wide(a, b), alpha)
        addend = x.to(total.dtype).expand(total.shape)
        return (total if beta == 0 else total + scaled(addend, beta)).to(a.dtype)  # with 0, even NaN is ignored


_product("mk", "kn", "mn", ["mm"], ["addmm"])
_product("bmk", "bkn", "bmn", ["bmm"], ["baddbmm"])
_product("bmk", "bkn", "mn", [], ["addbmm"])
_product("mk", "k", "m", ["mv"], ["addmv"])
_product("k", "k", "", ["dot", "vdot"])


@aten("outer", "ger")
def outer(a: Tensor, b: Tensor) -> Tensor:
    return a.unsqueeze(1) * b.unsqueeze(0)


@aten("addr")
def plus_outer(x: Operand, a: Operand, b: Operand, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    total = outer(scaled(a, alpha), b)
    return total if beta == 0 else total + scaled(x.expand(total.shape), beta)


@aten("inner")
def inner(a: Tensor, b: Tensor) -> Tensor:
    return tensordot(a, b, [a.rank - 1], [-1]) if a.rank and b.rank else a * b


@aten("linalg_vecdot")
def dot_along(a: Real, b: Real, dim: int = -1) -> Tensor:
    return (a * b).sum([axis(dim, max(a.rank, b.rank))])


@aten("linalg_cross", "cross")
def cross(a: Operand, b: Operand, dim: Axis | None = None) -> Tensor:
    a, b = broadcast(a, b)
    if dim is None:
        dim = next((dim for dim, size in enumerate(a.shape) if size == 3 or isinstance(size, Symbol)), 0)
    scalars.require(a.shape[dim], "eq", 3, f"dim {dim} must have size 3")
    following, last = ({dim: (iota(a.backend, 3) + step).binary("fmod", 3)} for step in (1, 2))
    return remapped(a, following) * remapped(b, last) - remapped(a, last) * remapped(b, following)


@aten("_int_mm")
def integer_matmul(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a.to(si32), b.to(si32))


@aten("_scaled_mm")
def scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    bias: Tensor | None,
    result_scale: Tensor | None,
    dtype: DType | None,
    *_: object,
) -> Tensor:
    """The scales are for a whole operand, or for each row of `a` and each column of `b`."""
    y = wide_matmul(a.widened(), b.widened()) * (a_scale * b_scale)
    y = y if bias is None else y + bias.to(y.dtype)
    return (y if result_scale is None else y / result_scale).to(dtype or a.dtype)


@aten("_weight_int8pack_mm")
def matmul_with_bytes(x: Real, weight: Tensor, scales: Real) -> Tensor:
    return linear(x, weight.to(x.dtype)) * scales


@aten("bilinear")
def bilinear(a: Operand, b: Operand, weight: Operand, bias: Operand | None = None) -> Tensor:
    y = einsum("...i,oij,...j->...o", [a, weight, b])
    return y if bias is None else y + bias


@aten("_trilinear")
def trilinear(
    a: Operand,
    b: Operand,
    c: Operand,
    a_dims: list[int],
    b_dims: list[int],
    c_dims: list[int],
    summed: list[int],
    *_: object,
) -> Tensor:
    """Each operand lacks the dims that are listed for it."""
    rank = a.rank + len(a_dims)
    *inputs, output = (
        "".join(ascii_letters[dim] for dim in range(rank) if dim not in dims and dim - rank not in dims)
        for dims in (a_dims, b_dims, c_dims, summed)
    )
    return einsum(f"{','.join(inputs)}->{output}", [a, b, c])


@aten("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = wide_matmul(x, weight, "nk")
    return (y if bias is None else y + bias.to(y.dtype)).to(x.dtype)


def _labels(term: str, rank: int) -> list[Hashable]:
    """The dims that an ellipsis stands for are numbered back from its end, so that they line up."""
    before, ellipsis, after = term.partition("...")
    spare = rank - len(before) - len(after)
    if not re.fullmatch("[a-zA-Z]*", before + after) or spare < 0 or (spare and not ellipsis):
        raise Error(f"the subscripts '{term}' do not fit {rank} dims")
    return [*before, *range(-spare, 0), *after]


def _only(term: Labelled, needed: Sequence[Hashable]) -> Labelled:
    """Takes the diagonal where a label repeats, and sums over the labels that are not needed."""
    x, labels = term
    sizes = dict(zip(labels, x.shape, strict=True))
    for label, size in zip(labels, x.shape, strict=True):
        sizes[label] = agreed(sizes[label], size, f"the sizes for '{label}' must be equal")
    distinct = list(sizes)
    x = x.reindex(list(sizes.values()), map(distinct.index, labels))
    summed = [dim for dim, label in enumerate(distinct) if label not in needed]
    return x.widened().sum(summed).to(x.dtype) if summed else x, [label for label in distinct if label in needed]


@aten("einsum")
def einsum(equation: str, tensors: list[Tensor], *_: object) -> Tensor:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if len(texts := inputs.split(",")) != len(tensors):
        raise Error(f"its equation has {len(texts)} operands, not {len(tensors)}")
    terms = [(x, _labels(text, x.rank)) for x, text in zip(promoted(*tensors), texts, strict=True)]
    counts = Counter(label for _, labels in terms for label in labels)
    if not arrow:
        output = "..." + "".join(sorted(label for label in counts if isinstance(label, str) and counts[label] == 1))
    spread = sum(isinstance(label, int) for label in counts) if "..." in output else 0
    wanted = _labels(output, len(output.replace("...", "")) + spread)
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(counts):
        raise Error(f"the result's subscripts '{output}' must be distinct, and come from the operands")
    result, *rest = terms
    while rest:
        term, *rest = rest
        needed = list(dict.fromkeys([*wanted, *(label for _, labels in rest for label in labels)]))
        a, b = _only(result, [*needed, *term[1]]), _only(term, [*needed, *result[1]])
        labels = [label for label in needed if label in a[1] + b[1]]
        result = _multiply(a, b, labels, list(counts)).to(term[0].dtype), labels
    x, labels = _only(result, wanted)
    return x.permute([labels.index(label) for label in wanted])


@aten("tensordot")
def tensordot(a: Tensor, b: Tensor, a_dims: Order, b_dims: list[int]) -> Tensor:
    shared = {axis(theirs, b.rank): ours for ours, theirs in zip(a_dims, b_dims, strict=True)}
    left: list[Hashable] = list(range(a.rank))
    right: list[Hashable] = [shared.get(dim, a.rank + dim) for dim in range(b.rank)]
    return _multiply((a, left), (b, right), [label for label in left + right if label not in a_dims], a_dims).to(
        a.dtype
    )
