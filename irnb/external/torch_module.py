"""Makes a module of an `ExportedProgram`: torch-mlir gives the ops, and this adds the weights, state and shapes."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import sympy
import torch as pytorch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from irnb.abi.slots import as_array
from irnb.dialects import torch
from irnb.external.fx_import import as_mlir
from irnb.external.torch_export import explained
from irnb.ir import (
    UNIT,
    AffineExpr,
    AffineMap,
    Builder,
    Dense,
    Error,
    FunctionType,
    Module,
    Number,
    Op,
    OpaqueType,
    Resource,
    Source,
    SymbolRef,
    Value,
    symbols,
    verify,
)
from irnb.ir.attributes import Blob
from irnb.ir.hexadecimal import DecodedHex
from irnb.ir.types import f64
from irnb.syntax import parse_module, print_module

_LARGEST = 2**63 - 1


def module_of(program: ExportedProgram, name: str) -> Module:
    with explained("torch-mlir cannot import the model"):
        text = as_mlir(program.graph_module)
    module = parse_module(Source(name, text))
    _Binder(program, module).bind()
    constants: dict[str, Any] = {}
    listing = print_module(module, constants=constants)  # read again, so that lines are those that the user sees
    module = parse_module(Source(name, listing), constants)
    verify(module.op)
    return module


class _Binder:
    """Rewrites a function that takes the model's state as arguments, and returns its updates as results."""

    def __init__(self, program: ExportedProgram, module: Module) -> None:
        self.program = program
        self.functions = set(symbols(module.op))
        self.function = function = symbols(module.op)["main"]
        self.end = function.body.terminator
        self.start = Builder.before(function.body.ops[0])
        self.weights: dict[tuple, Value] = {}
        self.sizes: dict[sympy.Expr, Value] = {}
        self.dependent: list[Op] = []  # bindings that can be checked only once later arguments have given their symbols
        outputs = list(zip(program.graph_signature.output_specs, self.end.operands, strict=True))
        results = [(spec, value) for spec, value in outputs if spec.kind == OutputKind.USER_OUTPUT]
        self.end.set_operands([value for _, value in results if value.type.text != "!torch.none"])
        self.updates = {(spec.kind == OutputKind.USER_INPUT_MUTATION, spec.target): value for spec, value in outputs}

    def bind(self) -> None:
        block, kept = self.function.body, []
        nodes = self.program.graph.find_nodes(op="placeholder")
        inputs = list(zip(self.program.graph_signature.input_specs, nodes, block.arguments, strict=True))
        for spec, node, argument in inputs:  # first, since an update may itself be an argument that is replaced
            if spec.kind != InputKind.USER_INPUT and (update := self.updates.get((False, spec.target))):
                self._store(spec.target, update)
            elif update := self.updates.get((True, node.name)):
                Builder.before(self.end).op("torch.overwrite.tensor.contents", [update, argument], [])
        for spec, node, argument in inputs:
            if spec.kind != InputKind.USER_INPUT:
                self._state(spec.target, argument)
            elif not isinstance(spec.arg, ConstantArgument):
                kept.append(argument)
                self._input(node, argument)
            elif argument.uses:
                kind = argument.type.text.removeprefix("!torch.")
                value = {} if spec.arg.value is None else {"value": _attribute(spec.arg.value)}
                argument.replace_uses(self.start.op(f"torch.constant.{kind}", **value).result)
        for op in self.dependent:
            self.start.insert(op.clone())
        block.arguments[:] = kept
        types = ([value.type for value in values] for values in (kept, self.end.operands))
        self.function.attributes["function_type"] = FunctionType(*types)

    def _input(self, node: pytorch.fx.Node, argument: Value) -> None:
        argument.name, value = node.name, argument
        if (True, node.name) in self.updates:
            value = self.start.op("torch.copy.to_vtensor", [argument], [argument.type]).result
            for user in list(argument.uses):
                if user is not value.op:
                    target = 1 if user.name == "torch.overwrite.tensor.contents" else None
                    operands = enumerate(user.operands)
                    user.set_operands([value if old is argument and i != target else old for i, old in operands])
            argument.type = OpaqueType(argument.type.text.replace("vtensor", "tensor"))
        if "?" in value.type.text:
            self._bind_shape(value, [sympy.sympify(size) for size in node.meta["val"].shape])

    def _bind_shape(self, value: Value, shape: list[sympy.Expr]) -> None:
        """A size is a sum of multiples of symbols. Any other term, such as a product, counts as a symbol of its own."""
        sums = [size.as_coefficients_dict() for size in shape]
        used = list(dict.fromkeys(term for terms in sums for term in terms if term != 1))
        exprs = {sympy.S.One: AffineExpr.of(1)} | {term: AffineExpr("s", i) for i, term in enumerate(used)}
        sizes = [sum((exprs[term] * int(factor) for term, factor in terms.items()), AffineExpr.of(0)) for terms in sums]
        map = AffineMap(0, tuple(sizes), len(used))
        names = [self._size(term) for term in used]
        op = self.start.op("torch.bind_symbolic_shape", [value, names], [], shape_expressions=map)
        if any(len(size.free_symbols) > 1 for size in shape):
            self.dependent.append(op)

    def _size(self, symbol: sympy.Expr) -> Value:
        if symbol not in self.sizes:
            bounds = self.program.range_constraints.get(symbol)
            least, most = (max(bounds.lower, 0), min(bounds.upper, _LARGEST)) if bounds else (0, _LARGEST)
            attributes = {"symbol_name": str(symbol), "min_val": int(least), "max_val": int(most)}
            self.sizes[symbol] = self.start.op(
                "torch.symbolic_int", (), [OpaqueType("!torch.int")], **attributes
            ).result
        return self.sizes[symbol]

    def _state(self, target: str, argument: Value) -> None:
        is_mutable = (False, target) in self.updates
        if not (argument.uses or is_mutable):
            return
        tensor = self.program.state_dict.get(target, self.program.constants.get(target))
        if not isinstance(tensor, pytorch.Tensor) or tensor.is_meta:
            raise Error(f"the model's '{target}' is not a tensor that holds values")
        if is_mutable:
            type = torch.builtin_type(argument.type)
            assert type is not None
            start = _elements(target, tensor, type)
            name = self._global(target)
            declaration = {"sym_name": name, "sym_visibility": "private", "is_mutable": UNIT, "type": type}
            Builder.before(self.function).op("util.global", (), [], initial_value=start, **declaration)
            loaded = self.start.op("util.global.load", (), [type], **{"global": SymbolRef((name,))}).result
            argument.replace_uses(self.start.op("torch_c.from_builtin_tensor", [loaded], [argument.type]).result)
            return
        # Tied weights are one constant. A conjugate or a negation may be only a flag on the same memory.
        memory = (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.is_conj(), tensor.is_neg())
        if memory not in self.weights:
            elements = _elements(target, tensor, torch.tensor_type(argument.type))
            self.weights[memory] = self.start.op("torch.vtensor.literal", (), [argument.type], value=elements).result
            self.weights[memory].name = re.sub(r"^(?=\d)|[^\w.]", "_", target, flags=re.ASCII)
        argument.replace_uses(self.weights[memory])

    def _store(self, target: str, update: Value) -> None:
        build, type = Builder.before(self.end), torch.builtin_type(update.type)
        assert type is not None
        stored = build.op("torch_c.to_builtin_tensor", [update], [type]).result
        build.op("util.global.store", [stored], [], **{"global": SymbolRef((self._global(target),))})

    def _global(self, target: str) -> str:
        """A buffer may have a function's name."""
        return f"{target}$buffer" if target in self.functions else target


def _attribute(value: Any) -> Any:
    return Number(value, f64) if isinstance(value, float) else value


def _elements(name: str, tensor: pytorch.Tensor, type: Any) -> Dense | Resource:
    """The one copy that is made of a weight, so that training the model further does not change the module."""
    array = as_array(tensor.detach().to("cpu", memory_format=pytorch.contiguous_format, copy=True))
    if array.size <= 1:
        return Dense(array.view(type.element.dtype), type)
    data = array.reshape(-1).view(np.uint8)
    data.flags.writeable = False
    return Resource(Blob(name, DecodedHex.of(data, "40000000")), type)
