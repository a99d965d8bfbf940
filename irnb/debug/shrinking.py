"""The edits that make a program smaller. One may leave the IR invalid, which the reducer checks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from irnb.dialects import torch
from irnb.dialects.func import functions
from irnb.dialects.util import LOADS
from irnb.ir import (
    Builder,
    Dense,
    Error,
    FunctionType,
    Module,
    Number,
    Op,
    Resource,
    ScalarType,
    SymbolRef,
    TensorType,
    Value,
    is_public,
)
from irnb.ir.types import dtype_of, index
from irnb.syntax.spelling import quote

_PLAIN_SYMBOL = re.compile(r'@"?([\w$.-]++)')


class Edit(NamedTuple):
    """`apply` takes any run of the `places` of a module."""

    places: Callable[[Module], Sequence[Any]]
    apply: Callable[[Sequence[Any]], None]


def sweep(module: Module) -> bool:
    """Drops the ops and private symbols that nothing uses, and tells whether there were any."""
    count = before = len(module.walk())
    while True:
        for op in reversed(module.walk()):
            if op.results and _is_removable(op) and not any(result.uses for result in op.results):
                op.erase()
        used = _referenced(module)
        for op in module.op.body.ops:
            if "sym_name" in op.attributes and not is_public(op) and op.sym_name not in used:
                op.erase()
        if count == (count := len(module.walk())):
            return count < before


def _is_removable(op: Op) -> bool:
    if op.name.startswith("torch.") and not op.regions:
        return torch.written_tensor(op) is None
    return op.is_pure or op.name in (*LOADS, "flow.dispatch")


def _referenced(module: Module) -> set[str]:
    """An op or attribute that irnb keeps as text may name a symbol too."""

    def names(attribute: Any) -> Iterator[str]:
        if isinstance(attribute, SymbolRef):
            yield attribute.path[0]
        elif isinstance(attribute, tuple | list | dict):
            for inner in attribute.values() if isinstance(attribute, dict) else attribute:
                yield from names(inner)
        elif isinstance(text := getattr(attribute, "text", attribute), str) and "@" in text:
            yield from _PLAIN_SYMBOL.findall(text)
            yield from (name for name in quoted if name in text or quote(name) in text)

    defined = (op.sym_name for op in module.op.body.ops if "sym_name" in op.attributes)
    quoted = [name for name in defined if not _PLAIN_SYMBOL.fullmatch(f"@{name}")]
    return {name for op in module.walk() for name in names(op.attributes)}


def open_functions(module: Module) -> list[Op]:
    """The functions of one block that nothing in the module calls, so that their types are free to change."""
    used = _referenced(module)
    return [op for op in functions(module) if op.sym_name not in used and len(op.regions[0].blocks) == 1]


def _retype(function: Op) -> None:
    body, old = function.body, function.function_type
    new = FunctionType([value.type for value in body.arguments], [value.type for value in body.terminator.operands])
    function.attributes["function_type"] = new
    for kind, count in (("arg_attrs", len(new.inputs)), ("res_attrs", len(new.results))):
        if len(function.attributes.get(kind, ())) != count or (kind == "res_attrs" and new.results != old.results):
            function.attributes.pop(kind, None)
    if "tied_operands" in function.attributes:
        function.attributes["tied_operands"] = (Number(-1, index),) * len(new.results)


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType) or torch.tensor_type(value.type) is not None


def _erase(ops: Sequence[Op]) -> None:
    for op in reversed(ops):
        op.erase()


def _drop_functions(ops: Sequence[Op]) -> None:
    """A function that only the dropped ones called takes their place."""
    assert ops[0].parent
    module = Module(ops[0].parent)
    _erase(ops)
    if not (left := functions(module)):
        raise Error("no function is left")
    if not any(map(is_public, left)):
        for function in open_functions(module):
            function.attributes.pop("sym_visibility", None)


def _results(module: Module) -> list[tuple[Op, int]]:
    returns = [function.body.terminator for function in open_functions(module)]
    return [(op, number) for op in returns if len(op.operands) > 1 for number in range(len(op.operands))]


def _drop_results(places: Sequence[tuple[Op, int]]) -> None:
    for op, group in groupby(places, lambda place: place[0]):
        dropped = {number for _, number in group}
        op.set_operands([value for number, value in enumerate(op.operands) if number not in dropped])
        if not op.operands or op.parent is None:
            raise Error("no result is left")
        _retype(op.parent)


def cut_points(function: Op) -> list[Op]:
    """The ops that compute a tensor."""
    ops = [op for op in function.body.ops[:-1] if op.operands and any(map(_is_tensor, op.results))]
    return [op for op in ops if op.name not in ("tensor.empty", "linalg.fill")]


def return_early(last: Op) -> None:
    """Ends the function after an op. It returns all that it had computed by then and would still have used."""
    assert last.block and last.parent
    ops, terminator = last.block.ops, last.block.terminator
    later, computed = ops[ops.index(last) + 1 :], set(cut_points(last.parent))
    computed.difference_update(later)
    needed = [value for op in later for value in op.used_values() if value.op in computed and _is_tensor(value)]
    terminator.set_operands(list(dict.fromkeys(needed)) or last.results)
    _erase(later[:-1])
    _retype(last.parent)


def _producers(module: Module) -> list[Op]:
    ops = (op for function in open_functions(module) for op in function.body.ops[:-1])
    return [
        op for op in ops if any(_is_tensor(value) and value.uses for value in op.results) and op.name != "tensor.empty"
    ]


def _to_arguments(ops: Sequence[Op]) -> None:
    for op in reversed(ops):
        function = next(op.ancestors())
        for value in (value for value in op.results if value.uses):
            value.replace_uses(function.body.add_argument(value.type, value.name))
        op.erase()
        _retype(function)


def _arguments(module: Module) -> list[Value]:
    return [value for function in open_functions(module) for value in function.body.arguments if not value.uses]


def _drop_arguments(values: Sequence[Any]) -> None:
    for value in values:
        value.owner.arguments.remove(value)
        _retype(value.owner.op)


def _inner_ops(module: Module) -> list[Op]:
    ops = (op for outer in module.op.body.ops for op in outer.walk()[1:])
    return [op for op in ops if not op.definition.terminator and "sym_name" not in op.attributes]


def _effects(module: Module) -> list[Op]:
    ops = [op for op in module.op.body.ops if op.name == "util.initializer"] + _inner_ops(module)
    return [op for op in ops if not any(value.uses for value in op.results) and op.name != "builtin.module"]


def _stand_ins(op: Op, result: Value) -> list[Value]:
    return [value for value in op.operands if value.type is result.type and not value.defined_by("tensor.empty")]


def _bypassable(choice: int, module: Module) -> list[Op]:
    """Sizes and indices are left alone, since another would be out of bounds."""
    ops = (op for op in _inner_ops(module) if op.results and op.results[0].type is not index)
    return [op for op in ops if all(len(_stand_ins(op, result)) > choice for result in op.results)]


def _bypass(choice: int, ops: Sequence[Op]) -> None:
    """Each result becomes an operand of its type: the first, or the second."""
    for op in reversed(ops):
        op.replace([_stand_ins(op, result)[choice] for result in op.results])


def _has_constant(value: Value) -> bool:
    type = torch.tensor_type(value.type) or value.type
    if isinstance(type, TensorType):
        is_plain = not type.suffix and not torch.is_mutable(value.type)
        return is_plain and type.size is not None and getattr(type.element, "dtype", None) is not None
    return isinstance(type, ScalarType) and type.dtype is not None and type is not index


def _computed(module: Module) -> list[Op]:
    def is_simple(op: Op) -> bool:
        value = op.attributes.get("value")
        has_elements = isinstance(value, Resource) or (isinstance(value, Dense) and not value.is_splat)
        return op.name == "tensor.empty" or (not op.operands and value is not None and not has_elements)

    return [op for op in _inner_ops(module) if op.results and all(map(_has_constant, op.results)) and not is_simple(op)]


def _to_constants(ops: Sequence[Op]) -> None:
    """Floats become 1, which does not hide what it multiplies. Integers become 0, which is safe as an index."""
    for op in reversed(ops):
        build, values = Builder.before(op), []
        for result in op.results:
            type = torch.tensor_type(result.type) or result.type
            number = np.array("int" not in dtype_of(type).name).astype(dtype_of(type))
            if not isinstance(type, TensorType):
                values.append(build.constant(number.item(), type))
            else:
                name = "arith.constant" if type is result.type else "torch.vtensor.literal"
                values.append(build.op(name, (), [result.type], value=Dense(number, type)).result)
        op.replace(values)


def _branches(module: Module) -> list[tuple[Op, int]]:
    ops = (op for op in _inner_ops(module) if op.name in ("scf.if", "torch.prim.If"))
    return [(op, number) for op in ops for number, region in enumerate(op.regions) if len(region.blocks) == 1]


def _take_branches(places: Sequence[tuple[Op, int]]) -> None:
    for op, number in reversed(places):
        if op.block:
            op.replace(Builder.before(op).inline(op.regions[number].blocks[0], []))


def _unread_inputs(module: Module) -> list[tuple[Op, Value]]:
    generics = (op for op in module.walk() if op.name == "linalg.generic")
    return [(op, value) for op in generics for value in op.body.arguments[: len(op.inputs)] if not value.uses]


def _drop_inputs(places: Sequence[tuple[Op, Value]]) -> None:
    for op, argument in places:
        number, maps = argument.index, op.attributes["indexing_maps"]
        op.attributes["indexing_maps"] = (*maps[:number], *maps[number + 1 :])
        op.set_groups(inputs=[*op.inputs[:number], *op.inputs[number + 1 :]])
        op.body.arguments.remove(argument)


FUNCTIONS = Edit(lambda module: found if len(found := functions(module)) > 1 else [], _drop_functions)
ARGUMENTS = Edit(_arguments, _drop_arguments)
RESULTS = Edit(_results, _drop_results)
# Those that drop the most for one call of the predicate come first.
EDITS = (
    Edit(_effects, _erase),
    Edit(_producers, _to_arguments),
    RESULTS,
    Edit(_branches, _take_branches),
    *(Edit(partial(_bypassable, choice), partial(_bypass, choice)) for choice in (0, 1)),
    Edit(_computed, _to_constants),
    Edit(_unread_inputs, _drop_inputs),
    ARGUMENTS,
)
