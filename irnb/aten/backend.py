"""The primitives that rules are written over."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from irnb.ir import AffineExpr, Dense, Resource, ScalarType, TensorType

if TYPE_CHECKING:
    from irnb.aten.scalars import Scalar, Shape, Size
    from irnb.aten.tensor import Tensor

Data = Any  # how a back end holds a tensor's elements, or a scalar


class Backend(ABC):
    """`Tensor` and `Symbol` check operands and work out each result's shape; a back end only supplies its data.

    Scalar ops go by their arith and math names, and element types are signless.
    """

    @abstractmethod
    def number(self, value: int | float, type: ScalarType) -> Data:
        """A constant scalar."""

    @abstractmethod
    def scalar(self, name: str, type: ScalarType, operands: Sequence[Data], **attributes: str) -> Data:
        """An op on scalars. It gives a Python number if the result turns out to be constant."""

    @abstractmethod
    def check(self, a: Data, relation: str, b: Data, message: str) -> None:
        """Requires a relation, such as "sle", between two integers."""

    @abstractmethod
    def size(self, data: Data, dim: int) -> Data:
        """One size of a tensor that comes from outside the rules."""

    @abstractmethod
    def literal(self, attribute: Dense | Resource, type: TensorType) -> Data: ...

    @abstractmethod
    def from_scalar(self, value: Scalar, type: ScalarType) -> Data:
        """A tensor of rank 0. `type` is the scalar's own if that is a symbol."""

    @abstractmethod
    def item(self, x: Tensor) -> Data:
        """The element of a tensor of rank 0."""

    @abstractmethod
    def iota(self, size: Size) -> Data:
        """0, 1, 2 and so on, as i64."""

    @abstractmethod
    def pointwise(self, name: str, type: ScalarType, operands: Sequence[Tensor], **attributes: str) -> Data:
        """An op on tensors of one shape."""

    @abstractmethod
    def convert(self, x: Tensor, type: ScalarType, is_unsigned: bool) -> Data:
        """`arith.convert` of each element."""

    @abstractmethod
    def reindex(self, x: Tensor, shape: Shape, subscripts: Sequence[AffineExpr]) -> Data:
        """`result[d0, d1, ...] = x[subscripts]`. The subscripts are linear, and stay in bounds."""

    @abstractmethod
    def reshape(self, x: Tensor, shape: Shape) -> Data: ...

    @abstractmethod
    def slice(self, x: Tensor, offsets: Shape, shape: Shape, strides: Shape) -> Data: ...

    @abstractmethod
    def insert(self, x: Tensor, part: Tensor, offsets: Shape, strides: Shape) -> Data:
        """`x` with a slice replaced."""

    @abstractmethod
    def concat(self, pieces: Sequence[Tensor], dim: int, shape: Shape) -> Data: ...

    @abstractmethod
    def pad(self, x: Tensor, low: Shape, high: Shape, value: Tensor, shape: Shape) -> Data: ...

    @abstractmethod
    def reduce(self, name: str, x: Tensor, dims: Sequence[int], initial: int | float) -> Data:
        """Combines the elements along `dims`, which are dropped."""

    @abstractmethod
    def scan(self, name: str, x: Tensor, dim: int) -> Data:
        """Each element combined with all before it along `dim`, in order. The op may also be "logaddexp"."""

    @abstractmethod
    def sort(self, x: Tensor, dim: int, descending: bool, count: int | None) -> tuple[Data, Data]:
        """The elements in order along `dim`, and where each was: all of them, or a few and those in i32."""

    @abstractmethod
    def contract(self, a: Tensor, b: Tensor, loops: Sequence[Sequence[int]], shape: Shape) -> Data:
        """Sums products. `loops` has the loop of each dim of `a` and of `b`; the first loops are the result's dims."""

    @abstractmethod
    def gather(self, x: Tensor, indices: Sequence[Tensor]) -> Data:
        """`x[indices]` for one index tensor per dim, all of one shape. An index out of range is an error."""

    @abstractmethod
    def scatter(self, name: str | None, x: Tensor, indices: Tensor, updates: Tensor) -> Data:
        """For each `i` in order, combines `updates[i]` into `x[*indices[i]]`, or overwrites that if there is no op."""

    @abstractmethod
    def relabel(self, x: Tensor, shape: Shape) -> Data:
        """The same tensor with more or fewer of its sizes static."""

    @abstractmethod
    def stored(self, x: Tensor) -> Data:
        """The data in the form that builtin ops take."""
