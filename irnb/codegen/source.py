"""Writes a kernel, and the functions that it calls, as a module of numba source.

Nothing of the user's text reaches the source but the kernel's name, reduced to letters, digits and underscores.
"""

from __future__ import annotations

import re
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from irnb.codegen.control import Writer
from irnb.codegen.statements import Unit
from irnb.dialects.func import TASK_COST
from irnb.ir import Builder, Module, Op
from irnb.rewrite import erase_unused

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
    identifier, unit = re.sub(r"\W", "_", name, flags=re.ASCII), Unit()
    is_distinct = re.match(r"[A-Za-z_].*(dispatch|_loops_)|dispatch", identifier)
    identifier = identifier if is_distinct else f"dispatch_{identifier}"
    lines = ["@kernel", f"def {identifier}(args, first, last, scratch, fault):", *Writer(function, unit).write()]
    for number, callee in enumerate(unit.functions):  # the list grows meanwhile
        lines += ["", "", "@function", f"def function{number}(args, depth, scratch, fault):"]
        lines += Writer(callee, unit).write()
    text = "\n".join(lines) + "\n"
    stage_name = name if name == "dispatch" else f"{name}_stage"
    stage = kernel_source(_only_the_stage(function, unit.stage), stage_name).text if unit.stage else None
    return KernelSource(f"{_imports(text)}\n\n{text}", unit.checks, stage)


def _only_the_stage(function: Op, stage: Op) -> Op:
    """A copy of a kernel whose tasks end with their stage."""
    copy = function.clone()
    stage = copy.walk()[function.walk().index(stage)]
    assert stage.block is not None
    ops = stage.block.ops
    Builder.before(stage).inline(stage.body, [])
    for op in reversed(ops[ops.index(stage) : -1]):
        op.erase()
    erase_unused(copy.walk())
    return copy


@lru_cache(256)  # an edit leaves most kernels as they were
def _imports(text: str) -> str:
    functions = [each for each in compile(text, "<kernel>", "exec").co_consts if isinstance(each, CodeType)]
    used = {*re.findall(r"^@(\w+)", text, re.MULTILINE), *(name for each in functions for name in each.co_names)}
    own = _BUILTINS | {each.co_name for each in functions}
    modules = {"irnb.codegen.library": used - own - _GUARDS, "irnb.codegen.library.guards": used & _GUARDS}
    return "".join(f"from {module} import {', '.join(sorted(names))}\n" for module, names in modules.items() if names)
