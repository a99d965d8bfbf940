"""Lowers the torch dialect by running each op's rule on the back end that emits linalg."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from irnb.abi.tracing import may_be_written
from irnb.aten import LinalgBackend, has_rule, is_torch
from irnb.aten.complex import Complex
from irnb.aten.mutation import Reference, Storage, contents
from irnb.aten.registry import from_builtin, to_builtin
from irnb.aten.scalars import Symbol
from irnb.aten.statements import execute
from irnb.aten.templates import from_template
from irnb.aten.tensor import Tensor
from irnb.dialects import sizes, torch
from irnb.dialects.func import CALLS, FUNCTIONS, RETURNS
from irnb.dialects.torch import name_of
from irnb.ir import (
    Block,
    Dictionary,
    Error,
    ErrorList,
    FunctionType,
    Op,
    OpaqueType,
    SymbolTable,
    Type,
    Value,
    is_public,
    make_constant,
    plural,
)
from irnb.ir.types import index
from irnb.passes.torch_control import convert_if, convert_loop
from irnb.rewrite import PIPELINES, erase_unused, register_pass

PIPELINES["torch-backend-to-linalg-on-tensors-backend-pipeline"] = "convert-torch-to-linalg,canonicalize,cse"

_CONTROL: dict[str, Any] = {"torch.prim.If": convert_if, "torch.prim.Loop": convert_loop}
_LITERALS = {"torch.prim.ListConstruct", *(f"torch.constant.{kind}" for kind in ("int", "float", "bool", "none"))}
_TYPES = {int: "!torch.int", float: "!torch.float", bool: "!torch.bool", type(None): "!torch.none"}
_BUFFER_VIEW = OpaqueType("!hal.buffer_view")
_DEEPEST = 48  # regions and calls inside one another


@register_pass("convert-torch-to-linalg", whole_module=True)
def convert_torch_to_linalg(root: Op) -> Counter[str]:
    """Replaces each torch op by linalg, tensor, arith and scf ops, and each torch type by a builtin one."""
    ops = root.walk()[1:]
    if not any(is_torch(op) or (op.name in FUNCTIONS and "!torch." in op.function_type.text) for op in ops):
        return Counter()
    conversion = Conversion(ops)
    conversion.convert_regions(root)
    if errors := list({(error.message, error.line): error for error in conversion.errors}.values()):
        raise ErrorList(f"{plural(len(errors), 'op')} cannot be converted to linalg", errors)
    for op in reversed(root.walk()):
        if is_torch(op) or op in conversion.inlined:
            op.erase()
    # Rules work out sizes that nothing turns out to need.
    erase_unused([inner for op in conversion.backend.build.created for inner in op.walk()])
    return Counter([name_of(op) for op in ops if is_torch(op)])


def _builtin(op: Op, type: Type) -> Type:
    if (builtin := torch.builtin_type(type)) is None:
        raise op.error(f"{type} has no builtin form; only ints, floats, bools and tensors of known rank and dtype do")
    return builtin


def _convert_signature(function: Op, written: Sequence[int]) -> None:
    type = function.function_type
    inputs, results = ([_builtin(function, entry) for entry in types] for types in (type.inputs, type.results))
    inputs = [_BUFFER_VIEW if position in written else entry for position, entry in enumerate(inputs)]
    function.attributes["function_type"] = FunctionType(inputs, results)
    for key, types in (("arg_attrs", type.inputs), ("res_attrs", type.results)):
        entries = []
        for entry, old in zip(types, function.attributes.get(key) or [{}] * len(types), strict=True):
            attributes = Dictionary({name: value for name, value in old.items() if not name.startswith("torch.")})
            if (tensor := torch.tensor_type(entry)) and tensor.element.text.startswith("ui"):
                attributes["iree.abi.encoding"] = tensor
            entries.append(attributes)
        function.attributes[key] = tuple(entries)
        if not any(entries):
            del function.attributes[key]


def _must_inline(function: Op) -> bool:
    """Whether it takes or gives what a builtin type cannot stand for, such as a list or a mutable tensor."""
    types = (*function.function_type.inputs, *function.function_type.results)
    has_body = len(function.regions[0].blocks) == 1
    return has_body and any(torch.builtin_type(type) is None or torch.is_mutable(type) for type in types)


class _Reported(Error):
    """An op cannot be converted because of an error that is already listed."""


class Conversion:
    """The torch ops stay in place until all are converted. `values` has what each torch value stands for."""

    def __init__(self, ops: list[Op]) -> None:
        self.backend = LinalgBackend(ops[0])
        self.values: dict[Value, Any] = {}
        self.errors: list[Error] = []
        self._symbols = SymbolTable()
        functions = [op for op in ops if op.name in FUNCTIONS and _must_inline(op)]
        self._bodies = {function: function.clone().body for function in functions}
        self.inlined = {function for function in functions if not is_public(function)}  # and the calls, in time
        self._written = {
            argument
            for function in functions
            for argument in function.body.arguments
            if torch.is_mutable(argument.type) and is_public(function) and may_be_written(argument, self._symbols)
        }
        self._buffers: dict[Value, tuple[Storage, Type]] = {}  # of the arguments that are written
        self._depth, self._is_runaway = 0, False

    def convert_regions(self, parent: Op) -> None:
        for block in (block for region in parent.regions for block in region.blocks):
            if ops := block.ops:
                self._adopt(parent, block.arguments, ops[0])
            self._convert_ops(ops)

    def inline(self, block: Block, arguments: Sequence[Any], anchor: Op) -> list[Any]:
        """Converts a copy of the block's ops ahead of `anchor`, and gives what its terminator's operands stand for."""
        assert anchor.block is not None
        if self._is_runaway:  # each further call would go just as deep, and their number doubles with each level
            raise _Reported("")
        if self._depth >= _DEEPEST:
            self._is_runaway = True
            raise Error("calls that pass lists or mutable tensors nest too deeply; does the recursion end?")
        mapping: dict[Any, Any] = {}
        for argument, value in zip(block.arguments, arguments, strict=True):
            mapping[argument] = value if isinstance(value, Value) else Value(argument.type, name=argument.name)
            if not isinstance(value, Value):
                self.values[mapping[argument]] = value
        *ops, end = (anchor.block.insert(op.clone(mapping), anchor) for op in block.ops)
        errors, self._depth = len(self.errors), self._depth + 1
        self._convert_ops(ops)
        self._depth -= 1
        yielded = end.operands
        end.erase()
        self.backend.move_to(anchor)
        if len(self.errors) > errors or any(map(self._is_missing, yielded)):
            raise _Reported("")
        return [self.values.get(value, value) for value in yielded]

    def _convert_ops(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if op.name in _LITERALS and self._read_literal(op):
                continue
            self.backend.move_to(op)
            try:
                if is_torch(op) or (op.name in CALLS and self._symbols.resolve(op.callee, op) in self._bodies):
                    self._convert_torch(op)
                elif op not in self.inlined:
                    self._convert_other(op)
            except Error as error:
                if not isinstance(error, _Reported):
                    self.errors.append(error if error.location else op.error(error.message))
                self.backend.move_to(op)
                self._stand_in(op)

    def _read_literal(self, op: Op) -> bool:
        """Most ops of a model are well-formed constants and lists of sizes, which need no rule."""
        result, values = op.result, self.values
        if op.definition.constant:
            value = result.constant
            is_literal = _TYPES.get(type(value)) == result.type.text
        else:
            value = [values.get(operand) for operand in op.operands]
            is_literal = result.type.text == "!torch.list<int>" and set(map(type, value)) <= {int}
        if is_literal:
            values[result] = value
        return is_literal

    def _adopt(self, op: Op, values: list[Value], anchor: Op) -> None:
        """Gives builtin types to the values that an op of another dialect defines."""
        for value in values:
            if torch.is_torch_type(type := value.type):
                self.backend.move_to(anchor)
                try:
                    value.type, seen = _builtin(op, type), value
                    if torch.is_mutable(type):  # its users go by the type to tell whether they write it
                        value.replace_uses(seen := Value(type, value.owner, value.name))
                    self.values[seen] = self._from_builtin(value, type)
                except Error as error:
                    if all(known.location != op.location for known in self.errors):
                        self.errors.append(error if error.location else op.error(error.message))

    def _from_builtin(self, value: Value, type: Type) -> Any:
        if value in self._written:
            storage = Storage(from_builtin(self.backend, self._imported(value, type), type), is_argument=True)
            self._buffers[value] = storage, _builtin(self.backend.op, type)
            return Reference(storage)
        converted = from_builtin(self.backend, value, type)
        return Reference(Storage(converted)) if torch.is_mutable(type) else converted

    def _imported(self, argument: Value, declared: Type) -> Value:
        """As in IREE's ABI, an argument that is written becomes a buffer view, which a result then aliases."""
        build, type, argument.type = self.backend.build, argument.type, _BUFFER_VIEW
        dims = [
            build.op("hal.buffer_view.dim", [argument], [index], index=make_constant(dim, index)).result
            for dim in type.dynamic_dims
        ]
        shown = torch.tensor_type(declared)
        encoding = {"target_encoding": shown} if shown and shown.element.text.startswith("ui") else {}
        return build.op("hal.tensor.import", [argument, dims], [type], **encoding).result

    def _write_back(self, function: Op) -> None:
        build = self.backend.build
        for argument in function.body.arguments:
            if argument in self._buffers:
                storage, type = self._buffers[argument]
                value = to_builtin(self.backend, storage.load(), type)
                if not ((imported := value.defined_by("hal.tensor.import")) and imported.source is argument):
                    build.op("hal.tensor.alias", [value, sizes.dynamic_sizes_of(build, value), argument])

    def _stand_in(self, op: Op) -> None:
        """Lets the users of an op that failed be tried too."""
        for result in op.results:
            if torch.is_torch_type(result.type) and (type := torch.builtin_type(result.type)) is not None:
                try:
                    self.values[result] = self._from_builtin(Value(type), result.type)
                except Error:
                    continue

    def _is_missing(self, value: Value) -> bool:
        return value not in self.values and torch.is_torch_type(value.type)

    def _convert_torch(self, op: Op) -> None:
        if any(map(self._is_missing, op.operands)) and (op.name in CALLS or has_rule(op)):
            raise _Reported("") if self.errors else op.error("it uses a value that a later block defines")
        operands = [self.values.get(operand, operand) for operand in op.operands]
        if op.name in CALLS:
            self.inlined.add(op)
            results = self.inline(self._bodies[self._symbols.resolve(op.callee, op)], operands, op)
        elif op.name in _CONTROL:
            with op.reading():
                results = _CONTROL[op.name](self, op, *operands)
        else:
            results = from_template(op, operands, self.backend) or execute(op, operands, self.backend)
        if len(results) != len(op.results):
            raise op.error(f"its region gives {plural(len(results), 'value')}, not {len(op.results)}")
        for result, value in zip(op.results, results, strict=True):
            self._store(value)
            data = value.data if isinstance(value, Tensor | Symbol) else value
            if isinstance(data, Value) and data.name is None:
                data.name = result.name
            if torch.is_torch_type(result.type):
                self.values[result] = value
            else:
                result.replace_uses(value)

    def _store(self, value: Any) -> None:
        if isinstance(value, Tensor):
            value.data = self.backend.stored(value)
        for item in (
            value if isinstance(value, list) else [value.real, value.imag] if isinstance(value, Complex) else ()
        ):
            self._store(item)

    def _convert_other(self, op: Op) -> None:
        if not self.errors and any(operand in self.values for operand in op.operands):
            op.set_operands([self._operand(op, operand) for operand in op.operands])
        if op.name in FUNCTIONS:
            arguments = op.body.arguments if op.regions[0].blocks else []
            try:
                _convert_signature(op, [argument.index for argument in arguments if argument in self._written])
            except Error as error:
                self.errors.append(error)
        elif op.name in RETURNS and op.parent and not self.errors:
            self._write_back(op.parent)
        elif isinstance(type := op.attributes.get("type"), Type) and torch.is_torch_type(type):
            raise op.error(f"a global must have a builtin type, not {type}")
        if op.regions and op.name != "builtin.module" and (op.name not in FUNCTIONS or len(op.regions[0].blocks) > 1):
            self._refuse_effects(op)
        self.convert_regions(op)
        if op.next:
            self._adopt(op, op.results, op.next)

    def _refuse_effects(self, owner: Op) -> None:
        for op in owner.walk():
            inlines = op.name in CALLS and self._symbols.resolve(op.callee, op) in self._bodies
            if inlines or (is_torch(op) and (torch.written_tensor(op) or name_of(op) in torch.LIST_UPDATES)):
                raise op.error(
                    "irnb can change a tensor or list under torch's control flow, but not under scf's or cf's"
                )

    def _operand(self, op: Op, operand: Value) -> Value:
        if operand not in self.values or not torch.is_torch_type(operand.type):
            return operand
        return to_builtin(self.backend, contents(self.values[operand]), _builtin(op, operand.type))
