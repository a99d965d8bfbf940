"""Lowers the torch dialect by running each op's rule on the back end that emits linalg."""

from __future__ import annotations

from collections import Counter
from typing import Any

from irnb.aten import LinalgBackend, evaluate, has_rule, is_torch
from irnb.aten.registry import from_builtin, name_of, to_builtin
from irnb.aten.scalars import Symbol
from irnb.aten.tensor import Tensor
from irnb.dialects import torch
from irnb.dialects.func import FUNCTIONS
from irnb.ir import Block, Dictionary, Error, ErrorList, FunctionType, Op, Type, Value, plural
from irnb.rewrite import PIPELINES, register_pass

PIPELINES["torch-backend-to-linalg-on-tensors-backend-pipeline"] = "convert-torch-to-linalg,canonicalize,cse"


@register_pass("convert-torch-to-linalg", whole_module=True)
def convert_torch_to_linalg(root: Op) -> Counter[str]:
    """Replaces each torch op by linalg, tensor and arith ops, and each torch type by a builtin one."""
    ops = root.walk()[1:]
    if not any(is_torch(op) or (op.name in FUNCTIONS and "!torch." in op.function_type.text) for op in ops):
        return Counter()
    conversion = _Conversion(ops[0])
    conversion.convert_regions(root)
    if errors := conversion.errors:
        raise ErrorList(f"{plural(len(errors), 'op')} cannot be converted to linalg", errors)
    for op in reversed(ops):
        if is_torch(op):
            op.erase()
    for op in reversed(conversion.backend.build.created):  # rules work out sizes that nothing turns out to need
        for inner in reversed(op.walk()):
            if inner.block and not any(result.uses for result in inner.results) and inner.is_pure:
                inner.erase()
    return Counter(name_of(op) for op in ops if is_torch(op))


def _builtin(op: Op, type: Type) -> Type:
    if (builtin := torch.builtin_type(type)) is None:
        raise op.error(f"{type} has no builtin form; only ints, floats, bools and tensors of known rank and dtype do")
    return builtin


def _convert_signature(function: Op) -> None:
    type = function.function_type
    converted = ([_builtin(function, entry) for entry in types] for types in (type.inputs, type.results))
    function.attributes["function_type"] = FunctionType(*converted)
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


class _Conversion:
    """The torch ops stay in place until all are converted. `values` has what each torch value stands for."""

    def __init__(self, first: Op) -> None:
        self.backend = LinalgBackend(first)
        self.values: dict[Value, Any] = {}
        self.errors: list[Error] = []

    def convert_regions(self, parent: Op) -> None:
        for block in (block for region in parent.regions for block in region.blocks):
            self._convert_block(parent, block)

    def _convert_block(self, parent: Op, block: Block) -> None:
        ops = block.ops
        if ops:
            self._adopt(parent, block.arguments, ops[0])
        for op in ops:
            self.backend.move_to(op)
            try:
                (self._convert_torch if is_torch(op) else self._convert_other)(op)
            except Error as error:
                self.errors.append(error if error.location else op.error(error.message))
                self._stand_in(op)

    def _adopt(self, op: Op, values: list[Value], anchor: Op) -> None:
        """Gives builtin types to the values that an op of another dialect defines."""
        for value in values:
            if torch.is_torch_type(type := value.type):
                self.backend.move_to(anchor)
                try:
                    value.type = _builtin(op, type)
                    self.values[value] = from_builtin(self.backend, value, type)
                except Error as error:
                    if all(known.location != op.location for known in self.errors):
                        self.errors.append(error if error.location else op.error(error.message))

    def _stand_in(self, op: Op) -> None:
        """Lets the users of an op that failed be tried too."""
        for result in op.results:
            if torch.is_torch_type(result.type) and (type := torch.builtin_type(result.type)) is not None:
                try:
                    self.values[result] = from_builtin(self.backend, Value(type), result.type)
                except Error:
                    continue

    def _is_missing(self, value: Value) -> bool:
        return value not in self.values and torch.is_torch_type(value.type)

    def _convert_torch(self, op: Op) -> None:
        if has_rule(op) and any(map(self._is_missing, op.operands)):
            if not self.errors:
                raise op.error("it uses a value that a later block defines")
            self._stand_in(op)
            return
        results = evaluate(op, [self.values.get(operand, operand) for operand in op.operands], self.backend)
        for result, value in zip(op.results, results, strict=True):
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Tensor):
                    item.data = self.backend.stored(item)
            data = value.data if isinstance(value, Tensor | Symbol) else value
            if isinstance(data, Value) and data.name is None:
                data.name = result.name
            if op.name in torch.TO_BUILTIN:
                result.replace_uses(value)
            else:
                self.values[result] = value

    def _convert_other(self, op: Op) -> None:
        if not self.errors and any(operand in self.values for operand in op.operands):
            op.set_operands([self._operand(op, operand) for operand in op.operands])
        if op.name in FUNCTIONS:
            try:
                _convert_signature(op)
            except Error as error:
                self.errors.append(error)
        elif isinstance(type := op.attributes.get("type"), Type) and torch.is_torch_type(type):
            raise op.error(f"a global must have a builtin type, not {type}")
        self.convert_regions(op)
        if op.next:
            self._adopt(op, op.results, op.next)

    def _operand(self, op: Op, operand: Value) -> Value:
        if operand not in self.values or not torch.is_torch_type(operand.type):
            return operand
        return to_builtin(self.backend, self.values[operand], _builtin(op, operand.type))
