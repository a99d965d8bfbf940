"""Reduces a hand-written kernel to the loops and accesses that can be checked and compiled."""

from __future__ import annotations

from irnb.dialects import cf, scf, sizes, vector
from irnb.dialects.directives import mixed
from irnb.dialects.elementwise import is_elementwise
from irnb.dialects.func import TASK_COST
from irnb.dialects.spellings import become
from irnb.ir import Builder, Op, Value
from irnb.ir.types import element_of
from irnb.passes.handwritten.buffer_linalg import on_buffers, to_loops
from irnb.passes.handwritten.normalize import forall_to_for, parallel_to_for
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.pairs import split_pair


def is_block_routine(op: Op) -> bool:
    """Whether it is a matmul or transpose in the form that irnb's own kernels have."""
    if op.name not in ("linalg.matmul", "linalg.transpose") or op.attributes.keys() & {"indexing_maps", "cast"}:
        return False
    views = [value.defined_by("memref.reinterpret_cast") for value in op.operands]
    if not all(view and mixed(view, "strides")[1:] == [1] for view in views):
        return False
    # The target must overlap no source. Of two arguments, only a kernel's are known to be apart.
    *sources, target = (view.source for view in views if view)
    is_apart = target.defined_by("memref.alloca") or any(TASK_COST in outer.attributes for outer in op.ancestors())
    if target in sources or not is_apart:
        return False
    is_copy = op.attributes.get("permutation") == (0, 1)
    return not is_copy and len({element_of(value.type) for value in op.operands}) == 1


def _is_task_loop(op: Op, function: Op) -> bool:
    """What stands beside the loop over tasks runs once for each chunk of them, so it may have no effects."""
    if TASK_COST not in function.attributes or op is not function.body.terminator.previous:
        return False
    before = function.body.ops[:-2]
    is_quiet = all((one.is_pure and not one.regions) or one.name in ("cf.assert", "memref.alloca") for one in before)
    return is_quiet and "static_lower" not in op.attributes and not op.outputs


def _copy_by_loops(op: Op) -> None:
    build = Builder.before(op)
    shape = sizes.sizes_of(build, op.source)
    if len(shape) != op.target.type.rank or op.source.type.element is not op.target.type.element:
        raise op.error(f"it cannot copy a {op.source.type} to a {op.target.type}")
    for size, other in zip(shape, sizes.sizes_of(build, op.target), strict=True):
        cf.check(build, sizes.compare(build, "eq", size, other), f"{op.name}: the operands' sizes disagree")

    def move(build: Builder, point: list[Value], _: list[Value]) -> list[Value]:
        build.op("memref.store", [build.value("memref.load", op.source, point), op.target, point], [])
        return []

    scf.loop_nest(build, [(0, size, 1) for size in shape], move)
    op.erase()


def to_plain_loops(function: Op) -> None:
    for op in reversed(function.walk()):
        if op.name == "scf.parallel":
            op.replace(parallel_to_for(op, Builder.before(op)))
        elif op.name == "scf.forall" and not _is_task_loop(op, function):
            op.replace(forall_to_for(op, Builder.before(op)) or [])
        elif op.name == "memref.copy":
            _copy_by_loops(op)
        elif is_elementwise(op) and len(op.results) == 2:
            op.replace(split_pair(Emitter(Builder.before(op)), op.name, *op.operands))
        elif op.name == "vector.reduction" and op.start:
            build = Builder.before(op)
            op.replace(
                [build.value(vector.combiner(op), op.start, build.value(op.name, op.source, None, kind=op.kind))]
            )
        elif op.name == "memref.dealloc":
            op.erase()
        elif op.name == "memref.alloc":  # it starts as zeros, as on the host
            become(op, "memref.alloca")
            build = Builder.after(op)
            to_loops(build.op("linalg.fill", [[build.constant(0, op.type.element)], op.results], []))
        elif on_buffers(op) and not is_block_routine(op):
            to_loops(op)
