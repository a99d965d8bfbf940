"""One argument, result or parameter: what it must be, and how a caller's object becomes that."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from irnb.dialects import torch
from irnb.ir import Error, IntegerType, ScalarType, ShapedType, Type
from irnb.ir.types import Shape, element_of

_PYTHON_VALUES = (int, float, complex, np.generic, list, tuple, range)


def _dtype(type: Type) -> np.dtype | None:
    element = element_of(type)
    return element.dtype if isinstance(element, ScalarType) else None


@dataclass(frozen=True)
class Slot:
    """`shape` and `dtype` are what callers see, or None if any will do. `held` is the dtype inside the program."""

    name: str
    shape: Shape | None = None
    dtype: np.dtype | None = None
    held: np.dtype | None = None
    is_scalar: bool = False
    is_mutated: bool = False
    is_signless: bool = False
    integer: IntegerType | None = None  # the element type, if it is one

    @staticmethod
    def of(name: str, type: Type, encoding: Type | None = None, is_mutated: bool = False) -> Slot:
        """`encoding` is the type that callers see, where that is not `type`."""
        inner = torch.builtin_type(type) or type
        outer = encoding or torch.tensor_type(type) or inner
        if not isinstance(outer, ShapedType | ScalarType):
            return Slot(name, is_mutated=is_mutated)
        dtype, held = _dtype(outer), _dtype(inner)
        if dtype is None:
            raise Error(f"is a {outer}, and NumPy has no dtype for {element_of(outer)}")
        integer = element if isinstance(element := element_of(outer), IntegerType) else None
        is_signless = dtype.name.startswith("int") and inner is type and element.text[1:].isdigit()
        held = held if held is not None and held.itemsize == dtype.itemsize else dtype
        shape = outer.shape if isinstance(outer, ShapedType) else ()
        return Slot(name, shape, dtype, held, isinstance(outer, ScalarType), is_mutated, is_signless, integer)

    def __str__(self) -> str:
        if self.shape is None:
            return "any array"
        return str(self.dtype) if self.is_scalar else f"{self.dtype}{_spell(self.shape)}"

    @cached_property
    def _dtypes(self) -> tuple[Any, ...]:
        """The dtypes that it takes. A signless integer is only bits, so either reading of them will do."""
        return (self.dtype, np.dtype(f"u{self.dtype}")) if self.is_signless else (self.dtype,)

    @cached_property
    def _static_sizes(self) -> list[tuple[int, int]]:
        return [(dim, size) for dim, size in enumerate(self.shape or ()) if size is not None]

    def accept(self, value: Any) -> Any:
        """The value as the program holds it. An Error's message says what is wrong, as a sentence's predicate."""
        array = value if type(value) is np.ndarray else self._array_from(value)
        if self.dtype is not None and array.dtype not in self._dtypes:
            module = "np" if self.dtype.type.__module__ == "numpy" else "ml_dtypes"
            hint = f"convert it with np.asarray(..., {module}.{self.dtype})"
            raise Error(f"must have dtype {self.dtype}, not {array.dtype}; {hint}")
        shape = array.shape
        if self.shape is not None and shape != self.shape and not self._admits(shape):
            wanted = "be a single number" if self.is_scalar else f"have shape {_spell(self.shape)}"
            raise Error(f"must {wanted}, but has shape {_spell(shape)}")
        flags = array.flags
        if self.is_mutated and not (flags.carray and (isinstance(value, np.ndarray) or _is_torch_tensor(value))):
            raise Error("is written in place, so it must be a writable, C-contiguous NumPy array; pass np.array(...)")
        if not (flags.c_contiguous and flags.aligned):
            array = array.copy()
        if self._is_padded:
            array = self._fitted(array)
        if self.held is not None and array.dtype != self.held:
            array = array.view(self.held)
        return array[()] if self.is_scalar else array

    def present(self, value: Any) -> Any:
        """A value that the program holds, as callers see it."""
        if self.dtype is None:
            return value
        if self._is_padded:  # kernels leave the sign in the spare bits
            assert self.integer is not None
            value = self.integer.wrap_array(np.asarray(value))
        if self.is_scalar:
            return np.asarray(value, self.held).view(self.dtype)[()]
        array = np.asarray(value)
        return array if array.dtype == self.dtype else array.view(self.dtype)

    @cached_property
    def _is_padded(self) -> bool:
        """Whether NumPy's integers for it hold numbers that it does not, as int16 does for i12."""
        return bool(self.integer and self.integer.is_padded and self.dtype is not None and self.dtype.kind in "iu")

    def _fitted(self, array: np.ndarray) -> np.ndarray:
        assert self.integer is not None
        half, is_unsigned = 1 << self.integer.width - 1, self.integer.text.startswith("u")
        least, most = 0 if is_unsigned else -half, (2 * half if is_unsigned or self.is_signless else half) - 1
        for extreme in (int(array.min()), int(array.max())) if array.size else ():
            if not least <= extreme <= most:
                raise Error(f"holds {extreme}, which {self.integer} cannot represent")
        wrapped = np.asarray(self.integer.wrap_array(array))
        if self.is_mutated:
            array[...] = wrapped.view(array.dtype)
        return array if np.array_equal(wrapped.view(array.dtype), array) else wrapped

    def _admits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.shape or ()) and all(shape[dim] == size for dim, size in self._static_sizes)

    def _array_from(self, value: Any) -> np.ndarray:
        try:
            array = as_array(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise Error(f"cannot be read as an array: {error}") from None
        if array.dtype.kind in "OSUMm":
            raise Error(f"must be numeric ({self}), but this {type(value).__name__} is not")
        if self.dtype is None or not isinstance(value, _PYTHON_VALUES):
            return array
        if array.dtype.kind != "c" or self.dtype.kind == "c":
            for dtype in self._dtypes:
                with np.errstate(all="ignore"):
                    converted = array.astype(dtype)
                if not self.integer or np.array_equal(converted, array):
                    return converted
        raise Error(f"holds a number that {self.dtype} cannot represent")


def _is_torch_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(value: Any) -> np.ndarray:
    """An array in the memory of the caller's object, if that has any."""
    if _is_torch_tensor(value):
        import ml_dtypes

        pytorch = sys.modules["torch"]
        value = value.detach().resolve_conj().resolve_neg()
        if dtype := getattr(ml_dtypes, str(value.dtype).removeprefix("torch."), None):  # PyTorch will not export these
            return value.view(getattr(pytorch, f"int{8 * value.element_size()}")).numpy().view(dtype)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _spell(shape: Shape) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
