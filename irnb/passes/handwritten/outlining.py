"""Makes kernels of the host's loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from irnb.dialects import cf, memref, scf, sizes
from irnb.dialects.directives import Size, split
from irnb.dialects.func import CALLS, GUARDED, KERNEL, RETURNS, TASK_COST
from irnb.dialects.spellings import become
from irnb.ir import UNIT, Block, Builder, FunctionType, Op, Region, ScalarType, SymbolRef, Value
from irnb.ir.types import index
from irnb.passes.handwritten.nests import Nests, is_repeatable
from irnb.passes.inline import symbol_dce
from irnb.rewrite import erase_unused, register_pass

_GUESSED_TRIPS = 200  # of a loop whose bounds are not constant
_TASK_OPS = 20_000  # roughly how many ops a task should run


def _cost(ops: Sequence[Op]) -> int:
    total = 0
    for op in ops:
        inner = sum(_cost(block.ops) for region in op.regions for block in region.blocks)
        if op.name in ("scf.for", "scf.parallel"):
            for bounds in zip(*map(op.group, ("lower", "upper", "step")), strict=True):
                lower, upper, step = (bound.constant for bound in bounds)
                inner *= _GUESSED_TRIPS if None in (lower, upper, step) else max(upper - lower, 0) // max(step, 1)
        elif op.name in ("scf.while", "scf.execute_region", *CALLS):
            inner = (inner + 1) * _GUESSED_TRIPS
        total += inner + 1
    return min(total, 1 << 40)


def _split_into_tasks(loop: Op) -> tuple[Op, int]:
    """A `scf.forall` over the outer counters and over runs of the last, with the cost of a task."""
    host, cost = Builder.before(loop), _cost(loop.body.ops)
    ranges = list(zip(loop.lower, loop.upper, loop.step, strict=True))
    for lower, upper, step in ranges:
        length = sizes.subtract(host, sizes.maximum(host, upper, lower), lower)
        cf.check(host, sizes.compare(host, "sge", length, 0), f"{loop.name}: it has too many iterations to count")
        cf.check(host, sizes.compare(host, "sgt", step, 0), f"{loop.name}: its step must be positive")
    counts = [scf.trip_count(host, lower, upper, sizes.maximum(host, step, 1)) for lower, upper, step in ranges]
    run = max(_TASK_OPS // cost, 1)
    static, dynamic = split([*counts[:-1], sizes.ceil_divide(host, counts[-1], run)])
    block = Block([index] * len(counts))
    tasks, build = host.op("scf.forall", [dynamic], [], [block], static_upper=static), host.inside(block)

    def counter(dim: int, position: Size) -> Size:
        return sizes.add(build, ranges[dim][0], sizes.multiply(build, position, ranges[dim][2]))

    outer = [sizes.as_value(build, counter(dim, position)) for dim, position in enumerate(block.arguments[:-1])]
    first = sizes.multiply(build, block.arguments[-1], run)
    end = sizes.minimum(build, sizes.add(build, first, run), counts[-1])
    stop = sizes.add(build, counter(-1, sizes.subtract(build, end, 1)), 1)  # a whole step further might overflow
    bounds = counter(-1, first), stop, ranges[-1][2]
    scf.loop_nest(build, [bounds], lambda inner, last, _: scf.move_body(inner, loop.body, [*outer, *last]))
    build.op("scf.forall.in_parallel", [], [])
    loop.erase()
    return tasks, cost * min(run, counts[-1] if isinstance(counts[-1], int) else _GUESSED_TRIPS)


def _wrap_branches(function: Op, nests: Nests) -> None:
    """Moves a function's blocks after the first into a `scf.execute_region`, if that can then be compiled."""
    entry, *rest = function.regions[0].blocks
    ops = [entry.terminator, *(inner for block in rest for op in block.ops for inner in op.walk())]
    ends = [op for op in ops if op.name in RETURNS]
    if not ends or not nests.can_compile([op for op in ops if op not in ends]):
        return
    # A value of the first block that every return gives, such as a buffer, need not pass through the region.
    columns = list(zip(*(end.operands for end in ends), strict=True))
    is_fixed = [
        len(set(column)) == 1 and entry in (column[0].owner, column[0].op and column[0].op.block) for column in columns
    ]
    types = [column[0].type for column, fixed in zip(columns, is_fixed, strict=True) if not fixed]
    if not all(isinstance(type, ScalarType) for type in types):
        return
    name, start = ends[0].name, Block()
    for end in ends:
        end.set_operands([value for value, fixed in zip(end.operands, is_fixed, strict=True) if not fixed])
        become(end, "scf.yield")
    start.insert(entry.terminator.detach())
    del function.regions[0].blocks[1:]
    region = entry.insert(Op("scf.execute_region", [], types, {}, [Region(start, *rest)], start.terminator.location))
    computed = iter(region.results)
    results = [column[0] if fixed else next(computed) for column, fixed in zip(columns, is_fixed, strict=True)]
    entry.insert(Op(name, results, location=ends[0].location))


class _Outliner:
    def __init__(self, module: Op) -> None:
        self.nests = Nests(module)
        self.compiled: dict[Op, Op] = {}  # for each function, the copy that kernels call

    def _add(self, function: Op, stem: str, before: Op) -> SymbolRef:
        table = self.nests.symbols
        name = next(name for i in range(len(table) + 1) if (name := f"{stem}_{i}") not in table)
        function.attributes.update({"sym_name": name, "sym_visibility": "private", GUARDED: UNIT})
        table[name] = Builder.before(before).insert(function)
        return SymbolRef((name,))

    def copy_callees(self, nest: Op) -> None:
        """The host may call the originals too, and then their loops are outlined in turn."""
        pending = nest.walk()
        while pending:
            if (call := pending.pop()).name in CALLS:
                callee = self.nests.symbols[call.callee.path[0]]
                if GUARDED not in callee.attributes:
                    if callee not in self.compiled:
                        self.compiled[callee] = callee.clone()
                        self._add(self.compiled[callee], f"{callee.sym_name}_compiled", callee)
                        pending += self.compiled[callee].walk()
                    call.attributes["callee"] = SymbolRef((self.compiled[callee].sym_name,))

    def outline(self, nest: Op, function: Op) -> None:
        nest, cost = _split_into_tasks(nest) if nest.name == "scf.parallel" else (nest, 1)
        host, body, location = Builder.before(nest), Block(), nest.location
        for op in nest.walk():
            if op.name == "memref.get_global":
                host.insert(op.detach())
        build, arguments, inside = host.inside(body), list[Value](), dict[Value, Value]()
        used = nest.used_values()

        def bring(value: Value) -> Value:
            if value not in inside:
                dim = value.defined_by("memref.dim")  # from its source, so that loops up to it need no checks
                if value.op and (
                    is_repeatable(value) or (dim and dim.source in used and dim.dimension.constant is not None)
                ):
                    copy = value.op.clone({each: bring(each) for each in value.op.operands})
                    inside[value] = build.insert(copy).result
                else:
                    arguments.append(value)
                    inside[value] = body.add_argument(value.type, value.name)
            return inside[value]

        copy = nest.clone({value: bring(value) for value in used})
        build.insert(copy)
        returned = {}
        for old, new in zip(nest.results, copy.results, strict=True):
            if old.uses:
                returned[old] = memref.alloc(host, [], old.type)
                build.op("memref.store", [new, bring(returned[old]), []], [])
        build.op("func.return", [], [])
        attributes = {
            "function_type": FunctionType([value.type for value in arguments], []),
            KERNEL: UNIT,
            TASK_COST: cost,
        }
        kernel = Op("func.func", attributes=attributes, regions=[Region(body)], location=location)
        callee = self._add(kernel, f"{function.attributes.get('sym_name', 'initializer')}_loops", function)
        host.op("func.call", [arguments], [], callee=callee)
        for old, buffer in returned.items():
            old.replace_uses(host.value("memref.load", buffer, []))
        nest.erase()


@register_pass("irnb-outline-loops", whole_module=True)
def outline_loops(module: Op) -> Counter[str]:
    """Makes a kernel of each nest of scalar loops, branches and calls. An outermost `scf.parallel` becomes tasks."""
    outliner = _Outliner(module)
    nests, found = outliner.nests, list[tuple[Op, Op]]()
    for function in nests.host_functions():
        if len(function.regions[0].blocks) > 1:
            _wrap_branches(function, nests)
    for function in nests.host_functions():
        found += [(nest, function) for nest in nests.outermost(function.regions[0].blocks, with_tensors=False)]
    for nest, _ in found:
        outliner.copy_callees(nest)
    for nest, function in found:
        outliner.outline(nest, function)
    if found:
        symbol_dce(module)
        erase_unused(module.walk())
    return Counter(nest.name for nest, _ in found)
