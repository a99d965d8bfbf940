"""Which NaNs and infinities are faults, written as assertions in a kernel's own bodies.

An op is at fault where it makes a NaN or an infinity out of finite operands. Three cases are by design: an element
that a `select` drops, an `exp` that only saturates a sigmoid, and -inf made from a mask of the lowest finite number.
Compiled kernels and the interpreter run the same assertions.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import partial, reduce
from typing import NamedTuple

import ml_dtypes

from irnb.dialects import linalg, structured
from irnb.dialects.elementwise import is_elementwise
from irnb.interp.reductions import combiner_of
from irnb.ir import Block, Builder, FloatType, Op, Type, Value
from irnb.ir.types import ComplexType, element_of

CHECK = "irnb.watch"  # on an assertion: the number of its check

_ARITHMETIC = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf")
_CASTS = ("arith.extf", "arith.truncf")
_SUMS = ("arith.addf", "arith.mulf", "complex.add")
# Finite operands give a finite result.
_BOUNDED = """
    arith.extf arith.negf arith.select arith.bitcast arith.maximumf arith.minimumf arith.maxnumf arith.minnumf
    math.absf math.copysign math.clampf math.tanh math.erf math.erfc math.atan math.atan2 math.sin math.cos math.cbrt
    math.asinh math.ceil math.floor math.round math.roundeven math.trunc
    complex.create complex.re complex.im complex.neg complex.conj
"""
_MASK_WIDTH = 0.99  # a mask with a score added to it is still within this share of the lowest number


class Check(NamedTuple):
    """`op` is the scalar op that is watched. With `is_sum` it is a reduction, whose finished result is tested."""

    op: Op
    is_sum: bool = False
    is_partial: bool = False  # the result also goes where no assertion sees it


def is_inexact(type: Type) -> bool:
    return isinstance(type, FloatType | ComplexType)


def can_overflow(op: Op) -> bool:
    """Whether it is a scalar op that can make a NaN or an infinity where none was meant."""
    is_scalar = is_elementwise(op) and is_inexact(op.results[0].type)
    return is_scalar and op.name not in _BOUNDED.split() and not saturates(op.results[0])


def saturates(result: Value) -> bool:
    """Whether it is `exp(x)`, or `c + exp(x)`, and only divides or reaches a `tanh`: as in sigmoid, SiLU and Mish."""
    value = result
    while (inner := value.op) and (source := _growing_operand(inner)):
        value = source
    return value.defined_by("math.exp", "math.exp2") is not None and _only_saturating(result)


def _growing_operand(op: Op) -> Value | None:
    if op.name in (*_CASTS, "math.log1p"):
        return op.operands[0]
    varying = [value for value in op.operands if value.constant is None]
    return varying[0] if op.name == "arith.addf" and len(varying) == 1 else None


def _only_saturating(value: Value, is_shifted: bool = False) -> bool:
    def ends_well(user: Op) -> bool:
        if _growing_operand(user) is value:
            return _only_saturating(user.result, is_shifted or user.name not in _CASTS)
        return is_shifted and (user.name == "math.tanh" or (user.name == "arith.divf" and user.lhs is not value))

    return all(map(ends_well, value.uses))


def combiners(op: Op) -> list[Op]:
    """The ops that fold a reduction's terms in any order. Another use of their values would forbid that."""
    if not structured.is_structured(op) or not structured.reduction_loops(op):
        return []
    block = structured.body(op)
    found = map(combiner_of, block.arguments[len(op.inputs) :], block.terminator.operands)
    return [pair[0] for pair in found if pair]


def is_sum(op: Op) -> bool:
    """Whether it is a contraction, or another reduction that can overflow while it adds up."""
    return any(one.name in _SUMS for one in combiners(op))


def generalize(kernel: Op) -> None:
    """Gives each named op that computes a body of its own, to put assertions in."""
    for op in kernel.walk():
        if structured.is_structured(op) and not structured.as_contraction(op):
            body = structured.body(op)
            if body.op is not op and any(is_elementwise(inner) for inner in body.ops):
                maps, compute = structured.indexing_maps(op), partial(_inlined, body)
                generic = linalg.generic(Builder.before(op), op.inputs, op.outputs, maps, compute)
                for inner in generic.walk():
                    inner.location = op.location
                op.replace(generic.results)


def _inlined(body: Block, build: Builder, arguments: list[Value]) -> list[Value]:
    return build.inline(body, arguments)


def watched_blocks(kernel: Op) -> list[Block]:
    """Those that can take assertions. A contraction has to keep the body that it is recognised by."""
    owners = (op for op in kernel.walk() if not structured.as_contraction(op))
    return [block for op in owners for region in op.regions for block in region.blocks]


class Assertions:
    """Appends conditions to a block. None stands for a condition that always holds."""

    def __init__(self, block: Block) -> None:
        self.block, self.build = block, Builder.before(block.terminator)
        self._users = {value: list(value.uses) for op in block.ops for value in op.results}
        self._finite: dict[Value, Value] = {}
        self._needed: dict[Value, Value | None] = {}

    def all(self, *conditions: Value | None) -> Value | None:
        given = [condition for condition in dict.fromkeys(conditions) if condition]
        return reduce(lambda a, b: self.build.value("arith.andi", a, b), given) if given else None

    def any(self, *conditions: Value) -> Value:
        return reduce(lambda a, b: self.build.value("arith.ori", a, b), conditions)

    def negated(self, condition: Value) -> Value:
        return self.build.value("arith.xori", condition, self.build.constant(True, condition.type))

    def _parts(self, value: Value) -> list[Value]:
        if isinstance(value.type, ComplexType):
            return [self.build.value(name, value, type=value.type.part) for name in ("complex.re", "complex.im")]
        return [value]

    def finite(self, value: Value) -> Value:
        if value not in self._finite:
            tests = [self.build.value("math.isfinite", part) for part in self._parts(value)]
            self._finite[value] = self.all(*tests) or tests[0]
        return self._finite[value]

    def not_nan(self, value: Value) -> Value:
        tests = [self.build.value("arith.cmpf", part, part, predicate="ord") for part in self._parts(value)]
        return self.all(*tests) or tests[0]

    def compare(self, value: Value, predicate: str, number: float) -> Value:
        return self.build.value("arith.cmpf", value, self.build.constant(number, value.type), predicate=predicate)

    def require(self, condition: Value, number: int) -> None:
        self.build.op("cf.assert", [condition], [], msg="a value is not finite", **{CHECK: number})

    def needed(self, value: Value) -> Value | None:
        """Where a value counts: everywhere but where each `select` that it reaches picks the other side."""
        if value not in self._needed:
            ways = list(dict.fromkeys(self._needed_by(user, value) for user in self._users[value]))
            self._needed[value] = None if None in ways or not ways else self.any(*filter(None, ways))
        return self._needed[value]

    def _needed_by(self, user: Op, value: Value) -> Value | None:
        if user.block is not self.block or not is_elementwise(user) or len(user.results) > 1:
            return None
        later = self.needed(user.result)
        if user.name != "arith.select" or user.operands[0] is value or user.operands.count(value) > 1:
            return later
        return self.all(later, user.operands[0] if user.operands[1] is value else self.negated(user.operands[0]))

    def masked(self, op: Op) -> list[Value]:
        """Conditions under which its result is -inf because it works on a mask."""
        element, source = op.results[0].type, op.operands[0].op if op.name == "arith.truncf" else op
        if not isinstance(element, FloatType) or element.width < 16:
            return []
        signs = []
        if op.name == "arith.truncf":
            signs.append(self.compare(op.source, "ole", _MASK_WIDTH * _lowest(op.source.type)))
        if source and source.name in (*_ARITHMETIC, "arith.select"):
            for value in (value for value in source.operands if isinstance(value.type, FloatType)):
                narrow = cast.source if (cast := value.defined_by("arith.extf")) else value
                if narrow.type is element or value.constant is not None:
                    signs.append(self.compare(value, "ole", _MASK_WIDTH * _lowest(element)))
        both = signs and self.all(self.any(*signs), self.compare(op.result, "oeq", -math.inf))
        return [both] if both else []


def _lowest(element: FloatType) -> float:
    return float(ml_dtypes.finfo(element.dtype).min)


def _judged_operands(op: Op) -> list[Value]:
    """An infinite factor is no mask: it is a constant that was too large for its type."""
    inexact = [value for value in op.operands if is_inexact(value.type)]
    return [value for value in inexact if op.name != "arith.mulf" or value.constant is None]


def add_checks(kernel: Op, ignored: Collection[int], interpreted: bool = False, nans: bool = False) -> list[Check]:
    """Asserts the rule for each op that is not on an ignored line. Checks are numbered in the order of the text.

    The interpreter examines sums itself. With `nans`, the rule is that no op makes a NaN, even of infinities.
    """
    generalize(kernel)
    blocks, checks = {block: Assertions(block) for block in watched_blocks(kernel)}, list[Check]()
    folding = {inner for op in kernel.walk() for inner in combiners(op)}
    for op in kernel.walk():
        if op.line in ignored:
            continue
        if is_sum(op) and not interpreted:
            read = [_element_read(user, value) for value in op.results for user in value.uses]
            seen = [
                (blocks[one.owner], one) for one in read if one and isinstance(one.owner, Block) and one.owner in blocks
            ]
            for add, element in seen:
                holds = add.compare(element, "une", math.inf) if _adds_powers(op) else add.finite(element)
                add.require(holds, len(checks))
            checks.append(Check(op, True, len(seen) < len(read)))
        elif op.block in blocks and op not in folding and can_overflow(op):
            add = blocks[op.block]
            test = add.not_nan if nans else add.finite
            excuses = [add.all(*map(test, op.results)), *([] if nans else add.masked(op))]
            operands = [value for value in op.operands if is_inexact(value.type)] if nans else _judged_operands(op)
            if matters := add.all(*map(test, operands), add.needed(op.result) if len(op.results) == 1 else None):
                excuses.append(add.negated(matters))
            add.require(add.any(*filter(None, excuses)), len(checks))
            checks.append(Check(op))
    return checks


def _element_read(user: Op, tensor: Value) -> Value | None:
    if not structured.is_structured(user) or tensor not in user.inputs or not is_inexact(element_of(tensor.type)):
        return None
    return structured.body(user).arguments[user.inputs.index(tensor)]


def _adds_powers(op: Op) -> bool:
    """Whether it sums `exp`s, as a softmax does. That cannot make a NaN, though a fully masked row hands it some."""

    def is_power(value: Value, owner: Op) -> bool:
        if value.op is not None:
            return value.op.name in ("math.exp", "math.exp2") or (
                value.op.name in _CASTS and is_power(value.op.source, owner)
            )
        tensor = owner.operands[value.index] if value.owner is structured.body(owner) else None
        if tensor is None or tensor.op is None or not structured.is_elementwise(tensor.op):
            return False
        return is_power(structured.body(tensor.op).terminator.operands[tensor.index], tensor.op)

    return all(one.name == "arith.addf" and any(is_power(x, op) for x in one.operands) for one in combiners(op))
