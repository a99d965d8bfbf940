"""Which dispatches can run as one kernel, which goes over its tiles once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from irnb.dialects import flow, structured, tensor
from irnb.dialects.linalg_ext import WITH_BODIES
from irnb.dialects.orderings import SORTS, TOPKS
from irnb.ir import Error, Op, TensorType, Value
from irnb.ir.target import SCRATCH_BYTES
from irnb.passes import loop_groups
from irnb.passes.host import SOLITARY, is_prepared, readers

# Before and after bufferization.
_LOADS = (flow.LOAD, "bufferization.to_tensor")
_STORES = (flow.STORE, "bufferization.materialize_in_destination")
_SCATTER = "iree_linalg_ext.scatter"
# Ops that cost a kernel no loops. The views become offsets and strides.
_VIEWS = ("tensor.cast", "tensor.extract_slice", *tensor.RESHAPES)
_LAID_OUT = (flow.LOAD, flow.STORE, "tensor.empty", "tensor.dim", "arith.constant", "linalg.fill", *_VIEWS)


def computes(op: Op) -> bool:
    """Whether an op of a dispatch has loops of its own."""
    if op.name == "linalg.fill":  # unless it is stored, its readers take the scalar
        return any(user.name in (*_STORES, "tensor.insert_slice") for user in op.result.uses)
    return structured.is_structured(op) or op.name in (*SOLITARY, _SCATTER)


def obstacle(members: Sequence[Op]) -> Error | None:
    """Another compiler's dispatch may hold ops that need the whole of each other's results."""
    for op in members:
        stores = {len(result.uses) for result in op.results}
        if op.name in SOLITARY and (len(members) > 1 or not stores <= ({1} if op.name in TOPKS else {0, 1})):
            return op.error("irnb can compile it only as a dispatch of its own")
        for result in op.results:
            for user in result.uses:
                if user.name == _SCATTER:
                    is_fine = members == [op, user] and result is user.inputs[1] and structured.is_elementwise(op)
                elif user.name == "tensor.insert_slice":
                    is_fine = result is user.source and op.name not in SOLITARY
                else:
                    is_fine = user.name in _STORES or (user in members and op.name != _SCATTER)
                if not is_fine:
                    return user.error(f"irnb cannot compile it in the same dispatch as {op.name}")
        if op.name == _SCATTER:
            dest, targets = op.outputs[0].defined_by(*_LOADS), [store.operands[1] for store in op.result.uses]
            is_alone = all(other is op or other is op.inputs[1].op for other in members)
            if not is_alone or not dest or targets != [dest.source] or len(op.inputs) > 2:
                return op.error("irnb can compile it only as a dispatch that updates its destination in place")
    return None


def is_one_kernel(function: Op) -> bool:
    """Whether an executable's function, which irnb may not have formed, can be lowered as it stands."""
    ops = [op for op in function.body.ops if any(isinstance(v.type, TensorType) for v in (*op.operands, *op.results))]
    members = list(filter(computes, ops))
    if obstacle(members) or any(op not in members and not _is_laid_out(op) for op in ops):
        return False
    if not all(map(structured.has_plain_outputs, filter(structured.is_structured, members))) or _has_hazard(ops):
        return False
    if len(members) < 2 or not all(map(structured.is_structured, members)):
        stored = (user for op in members if op.name in SOLITARY for value in op.results for user in value.uses)
        return all(flow.accesses_whole(store) for store in stored)
    handed = loop_groups.bytes_per_point(members, loop_groups.shared_loops(members))
    return handed is not None and handed <= SCRATCH_BYTES


def _is_laid_out(op: Op) -> bool:
    if op.name == "tensor.pad":
        return bool(tensor.uniform_padding(op)) and not any(
            user.name in WITH_BODIES for user in readers(op.result, _VIEWS)
        )
    if op.name == "tensor.collapse_shape":  # strides cannot merge the dims of a slice or a pad
        shape, load = op.source.type.shape, op.source.defined_by(flow.LOAD)
        merges = any(sum(shape[dim] != 1 for dim in group) > 1 for group in op.reassociation)
        return not merges or (load is not None and flow.accesses_whole(load))
    return op.name in _LAID_OUT or is_prepared(op)


def _binding(value: Value) -> Value:
    while tie := value.defined_by("flow.dispatch.tie_shape"):
        value = tie.source
    return value


def _has_hazard(ops: Sequence[Op]) -> bool:
    """A kernel stores tile by tile, so a binding that it writes may be read only where it is about to be written."""
    accesses = defaultdict[Value, list[Op]](list)
    for op in ops:
        if op.name in (flow.LOAD, flow.STORE):
            accesses[_binding(op.source if op.name == flow.LOAD else op.target)].append(op)
    for *earlier, last in accesses.values():
        if any(op.name == flow.STORE for op in earlier):
            return True
        for load in earlier if last.name == flow.STORE else ():
            uses = Counter({user: count for user, count in load.result.uses.items() if user.name != "tensor.dim"})
            if uses and (tensor.slice_of(load) != tensor.slice_of(last) or uses != _aligned_uses(load.result, last)):
                return True
    return False


def _aligned_uses(loaded: Value, store: Op) -> Counter[Op]:
    """The uses of a tensor through which each of its elements reaches only its own place in what is stored."""
    slots: set[tuple[Op, int]] = set()
    pending = [(store, 0)]
    while pending:
        user, number = slot = pending.pop()
        if slot not in slots:
            slots.add(slot)
            value = user.operands[number]
            if value.op and computes(value.op):
                pending += [(value.op, each) for each in _aligned_operands(value.op, value.index)]
    return Counter(user for user, number in slots if user.operands[number] is loaded)


def _aligned_operands(op: Op, result: int) -> Sequence[int]:
    own = len(op.inputs) + result
    if op.name in SORTS:  # it copies each row away first
        return range(len(op.operands))
    if not structured.is_elementwise(op):
        return [own]
    maps = structured.indexing_maps(op)
    return [number for number, map in enumerate(maps) if map == maps[own]]
