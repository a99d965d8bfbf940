"""Finds, before anything runs, the ops that cannot."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from irnb.dialects.flow import dispatched_function
from irnb.dialects.func import CALLS, FUNCTIONS
from irnb.interp.rules import find_rule
from irnb.ir import Error, ErrorList, Module, Op, ScalarType, ShapedType, SymbolTable, plural
from irnb.ir.definitions import is_display_only
from irnb.ir.types import element_of

_LAUNCHES = ("flow.dispatch.region", "flow.dispatch.workgroups")


def initializers(module: Module) -> list[Op]:
    return [op for op in module.op.body.ops if op.name == "util.initializer"]


def require_runnable(functions: Sequence[Op], compiled: Iterable[Op] = ()) -> None:
    """Lists every op that the functions can reach, outside the `compiled` ones, that has no rule or no NumPy dtype."""
    table, errors = SymbolTable(), []
    pending, seen = list(functions), {*functions, *compiled}
    while pending:
        owner = pending.pop()
        # A dispatch's second region only sizes its launch.
        regions = owner.regions[:1] if owner.name in _LAUNCHES else owner.regions
        for op in (op for region in regions for block in region.blocks for op in block.ops):
            inner: Op | None
            try:
                inner = _check(op, table)
            except Error as error:
                errors.append(error)
                inner = None if op.is_opaque else op
            if inner and inner.regions and inner not in seen:
                seen.add(inner)
                pending.append(inner)
    if errors:
        errors.sort(key=lambda error: error.location.offset if error.location else 0)
        raise ErrorList(f"{plural(len(errors), 'op')} cannot be run", errors)


def _check(op: Op, table: SymbolTable) -> Op:
    """Gives the op whose regions run when this one does."""
    if op.definition.terminator:
        return op
    find_rule(op)
    for value in (*op.results, *op.operands):
        element = element_of(value.type)
        is_numeric = isinstance(value.type, ScalarType | ShapedType)
        if is_numeric and not (isinstance(element, ScalarType) and element.dtype is not None):
            raise op.error(f"NumPy has no dtype for {element}")
    if op.name == "flow.dispatch":
        return dispatched_function(op, table)
    if op.name == "memref.get_global" and is_display_only(target := table.resolve(op.attributes["name"], op)):
        raise op.error(f"@{target.sym_name} has no contents in this module")
    if op.name not in (*CALLS, "func.constant"):
        return op
    callee = table.resolve(op.callee if op.name in CALLS else op.value, op)
    if callee.name not in FUNCTIONS or not callee.regions[0].blocks:
        raise op.error(f"@{callee.sym_name} has no body in this module")
    return callee
