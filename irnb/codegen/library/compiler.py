"""A small numba target that turns kernels into LLVM IR: numba's front end, type inference and lowering, and no more.

There is no runtime, no exception and no wrapper: a kernel is a plain C function. A variable keeps one type, so numba's
SSA form, which takes quadratic time to build, is not needed.
"""

import contextlib
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import errors, funcdesc, lowering, targetconfig, typeinfer, types
from numba.core import ir as numba_ir
from numba.core.base import BaseContext
from numba.core.bytecode import ByteCode, FunctionIdentity
from numba.core.compiler import Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.interpreter import Interpreter
from numba.core.types.misc import maybe_literal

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


class _Interpreter(Interpreter):
    def post_process(self, peepholes: Any, body: numba_ir.FunctionIR) -> numba_ir.FunctionIR:
        """The peepholes are for `with`, lists, dicts and `*args`, which kernels do not have."""
        return body


class _CallConstraint:
    """Types a call once for each set of argument types. numba's own does it again in every round."""

    def __init__(self, target: Any, callee: Any, arguments: list[Any], loc: numba_ir.Loc) -> None:
        self.loc = loc
        self._target, self._callee, self._arguments = target, callee, arguments
        self._seen: list[types.Type] | None = None

    def __call__(self, inference: typeinfer.TypeInferer) -> None:
        callee = self._callee.type if isinstance(self._callee, typeinfer.TypeVar) else self._callee
        given = [callee, *(argument.type for argument in self._arguments)]
        if (self._seen and all(map(operator.is_, given, self._seen))) or any(each is None for each in given):
            return
        self._target.add_type(inference.context.resolve_function_type(callee, given[1:], {}).return_type, self.loc)
        self._seen = given


class _Inferer(typeinfer.TypeInferer):
    def typeof_call(self, statement: numba_ir.Assign, target: numba_ir.Var, call: numba_ir.Expr) -> None:
        if call.kws or call.vararg:
            raise errors.TypingError("kernels pass arguments by position", loc=statement.loc)
        self.typeof_intrinsic_call(statement, target, self.typevars[call.func.name], *call.args)

    def typeof_intrinsic_call(self, statement: numba_ir.Assign, target: numba_ir.Var, callee: Any, *given: Any) -> None:
        arguments = [self.typevars[each.name] for each in given]
        self.constraints.append(_CallConstraint(self.typevars[target.name], callee, arguments, statement.loc))

    def typeof_global(self, statement: numba_ir.Assign, target: numba_ir.Var, read: numba_ir.Global) -> None:
        type = self.resolve_value_type(statement, read.value)
        if not isinstance(type, StaticType):
            type = maybe_literal(read.value) or type
        self.add_type(target.name, type, loc=statement.loc)


class _Lower(lowering.Lower):
    """Calls intrinsics directly, where numba would resolve each call's type again and search its registries."""

    def _find_singly_assigned_variable(self) -> None:
        """Those that one block sets once and no other reads need no memory. numba's own search is much slower."""
        homes: dict[str, int | None] = {}
        for label, block in self.blocks.items():
            for statement in block.body:
                is_assignment = isinstance(statement, numba_ir.Assign)
                for name in _names_in(statement.value if is_assignment else statement):
                    if homes.get(name) != label:
                        homes[name] = None
                if is_assignment:
                    homes[statement.target.name] = None if statement.target.name in homes else label
        self._singly_assigned_vars = {name for name, home in homes.items() if home is not None}
        self._blk_local_varmap: dict[str, ir.Value] = {}

    def lower_block(self, block: numba_ir.Block) -> None:
        self.pre_block(block)
        try:
            for statement in block.body:
                self.loc = statement.loc
                self.lower_inst(statement)
        except (TypeError, AttributeError) as error:
            raise errors.LoweringError(str(error), loc=self.loc) from error
        self.post_block(block)

    def lower_inst(self, statement: numba_ir.Stmt) -> None:
        if isinstance(statement, numba_ir.SetItem):
            self._apply(operator.setitem, [statement.target, statement.index, statement.value])
        elif not isinstance(statement, numba_ir.Assign):
            super().lower_inst(statement)
        elif not isinstance(type := self.typeof(name := statement.target.name), StaticType):
            value = self.lower_assign(type, statement)
            if name in self._singly_assigned_vars:
                self._blk_local_varmap[name] = value
            else:
                self._alloca_var(name, type)
                self.builder.store(value, self.getvar(name))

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


def _names_in(node: Any) -> list[str]:
    """The variables that an expression or a statement reads."""
    if type(node) is numba_ir.Var:
        return [node.name]
    parts = node._kws.values() if type(node) is numba_ir.Expr else vars(node).values()
    items = (item for part in parts for item in (part if type(part) in (list, tuple) else (part,)))
    return [item.name for item in items if type(item) is numba_ir.Var]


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
    body = _Interpreter(identity).interpret(ByteCode(identity))

    inference = _Inferer(typing_context, body, _NoWarnings())
    for position, (name, pointee) in enumerate(zip(body.arg_names, function.parameters, strict=True)):
        inference.seed_argument(
            name, position, types.int64 if pointee is None else type_of(Pointer(None, None, pointee))
        )
    inference.seed_return(types.int64)
    inference.build_constraint()
    inference.propagate()
    variables, result, calls = inference.unify()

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
