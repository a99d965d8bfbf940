"""Inlining, and the removal of symbols that nothing uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from irnb.dialects.func import CALLS, FUNCTIONS, KERNEL
from irnb.ir import Attribute, Builder, Op, SymbolRef, is_public, symbols
from irnb.rewrite import register_pass

_LARGEST_CALLER = 200_000  # in ops: nested calls can multiply without bound


@register_pass("inline", whole_module=True)
def inline(module: Op, *, default_pipeline: str = "", max_iterations: int = 4) -> Counter[str]:
    """Replaces each call by the body of its callee. Recursive calls stay.

    Private functions that no call needs any more are left as they are, or a chain of calls would take quadratic time.
    """
    table, fired = symbols(module), Counter[str]()
    called = {table.get(op.callee.path[0]) for op in module.walk() if op.name in CALLS}
    idle = {op for op in called if op and not is_public(op) and _can_inline(op)}
    callers = [op for op in module.body.ops if op not in idle]
    for caller in callers if called else ():  # which grows meanwhile
        ops = caller.walk()
        pending: list[tuple[Op, tuple[Op, ...]]] = [(op, (caller,)) for op in ops if op.name in CALLS]
        size = len(ops)
        while pending and size < _LARGEST_CALLER:
            call, chain = pending.pop()
            callee = table.get(call.callee.path[0])
            if callee is None or callee in chain or not _can_inline(callee):
                continue
            build = Builder.before(call)
            call.replace(build.inline(callee.body, call.operands))
            ops = [inner for op in build.created for inner in op.walk()]
            size += len(ops)
            pending += [(op, (*chain, callee)) for op in ops if op.name in CALLS]
            fired[f"@{callee.sym_name}"] += 1
        for op in caller.walk() if idle else ():
            if op.name in CALLS and (callee := table.get(op.callee.path[0])) in idle:
                idle.remove(callee)
                callers.append(callee)
    return fired


def _can_inline(callee: Op) -> bool:
    return callee.name in FUNCTIONS and len(callee.regions[0].blocks) == 1 and KERNEL not in callee.attributes


def _references(attribute: Attribute) -> Iterator[str]:
    if isinstance(attribute, SymbolRef):
        yield attribute.path[0]
    elif type(attribute) is tuple or isinstance(attribute, dict):
        for item in attribute.values() if isinstance(attribute, dict) else attribute:
            if isinstance(item, SymbolRef | tuple | dict):
                yield from _references(item)


@register_pass("symbol-dce", whole_module=True, only_erases=True)
def symbol_dce(module: Op) -> Counter[str]:
    """Removes private functions, globals and executables that nothing refers to."""
    unused = {name: op for name, op in symbols(module).items() if not is_public(op)}
    pending = [op for op in module.body.ops if op.attributes.get("sym_name") not in unused]
    while pending and unused:
        owner = pending.pop()
        for op in owner.walk() if owner.name != "flow.executable" else ():  # its names are its own
            if op.attributes:
                pending += [unused.pop(name) for name in _references(op.attributes) if name in unused]
            if op.is_opaque:  # its text may refer to anything
                return Counter()
    for name, op in unused.items():
        if f"@{name}" not in str(module.attributes):  # as IREE's default affinity names a device
            op.erase()
    return Counter(op.name for op in unused.values() if op.block is None)
