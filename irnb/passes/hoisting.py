"""Moves what depends only on constants and parameters to load time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count

from irnb.dialects import structured
from irnb.dialects.func import FUNCTIONS, callees
from irnb.dialects.util import LOADS
from irnb.ir import Block, Builder, FunctionType, Op, SymbolRef, Value, static_bytes, symbols
from irnb.passes import canonicalize
from irnb.passes.fusion import only_counts, only_rearranges
from irnb.passes.host import VIEWS, is_loose
from irnb.rewrite import erase_unused, register_pass

# A broadcast or a count is cheaper to make again than to keep and read. Anything else may grow to this size.
_MOST_GROWTH = 1 << 20


@register_pass("iree-util-hoist-into-globals", whole_module=True)
def hoist_into_globals(module: Op) -> Counter[str]:
    """Computes tensors that depend only on constants and parameters once, at load time."""
    fired: Counter[str] = Counter()
    for hoister in hoisters(module):
        computed = [value for op in hoister.constant if structured.is_structured(op) for value in op.results]
        for value in [value for value in computed if _is_frontier(value, hoister.constant)]:
            value.replace_uses(hoister.derive(value, lambda _, copy: copy))
            fired[f"@{hoister.function.sym_name}"] += 1
    return fired


def hoisters(module: Op) -> Iterator[Hoister]:
    """One for each function, which is finished when the next is asked for.

    A function that an initializer calls has none: it would run before the initializer that is made from it.
    """
    table = symbols(module)
    names = (name for number in count() if (name := f"__hoisted_{number}") not in table)
    at_load_time = [inner for op in module.body.ops if op.name == "util.initializer" for inner in op.walk()]
    early = set(callees(at_load_time, table))
    for op in module.body.ops:
        if op.name in FUNCTIONS and op.regions[0].blocks and op not in early:
            yield (hoister := Hoister(op, table, names))
            hoister.finish()


class Hoister:
    """Gathers one function's load-time work in an initializer. `table` has the module's symbols, and gains new ones."""

    def __init__(self, function: Op, table: dict[str, Op], names: Iterator[str]) -> None:
        self.function, self.table = function, table
        self._names, self._body = names, Block()
        self._copies: dict[Value, Value] = {}

    @cached_property
    def constant(self) -> dict[Op, int]:
        return _constant_ops(self.function.body, self.table)

    def is_constant(self, value: Value) -> bool:
        """Whether it is known at load time, and holds real data."""
        return value.op is not None and self.constant.get(value.op, 0) > 0

    def derive(self, value: Value, compute: Callable[[Builder, Value], Value]) -> Value:
        """The function's load of a new global, which `compute` makes from a constant value at load time."""
        assert value.op is not None
        for op in self.constant if not self._copies else ():
            self._body.insert(op.clone(self._copies))
        build, outside, name = Builder.after(value.op), Builder.before(self.function), next(self._names)
        outside.location, reference = build.location, {"global": SymbolRef((name,))}
        derived = compute(build.inside(self._body), self._copies[value])
        self.table[name] = outside.op("util.global", [], [], sym_name=name, sym_visibility="private", type=derived.type)
        build.inside(self._body).op("util.global.store", [derived], [], **reference)
        return build.op("util.global.load", [], [derived.type], **reference).result

    def define(self, stem: str, like: Value, compute: Callable[[Builder, Value], Value]) -> Op:
        """A function for work that layers repeat. It goes through the passes once, and is inlined after outlining."""
        name = next(name for number in count() if (name := f"__{stem}_{number}") not in self.table)
        outside, body = Builder.before(self.function), Block([like.type])
        outside.location = like.op.location if like.op else None
        result = compute(inside := outside.inside(body), body.arguments[0])
        inside.op("func.return", [[result]], [])
        type = FunctionType([like.type], [result.type])
        function = outside.op("func.func", [], [], [body], sym_name=name, sym_visibility="private", function_type=type)
        canonicalize.patterns.apply(function)
        return self.table.setdefault(name, function)

    def finish(self) -> None:
        if not self._copies:
            return
        erase_unused(list(self.constant), also=structured.STRUCTURES)  # their assertions now run at load time
        build = Builder.before(self.function)
        build.inside(self._body).op("util.return", [], [])
        initializer = build.op("util.initializer", [], [], [self._body])
        build.block.insert(initializer.detach())  # after any initializer whose globals it reads
        canonicalize.patterns.apply(initializer)
        for op in (initializer, self.function):
            erase_unused(op.body.ops, also=LOADS)


def _constant_ops(block: Block, table: dict[str, Op]) -> dict[Op, int]:
    """The ops that could run at load time, in order, each with the bytes of stored data that it comes from."""
    found: dict[Op, int] = {}
    for op in block.ops:
        if op.definition.constant or (
            op.name in LOADS and "is_mutable" not in table[op.attributes["global"].path[0]].attributes
        ):
            found[op] = 0 if op.result.dense and op.result.dense.is_splat else static_bytes(op.type)
        elif is_loose(op) or op.name in (*VIEWS, "tensor.empty", "tensor.extract_slice", "tensor.pad"):
            producers = [value.op for value in op.used_values()]
            if all(producer in found for producer in producers) and all(v.type.size is not None for v in op.results):
                stored, size = (
                    sum(found[producer] for producer in producers if producer),
                    sum(static_bytes(value.type) for value in op.results),
                )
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
