"""Scaled dot-product attention, under the name of each of PyTorch's kernels for it."""

from __future__ import annotations

import math
from typing import Any

from irnb.aten import scalars
from irnb.aten.registry import aten
from irnb.aten.rules.activations import dropout, softmax_of
from irnb.aten.rules.products import wide_matmul
from irnb.aten.rules.reductions import log_sum_exp
from irnb.aten.rules.views import repeat_interleave
from irnb.aten.scalars import Scalar, Symbol, require
from irnb.aten.tensor import Tensor, where
from irnb.ir import Op
from irnb.ir.types import f64, i1


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: Scalar | None) -> Tensor:
    if scale is None:
        depth = query.shape[-1]
        scale = 1 / (scalars.apply("math.sqrt", f64, depth) if isinstance(depth, Symbol) else math.sqrt(depth or 1))
    scores = wide_matmul(query, key, "nk") * scale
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


def _weighted(scores: Tensor, value: Tensor) -> Tensor:
    return wide_matmul(softmax_of(scores, scores.rank - 1, masked_rows_are_zero=True), value.widened()).to(value.dtype)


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
    return _weighted(_scores(dropout(query, dropped, True), key, mask, is_causal, scale), value)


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
    return _weighted(scores, value), where(logarithm.eq(-math.inf), 0, logarithm)


@aten("_scaled_dot_product_attention_math")
def attention_and_weights(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropped: float,
    is_causal: bool,
    dropout_mask: object,
    scale: Scalar | None = None,
    grouped: bool = False,
) -> tuple[Tensor, Tensor]:
    key, value = _per_query_head(query, key, value) if grouped else (key, value)
    scores = _scores(dropout(query, dropped, True), key, mask and mask.to(query.dtype), is_causal, scale)
    weights = softmax_of(scores, scores.rank - 1, masked_rows_are_zero=True)
    return wide_matmul(weights, value.widened()).to(value.dtype), weights.to(value.dtype)


# Models that were exported on a GPU use these. Their other results are laid out for the backward kernels.


@aten("_scaled_dot_product_flash_attention")
def gpu_flash_attention(
    query: Tensor, key: Tensor, value: Tensor, dropped: float, is_causal: bool, debug: object, scale: Scalar | None
) -> tuple[object, ...]:
    if is_causal:  # this kernel alone would align its mask with the last key
        require(query.shape[-2], "eq", key.shape[-2], "a causal mask needs as many queries as keys")
    return *flash_attention(query, key, value, dropped, is_causal, None, scale), *[NotImplemented] * 7


@aten("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def gpu_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    with_logarithm: object,
    dropped: float,
    is_causal: bool,
    *last: Any,
    op: Op,
) -> tuple[object, ...]:
    result = attention(query, key, value, mask, dropped, is_causal, last[-1], True)
    return result, *[NotImplemented] * (len(op.results) - 1)
