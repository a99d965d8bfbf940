"""Which dispatches can run as one kernel, which goes over its tiles once."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import flow, structured
from irnb.dialects.orderings import TOPKS
from irnb.ir import Error, Op
from irnb.passes.host import SOLITARY

# Before and after bufferization.
_LOADS = (flow.LOAD, "bufferization.to_tensor")
_STORES = (flow.STORE, "bufferization.materialize_in_destination")
_SCATTER = "iree_linalg_ext.scatter"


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
