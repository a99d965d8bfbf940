"""Single ops. Each has a builder that takes sizes and gives a module and its inputs, and a small and a large size."""

import math
import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import nn, randn
from torch.nn import functional


class Op(NamedTuple):
    build: Callable
    small: tuple[int, ...]
    large: tuple[int, ...]

    def fresh(self, seed):
        """Each size is drawn log-uniformly, from 3/4 of the lesser of its two listed values to 5/4 of the greater."""
        draw = random.Random(seed).uniform
        ranges = map(sorted, zip(self.small, self.large, strict=True))
        return tuple(round(math.exp(draw(math.log(0.75 * low), math.log(1.25 * high)))) for low, high in ranges)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class ChannelsLast(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer.to(memory_format=torch.channels_last)

    def forward(self, x):
        return self.layer(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous()


def matmul(dtype, *sizes):
    *batch, m, k, n = sizes * 3 if len(sizes) == 1 else sizes
    shapes = (*batch, m, k), (*batch, k, n)
    if dtype != torch.int8:
        return Function(torch.matmul), [randn(shape).to(dtype) for shape in shapes]
    product = (lambda a, b: a.int() @ b.int()) if batch else torch._int_mm  # which has no batched form
    return Function(product), [torch.randint(-128, 128, shape, dtype=dtype) for shape in shapes]


def conv(layout, stride, inputs, outputs, height, width, groups=1):
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1, groups=groups)
    if layout == "nchw":
        return layer, [randn(1, inputs, height, width)]
    return ChannelsLast(layer), [randn(1, height, width, inputs)]


def depthwise(layout, channels, height, width):
    return conv(layout, 1, channels, channels, height, width, groups=channels)


def unary(function, *shape):
    return Function(function), [randn(shape)]


def _norm(layer, *shape):
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    return layer, [randn(shape) + 1]


def layer_norm(rows, width):
    return _norm(nn.LayerNorm(width), rows, width)


def rms_norm(rows, width):
    return _norm(nn.RMSNorm(width, 1e-5), rows, width)


def group_norm(group, height, width):
    return _norm(nn.GroupNorm(32, 32 * group), 1, 32 * group, height, width)


def attention(is_causal, *shape):
    function = partial(functional.scaled_dot_product_attention, is_causal=is_causal)
    return Function(function), [randn(1, *shape) for _ in "qkv"]


def total(axis, *shape):
    return Function(lambda x: x.sum(axis)), [randn(shape) + 1]  # off centre, so that the sum does not cancel


def gather_rows(rows, width):
    return Function(lambda x, places: x.index_select(0, places)), [randn(rows, width), torch.randint(rows, (rows,))]


def gather_elements(*shape):
    return Function(lambda x, places: x.gather(1, places)), [randn(shape), torch.randint(shape[1], shape)]


def scatter_rows(rows, width):
    inputs = [randn(rows, width), torch.randperm(rows)[: rows // 2], randn(rows // 2, width)]
    return Function(lambda x, places, updates: x.index_put((places,), updates)), inputs


def scatter_add(*shape):
    inputs = [randn(shape), torch.randint(shape[1], shape), randn(shape)]
    return Function(lambda x, places, updates: x.scatter_add(1, places, updates)), inputs


_DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i8": torch.int8}
_MATMULS = {  # batch, m, k, n
    "square": ((128,), (1024,)),
    "skinny": ((4, 512, 512), (8, 4096, 4096)),
    "batched": ((8, 64, 64, 64), (32, 256, 128, 256)),
    "odd": ((67, 131, 93), (1001, 771, 1283)),
}
_LAYOUTS = ("nchw", "nhwc")

OPS = {
    **{
        f"matmul_{kind}_{name}": Op(partial(matmul, dtype), *sizes)
        for kind, sizes in _MATMULS.items()
        for name, dtype in _DTYPES.items()
    },
    **{f"conv_{x}": Op(partial(conv, x, 1), (32, 32, 28, 28), (128, 128, 112, 112)) for x in _LAYOUTS},
    **{f"conv_strided_{x}": Op(partial(conv, x, 2), (32, 64, 28, 28), (128, 256, 112, 112)) for x in _LAYOUTS},
    **{f"conv_depthwise_{x}": Op(partial(depthwise, x), (64, 28, 28), (192, 112, 112)) for x in _LAYOUTS},
    "softmax": Op(partial(unary, lambda x: x.softmax(-1)), (64, 256), (2048, 2048)),
    "layer_norm": Op(layer_norm, (64, 384), (4096, 1024)),
    "rms_norm": Op(rms_norm, (64, 384), (4096, 1024)),
    "group_norm": Op(group_norm, (2, 16, 16), (8, 128, 128)),
    "attention": Op(partial(attention, False), (4, 64, 32), (12, 1024, 64)),
    "attention_causal": Op(partial(attention, True), (4, 64, 32), (12, 1024, 64)),
    "transpose": Op(partial(unary, lambda x: x.t().contiguous()), (128, 192), (2048, 2048)),
    "transpose_heads": Op(partial(unary, lambda x: x.transpose(1, 2).contiguous()), (1, 64, 8, 32), (8, 512, 16, 64)),
    "transpose_to_nhwc": Op(
        partial(unary, lambda x: x.permute(0, 2, 3, 1).contiguous()), (1, 32, 28, 28), (4, 96, 112, 112)
    ),
    **{f"sum_axis{axis}": Op(partial(total, axis), (32, 32, 64), (256, 256, 256)) for axis in range(3)},
    "sum_all": Op(partial(total, None), (32, 32, 64), (256, 256, 256)),
    "gather_rows": Op(gather_rows, (256, 64), (16384, 256)),
    "gather_elements": Op(gather_elements, (64, 256), (2048, 1024)),
    "scatter_rows": Op(scatter_rows, (256, 64), (16384, 256)),
    "scatter_add": Op(scatter_add, (64, 256), (2048, 1024)),
}
