"""What an op asks of the types of its operand groups, and of its "results".

A constraint gives its complaint, or None. `verifier` makes that an error. `obstacle` only makes the op display-only,
which suits what IREE lets pass, and dialects whose rules change often.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations

from irnb.ir import IntegerType, MemRefType, Op, ScalarType, ShapedType, TensorType, Type, Value, VectorType, plural
from irnb.ir.ops import MALFORMED
from irnb.ir.types import element_of, index, shape_of

Constraint = Callable[[Op], str | None]

_KINDS: dict[type[Type], str] = {
    IntegerType: "an integer",
    MemRefType: "a memref",
    ScalarType: "a scalar",
    TensorType: "a tensor",
    VectorType: "a vector",
}


def _values(op: Op, groups: str) -> Sequence[Value]:
    return [value for name in groups.split() for value in (op.results if name == "results" else op.group(name))]


def _named(op: Op, value: Value) -> str:
    return "its result" if value.owner is op else repr(value)


def are(wanted: Type | type[Type], groups: str) -> Constraint:
    """The values have one type, or one kind of type."""

    def constraint(op: Op) -> str | None:
        for value in _values(op, groups):
            if not (value.type is wanted if isinstance(wanted, Type) else isinstance(value.type, wanted)):
                name = wanted if isinstance(wanted, Type) else _KINDS[wanted]
                return f"{_named(op, value)} must be {name}, not {value.type}"
        return None

    return constraint


def hold(wanted: Type | type[Type], groups: str, rank: int | None = None) -> Constraint:
    """The values' elements have one type, or one kind of type."""

    def constraint(op: Op) -> str | None:
        for value in _values(op, groups):
            element = element_of(value.type)
            if not (element is wanted if isinstance(wanted, Type) else isinstance(element, wanted)):
                name = wanted if isinstance(wanted, Type) else _KINDS[wanted]
                return f"each element of {_named(op, value)} must be {name}, not {element}"
            if rank not in (None, len(shape_of(value.type))):
                return f"{_named(op, value)} is a {value.type}, but must have rank {rank}"
        return None

    return constraint


def _agreement(aspect: str, agree: Callable[[Type, Type], bool]) -> Callable[[str], Constraint]:
    def complaint(op: Op, groups: str) -> str | None:
        pairs = combinations(dict.fromkeys(value.type for value in _values(op, groups)), 2)
        return next((f"{a} and {b} must have the same {aspect}" for a, b in pairs if not agree(a, b)), None)

    return lambda groups: lambda op: complaint(op, groups)


def _could_match(a: Type, b: Type) -> bool:
    if isinstance(a, ShapedType) and isinstance(b, ShapedType):
        return a.admits(b.shape)
    return not isinstance(a, ShapedType) and not isinstance(b, ShapedType)


same_element = _agreement("element type", lambda a, b: element_of(a) is element_of(b))
same_rank = _agreement("rank", lambda a, b: len(shape_of(a)) == len(shape_of(b)))
same_shape = _agreement("shape", _could_match)


def _listing(what: str, count: Callable[[Type], int]) -> Callable[[str, str], Constraint]:
    def complaint(op: Op, group: str, owners: str) -> str | None:
        wanted, given = sum(count(value.type) for value in _values(op, owners)), len(op.group(group))
        if given != wanted:
            return f"it needs {plural(wanted, what)} for its {group.replace('_', ' ')}, not {given}"
        return are(index, group)(op)

    return lambda group, owners: lambda op: complaint(op, group, owners)


one_per_dim = _listing("value", lambda type: len(shape_of(type)))
one_per_dynamic_dim = _listing("size", lambda type: shape_of(type).count(None))


def _lists_each_size(op: Op) -> str | None:
    return None if op.shape.type.size == op.type.rank else f"{op.shape} must have a size for each dim of {op.type}"


# Of `tensor.reshape` and `memref.reshape`.
RESHAPING = same_element("source results"), hold(IntegerType, "shape", rank=1), _lists_each_size


def _first_complaint(op: Op, constraints: Sequence[Constraint]) -> str | None:
    for constraint in constraints:
        if complaint := constraint(op):
            return complaint
    return None


def verifier(*constraints: Constraint) -> Callable[[Op], None]:
    def verify(op: Op) -> None:
        if complaint := _first_complaint(op, constraints):
            raise op.error(complaint)

    return verify


def obstacle(*constraints: Constraint) -> Constraint:
    def complaint(op: Op) -> str | None:
        if not all(value.type.is_definite for value in (*op.operands, *op.results)):
            return None  # as for verifiers
        try:
            return _first_complaint(op, constraints)
        except MALFORMED:
            return "its operands or attributes are not of the kinds it takes"

    return complaint
