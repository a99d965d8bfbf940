"""Moves the last, partial step of a vector loop into a loop of its own, so that the others need no mask."""

from __future__ import annotations

from irnb.dialects import sizes
from irnb.dialects.directives import Size
from irnb.dialects.func import POLLS, STREAMED
from irnb.ir import Block, Builder, Op, Value
from irnb.ir.types import index

_LARGEST_BODY = 48  # in ops; a larger one takes long to compile twice, and hardly notices its mask


def peel(mask: Value, counter: Value, extent: Size) -> None:
    """`mask` turns on the lanes from `counter` up to `extent`. The counter is its loop's last, and starts at a step."""
    loop = counter.owner.op if isinstance(counter.owner, Block) else None
    if not loop or not mask.uses or sum(map(_weight, loop.walk())) > _LARGEST_BODY:
        return
    if loop.name == "scf.parallel" and len(loop.step) > 1:
        loop = _split_off_last(loop)
    build, mapping = Builder.before(loop), dict[object, Value]()
    (lower,), (upper,) = loop.group("lower"), loop.group("upper")
    end = build.value("arith.andi", sizes.as_value(build, extent), build.constant(-mask.type.shape[0]))
    is_all = lower.constant == 0 and sizes.static(upper) == sizes.static(extent)  # and not a block of a sum
    stop, start = (end, end) if is_all else (sizes.minimum(build, upper, end), sizes.maximum(build, lower, end))
    whole = loop.clone(mapping)
    whole.set_groups(upper=[sizes.as_value(build, stop)])
    loop.set_groups(lower=[sizes.as_value(build, start)], inits=whole.results)
    build.insert(whole)
    _unmask(mapping[mask])


def _weight(op: Op) -> int:
    is_formula = op.name.startswith(("math.", "complex.")) and op.name != "math.fma"
    return _LARGEST_BODY if is_formula else not op.definition.constant


def _split_off_last(loop: Op) -> Op:
    """Makes a parallel loop's last counter that of an inner loop."""
    outer, inner = Block([index] * (len(loop.step) - 1)), Block([index])
    bounds = loop.lower, loop.upper, loop.step
    Builder.before(loop).op(loop.name, [each[:-1] for each in bounds], [], [outer])
    build = Builder(outer, location=loop.location)
    last = build.op(loop.name, [each[-1:] for each in bounds], [], [inner])
    if POLLS in loop.attributes:
        last.attributes[POLLS] = loop.attributes[POLLS]
    build.op("scf.reduce", [], [])
    for old, new in zip(loop.body.arguments, [*outer.arguments, *inner.arguments], strict=True):
        new.name = old.name
        old.replace_uses(new)
    for op in loop.body.ops:
        inner.insert(op.detach())
    loop.erase()
    return last


def _unmask(mask: Value) -> None:
    """Simplifies the users of a mask whose lanes are all on."""
    assert mask.op
    everything = Builder.before(mask.op).constant(True, mask.type)
    for op in list(mask.uses):
        build = Builder.before(op)
        if op.name == "vector.maskedload":
            hint = {name: value for name, value in op.attributes.items() if name == STREAMED}
            op.replace(build.op("vector.load", [op.base, op.indices], [op.type], **hint).results)
        elif op.name == "vector.maskedstore":
            build.op("vector.store", [op.value, op.base, op.indices], [])
            op.erase()
        elif op.name == "arith.select" and op.condition is mask:
            op.replace([op.true_value])
        elif op.name == "arith.andi":
            op.replace([op.rhs if op.lhs is mask else op.lhs])
    mask.op.replace([everything])
