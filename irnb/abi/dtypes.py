"""What NumPy's dtypes are in MLIR's terms."""

from __future__ import annotations

import re

import numpy as np

from irnb.ir import Source
from irnb.ir.types import FloatType, IntegerType
from irnb.syntax.attribute_parser import AttributeParser


def is_inexact(dtype: np.dtype) -> bool:
    """Whether it is a float or a complex type. NumPy's own tests do not know those of ml_dtypes."""
    return "float" in dtype.name or dtype.kind == "c"


def element_name(dtype: np.dtype) -> str:
    name, _, layout = dtype.name.partition("_")
    special = {"bool": "i1", "complex64": "complex<f32>", "complex128": "complex<f64>"}
    return special.get(name) or name.replace("float", "f").replace("int", "i") + layout.upper()


def element_named(name: str) -> FloatType | IntegerType | None:
    """The integer or float type, if it is one that has a dtype."""
    type = AttributeParser(Source("type", name), {}).type() if re.fullmatch(r"[su]?i\d+|b?f\d\w*", name) else None
    return type if isinstance(type, FloatType | IntegerType) and type.dtype is not None else None
