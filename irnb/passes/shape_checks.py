"""Asserts what ops assume about dynamic sizes, before fusion blurs which op assumed it.

MLIR leaves a mismatch undefined. With these checks on the host, kernels can trust their sizes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from irnb.dialects import cf, sizes, structured, tensor
from irnb.dialects.directives import Size, mixed
from irnb.dialects.linalg_ext import SCANS, SCATTERS, Scatter
from irnb.dialects.orderings import SORTS, TOPKS
from irnb.dialects.sizes import SizedBuilder, size_of, sizes_of
from irnb.ir import Block, Builder, Op, TensorType, Value
from irnb.ir.definitions import why_display_only
from irnb.passes.host import host_ops, is_loose
from irnb.rewrite import erase_unused, register_pass

_MOST_ELEMENTS = 1 << 40
_TOO_LARGE = "a tensor may have at most 2^40 elements"


@dataclass
class _Checker:
    op: Op
    build: Builder

    def require(self, a: Size, predicate: str, b: Size, message: str) -> None:
        cf.check(self.build, sizes.compare(self.build, predicate, a, b), f"{self.op.name}: {message}")

    def same_size(self, a: tuple[Value, int], b: tuple[Value, int], message: str) -> None:
        self.require(size_of(self.build, *a), "eq", size_of(self.build, *b), message)

    def reaches(self, position: Size, counts: list[Size], value: Value, dim: int) -> None:
        """Requires a position to lie inside a dim, unless one of the counts is zero, so that it is never reached."""
        build, size = self.build, size_of(self.build, value, dim)
        for count in counts:
            is_empty = sizes.compare(build, "sle", count, 0)
            position = build.value("arith.select", is_empty, build.constant(0), sizes.as_value(build, position))
            size = build.value("arith.select", is_empty, build.constant(1), sizes.as_value(build, size))
        self.require(position, "ult", size, f"it reaches outside dim {dim} of {value}")

    def not_negative(self, given: Sequence[Size]) -> None:
        for size in given:
            if not _is_of_a_tensor(size):
                self.require(size, "sge", 0, "a size is negative")

    def not_too_large(self) -> None:
        """A result that is fused is never allocated, so nothing else refuses it, and a task on it would not end."""
        build, room = self.build, sizes.static(_MOST_ELEMENTS)
        for size in sorted(sizes_of(build, self.op.result), key=lambda size: isinstance(size, Value)):
            self.require(size, "sle", room, _TOO_LARGE)
            room = sizes.floor_divide(build, room, sizes.maximum(build, size, 1))

    def empty(self) -> None:
        self.not_negative(given := self.op.operands)
        if not given or not all(map(_is_of_a_tensor, given)):
            self.not_too_large()

    def structured(self) -> None:
        op, build = self.op, self.build
        structured.check_loop_sizes(build, op)
        for value, map in zip(op.operands, structured.indexing_maps(op), strict=True):
            for dim, expr in enumerate(map.results):
                if expr.position is None and (linear := expr.linear()):  # the kernel checks any other index
                    counts = structured.loop_sizes(build, op)
                    for sign in (-1, 1):
                        far = [sign * linear[0].get(loop, 0) > 0 for loop in range(len(counts))]
                        corner = [sizes.subtract(build, n, 1) if end else 0 for n, end in zip(counts, far, strict=True)]
                        position = sizes.apply(build, expr, corner)
                        if not isinstance(position, int) or not 0 <= position < (value.type.shape[dim] or 0):
                            self.reaches(position, counts, value, dim)

    def slice(self) -> None:
        op, build = self.op, self.build
        offsets, extents, strides = tensor.slice_of(op)
        whole = op.operands[op.name == "tensor.insert_slice"]
        for dim, (offset, extent, stride) in enumerate(zip(offsets, extents, strides, strict=True)):
            size = size_of(build, whole, dim)
            self.require(extent, "ule", size, f"its size does not fit dim {dim} of {whole}")
            if offset == 0 and stride == 1:
                continue
            if stride != 1:  # so that the last position cannot overflow
                step = sizes.maximum(build, stride, sizes.subtract(build, 0, stride))
                self.reaches(step, [sizes.subtract(build, extent, 1)], whole, dim)
            last = sizes.add(build, offset, sizes.multiply(build, sizes.subtract(build, extent, 1), stride))
            for position in (offset, last):
                self.reaches(position, [extent], whole, dim)
        if op.name == "tensor.insert_slice":
            for dim, kept in enumerate(tensor.kept_dims(extents, op.source.type.shape) or ()):
                self.require(
                    size_of(build, op.source, dim), "eq", extents[kept], f"{op.source} is not the slice's size"
                )

    def reshape(self) -> None:
        op, build = self.op, self.build
        before, after = sizes_of(build, op.source), sizes_of(build, op.result)
        self.not_negative(op.output_shape if op.name == "tensor.expand_shape" else after)
        groups = [([dim], group) for dim, group in enumerate(op.attributes.get("reassociation", ()))]
        for old, new in groups or [(list(range(len(before))), range(len(after)))]:
            counts = sizes.product(build, (before[d] for d in old)), sizes.product(build, (after[d] for d in new))
            self.require(counts[0], "eq", counts[1], f"the new sizes do not fit those of {op.source}")

    def cast(self) -> None:
        op = self.op
        for dim in op.source.type.dynamic_dims:
            if op.type.shape[dim] is not None:
                self.same_size((op.source, dim), (op.result, dim), f"{op.source} is not a {op.type}")

    def concat(self) -> None:
        op = self.op
        for dim in range(op.type.rank):
            if dim == op.dim:
                total = sizes.total(self.build, [size_of(self.build, piece, dim) for piece in op.inputs])
                self.require(total, "eq", op.type.shape[dim] or total, f"its pieces do not add up to {op.type}")
            for piece in op.inputs if dim != op.dim else ():
                self.same_size((piece, dim), (op.result, dim), f"{piece} differs from the others in dim {dim}")

    def pad(self) -> None:
        op, build = self.op, self.build
        for dim, (low, high) in enumerate(zip(mixed(op, "low"), mixed(op, "high"), strict=True)):
            self.require(sizes.minimum(build, low, high), "sge", 0, "its padding is negative")
            self.require(sizes.maximum(build, low, high), "sle", _MOST_ELEMENTS, _TOO_LARGE)  # or the sum may wrap
            total = sizes.total(build, [low, high, size_of(build, op.source, dim)])
            self.require(total, "eq", op.type.shape[dim] or total, f"the padded size does not fit {op.type}")
        if len(op.operands) > 1 or op.type.size is not None:
            self.not_too_large()

    def scan(self) -> None:
        source, running, last = self.op.operands
        for dim in range(source.type.rank):
            self.same_size((source, dim), (running, dim), f"{source} and {running} disagree in dim {dim}")
            if dim != self.op.dimension:
                place = dim - (dim > self.op.dimension)
                self.same_size((source, dim), (last, place), f"dim {dim} of {source} does not fit {last}")

    def ordering(self) -> None:
        """A top-k's outputs differ from its inputs along its dim."""
        op = self.op
        for number, value in enumerate(op.operands):
            for dim in range(value.type.rank):
                is_count = op.name in TOPKS and dim == op.dimension and number >= len(op.inputs)
                first = op.outputs[0] if is_count else op.operands[0]
                self.same_size((first, dim), (value, dim), f"{first} and {value} disagree in dim {dim}")

    def scatter(self) -> None:
        updates, indices, dest, _, batch_rank = Scatter.of(self.op)
        for dim in range(batch_rank):
            self.same_size((updates, dim), (indices, dim), f"{updates} and {indices} disagree in dim {dim}")
        for dim in range(batch_rank, updates.type.rank):
            room = size_of(self.build, dest, dim + dest.type.rank - updates.type.rank)
            self.require(size_of(self.build, updates, dim), "sle", room, f"slices of {updates} do not fit {dest}")


_CHECKS = {
    "tensor.empty": _Checker.empty,
    "tensor.extract_slice": _Checker.slice,
    "tensor.insert_slice": _Checker.slice,
    "tensor.expand_shape": _Checker.reshape,
    "tensor.cast": _Checker.cast,
    "tensor.concat": _Checker.concat,
    "tensor.pad": _Checker.pad,
    "tensor.reshape": _Checker.reshape,
    **dict.fromkeys(SCANS, _Checker.scan),
    **dict.fromkeys((*SORTS, *TOPKS), _Checker.ordering),
    **dict.fromkeys(SCATTERS, _Checker.scatter),
}


@register_pass("irnb-insert-shape-checks")
def insert_shape_checks(root: Op) -> Counter[str]:
    """Asserts that dynamic sizes agree and that slices lie in range, so that kernels need not check."""
    fired: Counter[str] = Counter()
    build = SizedBuilder(Block())  # moved to each op in turn
    build.known = known = dict[tuple[Value, int], Size]()
    for op in host_ops(root):
        check = _Checker.structured if is_loose(op) else _CHECKS.get(op.name)
        if check and (cause := why_display_only(op)):  # a pass may have made it from an op that did not show the fault
            raise op.error(f"it cannot be run{cause}")
        build.block, build.anchor, build.location = op.block, op, op.location  # type: ignore[assignment]
        if check and op.results and not _is_checked_by_verifier(op):
            start = len(build.created)
            check(_Checker(op, build))
            fired[op.name] += any(new.name == "cf.assert" for new in build.created[start:])
        if check:  # or each link of a chain would trace its sizes back to the first
            build.anchor = op.next
            for value in op.results:
                known |= {(value, dim): size_of(build, value, dim) for dim in getattr(value.type, "dynamic_dims", ())}
    erase_unused(build.created)
    return +fired


def _is_of_a_tensor(size: Size) -> bool:
    return isinstance(size, Value) and bool(size.defined_by("tensor.dim", "hal.buffer_view.dim"))


def _is_checked_by_verifier(op: Op) -> bool:
    types = [value.type for value in (*op.operands, *op.results)]
    if structured.is_structured(op):
        return not any(isinstance(type, TensorType) and type.size is None for type in types)
    if op.name == "tensor.empty":
        return op.type.size is not None and op.type.size <= _MOST_ELEMENTS
    return op.name not in ("tensor.reshape", "tensor.pad") and all(
        getattr(type, "size", None) is not None for type in types
    )
