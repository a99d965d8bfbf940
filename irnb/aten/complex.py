"""Complex tensors, held as two real ones so that every primitive works on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from irnb.aten import dtypes
from irnb.aten.scalars import Scalar, Shape
from irnb.aten.tensor import Tensor, constant, pointwise
from irnb.ir.types import ComplexType


@dataclass(repr=False, eq=False)
class Complex:
    real: Tensor
    imag: Tensor

    @property
    def shape(self) -> Shape:
        return self.real.shape

    @property
    def rank(self) -> int:
        return self.real.rank

    def __repr__(self) -> str:
        return f"a {list(self.shape)} tensor of complex<{self.real.dtype}>"

    def map(self, function: Callable[[Tensor], Tensor]) -> Complex:
        return Complex(function(self.real), function(self.imag))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def joined(self) -> Tensor:
        """As one tensor of a complex type, which only passes out of the rules."""
        return pointwise("complex.create", self.real, self.imag, dtype=dtypes.COMPLEX[self.real.dtype])


Field = Tensor | Complex  # a tensor of real or complex numbers


def parted(x: Tensor) -> Field:
    """A tensor that comes from outside the rules, in parts if its type is complex."""
    if not isinstance(x.dtype, ComplexType):
        return x
    return Complex(*(pointwise(f"complex.{name}", x, dtype=x.dtype.part) for name in ("re", "im")))


def as_complex(x: Field) -> Complex:
    return x if isinstance(x, Complex) else Complex(x, constant(x.backend, 0, x.dtype).expand(x.shape))


def each_part(x: Field, function: Callable[[Tensor], Tensor]) -> Any:
    return x.map(function) if isinstance(x, Complex) else function(x)


def rotation(angle: Tensor) -> Complex:
    return Complex(angle.math("cos"), angle.math("sin"))


def bilinear(product: Callable[[Any, Any], Tensor], a: Field | Scalar, b: Field | Scalar) -> Complex:
    """Extends a product of real tensors to operands of which at least one is complex."""
    if not isinstance(a, Complex):
        assert isinstance(b, Complex)
        return b.map(lambda part: product(a, part))
    if not isinstance(b, Complex):
        return a.map(lambda part: product(part, b))
    return Complex(product(a.real, b.real) - product(a.imag, b.imag), product(a.real, b.imag) + product(a.imag, b.real))
