"""Elements, and the wrappers over llvmlite's builder that let the library's LLVM IR be written as formulas."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from llvmlite import ir

from irnb.ir.target import host


@dataclass(frozen=True, eq=False, repr=False)
class Element:
    """An MLIR scalar type. Inside a kernel, calling it makes a constant."""

    name: str
    bits: int
    mantissa: int = 0  # the stored bits of a float
    bias: int = 0  # of a float's exponent; 0 for other types
    # Which patterns are not finite: IEEE's, all ones, that of -0, or none.
    specials: Literal["ieee", "ones", "minus_zero", "none"] = "ieee"
    part: Element | None = None  # of a complex type

    @property
    def is_float(self) -> bool:
        return self.bias > 0

    @property
    def is_narrow(self) -> bool:
        """Whether this is a float that is held as its bits and computed in f32."""
        return self.is_float and self.bits < 32

    @property
    def itemsize(self) -> int:
        return max((1 << (self.bits - 1).bit_length()) // 8, 1)

    @property
    def alignment(self) -> int:
        return min((self.part or self).itemsize, 8)  # an i128 only stands for a complex number

    def __repr__(self) -> str:
        return self.name


INTEGERS = {bits: Element(f"i{bits}", bits) for bits in (*range(1, 65), 128)}
i1, i8, i16, i32, i64 = (INTEGERS[bits] for bits in (1, 8, 16, 32, 64))
index = Element("index", 64)
f8E5M2 = Element("f8E5M2", 8, 2, 15)
f8E8M0FNU = Element("f8E8M0FNU", 8, 0, 127, "ones")
bf16 = Element("bf16", 16, 7, 127)
f16 = Element("f16", 16, 10, 15)
f32 = Element("f32", 32, 23, 127)
f64 = Element("f64", 64, 52, 1023)
complex64 = Element("complex64", 64, part=f32)
complex128 = Element("complex128", 128, part=f64)
_SMALL_FLOATS = [
    Element("f4E2M1FN", 4, 1, 1, "none"),
    Element("f6E2M3FN", 6, 3, 1, "none"),
    Element("f6E3M2FN", 6, 2, 3, "none"),
    Element("f8E3M4", 8, 4, 3),
    Element("f8E4M3", 8, 3, 7),
    Element("f8E4M3FN", 8, 3, 7, "ones"),
    Element("f8E4M3FNUZ", 8, 3, 8, "minus_zero"),
    Element("f8E4M3B11FNUZ", 8, 3, 11, "minus_zero"),
    Element("f8E5M2FNUZ", 8, 2, 16, "minus_zero"),
    f8E5M2,
    f8E8M0FNU,
]
ELEMENTS = {
    element.name: element
    for element in (*INTEGERS.values(), index, *_SMALL_FLOATS, bf16, f16, f32, f64, complex64, complex128)
}
POINTER = ir.IntType(8).as_pointer()  # numba cannot keep an opaque pointer in a variable
VOID = ir.VoidType()


class KernelTypeError(TypeError):
    """A kernel passed a library function something that it does not take."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise KernelTypeError(message)


@cache
def llvm_type(element: Element, lanes: int = 1) -> ir.Type:
    if element.part:
        return ir.LiteralStructType([llvm_type(element.part, lanes)] * 2)
    if lanes > 1:
        return ir.VectorType(llvm_type(element), lanes)
    return ir.FloatType() if element is f32 else ir.DoubleType() if element is f64 else ir.IntType(element.bits)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Calls an LLVM intrinsic or an external function, and declares it on first use."""
    function = builder.module.globals.get(name)
    if function is None:
        function = ir.Function(builder.module, ir.FunctionType(result, [each.type for each in arguments]), name)
    return builder.call(function, arguments)


class _Spelled(ir.Constant):
    """A constant given as LLVM's text. llvmlite's own vector constants cost an object for each lane."""

    def __init__(self, type: ir.Type, text: str, number: float | None = None):
        self.type = type
        self.number = number
        self.constant = text

    def _get_reference(self) -> str:
        return self.constant


def constant(builder: ir.IRBuilder, number: float, element: Element, lanes: int = 1) -> Value:
    """`number` in every lane. For a narrow float, `number` is the bit pattern."""
    if element.part:
        return from_parts(*(constant(builder, part, element.part, lanes) for part in (number, 0)))
    scalar = llvm_type(element)
    if isinstance(scalar, ir.IntType):
        half = 1 << (element.bits - 1)
        number = (int(number) + half) % (2 * half) - half
        text = str(number)
    else:
        text = ir.Constant(scalar, float(number)).get_reference()
    text = f"splat ({scalar} {text})" if lanes > 1 else text
    return Value(builder, _Spelled(llvm_type(element, lanes), text, number), element, lanes)


def lane_list(numbers: Sequence[int], element: Element = i32) -> ir.Value:
    text = ", ".join(f"i{element.bits} {number}" for number in numbers)
    return _Spelled(llvm_type(element, len(numbers)), f"<{text}>")


def float_bits(number: float) -> int:
    """The bits of `number` as an f32."""
    return struct.unpack("i", struct.pack("f", number))[0]


class Value:
    """A scalar or vector in the function being built.

    Operators are LLVM's own: signed, ordered, and undefined where LLVM's are. Python numbers take the other
    operand's type, and scalars broadcast.
    """

    __slots__ = ("builder", "element", "lanes", "raw")

    def __init__(self, builder: ir.IRBuilder, raw: ir.Value, element: Element, lanes: int = 1):
        self.builder = builder
        self.raw = raw
        self.element = element
        self.lanes = lanes

    @property
    def known(self) -> Any:
        """The number in every lane, or None if this is not a constant."""
        return getattr(self.raw, "number", None)

    def __repr__(self) -> str:
        return f"vector<{self.lanes}x{self.element}>" if self.lanes > 1 else str(self.element)

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known until the kernel runs; use where()")

    def derive(self, raw: ir.Value, element: Element | None = None) -> Value:
        """`raw` as a value with as many lanes as this one."""
        return Value(self.builder, raw, element or self.element, self.lanes)

    def like(self, number: float) -> Value:
        return constant(self.builder, number, self.element, self.lanes)

    def expect(self, floating: bool) -> Value:
        if self.element.is_float != floating or self.element.part:
            raise KernelTypeError(f"expected {'a float' if floating else 'an integer'}, not {self}")
        return self

    @property
    def parts(self) -> list[Value]:
        """A complex value's real and imaginary parts, each of which has registers of its own."""
        require(self.element.part, f"expected a complex number, not {self}")
        return [self.derive(self.builder.extract_value(self.raw, i), self.element.part) for i in range(2)]

    def interleaved(self) -> Value:
        """A complex value's parts in the order that memory has them."""
        real, imaginary = (part.splat(max(self.lanes, 2)) for part in self.parts)
        return real.shuffle([i // 2 + i % 2 * real.lanes for i in range(2 * self.lanes)], imaginary)

    def deinterleaved(self) -> Value:
        """The inverse of `interleaved`."""
        return from_parts(*(self.shuffle(range(first, self.lanes, 2)) for first in range(2)))

    def as_index(self) -> Value:
        if self.element is not index or self.lanes > 1:
            raise KernelTypeError(f"expected an index, not {self}")
        return self

    def as_lanes(self) -> int:
        require(self.known in (1, 2, 4, 8, 16, 32, 64), "a lane count must be a literal power of two, up to 64")
        return self.known

    def splat(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        require(self.lanes == 1, f"{self} cannot be broadcast to {lanes} lanes")
        if self.element.part:
            return partwise(lambda part: part.splat(lanes), self)
        if self.known is not None:
            return constant(self.builder, self.known, self.element, lanes)
        empty = ir.Constant(llvm_type(self.element, lanes), ir.Undefined)
        first = self.builder.insert_element(empty, self.raw, llvm_type(i32)(0))
        zeros = ir.Constant(llvm_type(i32, lanes), None)
        return Value(self.builder, self.builder.shuffle_vector(first, empty, zeros), self.element, lanes)

    def lane(self, position: int | Value) -> Value:
        if self.lanes == 1:
            return self
        if self.element.part:
            return partwise(lambda part: part.lane(position), self)
        raw = position.raw if isinstance(position, Value) else llvm_type(i32)(position)
        return Value(self.builder, self.builder.extract_element(self.raw, raw), self.element)

    def shuffle(self, positions: Sequence[int], other: Value | None = None) -> Value:
        """Picks lanes from this vector followed by `other`."""
        if len(positions) == 1:
            return self.lane(positions[0])
        if self.element.part:
            return partwise(lambda a, b: a.shuffle(positions, b), self, self if other is None else other)
        second = self if other is None else other
        raw = self.builder.shuffle_vector(self.raw, second.raw, llvm_type(i32, len(positions))(list(positions)))
        return Value(self.builder, raw, self.element, len(positions))

    def cast(self, instruction: str, element: Element) -> Value:
        """An LLVM cast, or nothing if the LLVM type stays the same."""
        target = llvm_type(element, self.lanes)
        same = target == self.raw.type
        return self.derive(self.raw if same else getattr(self.builder, instruction)(self.raw, target), element)

    def view(self, element: Element) -> Value:
        return self.cast("bitcast", element)

    @property
    def bits(self) -> Value:
        return self.view(INTEGERS[self.element.bits])

    def resize(self, element: Element, signed: bool = True) -> Value:
        """An integer at another width."""
        return self.cast("trunc" if element.bits < self.element.bits else "sext" if signed else "zext", element)

    @property
    def suffix(self) -> str:
        """This type as the names of LLVM's intrinsics spell it."""
        scalar = self.element.name if self.element in (f32, f64) else f"i{self.element.bits}"
        return f"v{self.lanes}{scalar}" if self.lanes > 1 else scalar

    def intrinsic(self, name: str, *others: Operand, flags: Sequence[bool] = ()) -> Value:
        values = broadcast(self, *others)
        first = values[0]
        arguments = [value.raw for value in values] + [llvm_type(i1)(flag) for flag in flags]
        return first.derive(call(self.builder, f"llvm.{name}.{first.suffix}", first.raw.type, *arguments))

    def binary(self, instruction: str, other: Operand) -> Value:
        a, b = broadcast(self, other)
        return a.derive(getattr(self.builder, instruction)(a.raw, b.raw))

    def _arithmetic(self, instruction: str, other: Operand) -> Value:
        if self.element.part and instruction == "mul":
            (a, b), (c, d) = (each.parts for each in broadcast(self, other))
            return from_parts(a * c - b * d, a * d + b * c)
        if self.element.part:
            return partwise(lambda a, b: a._arithmetic(instruction, b), *broadcast(self, other))
        return self.binary("f" + instruction if self.element.is_float else instruction, other)

    def compare(self, symbol: str, other: Operand, unsigned: bool = False) -> Value:
        """`unsigned` means unordered for floats, as the `u` of LLVM's predicates does."""
        a, b = broadcast(self, other)
        if a.element.is_float:
            method = self.builder.fcmp_unordered if unsigned else self.builder.fcmp_ordered
        else:
            method = self.builder.icmp_unsigned if unsigned else self.builder.icmp_signed
        return a.derive(method(symbol, a.raw, b.raw), i1)

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    def __and__(self, other: Operand) -> Value:
        return self.binary("and_", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or_", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.binary("ashr", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, number: float) -> Value:
        return self.like(number) - self

    def __rtruediv__(self, number: float) -> Value:
        return self.like(number) / self

    def __neg__(self) -> Value:
        return self.derive(self.builder.fneg(self.raw)) if self.element.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.element.is_float else self.intrinsic("abs", flags=[False])

    def __lt__(self, other: Operand) -> Value:
        return self.compare("<", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("<=", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare(">", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare(">=", other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self.compare("==", other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self.compare("!=", other, unsigned=True)

    def packed(self) -> Value:
        """A mask as one integer, lane 0 in the lowest bit."""
        raw = self.builder.bitcast(self.raw, ir.IntType(self.lanes))
        return Value(self.builder, self.builder.zext(raw, llvm_type(index)), index)

    def all(self) -> Value:
        return self.packed() == (1 << self.lanes) - 1

    def any(self) -> Value:
        return self.packed() != 0


Operand = Value | float


def broadcast(*operands: Operand) -> list[Value]:
    """The operands as values of one type."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    widest = max(values, key=lambda value: value.lanes)
    for value in values:
        if value.element is not widest.element:
            raise KernelTypeError(f"the operands disagree: {widest} and {value}")
    return [each.splat(widest.lanes) if isinstance(each, Value) else widest.like(each) for each in operands]


def from_parts(real: Operand, imaginary: Operand) -> Value:
    parts = broadcast(real, imaginary)
    first = parts[0]
    require(first.element in (f32, f64), f"a complex number cannot be made of {first}")
    element = complex64 if first.element is f32 else complex128
    raw = llvm_type(element, first.lanes)(ir.Undefined)
    for position, part in enumerate(parts):
        raw = first.builder.insert_value(raw, part.raw, position)
    return first.derive(raw, element)


def partwise(formula: Callable[..., Value], *operands: Value) -> Value:
    """A formula on the real parts of complex values, and again on their imaginary parts."""
    return from_parts(*map(formula, *(operand.parts for operand in operands)))


def where(condition: Value, a: Operand, b: Operand) -> Value:
    require(condition.element is i1, "a condition must be i1")
    first, second = broadcast(a, b)
    if first.element.part:
        return partwise(lambda a, b: where(condition, a, b), first, second)
    if condition.lanes > 1:
        first, second = first.splat(condition.lanes), second.splat(condition.lanes)
    return first.derive(condition.builder.select(condition.raw, first.raw, second.raw))


def clamp(x: Value, low: float, high: float) -> Value:
    """NaN passes through. Each half is one instruction on x86."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


def multiply_add(a: Value, b: Operand, c: Operand) -> Value:
    """Fused where that is fast. The choice is not left to LLVM, so that scalars and vectors agree."""
    if a.element.is_float and (host().is_arm or host().has("fma")):
        return a.intrinsic("fma", b, c)
    return a * b + c


@dataclass(frozen=True)
class Pointer:
    """The address of an element. Adding to it counts in elements."""

    builder: ir.IRBuilder
    raw: ir.Value
    element: Element

    def __repr__(self) -> str:
        return f"pointer<{self.element}>"

    @property
    def stored(self) -> Element:
        """The element, or the integer that holds it if it does not fill its bytes."""
        bits = 8 * self.element.itemsize
        return self.element if self.element.bits == bits else INTEGERS[bits]

    def __add__(self, offset: Value | int) -> Pointer:
        raw = offset.as_index().raw if isinstance(offset, Value) else llvm_type(index)(offset)
        return Pointer(
            self.builder, self.builder.gep(self.raw, [raw], source_etype=llvm_type(self.stored)), self.element
        )

    def view(self, element: Element) -> Pointer:
        return Pointer(self.builder, self.raw, element)

    def where(self, condition: Value, otherwise: Pointer) -> Pointer:
        return Pointer(self.builder, self.builder.select(condition.raw, self.raw, otherwise.raw), self.element)

    def read(self, lanes: int = 1) -> Value:
        if self.element.part:
            return self.view(self.element.part).read(2 * lanes).deinterleaved()
        raw = self.builder.load(self.raw, typ=llvm_type(self.stored, lanes), align=self.element.alignment)
        return self.decode(raw, lanes)

    def write(self, value: Value) -> None:
        raw = self.encode(value).raw
        self.builder.store(raw, self.builder.bitcast(self.raw, raw.type.as_pointer()), align=self.element.alignment)

    def decode(self, raw: ir.Value, lanes: int) -> Value:
        value = Value(self.builder, raw, self.stored, lanes)
        if self.stored is self.element:
            return value
        return value != 0 if self.element is i1 else value.resize(INTEGERS[self.element.bits]).view(self.element)

    def encode(self, value: Value) -> Value:
        require(value.element is self.element, f"{value} cannot be stored through a {self}")
        if self.stored is self.element:
            return value.interleaved() if self.element.part else value
        # Spare bits are zeros in NumPy's bool and in ml_dtypes' types, and the sign in NumPy's integers.
        return value.bits.resize(self.stored, signed=not self.element.is_float and self.element.bits not in (1, 2, 4))

    def prefetch(self) -> None:
        read, keep_close, data = (llvm_type(i32)(flag) for flag in (0, 3, 1))
        call(self.builder, "llvm.prefetch.p0", VOID, self.raw, read, keep_close, data)
