"""Writes a kernel's loops as numba source.

Nothing of the user's text reaches the source but the kernel's name, reduced to letters, digits and underscores.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from irnb.codegen.expressions import Expression, call, literal, pure_expression
from irnb.dialects import cf
from irnb.dialects.directives import Size, mixed
from irnb.dialects.func import TASK_COST
from irnb.ir import Block, MemRefType, Module, Op, Value, VectorType, byte_width
from irnb.ir.target import CACHE_LINE
from irnb.ir.types import index

_LONGEST_INLINE = 48  # characters of a subexpression; a longer one gets a name
_COUNTERS = "ijklmnpqrs"
_BUILTINS = {"range", "min", "max", "divmod"}


class KernelSource(NamedTuple):
    """`checks` are the assertions that a fault's number, counted from 1, refers to."""

    text: str
    checks: list[Op]


def kernel_sources(module: Module) -> dict[str, str]:
    """The source of each kernel that has been lowered to loops, by name."""
    kernels = (op for op in module.op.body.ops if TASK_COST in op.attributes)
    return {op.sym_name: kernel_source(op, op.sym_name).text for op in kernels}


def kernel_source(function: Op, name: str = "dispatch") -> KernelSource:
    """Under the default name, equal kernels have equal source wherever they stand, and share a cache entry."""
    writer = _Writer()
    writer.arguments(function.body)
    writer.block(function.body)
    identifier = re.sub(r"\W", "_", name, flags=re.ASCII)
    identifier = identifier if re.match(r"[A-Za-z_].*dispatch|dispatch", identifier) else f"dispatch_{identifier}"
    text = "\n".join(
        ["@kernel", f"def {identifier}(args, first, last, scratch, fault):", *writer.lines, "    return 0\n"]
    )
    names = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)]
    own = {node.id for node in names if isinstance(node.ctx, ast.Store)} | {"args", "first", "last", "scratch", "fault"}
    imported = ", ".join(sorted({node.id for node in names} - own - _BUILTINS))
    return KernelSource(f"from irnb.codegen.library import {imported}\n\n\n{text}", writer.checks)


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.checks: list[Op] = []
        self._values: dict[Value, Expression] = {}
        self._sizes: dict[tuple[Value, int], Expression] = {}
        self._counts: Counter[str] = Counter()
        self._indent = 1
        self._loops = 0
        self._scratch = 0

    def _line(self, text: str) -> None:
        self.lines.append("    " * self._indent + text)

    def _assign(self, stem: str, text: object) -> Expression:
        name = f"{stem}{self._counts[stem]}"
        self._counts[stem] += 1
        self._line(f"{name} = {text}")
        return Expression(name)

    def _get(self, value: Size) -> Expression:
        """Vectors whose lanes are all equal stay scalars: the library spreads them where they meet a vector."""
        return self._values[value] if isinstance(value, Value) else literal(value, index)

    def _whole(self, value: Value) -> Expression:
        """The value with its own type, for places where nothing spreads a scalar."""
        expression = self._get(value)
        is_spread = isinstance(value.type, VectorType) and expression.is_scalar
        return call("splat", expression, value.type.shape[0]) if is_spread else expression

    def arguments(self, block: Block) -> None:
        """A memref takes a word for its address and one for each dynamic size; a scalar takes one."""
        word = 0
        for argument in block.arguments:
            type = argument.type
            if isinstance(type, MemRefType):
                stem = "out" if _is_written(argument) else "x"
                self._values[argument] = self._assign(stem, call("buffer", "args", word, type.element))
                for dim in type.dynamic_dims:
                    word += 1
                    if any(user.name == "memref.dim" and user.dimension.constant == dim for user in argument.uses):
                        self._sizes[argument, dim] = self._assign("size", f"args[{word}]")
            elif argument.uses:
                text = f"args[{word}]" if type is index else call("scalar", "args", word, type)
                self._values[argument] = self._assign("size" if type is index else "value", text)
            word += 1

    def block(self, block: Block) -> None:
        count = len(self.lines)
        for op in block.ops[:-1]:
            if statement := getattr(self, "_" + op.name.replace(".", "_"), None):
                statement(op)
            elif expression := pure_expression(op, self._get, self._whole):
                self._define(op, expression)
            else:
                raise op.error("it cannot be compiled inside a kernel")
        if len(self.lines) == count and not block.terminator.operands:
            self._line("pass")

    def _define(self, op: Op, expression: Expression) -> None:
        """A short expression that is used once, in the same loop, is written where it is used."""
        uses = op.result.uses
        is_local = (
            sum(uses.values()) == 1 and next(iter(uses)).block is op.block and next(iter(uses)).name != "cf.assert"
        )
        is_free = op.name in ("arith.constant", "vector.broadcast", "vector.step")
        if not is_free and not _only_tested(op.result) and (not is_local or len(expression.text) > _LONGEST_INLINE):
            stem = "mask" if op.name == "vector.create_mask" else "t" if op.type is index else "v"
            expression = self._assign(stem, expression)._replace(is_scalar=expression.is_scalar)
        self._values[op.result] = expression

    def _loop(self, counter: Value, start: Value, end: Value, step: Value) -> None:
        name = _COUNTERS[self._loops] if self._loops < len(_COUNTERS) else f"i{self._loops}"
        bounds = [start, end, step] if step.constant != 1 else [end] if start.constant == 0 else [start, end]
        self._line(f"for {name} in {call('range', *map(self._get, bounds))}:")
        self._values[counter] = Expression(name)
        self._indent += 1
        self._loops += 1

    def _leave(self, loops: int) -> None:
        self._indent -= loops
        self._loops -= loops

    def _scf_forall(self, op: Op) -> None:
        self._line("for task in range(first, last):")
        self._indent += 1
        rest, counts = Expression("task"), mixed(op, "upper")
        for counter, count in reversed(list(zip(op.body.arguments, counts, strict=True))):
            if counter is not op.body.arguments[0]:
                self._values[counter] = self._assign("tile", rest.apply("%", self._get(count)))
                rest = rest.apply("//", self._get(count))
            else:
                self._values[counter] = self._assign("tile", rest) if len(counts) > 1 else rest
        self.block(op.body)
        self._indent -= 1

    def _scf_parallel(self, op: Op) -> None:
        for bounds in zip(op.body.arguments, op.lower, op.upper, op.step, strict=True):
            self._loop(*bounds)
        self.block(op.body)
        self._leave(len(op.body.arguments))

    def _scf_for(self, op: Op) -> None:
        counter, *carried = op.body.arguments
        for argument, result, initial in zip(carried, op.results, op.inits, strict=True):
            self._values[argument] = self._values[result] = self._assign("acc", self._whole(initial))
        self._loop(counter, op.lower, op.upper, op.step)
        self.block(op.body)
        names, updates = (
            [self._get(value).text for value in carried],
            [self._whole(v).text for v in op.body.terminator.operands],
        )
        if any(set(re.findall(r"\w+", update)) & set(names[:i]) for i, update in enumerate(updates)):
            names, updates = [", ".join(names)], [", ".join(updates)]  # one reads another's old value
        for name, update in zip(names, updates, strict=True):
            self._line(f"{name} = {update}")
        self._leave(1)

    def _cf_assert(self, op: Op) -> None:
        self.checks.append(op)
        reduction, comparison = op.condition.defined_by("vector.reduction"), cf.comparison_behind(op)
        shown = list(map(self._get, comparison.operands)) if comparison else []
        self._line(
            f"if {call('violated', self._get(reduction.source if reduction else op.condition), 'fault', *shown)}:"
        )
        self._line(f"    return {len(self.checks)}")

    def _memref_dim(self, op: Op) -> None:
        self._values[op.result] = self._sizes[op.source, op.dimension.constant]

    def _memref_alloca(self, op: Op) -> None:
        self._values[op.result] = self._assign("block", call("local", "scratch", self._scratch, op.type.element))
        self._scratch += -(-op.type.size * byte_width(op.type) // CACHE_LINE) * CACHE_LINE

    def _memref_reinterpret_cast(self, op: Op) -> None:
        self._values[op.result] = self._get(op.source)

    def _memref_load(self, op: Op) -> None:
        self._values[op.result] = self._assign("v", f"{self._get(op.base)}[{self._get(op.indices[0])}]")

    def _memref_store(self, op: Op) -> None:
        self._line(f"{self._get(op.base)}[{self._get(op.indices[0])}] = {self._get(op.value)}")

    def _access(self, function: str, op: Op, *arguments: object) -> Expression:
        mask = op.mask if "mask" in op.definition.groups and not op.mask.dense else None
        return call(
            function, self._get(op.base), self._get(op.indices[0]), *arguments, *[self._whole(mask)] if mask else []
        )

    def _vector_load(self, op: Op) -> None:
        self._values[op.result] = self._assign("v", self._access("load", op, op.type.shape[0]))

    def _vector_store(self, op: Op) -> None:
        self._line(self._access("store", op, self._whole(op.value)).text)

    _vector_maskedload, _vector_maskedstore = _vector_load, _vector_store

    def _vector_gather(self, op: Op) -> None:
        self._values[op.result] = self._assign("v", self._access("gather", op, self._whole(op.offsets)))

    def _vector_scatter(self, op: Op) -> None:
        self._line(self._access("scatter", op, self._whole(op.offsets), self._whole(op.value)).text)

    def _matrices(self, values: Sequence[Value]) -> tuple[list[Expression], list[list[Expression]]]:
        """Each matrix's address and leading dimension, in a row, and then each one's sizes."""
        views = [value.op for value in values if value.op]
        places = [self._get(part) for view in views for part in (view.source, mixed(view, "strides")[0])]
        return places, [list(map(self._get, mixed(view, "sizes"))) for view in views]

    def _linalg_matmul(self, op: Op) -> None:
        places, (result, left, _) = self._matrices([*op.outputs, *op.inputs])
        self._line(call("matmul", *places, *result, left[1]).text)

    def _linalg_transpose(self, op: Op) -> None:
        places, (_, source) = self._matrices([*op.outputs, *op.inputs])
        self._line(call("transpose", *places, *source).text)


def _only_tested(value: Value) -> bool:
    """An assertion tests the lanes themselves, so their reduction needs no line."""
    return value.defined_by("vector.reduction") is not None and all(user.name == "cf.assert" for user in value.uses)


def _is_written(buffer: Value) -> bool:
    return any(
        _is_written(user.result) if user.name == "memref.reinterpret_cast" else not user.results for user in buffer.uses
    )
