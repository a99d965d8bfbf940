"""Matrix products, einsum and attention. Narrow floats accumulate in f32 and are rounded once."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence

from irnb.aten import scalars
from irnb.aten.registry import Order, aten, axis
from irnb.aten.rules.activations import dropout, softmax_of
from irnb.aten.rules.pointwise import scaled
from irnb.aten.rules.reductions import log_sum_exp
from irnb.aten.rules.views import repeat_interleave
from irnb.aten.scalars import Scalar, Symbol, agreed
from irnb.aten.tensor import Tensor, contract, promoted, where
from irnb.ir import Error
from irnb.ir.types import f64, i1

Labelled = tuple[Tensor, list[Hashable]]  # a tensor, and a label for each of its dims


def _unbroadcast(term: Labelled, other: Labelled, labels: Sequence[Hashable]) -> Labelled:
    """Drops the dims with these labels where a 1 meets another size."""
    (x, own), (y, others) = term, other
    shared = [dim for dim, label in enumerate(own) if label in labels and label in others]
    dropped = [dim for dim in shared if x.shape[dim] == 1 and y.shape[others.index(own[dim])] != 1]
    return x.squeeze(*dropped), [label for dim, label in enumerate(own) if dim not in dropped]


def _multiply(a: Labelled, b: Labelled, labels: Sequence[Hashable], broadcasting: Sequence[Hashable]) -> Tensor:
    return contract(*_unbroadcast(a, b, broadcasting), *_unbroadcast(b, a, broadcasting), labels)


def _matmul(a: Tensor, b: Tensor, right: str = "kn") -> Tensor:
    """The widened product. `right` is the order of the last dims of `b`."""
    if not a.rank or not b.rank:
        raise Error("its operands need at least one dim")
    left, right = "mk" if a.rank > 1 else "k", right if b.rank > 1 else "k"
    a_batch, b_batch = range(len(left) - a.rank, 0), range(len(right) - b.rank, 0)
    batch = max(a_batch, b_batch, key=len)
    labels = [*batch, *(left + right).replace("k", "")]
    return _multiply((a, [*a_batch, *left]), (b, [*b_batch, *right]), labels, batch)


@aten("matmul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return _matmul(a, b).to(a.dtype)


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


@aten("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = _matmul(x, weight, "nk")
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


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: Scalar | None) -> Tensor:
    if scale is None:
        depth = query.shape[-1]
        scale = 1 / (scalars.apply("math.sqrt", f64, depth) if isinstance(depth, Symbol) else math.sqrt(depth or 1))
    scores = _matmul(query, key, "nk") * scale
    if is_causal:
        scores = where(scores.positions(scores.rank - 1) <= scores.positions(scores.rank - 2), scores, -math.inf)
    if mask is None:
        return scores
    bias = where(mask.expand(scores.shape), 0.0, -math.inf) if mask.dtype is i1 else mask.expand(scores.shape)
    return scores + bias.to(scores.dtype)


def _per_query_head(query: Tensor, *others: Tensor) -> list[Tensor]:
    counts = [query.shape[-3] // x.shape[-3] for x in others]
    return [
        x if count == 1 else repeat_interleave(x, count, x.rank - 3) for x, count in zip(others, counts, strict=True)
    ]


def _weighted(scores: Tensor, value: Tensor, is_masked: bool) -> Tensor:
    return _matmul(softmax_of(scores, scores.rank - 1, is_masked), value.widened()).to(value.dtype)


@aten("scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropped: float = 0,
    is_causal: bool = False,
    scale: Scalar | None = None,
    grouped: bool = False,
) -> Tensor:
    key, value = _per_query_head(query, key, value) if grouped else (key, value)
    return _weighted(_scores(dropout(query, dropped, True), key, mask, is_causal, scale), value, mask is not None)


@aten("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropped: float = 0,
    is_causal: bool = False,
    mask: Tensor | None = None,
    scale: Scalar | None = None,
) -> tuple[Tensor, Tensor]:
    key, value = _per_query_head(query, key, value)
    scores = _scores(dropout(query, dropped, True), key, mask, is_causal, scale)
    logarithm = log_sum_exp(scores, [scores.rank - 1])
    return _weighted(scores, value, mask is not None), where(logarithm.eq(-math.inf), 0, logarithm)
