"""Constants, annotations, and the ops on ints, floats, bools and lists."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from irnb.aten import dtypes, scalars
from irnb.aten.registry import Dim, aten
from irnb.aten.rules.slicing import unrolled
from irnb.aten.scalars import Scalar, Size, Symbol
from irnb.aten.tensor import Tensor
from irnb.ir import Error, Op, ScalarType
from irnb.ir.types import f64, i1, index


@aten(*(f"torch.constant.{kind}" for kind in ("int", "float", "bool", "str", "number", "device", "none")))
def constant(*, op: Op) -> object:
    return op.result.constant


@aten("torch.derefine", "torch.tensor_static_info_cast", "torch.copy.to_tensor", "torch.copy.to_vtensor")
@aten("prim.unchecked_cast")
def identity(value: object) -> object:
    """A copy can stand for its source, since rules see only values (see `mutation`)."""
    return value


@aten("_assert_tensor_metadata")
def annotation(*_: object) -> tuple[()]:
    return ()


@aten("torch.runtime.assert", "_assert_scalar")
def assertion(condition: Scalar, message: str = "", *, op: Op) -> tuple[()]:
    scalars.require(scalars.to(condition, index), "ne", 0, op.attributes.get("message", message))
    return ()


@aten("_assert_async", "_assert_async.msg")
def tensor_assertion(condition: Tensor, message: str = "its operand must be true", *, op: Op) -> tuple[()]:
    return assertion(condition.to(i1).item(), message, op=op)


@aten("prim.ListConstruct", "prim.TupleConstruct")
def construct(*items: object) -> list[object]:
    return list(items)


@aten("prim.ListUnpack", "prim.TupleUnpack")
def unpack(items: list[Any]) -> tuple[Any, ...]:
    return tuple(items)


@aten("__getitem__.t", "prim.TupleIndex")
def get_item(items: list[Any], position: int) -> Any:
    if not -len(items) <= position < len(items):
        raise Error(f"there is no item {position} among {len(items)}")
    return items[position]


@aten("slice.t")
def slice_list(items: list[Any], start: int | None, end: int | None, step: int) -> list[Any]:
    return items[start:end:step]


@aten("add.t")
def join_lists(a: list[Any], b: list[Any]) -> list[Any]:
    return a + b


@aten("len.t")
def length(items: list[Any]) -> int:
    return len(items)


@aten("__is__")
def is_same(a: object, b: object) -> bool:
    if a is not None and b is not None:
        raise Error("irnb can only tell whether a value is None")
    return a is b


@aten("__isnot__")
def is_different(a: object, b: object) -> bool:
    return not is_same(a, b)


@aten("eq.str", "eq.device")
def same_text(a: str, b: str) -> bool:
    return a == b


@aten("eq.int_list")
def same_sizes(a: list[Size], b: list[Size]) -> Scalar:
    return len(a) == len(b) and all_true(list(map(scalars.compare, a, ["eq"] * len(a), b)))


@aten("ne.str")
def different_text(a: str, b: str) -> bool:
    return a != b


@aten("ne.int_list")
def different_sizes(a: list[Size], b: list[Size]) -> Scalar:
    return negate_bool(same_sizes(a, b))


@aten("__contains__.int_list")
def contains(items: list[Size], item: Size) -> Scalar:
    return any_true([scalars.compare(other, "eq", item) for other in items])


@aten("any.bool")
def any_true(items: list[Scalar]) -> Scalar:
    return reduce(_logical("or"), items, False)


@aten("all.bool")
def all_true(items: list[Scalar]) -> Scalar:
    return reduce(_logical("and"), items, True)


@aten("mul.left_t")
def repeat_list(items: list[Any], count: int) -> list[Any]:
    unrolled(len(items) * count, "items")
    return items * count


@aten("list.t")
def copy_list(items: list[Any]) -> list[Any]:
    return list(items)


@aten("size.int", "sym_size.int")
def size(x: Tensor, dim: Dim) -> Size:
    return x.shape[dim]


@aten("size", "sym_size")
def shape(x: Tensor) -> list[Size]:
    return list(x.shape)


@aten("len.Tensor")
def leading_size(x: Tensor) -> Size:
    return x.shape[0]


@aten("numel", "sym_numel")
def numel(x: Tensor) -> Size:
    return x.count()


@aten("dim")
def rank(x: Tensor) -> int:
    return x.rank


@aten("is_floating_point")
def is_floating_point(x: Tensor) -> bool:
    return x.is_float


@aten("prim.dtype")
def dtype_code(x: Tensor) -> int:
    return next(code for code, dtype in dtypes.BY_CODE.items() if dtype is x.dtype)


@aten("prim.device")
def device(x: Tensor) -> str:
    return "cpu"


@aten("prim.layout")
def layout(x: Tensor) -> int:
    return 0  # strided


@aten("item", "_local_scalar_dense", "ScalarImplicit", "IntImplicit", "FloatImplicit")
@aten("Int.Tensor", "Float.Tensor", "Bool.Tensor", "is_nonzero")
def item(x: Tensor) -> Scalar:
    """The declared type of the result does the converting, here and in `number`."""
    return x.item()


@aten("Int.bool", "Int.float", "Int.Scalar", "Float.int", "Float.bool", "Float.Scalar", "Bool.int", "Bool.float")
def number(value: Scalar) -> Scalar:
    return value


@aten("neg.int", "neg.float")
def negate(value: Scalar) -> Scalar:
    return -value


@aten("__not__")
def negate_bool(value: Scalar) -> Scalar:
    return scalars.compare(value, "eq", 0)


@aten("prim.abs.Scalar")
def absolute(value: Scalar) -> Scalar:
    return scalars.maximum(value, -value)


@aten("prim.max.self_int")
def greatest(values: list[Size]) -> Size:
    return reduce(scalars.maximum, values)


@aten("prim.min.self_int")
def least(values: list[Size]) -> Size:
    return reduce(scalars.minimum, values)


def _binary(function: Callable[[Any, Any], Any], *names: str) -> None:
    @aten(*names)
    def rule(a: Scalar, b: Scalar) -> Scalar:
        result = function(a, b)
        return index.wrap(result) if type(result) is int else result


def _float_function(name: str, *names: str) -> None:
    @aten(*names)
    def rule(value: Scalar) -> Scalar:
        return _in_floats(f"math.{name}", getattr(np, name))(value)


def _overloads(name: str) -> list[str]:
    return [f"{name}.{types}" for types in ("int", "float", "int_float", "float_int")]


def _relation(name: str) -> Callable[[Any, Any], Any]:
    return lambda a, b: scalars.compare(a, name, b)


def _truncated_remainder(a: Any, b: Any) -> Any:
    rest = scalars.maximum(a, -a) % scalars.maximum(b, -b)
    return scalars.choose(scalars.compare(a, "lt", 0), -rest, rest)


def _in_floats(name: str, function: np.ufunc) -> Callable[..., Any]:
    """It gives a float even for ints, and as a run would, NaN or an infinity outside its domain."""

    def apply(*operands: Scalar) -> Any:
        if Symbol in map(type, operands):
            return scalars.apply(name, f64, *operands)
        with np.errstate(all="ignore"):
            return float(function(*operands))

    return apply


def _float_remainder(a: Any, b: Any) -> Any:
    """With the divisor's sign, as in Python."""
    if Symbol not in (type(a), type(b)):
        return a % b if b else math.nan
    rest = scalars.apply("arith.remf", f64, a, b)
    signed = scalars.apply("math.copysign", f64, rest, b)
    return scalars.choose(scalars.compare(signed, "eq", rest), signed, rest + b)


def _logical(name: str, type: ScalarType = i1) -> Callable[[Any, Any], Any]:
    def function(a: Any, b: Any) -> Any:
        if isinstance(a, Symbol) or isinstance(b, Symbol):
            return scalars.apply(f"arith.{name}i", type, a, b)
        return getattr(operator, f"{name}_")(a, b)

    return function


for _name in ("add", "sub", "mul"):
    _binary(getattr(operator, _name), _name, *_overloads(_name))
for _name in ("eq", "ne"):
    _binary(_relation(_name), f"{_name}.bool", *_overloads(_name))
for _name in ("lt", "le", "gt", "ge"):
    _binary(_relation(_name), *_overloads(_name))
for _name in ("and", "or"):
    _binary(_logical(_name), f"__{_name}__.bool")
    _binary(_logical(_name, index), f"__{_name}__.int")
for _name in ("sqrt", "ceil", "floor", "log"):
    _float_function(_name, f"{_name}.int", f"{_name}.float")
_binary(_in_floats("arith.divf", np.divide), "div", "div.int", "div.float")
_binary(operator.floordiv, "floordiv.int")
_binary(operator.mod, "remainder.int")
_binary(_float_remainder, "remainder.float")
_binary(scalars.maximum, "prim.max.int", "prim.max.float")
_binary(scalars.minimum, "prim.min.int", "prim.min.float")
_binary(_truncated_remainder, "fmod.int")
_binary(_in_floats("math.powf", np.float_power), *_overloads("pow"))
