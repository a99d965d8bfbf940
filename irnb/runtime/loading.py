"""What a program does with its weights at load time: each is prepared once in a process, and held in one form."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from irnb.codegen.views import is_written
from irnb.dialects.func import CALLS, FUNCTIONS, GUARDED, is_generated
from irnb.dialects.util import STORES
from irnb.interp.support import initializers
from irnb.ir import Dense, MemRefType, Module, Op, SymbolRef, SymbolTable, TensorType, is_public, sharing, symbols
from irnb.ir.structure import structure_of

_MOST_HASHED = 4  # bytes for each byte of a result. Beyond that, it may take longer to find than to make


def recipe_of(kernel: Op) -> tuple[int, Hashable] | None:
    """The one buffer that a kernel writes, and a key that only equal kernels share. None if it writes several."""
    table, arguments = SymbolTable(), kernel.body.arguments
    if GUARDED in kernel.attributes:
        return None
    written = [i for i, each in enumerate(arguments) if isinstance(each.type, MemRefType) and is_written(each, table)]
    # A frozenset remembers its hash.
    return (written[0], frozenset([structure_of(kernel, ignored=("sym_name",))])) if len(written) == 1 else None


def result_key(call: Op, operands: Sequence[Any], output: int, recipe: Hashable) -> Hashable | None:
    """All that decides a call's result, if that is a new tensor and worth sharing."""
    buffer, result = call.operands[output], operands[output]
    allocation, user = buffer.defined_by("memref.alloc"), call.next
    is_new = allocation and allocation.block is call.block and buffer.type.size
    if not is_new or not user or user.name != "bufferization.to_tensor":
        return None
    inputs = [np.asarray(each) for position, each in enumerate(operands) if position != output]
    is_worthwhile = max(sharing.FEWEST_BYTES, sum(each.nbytes for each in inputs) // _MOST_HASHED) <= result.nbytes
    if buffer.uses != {call: 1, user: 1} or not is_worthwhile or not all(each.flags.c_contiguous for each in inputs):
        return None
    contents = [(each.shape, sharing.identity(each)) for each in inputs]
    return recipe, result.shape, *contents


def fold_initializers(module: Module, values: Mapping[str, Any]) -> None:
    """Replaces initializers that only prepared constants by the `values` that they gave their globals.

    The weights that those were made from go with them, unless a function reads them too.
    """
    declared = symbols(module.op)
    for initializer in initializers(module):
        ops = initializer.walk()
        targets = [declared[op.attributes["global"].path[-1]] for op in ops if op.name in STORES]
        if all(_has_no_other_effect(op, declared) for op in ops) and all(map(_is_constant_tensor, targets)):
            for target in targets:
                target.attributes["initial_value"] = Dense(values[target.sym_name], target.attributes["type"])
            initializer.erase()
    hosts = (op for op in module.op.body.ops if not is_generated(op))
    attributes = (each for host in hosts for op in host.walk() for each in op.attributes.values())
    named = {each.path[-1] for each in attributes if isinstance(each, SymbolRef)}
    for name, op in declared.items():
        if name not in named and _is_constant_tensor(op) and not is_public(op):
            op.erase()


def tensor_constants(module: Module) -> list[Op]:
    """Those at the top of the host's functions."""
    functions = (op for op in module.op.body.ops if op.name in FUNCTIONS and op.regions[0].blocks)
    ops = (op for function in functions for op in function.body.ops)
    return [op for op in ops if op.name == "arith.constant" and isinstance(op.type, TensorType)]


def _has_no_other_effect(op: Op, declared: Mapping[str, Op]) -> bool:
    if op.name in CALLS:
        return is_generated(declared[op.callee.path[0]])
    return op.name not in ("memref.get_global", "func.call_indirect")


def _is_constant_tensor(op: Op) -> bool:
    type = op.attributes.get("type")
    is_static = isinstance(type, TensorType) and type.size is not None
    return op.name == "util.global" and "is_mutable" not in op.attributes and is_static
