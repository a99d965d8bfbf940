"""Finds everything in a module that the pipeline cannot compile, so that it is all reported at once."""

from __future__ import annotations

import difflib
from functools import lru_cache

from irnb import aten
from irnb.dialects import elementwise, structured, torch
from irnb.dialects.func import CALLS, KERNEL, TASK_COST
from irnb.dialects.linalg_ext import WITH_BODIES
from irnb.ir import Error, ErrorList, MemRefType, Op, ScalarType, Type, plural
from irnb.ir.definitions import DEFINITIONS, is_display_only, why_display_only
from irnb.ir.types import element_of
from irnb.rewrite import register_pass

_IN_BODIES = {"cf.assert", "scf.if", "scf.for", "tensor.dim", "tensor.extract"}
_IN_BODIES |= {"linalg.index", "iree_linalg_ext.index", "ub.poison", *CALLS}  # calls are inlined
_IN_BODIES |= {"affine.apply", "affine.max", "affine.min", "affine.linearize_index", "affine.delinearize_index"}
_WITH_BODIES = (*WITH_BODIES, "tensor.generate", "tensor.pad")
# The regions from this one on count a dispatch's workgroups. irnb counts its own tasks.
_LAUNCH_REGIONS = {"flow.dispatch.region": 1, "flow.dispatch.workgroups": 1, "flow.executable.export": 0}


@register_pass("irnb-verify-input")
def verify_input(root: Op) -> None:
    """Lists every op that cannot be lowered."""
    errors: list[Error] = []
    _check(root, None, errors)
    if errors:
        raise ErrorList(f"{plural(len(errors), 'op')} cannot be lowered", errors)


def _check(op: Op, owner: Op | None, errors: list[Error]) -> None:
    """`owner` is the nearest op around it that has a scalar body."""
    if reason := _obstacle(op, owner):
        errors.append(op.error(reason))
    if op.regions and not op.is_opaque and not is_display_only(op):  # or it is reported for all that it holds
        owner = op if _has_scalar_body(op) else owner
        for region in op.regions[: _LAUNCH_REGIONS.get(op.name)]:
            for block in region.blocks:
                for inner in block.ops:
                    _check(inner, owner, errors)


def _obstacle(op: Op, owner: Op | None) -> str | None:
    if op.is_opaque:
        dialect = op.name.partition(".")[0] + "."
        close = difflib.get_close_matches(op.name, [name for name in DEFINITIONS if name.startswith(dialect)], 1, 0.85)
        advice = f"; did you mean {close[0]}?" if close and close[0] != op.name else ""
        return f"irnb does not know this op, so it can show it but not lower it{advice}"
    if (cause := why_display_only(op)) is not None:
        return f"irnb can show this op but not lower it{cause}"
    if op.name.startswith(("torch.", "torch_c.")) and not aten.has_rule(op):
        return f"irnb has no rule for {op.attributes.get('name', 'this op')}"
    if TASK_COST in op.attributes and (type(op.attributes[TASK_COST]) is not int or KERNEL not in op.attributes):
        return f"{TASK_COST} must be an integer, on a function that is marked {KERNEL}"
    is_structured = structured.is_structured(op)
    for value in (*op.results, *op.operands) if is_structured else op.results:
        if element := _unsupported_element(value.type):
            return f"irnb cannot compute with {element}"
    for value in (*op.operands, *op.results):
        if not value.type.is_definite and value.type.text.startswith("tensor<*"):
            return "irnb needs to know the rank of every tensor"
    if owner and not _fits_in_body(op):
        return f"it cannot be compiled inside {owner.name}"
    if is_structured and op.results and any(isinstance(value.type, MemRefType) for value in op.operands):
        return "it mixes tensors and memrefs"
    return None


def _has_scalar_body(op: Op) -> bool:
    return bool(op.results) and (structured.is_structured(op) or op.name in _WITH_BODIES)


def _fits_in_body(op: Op) -> bool:
    is_known = op.name in _IN_BODIES or op.name.startswith("index.") or elementwise.is_elementwise(op)
    return (
        op.definition.terminator
        or op.definition.constant
        or (is_known and all(isinstance(value.type, ScalarType) for value in op.results))
    )


@lru_cache(maxsize=1024)
def _unsupported_element(type: Type) -> Type | None:
    element = element_of(torch.tensor_type(type) or type)
    return element if isinstance(element, ScalarType) and element.dtype is None else None
