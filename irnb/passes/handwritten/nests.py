"""Finds the host code that can become a kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irnb.dialects import memref
from irnb.dialects.elementwise import is_elementwise
from irnb.dialects.func import CALLS, FUNCTIONS, GUARDED, KERNEL, RETURNS, callees
from irnb.ir import Block, MemRefType, Op, ScalarType, TensorType, Type, Value, VectorType, static_bytes, symbols
from irnb.ir.target import SCRATCH_BYTES

LOOPS = ("scf.for", "scf.parallel", "scf.while")
_DEEPEST = 16  # regions, one in another: Python allows 20 nested blocks
_LANES = (2, 4, 8, 16, 32, 64)
_VECTOR_ACCESSES = {f"vector.{name}" for name in ("load", "store", "maskedload", "maskedstore", "gather", "scatter")}
_ON_TENSORS = {"tensor.extract", "tensor.insert", "tensor.dim", "tensor.empty"}
_CARRIERS = {"scf.for", "scf.while", "scf.if", "scf.yield", "scf.condition"}
_OPS = {
    *LOOPS, *_CARRIERS, *CALLS, *RETURNS, *_VECTOR_ACCESSES, *_ON_TENSORS, *memref.ALLOCATIONS, *memref.VIEWS,
    "scf.reduce", "scf.execute_region", "cf.assert", "cf.br", "cf.cond_br", "cf.switch", "ub.unreachable",
    "memref.load", "memref.store", "memref.dim", "memref.copy", "memref.dealloc", "memref.get_global",
    "vector.broadcast", "vector.step", "vector.create_mask", "vector.reduction",
} - {"memref.view"}  # fmt: skip


def is_repeatable(value: Value) -> bool:
    """Whether a kernel can compute it for itself. No vector can be passed to one."""
    op = value.op
    if op is None or not op.is_pure or op.regions or not _is_supported(op):
        return False
    if isinstance(value.type, VectorType):
        return all(is_repeatable(each) for each in op.operands if isinstance(each.type, VectorType))
    return op.definition.constant and isinstance(value.type, ScalarType)


def _is_held(type: Type) -> bool:
    if isinstance(type, VectorType) and not (type.rank == 1 and type.size in _LANES):
        return False
    element = type.element if isinstance(type, MemRefType | TensorType | VectorType) else type
    return isinstance(element, ScalarType) and element.dtype is not None


def _is_supported(op: Op) -> bool:
    values = (*op.operands, *op.results)
    if op.is_opaque or not all(_is_held(value.type) for value in values):
        return False
    if any(isinstance(value.type, TensorType) for value in values) and op.name not in _ON_TENSORS | _CARRIERS:
        return False
    if op.definition.constant:
        return isinstance(op.type, ScalarType) or bool(op.result.dense and op.result.dense.is_splat)
    if is_elementwise(op):
        return isinstance(op.results[0].type, ScalarType) or (len(op.results) == 1 and isinstance(op.type, VectorType))
    if op.name in (*memref.ALLOCATIONS, "tensor.empty"):
        return op.type.size is not None and not memref.has_layout(op.type)
    if op.name in ("memref.dim", "tensor.dim"):
        return op.dimension.constant in range(op.source.type.rank)
    if op.name in _VECTOR_ACCESSES:
        return not memref.has_layout(op.base.type)
    if op.name in ("memref.cast", "memref.memory_space_cast"):
        return memref.has_layout(op.type) or not memref.has_layout(op.source.type)
    if op.name in ("memref.collapse_shape", "memref.reinterpret_cast"):
        return not memref.has_layout(op.source.type)
    if op.name == "vector.broadcast":
        return isinstance(op.source.type, ScalarType)
    return op.name in _OPS


def _depth(op: Op) -> int:
    inner = (each for region in op.regions for block in region.blocks for each in block.ops if each.regions)
    return max(map(_depth, inner), default=0) + (len(op.lower) if op.name == "scf.parallel" else 1)


class Nests:
    """Knows which functions of a module kernels can call."""

    def __init__(self, module: Op) -> None:
        self.module = module
        self.symbols = symbols(module)

    def _is_callable(self, function: Op) -> bool:
        if function.name not in FUNCTIONS or KERNEL in function.attributes or not function.regions[0].blocks:
            return False
        ops, type = function.walk()[1:], function.function_type
        if any(op.name in (*_ON_TENSORS, "memref.get_global") for op in ops) or _depth(function) > _DEEPEST:
            return False
        if any(op.name in memref.ALLOCATIONS for op in ops) and function in callees(ops, self.symbols):
            return False  # an allocation has one place in scratch
        takes = all(isinstance(each, ScalarType | MemRefType) for each in type.inputs)
        return takes and all(isinstance(each, ScalarType) for each in type.results)

    def can_compile(self, ops: Sequence[Op]) -> bool:
        """Whether a kernel can hold the ops, which are listed with all that is inside them."""
        if not all(map(_is_supported, ops)):
            return False
        functions = callees(ops, self.symbols)
        called = [op for callee in functions for op in callee.walk()[1:]]
        if not all(map(self._is_callable, functions)) or not all(map(_is_supported, called)):
            return False
        everything = [*ops, *called]
        allocations = [op.type for op in everything if op.name in memref.ALLOCATIONS]
        handed_on = (value for op in everything if op.definition.terminator for value in op.operands)
        if allocations and any(isinstance(value.type, MemRefType) for value in handed_on):
            return False  # the next iteration's allocation would overwrite it
        return sum(static_bytes(type) + 64 for type in allocations) <= SCRATCH_BYTES

    def _is_nest(self, op: Op) -> bool:
        if op.name not in (*LOOPS, *CALLS, "scf.execute_region") or not self.can_compile(op.walk()):
            return False
        if any(isinstance(value.type, VectorType) and not is_repeatable(value) for value in op.used_values()):
            return False
        returned = (value.type for value in op.results if value.uses)
        return _depth(op) <= _DEEPEST and all(isinstance(type, ScalarType | TensorType) for type in returned)

    def host_functions(self) -> list[Op]:
        owners = (op for op in self.module.body.ops if op.name in (*FUNCTIONS, "util.initializer"))
        return [op for op in owners if op.regions[0].blocks and not op.attributes.keys() & {KERNEL, GUARDED}]

    def outermost(self, blocks: Sequence[Block], with_tensors: bool) -> Iterator[Op]:
        """The largest loops and calls that can be compiled."""
        for op in (op for block in blocks for op in block.ops):
            if self._is_nest(op) and (with_tensors or not uses_tensors(op)):
                yield op
            elif op.name.startswith("scf."):
                yield from self.outermost([block for region in op.regions for block in region.blocks], with_tensors)


def uses_tensors(nest: Op) -> bool:
    return any(isinstance(value.type, TensorType) for op in nest.walk() for value in (*op.operands, *op.results))
