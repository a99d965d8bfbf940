"""Keeps one of each executable, so that repeated layers compile once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from irnb.dialects import flow, structured
from irnb.dialects.arith import DIVISIONS
from irnb.dialects.directives import mixed, split
from irnb.ir import DYNAMIC, Builder, FunctionType, Op, SymbolRef, Value
from irnb.ir.structure import structure_of
from irnb.ir.types import index
from irnb.passes.host import host_ops
from irnb.rewrite import register_pass

_CHECKED = ("cf.assert", "tensor.extract", "tensor.dim", "scf.for", "iree_linalg_ext.scatter")
_NAMES = ("sym_name", "function_ref")


@register_pass("iree-flow-deduplicate-executables", whole_module=True, only_erases=True)
def deduplicate_executables(module: Op) -> Counter[str]:
    """Keeps one of each set of executables that compute the same, so that repeated layers compile once."""
    first: dict[Hashable, Op] = {}
    renamed: dict[SymbolRef, SymbolRef] = {}
    for executable in _executables(module):
        kept = first.setdefault(_identity(executable, _NAMES), executable)
        if kept is not executable:
            renamed.update(zip(_entry_points(executable), _entry_points(kept), strict=True))
            executable.erase()
    for op in host_ops(module):
        if op.name == "flow.dispatch":
            op.attributes["entry_points"] = tuple(renamed.get(entry, entry) for entry in op.entry_points)
    return Counter(duplicates=len(renamed)) if renamed else Counter()


def _executables(module: Op) -> list[Op]:
    return [op for op in module.body.ops if op.name == "flow.executable"]


def _identity(executable: Op, ignored: tuple[str, ...]) -> Hashable:
    """A fault must name the line that it happened on, so executables that can fail match only their own lines."""
    return structure_of(executable, ignored=ignored), *[op.line for op in executable.walk() if _can_fail(op)]


def _can_fail(op: Op) -> bool:
    if structured.is_structured(op):  # the host checks linear indices, and the kernel any other
        maps = [map for map in structured.indexing_maps(op) if not map.is_projection]
        return any(expr.linear() is None for map in maps for expr in map.results)
    return op.name in _CHECKED or op.name in DIVISIONS


def _entry_points(executable: Op) -> list[SymbolRef]:
    exports = (op for op in executable.body.ops if op.name == "flow.executable.export")
    return [SymbolRef((executable.sym_name, export.sym_name)) for export in exports]


@register_pass("irnb-pass-offsets-as-operands", whole_module=True)
def pass_offsets_as_operands(module: Op) -> Counter[str]:
    """Keeps one of the executables that differ only in where they slice their tensors, and passes it those offsets."""
    dispatches = defaultdict[SymbolRef, list[Op]](list)
    for op in host_ops(module):
        if op.name == "flow.dispatch":
            dispatches[op.entry_points[0]].append(op)
    alike = defaultdict[Hashable, list[Op]](list)
    for executable in _executables(module):
        entries, slices = _entry_points(executable), _slices(executable)
        if len(entries) == 1 and _is_plain(executable, dispatches[entries[0]]) and any(map(_can_move, slices)):
            pinned = [None if _can_move(op) else op.static_offsets for op in slices]
            alike[_identity(executable, (*_NAMES, "static_offsets")), *pinned].append(executable)
    fired: Counter[str] = Counter()
    for executables in alike.values():
        if len(executables) > 1:
            _share(executables, [dispatches[_entry_points(executable)[0]] for executable in executables])
            fired["duplicates"] += len(executables) - 1
    return fired


def _slices(executable: Op) -> list[Op]:
    return [op for op in executable.walk() if "static_offsets" in op.attributes]


def _is_plain(executable: Op, dispatches: Sequence[Op]) -> bool:
    """Whether it holds just the function that these dispatches run, and they name nothing else."""
    has_one_function = sum(op.name == "func.func" for op in executable.walk()) == 1
    return has_one_function and bool(dispatches) and all(len(op.entry_points) == 1 for op in dispatches)


def _can_move(op: Op) -> bool:
    """Whether it takes a part of a binding, so that other offsets would only move its first address."""
    if op.name == "tensor.extract_slice":
        load = op.source.defined_by(flow.LOAD)
        binding = load.source if load and op.block is load.block else None
    else:
        binding = op.target if op.name == flow.STORE and not flow.accesses_whole(op) else None
    return binding is not None and len(binding.uses) == 1 and DYNAMIC not in op.static_offsets


def _share(executables: Sequence[Op], dispatches: Sequence[Sequence[Op]]) -> None:
    """The first takes each offset that differs as an argument, and stands for all."""
    kept = executables[0]
    function = next(op for op in kept.walk() if op.name == "func.func")
    passed: dict[tuple[int, ...], Value] = {}  # by the offset's value in each executable
    for slices in zip(*map(_slices, executables), strict=True):
        offsets = mixed(slices[0], "offsets")
        for dim, values in enumerate(zip(*(op.static_offsets for op in slices), strict=True)):
            if len(set(values)) > 1:
                offsets[dim] = passed.setdefault(values, Value(index, function.body, "offset"))
        slices[0].attributes["static_offsets"], dynamic = split(offsets)
        slices[0].set_groups(offsets=dynamic)
    arguments, count = function.body.arguments, len(dispatches[0][0].arguments)
    arguments[count:count] = passed.values()  # the bindings of results come last
    function.attributes["function_type"] = FunctionType([argument.type for argument in arguments], [])
    for number, its_dispatches in enumerate(dispatches):
        for op in its_dispatches:
            build = Builder.before(op)
            op.set_groups(arguments=[*op.arguments, *(build.constant(values[number]) for values in passed)])
            op.attributes["entry_points"] = tuple(_entry_points(kept))
    for executable in executables[1:]:
        executable.erase()
