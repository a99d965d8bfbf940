"""Finds the weights that a module lacks, and either names them all or makes them up."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from irnb.abi.parameters import Parameters, named_parameter
from irnb.abi.random_weights import random_weight
from irnb.dialects.util import GLOBALS, LOADS
from irnb.ir import Attribute, Dense, Error, ErrorList, Module, Op, OpaqueAttribute, Resource, ShapedType, Value, plural
from irnb.ir.attributes import ELIDED, make_constant
from irnb.ir.types import TensorType

_OLD_ELISIONS = ('opaque<"elided_large_const"', 'opaque<"_"')


class _Gap(NamedTuple):
    """An attribute that stands for values which the text does not hold."""

    op: Op
    attribute: str
    type: Any
    scope: str | None
    key: str | None
    is_parameter: bool

    def __str__(self) -> str:
        if self.is_parameter:
            return f"parameter '{self.key}' ({self.type})"
        subject = f"@{self.op.sym_name}" if self.op.name in GLOBALS else "this constant"
        return f"{subject} ({self.type})" if self.key is None else f"resource '{self.key}' ({self.type})"


def with_weights(module: Module, parameters: Parameters, random_weights: Any = False) -> Module:
    """The module, or a copy in which nothing is elided or missing. `random_weights` is False, True or a seed."""
    if not (random_weights is None or (isinstance(random_weights, int) and random_weights >= 0)):
        raise Error(f"random_weights must be True, False or a seed from 0 up, not {random_weights!r}")
    gaps = list(_gaps(module))
    parameters.require_unambiguous([(gap.scope, gap.key) for gap in gaps if gap.key is not None])
    missing = [gap for gap in gaps if gap.key is None or not parameters.has(gap.scope, gap.key)]
    if missing and (random_weights is False or random_weights is None):
        raise _report(missing, gaps, parameters)
    if not missing and all(gap.is_parameter and gap.op.name in GLOBALS for gap in gaps):
        return module

    module, seed = module.clone(), 0 if random_weights is True else random_weights or 0
    gaps, readers, unnamed = list(_gaps(module)), defaultdict[str, list[Value]](list), Counter[str]()
    for op in module.walk():
        if op.name in LOADS:
            readers[op.attributes["global"].path[-1]] += op.results
    sites = defaultdict[tuple, list[_Gap]](list)
    for gap in gaps:
        unnamed[gap.type.text] += gap.key is None
        name = f"{gap.type}#{unnamed[gap.type.text]}" if gap.key is None else f"{gap.scope or ''}::{gap.key}"
        sites[name, gap.type].append(gap)
    for (name, type), (gap, *others) in sites.items():
        is_given = gap.key is not None and parameters.has(gap.scope, gap.key)
        if is_given and gap.is_parameter and all(one.op.name in GLOBALS for one in (gap, *others)):
            continue
        shaped = type if isinstance(type, ShapedType) else TensorType((), type)
        try:
            if shaped.size is None or getattr(shaped.element, "dtype", None) is None:
                raise Error("has a type that irnb cannot fill")
            if gap.key is not None and is_given:
                array = parameters.value(gap.scope, gap.key, shaped)
            else:
                users = (
                    readers[one.op.sym_name] if one.op.name in GLOBALS else one.op.results for one in (gap, *others)
                )
                array = random_weight(shaped, [value for values in users for value in values], seed, name)
        except Error as error:
            raise gap.op.error(f"{gap} {error.message}") from None
        except (MemoryError, ValueError):
            raise gap.op.error(f"{gap} does not fit in memory") from None
        for one in (gap, *others):
            one.op.attributes[one.attribute] = Dense(array, type) if type is shaped else make_constant(array[()], type)
    return module


def _gaps(module: Module) -> Iterator[_Gap]:
    for op in module.walk():
        for name in ("value", "initial_value"):
            attribute: Attribute = op.attributes.get(name)
            if not isinstance(attribute, Resource | OpaqueAttribute) or op.is_opaque:
                continue
            type = op.attributes["type"] if op.name in GLOBALS else attribute.type
            if isinstance(attribute, Resource):
                if attribute.blob.digits is None:
                    key = None if attribute.blob.name == ELIDED else attribute.blob.name
                    yield _Gap(op, name, attribute.type, None, key, False)
            elif type is not None and (named := named_parameter(attribute)):
                yield _Gap(op, name, type, *named, True)
            elif type is not None and attribute.text.startswith(_OLD_ELISIONS):
                yield _Gap(op, name, type, None, None, False)


def _report(missing: list[_Gap], gaps: list[_Gap], parameters: Parameters) -> Error:
    errors = [gap.op.error(f"{gap} {'is missing' if gap.is_parameter else 'was elided'}") for gap in missing]
    keys = [gap.key for gap in missing if gap.key is not None]
    advice = "give their values as parameters, or " if keys else ""
    near = parameters.near_miss(keys, [gap.key for gap in gaps if gap.key is not None])
    return ErrorList(
        f"{plural(len(errors), 'weight')} cannot be found{near}; {advice}run on random ones with random_weights=True "
        "(--random-weights in a magic)",
        errors,
    )
