"""Runs any torch op without regions: rules on values, and around them mutable tensors, lists and named sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from irnb.aten import scalars
from irnb.aten.backend import Backend
from irnb.aten.complex import Complex
from irnb.aten.mutation import NamedSize, Reference, Storage, contents
from irnb.aten.registry import evaluate, rule_named
from irnb.aten.scalars import Size, require
from irnb.aten.tensor import Tensor
from irnb.dialects import torch
from irnb.dialects.torch import name_of
from irnb.ir import AffineExpr, Error, Op
from irnb.ir.types import index

UNINITIALIZED = object()  # stands where the program never reads

_UNBOUNDED = 2**63 - 2
_STATEMENTS: dict[str, Callable[..., list[Any]]] = {}


def execute(op: Op, operands: Sequence[Any], backend: Backend) -> list[Any]:
    """As `evaluate`, but a `!torch.tensor` is a `Reference`."""
    name = name_of(op)
    if name != "torch.bind_symbolic_shape":
        operands = [value.read() if type(value) is NamedSize else value for value in operands]
    has_references = any(torch.is_aliasing(result.type) for result in op.results) or any(map(_has_reference, operands))
    if name not in _STATEMENTS and not has_references:
        return evaluate(op, operands, backend)
    try:
        with op.reading():
            return _STATEMENTS.get(name, _on_references)(op, backend, *operands)
    except Error as error:
        raise error if error.location else Error(f"{name}: {error.message}", op.location) from None


def _has_reference(value: Any) -> bool:
    return type(value) is Reference or (type(value) is list and any(map(_has_reference, value)))


def _on_references(op: Op, backend: Backend, *operands: Any) -> list[Any]:
    if name_of(op) in torch.FORWARDING and (rule := rule_named(name_of(op))):
        results = rule(op, operands, backend)
        return list(results) if isinstance(results, tuple) else [results]
    values = contents(list(operands))
    results, stem = evaluate(op, values, backend), torch.stem_of(op)
    source = operands[0] if operands else None
    if written := torch.written_tensor(op):
        assert isinstance(source, Reference)
        if stem.removesuffix("_") not in torch.VIEWS:
            source.write(results[0])
            return [source]
        if len(written.uses) > 1 or written.op is None or torch.written_tensor(written.op):
            raise Error("irnb cannot change the shape of a tensor that other ops use too")
        return [source.viewed(op, values, results[0])]

    def reference(value: Any, piece: int | None = None) -> Any:
        if isinstance(value, list):
            return [reference(item, position) for position, item in enumerate(value)]
        if isinstance(value, Tensor):
            value.data = backend.stored(value)
            if stem in torch.VIEWS and isinstance(source, Reference) and isinstance(values[0], Tensor):
                return source.viewed(op, values, value, piece)
        elif not isinstance(value, Complex):
            return value
        if stem not in torch.SHARING:
            return Reference(Storage(value))
        shared = source[piece or 0] if isinstance(source, list) else source
        return Reference(Storage(value, [shared.storage] if isinstance(shared, Reference) else []))

    return [
        reference(v) if torch.is_aliasing(result.type) else v for v, result in zip(results, op.results, strict=True)
    ]


def _statement(*names: str) -> Callable[[Callable[..., list[Any]]], None]:
    return lambda function: _STATEMENTS.update({f"torch.{name}": function for name in names})


@_statement("overwrite.tensor.contents")
def _overwrite(op: Op, backend: Backend, value: Tensor, target: Reference) -> list[Any]:
    target.write(contents(value))
    return []


@_statement(*(name.removeprefix("torch.") for name in torch.LIST_UPDATES))
def _update_list(op: Op, backend: Backend, items: list[Any], *arguments: Any) -> list[Any]:
    stem = torch.stem_of(op)
    if stem in ("_set_item", "insert", "pop") and type(arguments[0]) is not int:
        raise Error("the position must be a constant")
    if stem in ("_set_item", "pop") and not -len(items) <= arguments[0] < len(items):
        raise Error(f"there is no item {arguments[0]} among {len(items)}")
    taken = getattr(items, "__setitem__" if stem == "_set_item" else stem)(*arguments)
    return [taken if stem == "pop" else items][: len(op.results)]


@_statement("aten.__range_length")
def _range_length(op: Op, backend: Backend, start: Size, end: Size, step: Size) -> list[Any]:
    require(step, "ne", 0, "the step must not be zero")
    return [scalars.maximum(-((start - end) // step), 0)]


@_statement("aten.__derive_index")
def _derive_index(op: Op, backend: Backend, counter: Size, start: Size, step: Size) -> list[Any]:
    return [start + counter * step]


@_statement("prim.Uninitialized")
def _uninitialized(op: Op, backend: Backend) -> list[Any]:
    return [UNINITIALIZED]


@_statement("aten.format")
def _format(op: Op, backend: Backend, template: str, *values: Any) -> list[Any]:
    first, *pieces = template.split("{}")
    return [first + "".join(f"{value}{piece}" for value, piece in zip(contents(list(values)), pieces, strict=False))]


@_statement("prim.RaiseException")
def _raise(op: Op, backend: Backend, message: str, *_: object) -> list[Any]:
    zero = backend.number(0, index)
    backend.check(zero, "ne", zero, message)  # in the run, since the branch may not be taken
    return []


@_statement("aten.sym_constrain_range", "aten.sym_constrain_range_for_size")
def _constrain(op: Op, backend: Backend, size: Size, least: int | None, most: int | None) -> list[Any]:
    _require_range(size, 0 if least is None and name_of(op).endswith("size") else least, most, "its operand")
    return []


def _require_range(size: Size, least: int | None, most: int | None, subject: str) -> None:
    if least is not None:
        require(size, "ge", least, f"{subject} must be at least {least}")
    if most is not None and most < _UNBOUNDED:
        require(size, "le", most, f"{subject} must be at most {most}")


@_statement("symbolic_int")
def _symbolic_int(op: Op, backend: Backend) -> list[Any]:
    return [NamedSize(op)]


@_statement("bind_symbolic_shape")
def _bind_shape(op: Op, backend: Backend, x: Any, *names: NamedSize) -> list[Any]:
    """Checks an argument's shape against what the export assumed. Those of other tensors follow from these."""
    copy = op.source.defined_by("torch.copy.to_vtensor")
    source = copy.source if copy else op.source
    if source.owner is not op.block or op.parent is None or op.parent.name.startswith("torch."):
        return []
    for dim, (size, expression) in enumerate(zip(contents(x).shape, op.shape_expressions.results, strict=True)):
        subject = f"dim {dim} of {source}"
        for position, name in enumerate(names):
            if name.size is None and (solved := _solved(expression, position, len(names), size)) is not None:
                name.size, least = solved, name.op.attributes.get("min_val", 0)
                what = subject if solved is size else f"{name.op.symbol_name}, which {subject} gives,"
                # PyTorch records a least size of 2 so as not to specialise on 0 and 1, and then lets both pass.
                _require_range(solved, least if least > 2 else None, name.op.attributes.get("max_val"), what)
        if all(names[position].size is not None for position in _symbols(expression)):
            expected = expression.evaluate((), [name.size for name in names])
            if not scalars.same(expected, size):
                require(expected, "eq", size, f"{subject} must have the size that the export assumed")
    return []


def _symbols(expression: AffineExpr) -> set[int]:
    return {expression.value} if expression.kind == "s" else set().union(*map(_symbols, expression.operands))


def _solved(expression: AffineExpr, position: int, count: int, size: Size) -> Size | None:
    """The symbol for which `a * symbol + b` is the size."""
    if _symbols(expression) != {position}:
        return None
    offset, once, twice, far = (expression.evaluate((), [value] * count) for value in (0, 1, 2, 1009))
    factor = once - offset
    is_linear = factor > 0 and (twice, far) == (offset + 2 * factor, offset + 1009 * factor)
    return (size - offset) // factor if is_linear else None
