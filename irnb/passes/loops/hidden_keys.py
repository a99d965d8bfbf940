"""Proves that, in a chain of attention, the keys that a mask hides count for nothing. `masks` then skips them."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import structured
from irnb.dialects.arith import DIVISIONS
from irnb.ir import Op, Value
from irnb.ir.types import f32
from irnb.passes.loop_groups import SharedLoop
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.reductions import combiners_of

MODERATE = 2.0**30  # factors below this cannot make a score overflow
_IDEMPOTENT = ("arith.maximumf", "arith.maxnumf", "arith.andi", "arith.ori")
# What a value is at the hidden keys: -inf or NaN, 0 or NaN, or just the same at each.
_LOW, _ZERO, _SAME = range(3)


def key_loops(
    bodies: Bodies, members: list[Op], contractions: list[PackedContraction], shared: Sequence[SharedLoop]
) -> dict[Op, int] | None:
    """Each member's loop over the keys, if the proof holds. The second member is then the one that masks."""
    scores, sums = contractions
    between = members[1 : members.index(sums.op)]
    if not between or list(scores.op.result.uses) != between[:1] or not scores.starts_at_zero(bodies):
        return None
    own = {op: set(range(structured.loop_count(op))) - {loop[op] for loop in shared} for op in between}
    own |= {scores.op: set(scores.columns), sums.op: set(sums.depth)}
    if not all(map(_is_plain, contractions)) or any(len(loops) > 1 for loops in own.values()):
        return None
    loops = {op: min(loops) for op, loops in own.items() if loops}
    if not _only_masks(between[0], scores.op.result) or not all(map(_cannot_fault, between)):
        return None
    hidden = {between[0].result: _LOW}
    if not all(_follow(op, loops[op], hidden) for op in between[1:] if op in loops):
        return None
    is_private = all(user in loops for value in hidden for user in value.uses)
    vanishes = hidden.get(sums.op.inputs[sums.left]) == _ZERO
    return loops if is_private and vanishes else None


def _is_plain(packed: PackedContraction) -> bool:
    """Whether it sums floats in f32, from operands that it reads as they are."""
    op, conversions = packed.op, structured.body(packed.op).ops[:-3]
    return (
        op.type.element is f32
        and _reads_plainly(op)
        and not packed.panels
        and all(each.name == "arith.extf" for each in conversions)
    )


def _cannot_fault(op: Op) -> bool:
    names = (each.name for each in structured.body(op).ops)
    is_arithmetic = all(name.startswith(("arith.", "math.", "linalg.")) and name not in DIVISIONS for name in names)
    return is_arithmetic and _reads_plainly(op)


def _reads_plainly(op: Op) -> bool:
    return all(map.is_projection and None not in map.positions for map in structured.indexing_maps(op))


def _only_masks(op: Op, scores: Value) -> bool:
    """Whether it gives -inf for any moderate score where it does for 0: it may scale, add to and replace scores."""
    body = structured.body(op)
    if (
        len(op.results) != 1
        or op.type.shape != scores.type.shape
        or scores.uses[op] != 1
        or scores not in op.inputs
        or structured.reduction_loops(op)
    ):
        return False
    value, names = body.arguments[op.inputs.index(scores)], list[str]()
    while list(value.uses.values()) == [1] and (user := next(iter(value.uses))) is not body.terminator:
        factor = user.rhs.constant if user.name in ("arith.mulf", "arith.divf") and not names else None
        names.append("scale" if factor and 1 / MODERATE < abs(factor) < MODERATE else user.name)
        value = user.results[0]
    steps = [name for name in names if name not in ("scale", "arith.select")]
    return value.uses == {body.terminator: 1} and steps in ([], ["arith.addf"]) and names not in ([], ["scale"])


def _follow(op: Op, loop: int, hidden: dict[Value, int]) -> bool:
    """Notes what an op gives at the hidden keys. Says whether one of them will do for all."""
    body, (*maps, output) = structured.body(op), structured.indexing_maps(op)
    if len(op.results) != 1 or any(each.name == "linalg.index" for each in body.ops):
        return False
    varying = [
        (value, argument)
        for value, map, argument in zip(op.operands, maps, body.arguments, strict=False)
        if loop in map.dims
    ]
    if not varying or any(value not in hidden for value, _ in varying):
        return False
    known = {argument: hidden[value] for value, argument in varying}

    def kind(value: Value) -> int:
        return _ZERO if value.constant == 0 else known.get(value, _SAME)

    for each in body.ops[:-1]:
        known[each.results[0]] = _kind_of(each.name, list(map(kind, each.operands)))
    (result,) = body.terminator.operands
    if loop in output.dims:
        hidden[op.result] = kind(result)
        return not body.arguments[-1].uses
    combiner = result.op if combiners_of(op) else None
    is_sum_of_zeros = combiner and combiner.name == "arith.addf" and _ZERO in map(kind, combiner.operands)
    return bool(combiner and (combiner.name in _IDEMPOTENT or is_sum_of_zeros))


def _kind_of(name: str, operands: list[int]) -> int:
    match name:
        case "arith.subf" if operands[0] == _LOW:
            return _LOW
        case "math.exp" | "math.exp2" if operands == [_LOW]:
            return _ZERO
        case "arith.divf" | "arith.extf" | "arith.truncf" if operands[0] == _ZERO:
            return _ZERO
        case "arith.mulf" if _ZERO in operands:
            return _ZERO
        case "arith.select" if operands[1] == operands[2]:
            return operands[1]
    return _SAME
