"""Stand-ins for weights that a bug report leaves out, scaled so that a deep model stays finite."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence

import numpy as np

from irnb.dialects import structured, torch
from irnb.ir import IntegerType, Op, ShapedType, Value
from irnb.ir.types import dtype_of

_NEEDS_POSITIVE = re.compile(r"\.(r?sqrt|log(2|10)?|reciprocal|pow|powf)(\.|$)")
_DIVIDES = re.compile(r"\.(div|floordiv|ceildiv|floor_divide|rem|remainder|fmod)(f|[su]i)?(\.|$)")
_FARTHEST = 12  # ops between a weight and one that restricts it


def random_weight(type: ShapedType, values: Sequence[Value], seed: int, name: str) -> np.ndarray:
    """`values` are where the program reads it. Each name has its own numbers, whatever else is missing."""
    generator = np.random.default_rng([seed, zlib.crc32(name.encode(errors="surrogatepass"))])
    shape, element, dtype = [size or 0 for size in type.shape], type.element, dtype_of(type)
    sizes = [size for size in shape if size > 1]
    is_matrix = len(sizes) > 1
    # Outputs lie along the first dim or the last. Of a matrix either may be summed, so the larger is assumed.
    summed = max(sizes) if len(sizes) == 2 else math.prod(sizes) // max(sizes[0], sizes[-1]) if is_matrix else 1
    is_positive = _must_be_positive(values)
    numbers = generator.random(shape, np.float32)
    if not isinstance(element, IntegerType):
        if is_matrix and not is_positive:
            numbers -= 0.5
            numbers *= math.sqrt(12 / summed)
        else:  # a bias, a scale or a variance
            numbers *= 0.5
            numbers += 0.5
        return numbers.astype(dtype, copy=False)
    if is_positive:
        return np.ones(shape, dtype)
    if is_matrix and 1 < element.width <= 8:  # quantised: few are not zero, since its scales are near 1
        share = min(0.25, 0.5 / summed)
        is_signed = not element.text.startswith("u")
        return ((numbers < share).astype(np.int8) - ((numbers > 1 - share) & is_signed)).astype(dtype)
    if element.width > 8 and (element.width > 32 or not is_matrix):
        return np.zeros(shape, dtype)  # the only index that every dim has
    return np.asarray(numbers < 0.5).astype(dtype)


def _must_be_positive(values: Sequence[Value]) -> bool:
    """Whether one, or what is computed from it and other constants, is a divisor or under a root or a logarithm."""
    for _ in range(_FARTHEST):
        following: set[Value] = set()  # each once, however many ways lead to it
        for value, user in ((one, use) for one in values for use in one.uses):
            name = torch.name_of(user) if user.name == "torch.operator" else user.name
            if _NEEDS_POSITIVE.search(name) or (_DIVIDES.search(name) and user.operands[1:2] == (value,)):
                return True
            if all(_is_fixed(other, 3) for other in user.operands if other is not value):
                following.update(user.results)
            if structured.is_structured(user) and user.regions and user.regions[0].blocks:
                pairs = zip(user.operands, user.body.arguments, strict=False)
                following.update(new for old, new in pairs if old is value)
        values = list(following)
    return False


def _is_fixed(value: Value, reach: int) -> bool:
    op: Op | None = value.op
    return op is not None and reach > 0 and all(_is_fixed(operand, reach - 1) for operand in op.operands)
