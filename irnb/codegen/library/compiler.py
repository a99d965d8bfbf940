"""A small numba target that turns kernels into LLVM IR: numba's front end, type inference and lowering, and no more.

There is no runtime, no exception and no wrapper: a kernel is a plain C function.
"""

import contextlib
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import funcdesc, lowering, ssa, targetconfig, typeinfer, types
from numba.core import ir as numba_ir
from numba.core.base import BaseContext
from numba.core.bytecode import ByteCode, FunctionIdentity
from numba.core.compiler import Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.interpreter import Interpreter
from numba.core.typed_passes import PreLowerStripPhis

from irnb.codegen.library.functions import Function
from irnb.codegen.library.typesystem import StaticType, TypingContext, apply, operand, type_of
from irnb.codegen.library.values import Pointer


class _CallConvention:
    """C's: arguments and result as they are."""

    def init_call_helper(self, builder: ir.IRBuilder) -> None:
        pass

    def decode_arguments(self, builder: ir.IRBuilder, _: Sequence[types.Type], function: ir.Function) -> Sequence:
        return function.args

    def return_value(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        builder.ret(value)


class _TargetContext(BaseContext):
    call_conv = _CallConvention()
    function: Function | None = None  # the one being lowered

    def codegen(self) -> None:
        """`machine.py` makes the code, so numba needs no engine."""

    def get_abi_sizeof(self, _: ir.Type) -> int:
        return 0  # asked only for debug information, which is off

    def declare_function(self, module: ir.Module, descriptor: funcdesc.FunctionDescriptor) -> ir.Function:
        assert self.function is not None
        return self.function.declare(module)

    def get_constant_generic(self, builder: ir.IRBuilder, of: Any, value: Any) -> ir.Value:
        kind = self.get_value_type(of)
        if isinstance(value, tuple):
            return kind([self.get_constant_generic(builder, *item) for item in zip(of, value, strict=True)])
        return kind(value if isinstance(value, int | float) else None)

    def cast(self, builder: ir.IRBuilder, value: ir.Value, source: types.Type, target: types.Type) -> ir.Value:
        """Only a literal changes type, to the type that it is a literal of."""
        if value.type != self.get_value_type(target):
            raise TypeError(f"a variable holds both {source} and {target}")
        return value


class _Library:
    """Stands in for numba's code library, so that all of a source's functions land in one module."""

    def __init__(self, module: ir.Module):
        self.create_ir_module = lambda _: module


class _Lower(lowering.Lower):
    """Calls intrinsics directly, where numba would resolve each call's type again and search its registries."""

    def lower_inst(self, statement: numba_ir.Stmt) -> None:
        if isinstance(statement, numba_ir.SetItem):
            self._apply(operator.setitem, [statement.target, statement.index, statement.value])
        elif not (
            isinstance(statement, numba_ir.Assign) and isinstance(self.typeof(statement.target.name), StaticType)
        ):
            super().lower_inst(statement)

    def lower_expr(self, result: types.Type, expression: numba_ir.Expr) -> ir.Value:
        match expression.op:
            case "call":
                return self._apply(self.typeof(expression.func.name).meaning, expression.args)
            case "binop" | "inplace_binop":
                return self._apply(expression.fn, [expression.lhs, expression.rhs])
            case "unary":
                return self._apply(expression.fn, [expression.value])
            case "getitem":
                return self._apply(operator.getitem, [expression.value, expression.index])
            case "getiter" | "iternext":
                return self._apply(expression.op, [expression.value])
            case "pair_first" | "pair_second":
                return self.builder.extract_value(
                    self.loadvar(expression.value.name), int(expression.op != "pair_first")
                )
            case "static_getitem":
                return self.builder.extract_value(self.loadvar(expression.value.name), expression.index)
        return super().lower_expr(result, expression)

    def _apply(self, callee: Any, variables: Sequence[numba_ir.Var]) -> ir.Value:
        result = apply(self.builder, callee, [self._operand(variable.name) for variable in variables])
        return self.context.get_dummy_value() if result is None else result.raw

    def _operand(self, name: str) -> Any:
        return operand(self.builder, self.typeof(name), lambda _: self.loadvar(name))


class _NoWarnings:
    """numba's own collector swaps the process's warning filters around every constraint: slow, and not thread-safe."""

    def catch_warnings(self, **_: Any) -> contextlib.nullcontext:
        return contextlib.nullcontext()


@cache
def _contexts() -> tuple[TypingContext, _TargetContext]:
    typing_context = TypingContext()
    return typing_context, _TargetContext(typing_context, "cpu")


def _lower(function: Function, module: ir.Module) -> None:
    typing_context, target_context = _contexts()
    identity = FunctionIdentity.from_function(function.python)
    body = ssa.reconstruct_ssa(Interpreter(identity).interpret(ByteCode(identity)))

    inference = typeinfer.TypeInferer(typing_context, body, _NoWarnings())
    for position, (name, pointee) in enumerate(zip(body.arg_names, function.parameters, strict=True)):
        inference.seed_argument(
            name, position, types.int64 if pointee is None else type_of(Pointer(None, None, pointee))
        )
    inference.seed_return(types.int64)
    inference.build_constraint()
    inference.propagate()
    variables, result, calls = inference.unify()

    body = PreLowerStripPhis()._strip_phi_nodes(body)
    descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        body, variables, result, calls, mangler=None, inline=False, noalias=False, abi_tags=()
    )
    context = target_context.subtarget(function=function)
    _Lower(context, _Library(module), descriptor, body).lower_normal_function(descriptor)


@global_compiler_lock
def lower(functions: Sequence[Function]) -> ir.Module:
    """One LLVM module that defines all of `functions`."""
    module = ir.Module()
    with targetconfig.ConfigStack().enter(Flags()):
        for function in functions:
            _lower(function, module)
    return module
