"""Writes the straight-line code of one compiled function: arguments, arithmetic, accesses and checks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from irnb.codegen import views
from irnb.codegen.expressions import Expression, call, literal, pure_expression
from irnb.codegen.views import Term, View, spelled
from irnb.dialects import arith, cf, memref
from irnb.dialects.directives import Size
from irnb.dialects.func import GUARDED, STREAMED, TASK_COST
from irnb.ir import Block, MemRefType, Op, ScalarType, SymbolTable, Type, Value, VectorType, byte_width, static_bytes
from irnb.ir.target import CACHE_LINE, SCRATCH_BYTES
from irnb.ir.types import i32, index

_LOAD = "vector.maskedload"
_LONGEST_INLINE = 48  # characters of a subexpression; a longer one gets a name


@dataclass
class Unit:
    """What the functions of one source share."""

    checks: list[Op] = field(default_factory=list)  # the ops that a fault's number, counted from 1, refers to
    functions: list[Op] = field(default_factory=list)  # that the kernel calls
    symbols: SymbolTable = field(default_factory=SymbolTable)
    scratch: int = 0
    stage: Op | None = None  # the region that is compiled apart, whose address follows the arguments


def words_of(type: Type) -> int:
    """A memref takes a word for its address, one for each dynamic size, and one for each stride if it has a layout."""
    if isinstance(type, MemRefType):
        return 1 + len(type.dynamic_dims) + type.rank * memref.has_layout(type)
    return -(-byte_width(type) // 8)


def count_in(op: Op, attribute: str) -> int:
    """Anything but a number would put the IR's own text into the source."""
    if type(count := op.attributes[attribute]) is not int:
        raise op.error(f"{attribute} must be an integer")
    return count


class Statements:
    def __init__(self, function: Op, unit: Unit) -> None:
        self.function, self.unit = function, unit
        self.is_guarded = GUARDED in function.attributes or TASK_COST not in function.attributes
        self.lines: list[str] = []
        self._values: dict[Value, Expression] = {}
        self._views: dict[Value, View] = {}
        self._counts: Counter[str] = Counter()
        self._indent = 1

    def _line(self, text: object) -> None:
        self.lines.append("    " * self._indent + str(text))

    def _name(self, stem: str) -> Expression:
        self._counts[stem] += 1
        return Expression(f"{stem}{self._counts[stem] - 1}")

    def _assign(self, stem: str, text: object) -> Expression:
        name = self._name(stem)
        self._line(f"{name} = {text}")
        return name

    def _get(self, value: Size) -> Expression:
        """Vectors whose lanes are all equal stay scalars: the library spreads them where they meet a vector."""
        return self._values[value] if isinstance(value, Value) else literal(value, index)

    def _term(self, size: Size) -> Term:
        return size if isinstance(size, int) else self._get(size) if size.constant is None else size.constant

    def _whole(self, value: Value) -> Expression:
        """The value with its own type, for places where nothing spreads a scalar."""
        expression = self._get(value)
        is_spread = isinstance(value.type, VectorType) and expression.is_scalar
        return call("splat", expression, value.type.shape[0]) if is_spread else expression

    def arguments(self) -> None:
        word = 0
        for argument in self.function.body.arguments:
            type = argument.type
            if not isinstance(type, MemRefType | ScalarType):
                raise self.function.error(f"a kernel cannot take a {type}")
            if isinstance(type, MemRefType) and argument.uses:
                self._buffer_argument(argument, word)
            elif argument.uses:
                text = f"args[{word}]" if type is index else call("scalar", "args", word, type)
                self._values[argument] = self._assign("size" if type is index else "value", text)
            word += words_of(type)

    def _buffer_argument(self, argument: Value, word: int) -> None:
        type, stem = argument.type, "out" if views.is_written(argument, self.unit.symbols) else "x"
        pointer, sizes = self._assign(stem, call("buffer", "args", word, type.element)), list(type.shape)
        asked = {user.dimension.constant for user in argument.uses if user.name == "memref.dim"}
        for dim in type.dynamic_dims:
            word += 1
            is_named = self.is_guarded or dim in asked
            sizes[dim] = self._assign("size", f"args[{word}]") if is_named else Expression(f"args[{word}]")
        strides = views.row_major(sizes)
        if memref.has_layout(type):
            strides = [self._assign("stride", f"args[{word + 1 + dim}]") for dim in range(type.rank)]
        self._views[argument] = View(pointer, sizes, strides)

    def block(self, block: Block) -> None:
        """All but its terminator."""
        for op in block.ops[:-1]:
            if self.is_guarded:
                _require_lanes(op)
            if statement := getattr(self, "_" + op.name.replace(".", "_"), None):
                statement(op)
            elif op.name in memref.VIEWS:
                self._view(op)
            elif expression := pure_expression(op, self._get, self._whole):
                self._define(op, expression)
            else:
                raise op.error("it cannot be compiled inside a kernel")

    def _define(self, op: Op, expression: Expression) -> None:
        """A short expression that is used once, in the same loop, is written where it is used."""
        uses = op.result.uses
        user = next(iter(uses)) if sum(uses.values()) == 1 else None
        is_local = user is not None and user.block is op.block and user.name != "cf.assert"
        is_free = op.definition.constant or op.name in ("vector.broadcast", "vector.step")
        is_free |= len(_factors(op.result)) > 1 and all(user.name == _LOAD for user in uses)
        if not is_free and not _only_tested(op.result) and (not is_local or len(expression.text) > _LONGEST_INLINE):
            stem = "mask" if op.name == "vector.create_mask" else "t" if op.type is index else "v"
            expression = self._assign(stem, expression)._replace(is_scalar=expression.is_scalar)
        self._values[op.result] = expression

    def _fail_if(self, condition: object, op: Op) -> None:
        self.unit.checks.append(op)
        self._line(f"if {condition}:")
        self._line(f"    return {len(self.unit.checks)}")

    def _cf_assert(self, op: Op) -> None:
        reduction, comparison = op.condition.defined_by("vector.reduction"), cf.comparison_behind(op)
        shown = list(map(self._get, comparison.operands)) if comparison else []
        tested = reduction.source if reduction and reduction.kind == "and" else op.condition
        self._fail_if(call("violated", self._get(tested), "fault", *shown), op)

    def _memref_dim(self, op: Op) -> None:
        if op.dimension.constant not in range(op.source.type.rank):
            raise op.error(f"in a kernel it needs one of the dims of {op.source}, as a constant")
        self._values[op.result] = spelled(self._views[op.source].sizes[op.dimension.constant])

    def _memref_alloca(self, op: Op) -> None:
        unit, type = self.unit, op.type
        if type.size is None or unit.scratch + static_bytes(type) > SCRATCH_BYTES:
            raise op.error(f"a kernel's own buffers need static sizes, of at most {SCRATCH_BYTES:,} bytes in all")
        pointer = self._assign("block", call("local", "scratch", unit.scratch, type.element))
        self._views[op.result] = View(pointer, type.shape, views.row_major(type.shape))
        unit.scratch += -(-static_bytes(type) // CACHE_LINE) * CACHE_LINE

    def _view(self, op: Op) -> None:
        view = views.derived(op, self._views[op.source], self._term)
        if isinstance(view.offset, Expression) and not view.offset.text.isidentifier():
            view = view._replace(offset=self._assign("start", view.offset))
        self._views[op.result] = view

    def _place(self, op: Op) -> tuple[Expression, Expression]:
        view = self._views[op.base]
        return view.pointer, spelled(view.position(list(map(self._term, op.indices))))

    def _memref_load(self, op: Op) -> None:
        self._values[op.result] = self._assign("v", "{}[{}]".format(*self._place(op)))

    def _memref_store(self, op: Op) -> None:
        self._line("{}[{}] = {}".format(*self._place(op), self._get(op.value)))

    def _memref_prefetch(self, op: Op) -> None:
        self._line(call("prefetch", *self._place(op)))

    def _access(self, function: str, op: Op, *arguments: object, place: Sequence[Term] = ()) -> Expression:
        if self._views[op.base].strides[-1] != 1:
            raise op.error(f"irnb can compile it only where the last stride of {op.base} is known to be 1")
        mask = op.mask if "mask" in op.definition.groups and not _is_all(op.mask, True) else None
        masks = []
        if mask:
            masks = list(map(self._get, _factors(mask))) if op.name == _LOAD else [self._whole(mask)]
        access = call(function, *(place or self._place(op)), *arguments, *masks)
        if mask and op.results and not _is_all(op.pass_through, 0):
            return call("select", self._whole(mask), access, self._whole(op.pass_through))
        return access

    def _vector_load(self, op: Op) -> None:
        function, *ahead = ("stream", count_in(op, STREAMED)) if STREAMED in op.attributes else ("load",)
        self._values[op.result] = self._assign("v", self._access(function, op, op.type.shape[0], *ahead))

    def _vector_store(self, op: Op) -> None:
        self._line(self._access("store", op, self._whole(op.value)))

    _vector_maskedload, _vector_maskedstore = _vector_load, _vector_store

    def _vector_gather(self, op: Op) -> None:
        if stride := self._short_stride(op.offsets):
            access = self._access("load_every", op, stride, op.type.shape[0])
        elif _wanders(op.offsets):
            access = self._access("gather_near", op, self._whole(op.offsets))
        elif self._has_short_positions(op):  # which take one instruction, where long ones take two
            pointer, start = self._place(op)
            positions = call("index_cast", views.plus(self._whole(op.offsets), start), i32)
            access = self._access("gather", op, positions, place=(pointer, 0))
        else:
            access = self._access("gather", op, self._whole(op.offsets))
        self._values[op.result] = self._assign("v", access)

    def _has_short_positions(self, gather: Op) -> bool:
        size, is_word = gather.base.type.size, byte_width(gather.type) == 4
        is_flat = self._views[gather.base].offset == 0 and len(gather.indices) == 1
        return is_word and is_flat and gather.offsets.type.element is index and size is not None and size < 1 << 31

    def _vector_scatter(self, op: Op) -> None:
        stride = self._short_stride(op.offsets)
        function, places = ("store_every", stride) if stride else ("scatter", self._whole(op.offsets))
        self._line(self._access(function, op, places, self._whole(op.value)))

    def _short_stride(self, offsets: Value) -> str | None:
        scaled = offsets.defined_by("arith.muli")
        stride = self._get(scaled.rhs).text if scaled and scaled.lhs.defined_by("vector.step") else None
        return stride if stride in ("2", "3", "4") else None

    def _matrices(self, values: Sequence[Value]) -> tuple[list[Term], list[Sequence[Term]]]:
        """Each matrix's address and leading dimension, in a row, and then each one's sizes."""
        found = [self._views[value] for value in values]
        return [part for view in found for part in (views.plus(view.pointer, view.offset), view.strides[0])], [
            view.sizes for view in found
        ]

    def _linalg_fill(self, op: Op) -> None:
        if not op.next or not _starts_from_zero(op.next):
            raise op.error("in a kernel it can only clear the result of the matmul that follows it")

    def _linalg_matmul(self, op: Op) -> None:
        places, (result, left, _) = self._matrices([*op.outputs, *op.inputs])
        self._line(call("matmul", *places, *result, left[1], *[True] * _starts_from_zero(op)))

    def _linalg_transpose(self, op: Op) -> None:
        places, (_, source) = self._matrices([*op.outputs, *op.inputs])
        self._line(call("transpose", *places, *source))


def _starts_from_zero(matmul: Op) -> bool:
    fill = matmul.previous
    if matmul.name != "linalg.matmul" or not fill or fill.name != "linalg.fill" or fill.outputs != matmul.outputs:
        return False
    return arith.is_zero(fill.inputs[0]) and bool(matmul.inputs[0].type.shape[1])


def _factors(mask: Value) -> list[Value]:
    """A mask, or its parts: the one that differs from lane to lane, and the one that all lanes share."""
    both = mask.defined_by("arith.andi")
    return [both.lhs, both.rhs] if both and both.rhs.defined_by("vector.broadcast") else [mask]


def _wanders(offsets: Value) -> bool:
    """Whether they are worked out from loop counters alone, and may well move by less than one from lane to lane."""
    pending, seen = [offsets], set[Op]()
    while pending:
        if (op := pending.pop().op) and op not in seen and isinstance(op.results[0].type, VectorType):
            if not op.definition.pure or "base" in op.definition.groups:
                return False
            seen.add(op)
            pending += op.operands
    strides = (op.rhs for op in seen if op.name == "arith.muli" and op.type.element is index)
    return not any(stride.dense is None or stride.dense.data.item(0) != -1 for stride in strides)


def _require_lanes(op: Op) -> None:
    for type in (value.type for value in (*op.operands, *op.results) if isinstance(value.type, VectorType)):
        if type.shape not in [(1 << power,) for power in range(7)]:
            raise op.error(f"a kernel cannot hold a {type}: its size must be a power of two, up to 64")


def _is_all(vector: Value, number: int) -> bool:
    """Whether it is a constant with those very bits in every lane."""
    dense = vector.dense
    return dense is not None and dense.is_splat and dense.data.tobytes() == dense.data.dtype.type(number).tobytes()


def _only_tested(value: Value) -> bool:
    """An assertion tests the lanes themselves, so their reduction needs no line."""
    return value.defined_by("vector.reduction") is not None and all(user.name == "cf.assert" for user in value.uses)
