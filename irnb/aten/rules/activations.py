"""Activation functions and softmax."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from irnb.aten.dtypes import DType
from irnb.aten.registry import Axis, Dim, Real, aten
from irnb.aten.scalars import Scalar, require
from irnb.aten.tensor import Tensor, as_tensor, where
from irnb.ir import Error
from irnb.ir.types import i1


@aten("relu")
def relu(x: Tensor) -> Tensor:
    return x.maximum(0)


@aten("hardtanh")
def hardtanh(x: Tensor, low: Scalar = -1, high: Scalar = 1) -> Tensor:
    return x.maximum(as_tensor(x.backend, low, x.dtype)).minimum(as_tensor(x.backend, high, x.dtype))


@aten("relu6")
def relu6(x: Tensor) -> Tensor:
    return hardtanh(x, 0, 6)


@aten("leaky_relu")
def leaky_relu(x: Real, slope: Scalar = 0.01) -> Tensor:
    return where(x > 0, x, x * slope)


@aten("rrelu")
def random_leaky_relu(x: Real, low: Scalar, high: Scalar, training: bool, *_: object) -> Tensor:
    return leaky_relu(dropout(x, 1, training), (low + high) / 2)


@aten("rrelu_with_noise_functional")
def random_leaky_relu_and_noise(
    x: Real, noise: Tensor, low: Scalar, high: Scalar, training: bool, *_: object
) -> tuple[Tensor, Tensor]:
    return random_leaky_relu(x, low, high, training), noise


@aten("_prelu_kernel")
def prelu_broadcast(x: Real, slope: Real) -> Tensor:
    return where(x > 0, x, x * slope)


@aten("prelu")
def prelu(x: Real, slope: Real) -> Tensor:
    return prelu_broadcast(x, slope.reshape([]) if slope.count() == 1 else slope.along(1, x.shape))


@aten("threshold")
def threshold(x: Tensor, limit: Scalar, value: Scalar) -> Tensor:
    return where(x <= limit, as_tensor(x.backend, value, x.dtype), x)


@aten("sigmoid", "special_expit")
def sigmoid(x: Real) -> Tensor:
    return 1 / (1 + (-x).exp())


@aten("log_sigmoid")
def log_sigmoid(x: Real) -> Tensor:
    return x.minimum(0) - (-abs(x)).exp().math("log1p")


@aten("log_sigmoid_forward")
def log_sigmoid_and_buffer(x: Real) -> tuple[Tensor, object]:
    return log_sigmoid(x), NotImplemented


@aten("silu")
def silu(x: Real) -> Tensor:
    return x / (1 + (-x).exp())


@aten("gelu")
def gelu(x: Real, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))).math("tanh"))
    if approximate != "none":
        raise Error(f"there is no approximation '{approximate}'")
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).math("erf"))


@aten("elu")
def elu(x: Real, alpha: Scalar = 1, scale: Scalar = 1, input_scale: Scalar = 1) -> Tensor:
    return where(x > 0, x * scale, (x * input_scale).math("expm1") * (alpha * scale))


@aten("selu")
def selu(x: Real) -> Tensor:
    return elu(x, 1.6732632423543772, 1.0507009873554805)


@aten("celu")
def celu(x: Real, alpha: Scalar = 1) -> Tensor:
    return elu(x, alpha, 1, 1 / alpha)


@aten("softplus")
def softplus(x: Real, beta: Scalar = 1, limit: Scalar = 20) -> Tensor:
    steep = x * beta
    return where(steep > limit, x, steep.exp().math("log1p") / beta)


@aten("mish")
def mish(x: Real) -> Tensor:
    return x * x.exp().math("log1p").math("tanh")


@aten("hardsigmoid")
def hardsigmoid(x: Real) -> Tensor:
    return relu6(x + 3) / 6


@aten("hardswish")
def hardswish(x: Real) -> Tensor:
    return x * relu6(x + 3) / 6


@aten("hardshrink")
def hardshrink(x: Tensor, limit: Scalar = 0.5) -> Tensor:
    return where(abs(x) <= limit, 0, x)


@aten("softshrink")
def softshrink(x: Real, limit: Scalar = 0.5) -> Tensor:
    return where(x > limit, x - limit, where(x < -limit, x + limit, x * 0))


@aten("glu")
def glu(x: Tensor, dim: Dim) -> Tensor:
    half = x.shape[dim] // 2
    require(half * 2, "eq", x.shape[dim], f"the size of dim {dim} must be even")
    return (x.slice(dim, 0, half).widened() * sigmoid(x.slice(dim, half, half).widened())).to(x.dtype)


@aten("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def dropout(x: Tensor, probability: float, training: bool) -> Tensor:
    if training and probability:
        raise Error("irnb does not run random ops; export the model in eval mode")
    return x


@aten("native_dropout")
def native_dropout(x: Tensor, probability: float, training: bool | None) -> tuple[Tensor, Tensor]:
    return dropout(x, probability, training is not False), as_tensor(x.backend, True, i1).expand(x.shape)


def softmax_of(x: Tensor, dim: int, masked_rows_are_zero: bool = False) -> Tensor:
    greatest = x.amax([dim], keep=True)
    powers = (x - greatest).exp()
    result = powers * (1 / powers.sum([dim], keep=True))  # as PyTorch does, and the sum is at least 1
    return where(greatest.eq(-math.inf), 0, result) if masked_rows_are_zero else result


def log_softmax_of(x: Tensor, dim: int) -> Tensor:
    shifted = x - x.amax([dim], keep=True)
    return shifted - shifted.exp().sum([dim], keep=True).log()


def _softmax(function: Callable[[Tensor, int], Tensor], name: str, *internal: str) -> None:
    @aten(name)
    def public(x: Tensor, dim: Axis, dtype: DType | None = None) -> Tensor:
        return function(x.to(dtype or x.dtype).widened(), dim).to(dtype or x.dtype)

    @aten(*internal)
    def kernel(x: Tensor, dim: Axis, half_to_float: bool) -> Tensor:
        return public(x.widened() if half_to_float else x, dim)


_softmax(softmax_of, "softmax.int", "_softmax")
_softmax(log_softmax_of, "log_softmax.int", "_log_softmax")
_softmax(partial(softmax_of, masked_rows_are_zero=True), "_safe_softmax")
