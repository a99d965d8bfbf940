"""Lowers a stage apart from the ops that follow it, so that kernels that differ only in those lower it once."""

from __future__ import annotations

from collections.abc import Callable

from irnb.dialects.func import STAGE
from irnb.ir import Block, Builder, FunctionType, Op, Region
from irnb.passes.loops.memo import lower_once
from irnb.rewrite import erase_unused


class LoneStage:
    """A kernel that holds only one op of another, and what that op needs."""

    def __init__(self, op: Op) -> None:
        assert op.block is not None and op.parent is not None
        needed, ops = {op}, list[Op]()
        for each in reversed(op.block.ops):
            if each in needed:
                needed.update(value.op for value in each.used_values() if value.op)
                ops.insert(0, each)
        used = {value for each in ops for value in each.used_values()}
        self._owner, self._arguments = op.parent, [value for value in op.block.arguments if value in used]
        body = Block(value.type for value in self._arguments)
        copies = dict(zip(self._arguments, body.arguments, strict=True))
        for each in ops:
            body.insert(each.clone(copies))
        body.insert(Op("func.return", location=op.location))
        attributes = {"sym_name": "stage", "function_type": FunctionType([value.type for value in self._arguments], [])}
        self._function = Op("func.func", attributes=attributes, regions=[Region(body)], location=op.location)

    def fill(self, lower: Callable[[Op], None]) -> None:
        """Writes the other kernel's stage, if lowering has left one empty, which says that their tasks are the same."""
        if not any(STAGE in op.attributes and op.body.first is op.body.last for op in self._owner.walk()):
            return
        lower_once(self._function, lower)
        (tasks, result, stage), (its_tasks, its_result, its_stage) = _parts(self._function), _parts(self._owner)
        own = [*self._function.body.arguments, *tasks.body.arguments, result.result]
        for value, its in zip(own, [*self._arguments, *its_tasks.body.arguments, its_result.result], strict=True):
            value.replace_uses(its)
        build = Builder.before(its_stage.body.terminator)
        for op in (*self._function.body.ops, *tasks.body.ops, *stage.body.ops):
            if op not in (tasks, result, stage) and not op.definition.terminator:
                build.insert(op.detach())
        self._function.erase()
        erase_unused(build.created)


def _parts(function: Op) -> tuple[Op, Op, Op]:
    """The loop over tasks, the scratch that the stage leaves its result in, and the stage."""
    tasks = next(op for op in function.body.ops if op.name == "scf.forall")
    result = next(op for op in tasks.body.ops if op.name == "memref.alloca")
    return tasks, result, next(op for op in tasks.body.ops if STAGE in op.attributes)
