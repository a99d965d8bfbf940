"""Writes a kernel, and the functions that it calls, as a module of numba source.

Nothing of the user's text reaches the source but the kernel's name, reduced to letters, digits and underscores.
"""

from __future__ import annotations

import re
from types import CodeType
from typing import NamedTuple

from irnb.codegen.control import Writer
from irnb.codegen.statements import Unit
from irnb.dialects.func import STAGE, TASK_COST, is_generated
from irnb.ir import Builder, Module, Op
from irnb.ir.structure import remembered, structure_of

_BUILTINS = {"range", "min", "max", "divmod"}
_GUARDS = {
    "STOPPED",
    "address",
    "frame",
    "function",
    "interrupted",
    "own_fuel",
    "put",
    "run_stage",
    "shared_fuel",
    "spend",
}


class KernelSource(NamedTuple):
    """`checks` are the assertions and calls that a fault's number, counted from 1, refers to."""

    text: str
    checks: list[Op]
    stage: str | None = None  # the source of a kernel that this one runs at the start of each task

    @property
    def modules(self) -> list[str]:
        return [self.stage, self.text] if self.stage else [self.text]

    def __str__(self) -> str:
        return "\n\n".join(self.modules)


def kernel_sources(module: Module) -> dict[str, str]:
    """The source of each kernel that has been lowered to loops, by name."""
    kernels = (op for op in module.op.body.ops if TASK_COST in op.attributes)
    return {op.sym_name: str(kernel_source(op, op.sym_name)) for op in kernels}


def kernel_source(function: Op, name: str = "dispatch") -> KernelSource:
    """Under the default name, equal kernels have equal source wherever they stand, and share a cache entry."""
    if not is_generated(function):  # it may call other functions
        text, unit = _write(function, name)
        return KernelSource(text, unit.checks)
    ops = function.walk()
    if not (known := remembered(KernelSource, name, structure_of(function, ignored=("sym_name",)))):
        text, unit = _write(function, name)
        stage = unit.stage and _stage_source(function, unit.stage, name if name == "dispatch" else f"{name}_stage")
        numbers = {op: number for number, op in enumerate(ops)}
        known.append((text, [numbers[op] for op in unit.checks], stage))
    text, checks, stage = known[0]
    return KernelSource(text, [ops[number] for number in checks], stage)


def _write(function: Op, name: str) -> tuple[str, Unit]:
    identifier, unit = re.sub(r"\W", "_", name, flags=re.ASCII), Unit()
    is_distinct = re.match(r"[A-Za-z_].*(dispatch|_loops_)|dispatch", identifier)
    identifier = identifier if is_distinct else f"dispatch_{identifier}"
    lines = ["@kernel", f"def {identifier}(args, first, last, scratch, fault):", *Writer(function, unit).write()]
    for number, callee in enumerate(unit.functions):  # the list grows meanwhile
        lines += ["", "", "@function", f"def function{number}(args, depth, scratch, fault):"]
        lines += Writer(callee, unit).write()
    text = "\n".join(lines) + "\n"
    return f"{_imports(text)}\n\n{text}", unit


def _stage_source(function: Op, stage: Op, name: str) -> str:
    """That of a copy of the kernel whose tasks end with their stage."""
    ops, needed = function.walk(), set(stage.walk())
    start = ops.index(stage)
    for op in reversed(ops[:start]):
        if not op.is_pure or any(user in needed for result in op.results for user in result.uses):
            needed.add(op)
    needed.update(outer.body.terminator for outer in stage.ancestors() if outer in needed)
    structure = structure_of(function, ignored=("sym_name", TASK_COST), skipped={*ops} - needed)
    if not (known := remembered(STAGE, name, structure)):
        copies = (copy := function.clone()).walk()
        Builder.before(copies[start]).inline(copies[start].body, [])
        for op, its_copy in zip(reversed(ops), reversed(copies), strict=True):
            if op is stage or op not in needed:
                its_copy.erase()
        known.append(kernel_source(copy, name).text)
    return known[0]


def _imports(text: str) -> str:
    functions = [each for each in compile(text, "<kernel>", "exec").co_consts if isinstance(each, CodeType)]
    used = {*re.findall(r"^@(\w+)", text, re.MULTILINE), *(name for each in functions for name in each.co_names)}
    own = _BUILTINS | {each.co_name for each in functions}
    modules = {"irnb.codegen.library": used - own - _GUARDS, "irnb.codegen.library.guards": used & _GUARDS}
    return "".join(f"from {module} import {', '.join(sorted(names))}\n" for module, names in modules.items() if names)
