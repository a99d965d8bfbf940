"""The discrete Fourier transform of a tensor's first dim, as products with small matrices of roots of unity."""

from __future__ import annotations

import math

from irnb.aten import scalars
from irnb.aten.complex import Complex, Field, as_complex, each_part, rotation
from irnb.aten.dtypes import si64
from irnb.aten.rules.complex_ops import times
from irnb.aten.rules.creation import filled
from irnb.aten.rules.slicing import select, stack
from irnb.aten.rules.views import flatten, transpose, unflatten
from irnb.aten.scalars import Shape, Size
from irnb.aten.tensor import Tensor, concat, contract, iota, where
from irnb.ir.types import f64, index

_RADIX = 11  # around it, a stage's multiplications take as long as its trip through memory
_MOST_ROOTS = 1 << 15  # in one stage. More would be too large to be computed once, at load time
_SHORT = 256
_LONGEST = 1 << 30  # so that the square of a position cannot overflow


def transform(x: Field, sign: int) -> Complex:
    """Each result is the sum of `x[n] * exp(sign * 2j * pi * n * k / length)`."""
    length = x.shape[0]
    scalars.require(length, "le", _LONGEST, "the transform is too long")
    if not isinstance(length, int):
        return _of_any_length(x, sign)
    if length * (radices := _radices(length))[-1] <= _MOST_ROOTS:
        return _in_stages(x, sign, radices)
    if (height := _divisor_near(length, math.sqrt(length))) < length:
        return _folded(x, sign, height)
    return _as_convolution(x, sign, 1 << (2 * length - 2).bit_length(), None)


def _of_any_length(x: Field, sign: int) -> Complex:
    """One product if the run finds it short, and a convolution if not. The method that is not chosen gets nothing."""
    length = x.shape[0]
    short = scalars.choose(scalars.compare(length, "le", _SHORT), length, 0)
    radix = scalars.to(scalars.apply("math.powf", f64, (length - short) * 2, 0.25), index) + 1
    a = _in_stages(each_part(x, lambda part: part.slice(0, 0, short)), sign, [short])
    rest = each_part(x, lambda part: part.slice(0, 0, length - short))
    b = _as_convolution(rest, sign, scalars.product([radix] * 4), [radix] * 4)
    return Complex(*(concat(pieces, 0).relabel(x.shape) for pieces in ((a.real, b.real), (a.imag, b.imag))))


def _divisor_near(number: int, target: float) -> int:
    """It is 1 only for 1."""
    small = [n for n in range(2, math.isqrt(number) + 1) if number % n == 0]
    return min([*small, *(number // n for n in small), number], key=lambda n: abs(math.log(n / target)))


def _radices(length: int) -> list[int]:
    """The greatest comes first, since later stages need more roots."""
    radices: list[int] = []
    for stages in range(max(math.ceil(math.log(length, _RADIX)), 1), 0, -1):
        if length > 1 or not radices:
            radices.append(_divisor_near(length, length ** (1 / stages)))
            length //= radices[-1]
    return sorted(radices, reverse=True)


def _roots(like: Field, turns: Tensor, order: Size, sign: int) -> Complex:
    angle = turns.binary("fmod", order).to(f64) * (sign * 2 * math.pi) / order
    return rotation(angle).map(lambda part: part.to(as_complex(like).real.dtype))


def _along_first(vector: Complex, x: Field) -> Complex:
    return vector.map(lambda part: part.unsqueeze(*range(part.rank, x.rank)))


def _in_stages(x: Field, sign: int, radices: Shape) -> Complex:
    """Stockham's method. Each stage is one product of real matrices, with the other dims in its columns.

    Its dims are: `k`, the frequencies so far; `q` and `p`, the real or imaginary part before and after; `a` and `j`,
    the radix before and after; and `c`, all the rest.
    """
    parts = [x.real, x.imag] if isinstance(x, Complex) else [x]
    state, done, count = stack(parts), scalars.product([]), len(parts)
    for stage, radix in enumerate(radices):
        columns = scalars.product([*radices[stage + 1 :], *x.shape[1:]])
        k, j, a = map(filled(state.backend, [done, radix, radix], 0, si64).positions, range(3))
        roots = _roots(x, a * (k + j * done), done * radix, sign).map(lambda part: part.unsqueeze(2, 3))
        p, q = map(filled(state.backend, [2, count, 1], 0, si64).positions, range(2))
        matrices = where(p.eq(q), roots.real, where(p > q, roots.imag, -roots.imag))
        state = contract(matrices, "kjpqa", state.reshape([done, count, radix, columns]), "kqac", "jkpc")
        done, count = done * radix, 2
    state = state.reshape([x.shape[0], 2, *x.shape[1:]])
    return Complex(select(state, 1, 0), select(state, 1, 1))


def _folded(x: Field, sign: int, height: int) -> Complex:
    """As a matrix, whose columns and then rows are transformed.

    The roots between the two are products from two tables, since a sine for each would take longer than all the rest.
    """
    length, backend = x.shape[0], as_complex(x).real.backend
    step = math.isqrt(height)
    rows = iota(backend, -(-height // step)).unsqueeze(1, 2) * step, iota(backend, step).unsqueeze(1)
    roots = times(*(_roots(x, row * iota(backend, length // height), length, sign) for row in rows))
    y = transform(each_part(x, lambda part: unflatten(part, 0, [height, length // height])), sign)
    y = times(y, _along_first(roots.map(lambda part: flatten(part, 0, 1).slice(0, 0, height)), y))
    return transform(y.map(lambda part: transpose(part, 0, 1)), sign).map(lambda part: flatten(part, 0, 1))


def _as_convolution(x: Field, sign: int, size: Size, radices: Shape | None) -> Complex:
    """Bluestein's method, for any length. It takes transforms of a `size` that is about twice that, or more."""

    def padded_transform(y: Complex, sign: int) -> Complex:
        y = y.map(lambda part: part.pad([0] * y.rank, [scalars.maximum(size - y.shape[0], 0), *[0] * (y.rank - 1)]))
        y = y.map(lambda part: part.relabel(part.shape_with(0, size)))
        return _in_stages(y, sign, radices) if radices else transform(y, sign)

    length, place = x.shape[0], iota(as_complex(x).real.backend, size)
    distance = place.minimum(size - place)
    chirp = _roots(x, distance * distance, scalars.maximum(length * 2, 1), sign)
    response = padded_transform(chirp.conjugate(), -1).map(lambda part: part / size)
    chirp = _along_first(chirp.map(lambda part: part.slice(0, 0, length)), x)
    y = padded_transform(times(padded_transform(times(x, chirp), -1), _along_first(response, x)), 1)
    return times(y.map(lambda part: part.slice(0, 0, length)), chirp)
