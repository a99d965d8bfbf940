"""What works across the lanes of a vector: making them, reducing them, and finding the one that failed a check."""

from irnb.codegen.library import arith, complexes
from irnb.codegen.library.machine import CHECKS, mark
from irnb.codegen.library.values import Pointer, Value, f64, i1, i32, index, lane_list, require

_COMBINERS = {
    "and": arith.andi,
    "or": arith.ori,
    "xor": arith.xori,
    "maxsi": arith.maxsi,
    "minsi": arith.minsi,
    "maxui": arith.maxui,
    "minui": arith.minui,
    "maximumf": arith.maximumf,
    "minimumf": arith.minimumf,
    "maxnumf": arith.maxnumf,
    "minnumf": arith.minnumf,
}
_FLOAT_COMBINERS = {"add": arith.addf, "mul": arith.mulf, **_COMBINERS}
_INTEGER_COMBINERS = {"add": arith.addi, "mul": arith.muli, **_COMBINERS}
_COMPLEX_COMBINERS = {"add": complexes.complex_add}


def splat(x: Value, lanes: Value) -> Value:
    return x.splat(lanes.as_lanes())


def iota(lanes: Value) -> Value:
    """0, 1, 2 and so on, as indices."""
    count = lanes.as_lanes()
    return Value(lanes.builder, lane_list(range(count), index), index, count) if count > 1 else lanes.like(0)


def first_lanes(count: Value, lanes: Value) -> Value:
    """The mask of the lanes below `count`, which may be any index."""
    limit = count.as_index().intrinsic("smin", lanes).intrinsic("smax", 0)
    return iota(lanes).resize(i32) < limit.resize(i32)


def reduce(kind: str, x: Value) -> Value:
    """`vector.reduction`, as a tree that combines the two halves of what is left."""
    combiners = _COMPLEX_COMBINERS if x.element.part else _FLOAT_COMBINERS if x.element.is_float else _INTEGER_COMBINERS
    require(kind in combiners, f"{kind!r} is not a kind of reduction")
    while x.lanes > 1:
        half = x.lanes // 2
        x = combiners[kind](x.shuffle(range(half)), x.shuffle(range(half, x.lanes)))
    return x


def violated(ok: Value, fault: Pointer, *witnesses: Value) -> Value:
    """Whether any lane of `ok` is false. If so, `fault` gets the first such lane of up to two `witnesses`.

    Integers are sign-extended, and floats are written as the bits of an f64.
    """
    require(ok.element is i1 and len(witnesses) <= 2, "expected an i1, the fault record and up to two values")
    mark(ok.builder.module, CHECKS)
    failed = ~ok.all()
    with ok.builder.if_then(failed.raw, likely=False):
        position = (~ok.packed()).intrinsic("cttz", flags=[False])
        for slot, witness in enumerate(witnesses):
            require(1 in (ok.lanes, witness.lanes) or ok.lanes == witness.lanes, f"{ok} and {witness} differ in lanes")
            value = witness.lane(position)
            (fault + slot).write(arith.extf(value, f64).view(index) if value.element.is_float else value.resize(index))
    return failed
