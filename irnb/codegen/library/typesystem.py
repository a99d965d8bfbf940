"""numba's view of the library: its types, and a typing context that knows only the library and Python's operators.

An intrinsic is a Python function that builds LLVM IR from `Value`s. It needs no typing rule: its result type is found
by running it once in a throwaway function. If its first parameter is named `builder`, it is given the IR builder.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba.core import errors, types, typing
from numba.core.types.containers import Pair
from numba.core.types.misc import StringLiteral
from numba.extending import models, register_model

from irnb.codegen.library import arith
from irnb.codegen.library.functions import Function
from irnb.codegen.library.operators import MEANINGS, Step
from irnb.codegen.library.values import POINTER, VOID, Element, Pointer, Value, constant, f64, i1, index, llvm_type


class ValueType(types.Type):
    """A scalar or a vector."""

    def __init__(self, element: Element, lanes: int):
        self.element, self.lanes = element, lanes
        super().__init__(f"vector<{lanes}x{element}>" if lanes > 1 else element.name)


class PointerType(types.Type):
    def __init__(self, element: Element, wrapper: type[Pointer] = Pointer):
        self.element, self.wrapper = element, wrapper
        super().__init__(f"{wrapper.__name__.lower()}<{element}>")


class StaticType(types.Dummy):
    """An intrinsic or an element: the type says which, so nothing is left for run time."""

    def __init__(self, meaning: Any):
        self.meaning = meaning
        super().__init__(getattr(meaning, "__name__", str(meaning)))

    @property
    def key(self) -> Any:
        return self.meaning


register_model(ValueType)(lambda manager, of: models.PrimitiveModel(manager, of, llvm_type(of.element, of.lanes)))
register_model(PointerType)(lambda manager, of: models.PrimitiveModel(manager, of, POINTER))
register_model(StaticType)(models.OpaqueModel)

_NUMBA_SCALARS = {index: types.int64, i1: types.boolean, f64: types.float64}
_ELEMENTS = {scalar: element for element, scalar in _NUMBA_SCALARS.items()}
_value_type = cache(ValueType)
_pointer_type: Callable[..., PointerType] = cache(PointerType)
_static_type = lru_cache(1024)(StaticType)


def type_of(result: Value | Pointer | Step | None) -> types.Type:
    if isinstance(result, Value):
        is_numbas = result.lanes == 1 and result.element in _NUMBA_SCALARS
        return _NUMBA_SCALARS[result.element] if is_numbas else _value_type(result.element, result.lanes)
    if isinstance(result, Pointer):
        return _pointer_type(result.element, type(result))
    return types.none if result is None else Pair(types.int64, types.boolean)


def operand(builder: ir.IRBuilder, of: types.Type, read: Callable[[ir.Type], ir.Value]) -> Any:
    """What an intrinsic receives for a variable of numba type `of`. `read` gives its LLVM value, if one is needed."""
    if isinstance(of, ValueType):
        return Value(builder, read(llvm_type(of.element, of.lanes)), of.element, of.lanes)
    if isinstance(of, PointerType):
        return of.wrapper(builder, read(POINTER), of.element)
    if isinstance(of, StaticType):
        return of.meaning
    if isinstance(of, StringLiteral):
        return of.literal_value
    if isinstance(of, types.IntegerLiteral | types.BooleanLiteral):
        return constant(builder, of.literal_value, index if isinstance(of, types.IntegerLiteral) else i1)
    if of not in _ELEMENTS:
        raise TypeError(f"kernels cannot compute with {of}")
    return Value(builder, read(llvm_type(_ELEMENTS[of])), _ELEMENTS[of])


def apply(builder: ir.IRBuilder, callee: Any, operands: Sequence[Any]) -> Any:
    intrinsic = partial(arith.make, callee) if isinstance(callee, Element) else MEANINGS.get(callee, callee)
    if isinstance(intrinsic, FunctionType) and intrinsic.__code__.co_varnames[:1] == ("builder",):
        return intrinsic(builder, *operands)
    return intrinsic(*operands)


@lru_cache(4096)
def _signature(callee: Any, arguments: tuple[types.Type, ...]) -> typing.Signature:
    builder = ir.IRBuilder(ir.Function(ir.Module(), ir.FunctionType(VOID, []), "trial").append_basic_block())
    try:
        result = apply(builder, callee, [operand(builder, each, lambda of: of(None)) for each in arguments])
    except (TypeError, AttributeError) as error:
        raise errors.TypingError(f"cannot call this with ({', '.join(map(str, arguments))}): {error}") from error
    return typing.signature(type_of(result), *arguments)


class TypingContext(typing.BaseContext):
    """Loads none of numba's registries, which take half a second and make every `+` try dozens of templates."""

    def refresh(self) -> None:
        pass

    def resolve_value_type(self, value: Any) -> types.Type:
        if isinstance(value, FunctionType | Element | Function) or (callable(value) and value in MEANINGS):
            return _static_type(value)
        return types.int64 if type(value) is int else super().resolve_value_type(value)

    def resolve_function_type(self, callee: Any, arguments: Sequence[types.Type], keywords: Any) -> typing.Signature:
        return _signature(callee.meaning if isinstance(callee, StaticType) else callee, tuple(arguments))

    def resolve_setitem(self, *arguments: types.Type) -> typing.Signature:
        return _signature(operator.setitem, arguments)

    def resolve_static_getitem(self, value: Any, index: int) -> typing.Signature:
        """An item of the tuple in `a, b = b, a`."""
        return typing.signature(value[index], value, types.int64)
