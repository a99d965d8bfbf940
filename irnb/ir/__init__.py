"""The IR: types, attributes, ops and their definitions, the builder, the verifier and diagnostics."""

from irnb.ir.affine import AffineExpr, AffineMap
from irnb.ir.attributes import (
    DYNAMIC,
    UNIT,
    Attribute,
    Dense,
    DenseArray,
    Dictionary,
    Number,
    OpaqueAttribute,
    Resource,
    SymbolRef,
    byte_width,
    make_constant,
    static_bytes,
    type_of,
)
from irnb.ir.builder import Builder
from irnb.ir.definitions import OpDefinition, define
from irnb.ir.diagnostics import Error, ErrorList, Location, Source, plural
from irnb.ir.module import Module, SymbolTable, is_public, symbols
from irnb.ir.ops import Block, Op, Region, Value
from irnb.ir.types import (
    FloatType,
    FunctionType,
    IntegerType,
    MemRefType,
    OpaqueType,
    ScalarType,
    ShapedType,
    TensorType,
    Type,
    VectorType,
)
from irnb.ir.verifier import require, require_types, verify

__all__ = [
    "DYNAMIC", "UNIT", "AffineExpr", "AffineMap", "Attribute", "Block", "Builder", "Dense", "DenseArray", "Dictionary",
    "Error", "ErrorList", "FloatType", "FunctionType", "IntegerType", "Location", "MemRefType", "Module", "Number",
    "Op", "OpDefinition", "OpaqueAttribute", "OpaqueType", "Region", "Resource", "ScalarType", "ShapedType", "Source",
    "SymbolRef", "SymbolTable", "TensorType", "Type", "Value", "VectorType", "byte_width", "define", "is_public",
    "make_constant", "plural", "require", "require_types", "static_bytes", "symbols", "type_of", "verify",
]  # fmt: skip
