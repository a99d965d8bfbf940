"""Moves what depends only on constants and parameters to load time."""

from __future__ import annotations

from collections import Counter
from itertools import count

from irnb.dialects import structured
from irnb.dialects.func import FUNCTIONS
from irnb.dialects.util import LOADS
from irnb.ir import Block, Builder, Op, SymbolRef, TensorType, Value, byte_width, symbols
from irnb.passes import canonicalize
from irnb.passes.fusion import only_counts, only_rearranges
from irnb.passes.host import VIEWS, is_loose
from irnb.rewrite import erase_unused, register_pass

# A broadcast or a count is cheaper to make again than to keep and read. Anything else may grow to this size.
_MOST_GROWTH = 1 << 20


def _bytes(value: Value) -> int:
    return (value.type.size or 0) * byte_width(value.type) if isinstance(value.type, TensorType) else 0


@register_pass("iree-util-hoist-into-globals", whole_module=True)
def hoist_into_globals(module: Op) -> Counter[str]:
    """Computes tensors that depend only on constants and parameters once, at load time."""
    table, fired = symbols(module), Counter[str]()
    names = (name for number in count() if (name := f"__hoisted_{number}") not in table)
    for function in module.body.ops:
        if function.name in FUNCTIONS and function.regions[0].blocks:
            constant = _constant_ops(function.body, table)
            hoisted = [
                value
                for op in constant
                if structured.is_structured(op)
                for value in op.results
                if _is_frontier(value, constant)
            ]
            if hoisted:
                _hoist(function, constant, {value: next(names) for value in hoisted})
                fired[f"@{function.sym_name}"] += len(hoisted)
    return fired


def _constant_ops(block: Block, table: dict[str, Op]) -> dict[Op, int]:
    """The ops that could run at load time, in order, each with the bytes of stored data that it comes from."""
    found: dict[Op, int] = {}
    for op in block.ops:
        if op.definition.constant or (
            op.name in LOADS and "is_mutable" not in table[op.attributes["global"].path[0]].attributes
        ):
            found[op] = 0 if op.result.dense and op.result.dense.is_splat else _bytes(op.result)
        elif is_loose(op) or op.name in (*VIEWS, "tensor.empty", "tensor.extract_slice", "tensor.pad"):
            producers = [value.op for value in op.used_values()]
            if all(producer in found for producer in producers) and all(v.type.size is not None for v in op.results):
                stored, size = sum(found[producer] for producer in producers if producer), sum(map(_bytes, op.results))
                if op.name in ("tensor.empty", "linalg.fill") or size <= stored or (is_loose(op) and only_counts(op)):
                    found[op] = min(stored, size)
                elif size <= _MOST_GROWTH and is_loose(op) and not only_rearranges(op):
                    found[op] = size
    return found


def _is_frontier(value: Value, constant: dict[Op, int]) -> bool:
    """Whether it holds real data, and code that runs at each call reads it, perhaps through views."""
    if value.op is None or not constant[value.op]:
        return False
    return any(
        user not in constant or (not structured.is_structured(user) and _is_frontier(user.result, constant))
        for user in value.uses
    )


def _hoist(function: Op, constant: dict[Op, int], hoisted: dict[Value, str]) -> None:
    outside, body = Builder.before(function), Block()
    copies: dict[Value, Value] = {}
    for op in constant:
        body.insert(op.clone(copies))
    for value, name in hoisted.items():
        assert value.op is not None
        build, reference = Builder.after(value.op), {"global": SymbolRef((name,))}
        outside.location = build.location
        outside.op("util.global", [], [], sym_name=name, sym_visibility="private", type=value.type)
        build.inside(body).op("util.global.store", [copies[value]], [], **reference)
        value.replace_uses(build.op("util.global.load", [], [value.type], **reference).result)
    erase_unused(list(constant), also=structured.STRUCTURES)  # their assertions now run at load time
    outside.inside(body).op("util.return", [], [])
    initializer = outside.op("util.initializer", [], [], [body])
    assert function.block is not None
    function.block.insert(initializer.detach())  # after any initializer whose globals it reads
    for op in (initializer, function):
        canonicalize.patterns.apply(op)
        erase_unused(op.body.ops, also=LOADS)
