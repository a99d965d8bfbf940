"""Special functions that the math dialect lacks, summed from their series, most of them in f64."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from irnb.aten.registry import Real, aten
from irnb.aten.tensor import Tensor, where
from irnb.ir.types import f64

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_SHIFT = 10  # from here on, Stirling's series with those numbers is as exact as f64
Function = Callable[[Tensor], Tensor]


def _special(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        @aten(*names)
        def rule(x: Real) -> Tensor:
            return function(x.to(f64)).to(x.dtype)

        return function

    return register


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    return reduce(lambda total, term: total * x + term, coefficients[-3::-1], x * coefficients[-1] + coefficients[-2])


@cache
def _log_gamma_series(count: int) -> list[float]:
    """Of lgamma(2 + u) / u. Its terms come from Riemann's zeta function, whose tail is Euler and Maclaurin's."""

    def zeta_less_one(k: int, n: int = 1000) -> float:
        return math.fsum(i**-k for i in range(2, n)) + n**-k * (n / (k - 1) + 1 / 2 + k / (12 * n))

    return [1 - np.euler_gamma, *((-1) ** k * zeta_less_one(k) / k for k in range(2, count + 1))]


@aten("lgamma", "special_gammaln")
def log_gamma(x: Real) -> Tensor:
    """A small number is shifted to near 2. That cancels few digits, so f32 is enough, whose logarithm is vectorised."""
    y, whole = abs(x), (x + 0.25).math("roundeven")  # lgamma is near 0 from 1.25 on, so that is not shifted
    u, is_large, is_low = x - whole, y > _SHIFT, whole < 2
    passed = (where(whole > k if k >= 2 else whole <= k, u + k, 1) for k in range(-_SHIFT, _SHIFT))
    logarithm = where(is_large, y, abs(reduce(operator.mul, passed))).log()
    near = u * _polynomial(u, _log_gamma_series(36 if x.dtype is f64 else 16)) + where(is_low, -logarithm, logarithm)
    terms, inverse = [number / (n * (n - 1)) for n, number in _BERNOULLI.items()], 1 / y
    series = _polynomial(inverse * inverse, terms if x.dtype is f64 else terms[:2]) * inverse
    far = (y - 0.5) * (logarithm - 1) + (series + (math.log(2 * math.pi) - 1) / 2)
    angle = (x - x.math("roundeven")) * math.pi
    reflected = -(abs(angle.math("sin")) * (y * (1 / math.pi))).log() - far
    return where(is_large, where(x > 0, far, where(x.eq(x.math("floor")), math.inf, reflected)), near)


@_special("digamma", "special_digamma", "special_psi")
def digamma(x: Tensor) -> Tensor:
    y = where(x < 0, 1 - x, x)
    z = y + _SHIFT
    series = _polynomial(1 / (z * z), [0, *(number / n for n, number in _BERNOULLI.items())])
    value = reduce(lambda total, k: total - 1 / (y + k), range(1, _SHIFT), z.log() - 0.5 / z - series - 1 / y)
    angle = (x - x.math("roundeven")) * math.pi  # whole turns would cost it digits
    return where(x < 0, where(angle.eq(0), math.nan, value - math.pi / angle.math("tan")), value)


def _inverse_error(x: Tensor, rest: Tensor) -> Tensor:
    """The y >= 0 with erf(y) = x and erfc(y) = rest: Winitzki's estimate, then Halley's steps on the smaller one."""
    logarithm = where(x < 0.5, (-x * x).math("log1p"), (rest * (1 + x)).log()) / 0.147
    middle = 2 / (math.pi * 0.147) + logarithm * (0.147 / 2)
    y = ((middle * middle - logarithm).sqrt() - middle).maximum(0).sqrt()
    for _ in range(3):
        step = where(x < 0.5, y.math("erf") - x, rest - y.math("erfc")) / (-y * y).exp() * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    return where(rest.eq(0), math.inf, y)


@_special("erfinv", "special_erfinv")
def inverse_error(x: Tensor) -> Tensor:
    return _inverse_error(abs(x), 1 - abs(x)).math("copysign", x)


@_special("special_ndtri")
def normal_quantile(p: Tensor) -> Tensor:
    return (_inverse_error(abs(2 * p - 1), 2 * p.minimum(1 - p)) * math.sqrt(2)).math("copysign", p - 0.5)


@aten("special_ndtr")
def normal_probability(x: Real) -> Tensor:
    return (1 + (x * math.sqrt(0.5)).math("erf")) / 2


@_special("special_erfcx")
def scaled_complementary_error(x: Tensor) -> Tensor:
    terms = [math.prod(range(1, 2 * k, 2)) * (-0.5) ** k / math.sqrt(math.pi) for k in range(12)]
    return where(x < 12, (x * x).exp() * x.math("erfc"), _polynomial(1 / (x * x), terms) / x)


@_special("special_log_ndtr")
def log_normal_probability(x: Tensor) -> Tensor:
    t = x * math.sqrt(0.5)
    return where(x < -1, (scaled_complementary_error(-t) / 2).log() - t * t, (t.math("erfc") / -2).math("log1p"))


@_special("special_entr")
def entropy(x: Tensor) -> Tensor:
    return where(x < 0, -math.inf, where(x.eq(0), 0, -x * x.log()))


def _bessel(order: int, plain: Sequence[str], scaled: str) -> None:
    """The modified function of the first kind: its power series up to 20, and its asymptotic one beyond."""
    near = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(36)]
    far = [math.prod(((2 * j + 1) ** 2 - 4 * order) / (8 * j + 8) for j in range(k)) for k in range(22)]

    @_special(scaled)
    def decayed(x: Tensor) -> Tensor:
        size = abs(x)
        series = _polynomial(x * x / 4, near) * (-size).exp()
        tail = _polynomial(1 / size, far) / (size * (2 * math.pi)).sqrt()
        return where(size < 20, series * (x / 2), tail.math("copysign", x)) if order else where(size < 20, series, tail)

    _special(*plain)(lambda x: decayed(x) * abs(x).exp())


_bessel(0, ["i0", "special_i0", "special_modified_bessel_i0"], "special_i0e")
_bessel(1, ["special_i1", "special_modified_bessel_i1"], "special_i1e")
