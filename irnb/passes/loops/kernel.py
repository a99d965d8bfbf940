"""The pass that replaces each kernel's tensor ops by loops."""

from __future__ import annotations

from collections import Counter

from irnb.dialects import structured, tensor
from irnb.dialects.func import KERNEL, TASK_COST
from irnb.dialects.orderings import TOPKS
from irnb.ir import Builder, Op, TensorType, Value, verify
from irnb.ir.target import SCRATCH_BYTES
from irnb.passes import canonicalize
from irnb.passes.cse import cse
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.borders import BorderedEmitter
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.layout import STORE, lay_out
from irnb.passes.loops.memo import lower_once
from irnb.passes.loops.peeling import peel
from irnb.passes.loops.polling import mark_long_loops
from irnb.passes.loops.scan import emit_scan
from irnb.passes.loops.scatter import emit_scatter
from irnb.passes.loops.sort import emit_sort
from irnb.passes.loops.stages import LoneStage
from irnb.passes.loops.tiling import emit_tiled
from irnb.passes.loops.topk import emit_topk
from irnb.passes.loops.winograd import Convolution
from irnb.passes.one_pass import computes, obstacle
from irnb.rewrite import erase_unused, register_pass

# Of the ops that are not structured.
_EMITTERS = {
    "iree_linalg_ext.scan": emit_scan,
    "iree_linalg_ext.sort": emit_sort,
    "iree_linalg_ext.scatter": emit_scatter,
}
_EMITTERS |= dict.fromkeys(TOPKS, emit_topk)
_LOADS = ("memref.load", "vector.load", "vector.maskedload", "vector.gather")


@register_pass("irnb-lower-to-loops")
def lower_to_loops(root: Op) -> Counter[str]:
    """Tiles each kernel into tasks for threads, and emits vectorised loops with their bounds checks."""
    kernels = [op for op in root.walk() if KERNEL in op.attributes and TASK_COST not in op.attributes]
    for function in kernels:
        contractions = filter(structured.as_contraction, function.body.ops)
        stages = [LoneStage(op) for op in contractions if Convolution.prepared(op)]
        lower_once(function, _lower)
        for stage in stages:
            stage.fill(_lower)
    return +Counter(kernels=len(kernels))


def _lower(function: Op) -> None:
    _copy_unwritten_results(function)
    old = [op for op in function.body.ops if any(isinstance(v.type, TensorType) for v in (*op.operands, *op.results))]
    members = list(filter(computes, old))
    if not members:
        raise function.error("this dispatch stores nothing")
    if error := obstacle(members):
        raise error
    emitter = BorderedEmitter(Builder.before(function.body.terminator))
    bodies = Bodies(emitter, lay_out(emitter, old, members))
    emit = _EMITTERS.get(members[-1].name)
    function.attributes[TASK_COST] = emit(bodies, members[-1]) if emit else emit_tiled(bodies, members)
    if emitter.scratch_bytes > SCRATCH_BYTES:
        raise members[0].error("the ops of this dispatch share too few loops to run tile by tile")
    for op in reversed(old):
        op.erase()
    erase_unused(function.walk(), also=_LOADS)
    mark_long_loops(function.body)
    for tail in emitter.tails:
        peel(*tail)
    canonicalize.patterns.apply(function)
    cse(function)
    verify(function)  # here, and not with the module, so that a kernel that is remembered need not be


def _copy_unwritten_results(function: Op) -> None:
    """Each stored tensor must be written by an op of its own. A packed contraction writes only to scratch."""
    seen: set[Value] = set()
    for store in [op for op in function.body.ops if op.name == STORE]:
        store = store.source.defined_by("tensor.insert_slice") or store
        value, build = store.source, Builder.before(store)
        is_written = structured.is_structured(value.op) and not PackedContraction.of(value.op) and value not in seen
        if not is_written and not value.defined_by(*_EMITTERS):
            build.location = value.op.location if value.op else store.location
            store.set_groups(source=[build.value("linalg.copy", [value], [tensor.empty_like(build, value)])])
        seen.add(value)
