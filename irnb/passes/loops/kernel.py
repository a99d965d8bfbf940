"""Lays a kernel's tensors over its buffers, splits its work into tasks, and emits each op's nest."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from irnb.dialects import arith, memref, sizes, structured, tensor
from irnb.dialects.func import KERNEL, TASK_COST
from irnb.ir import Builder, Op, TensorType, Value
from irnb.ir.target import SCRATCH_BYTES
from irnb.passes import canonicalize, loop_groups
from irnb.passes.cse import cse
from irnb.passes.loop_groups import SharedLoop
from irnb.passes.loops.addressing import Box, Index, Span, View, choose_tile, dense_view
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.nests import emit_nest, preferred_steps
from irnb.passes.loops.scatter import emit_scatter
from irnb.rewrite import register_pass

_STORE, _SCATTER = "bufferization.materialize_in_destination", "iree_linalg_ext.scatter"
_LOADS = ("memref.load", "vector.load", "vector.maskedload", "vector.gather")
_POINTS_PER_TASK = 8192
_POINTS_PER_SHARED_TILE = 2048  # what one op hands the next stays in the first-level cache
_TYPICAL_SIZE = 256  # of a dynamic dim, in estimates


@register_pass("irnb-lower-to-loops")
def lower_to_loops(root: Op) -> Counter[str]:
    """Tiles each kernel into tasks for threads, and emits vectorised loops with their bounds checks."""
    fired: Counter[str] = Counter()
    for function in root.walk():
        if KERNEL in function.attributes and TASK_COST not in function.attributes:
            fired[_Kernel(function).lower()] += 1
    return fired


class _Kernel:
    def __init__(self, function: Op) -> None:
        self.function = function
        self.emitter = Emitter(Builder.before(function.body.terminator))
        self.views: dict[Value, View] = {}
        self.bodies = Bodies(self.emitter, self.views)

    def lower(self) -> str:
        """Replaces the body, and names the strategy that it took."""
        function = self.function
        self._copy_unwritten_results()
        old = [
            op for op in function.body.ops if any(isinstance(v.type, TensorType) for v in (*op.operands, *op.results))
        ]
        members = [op for op in old if self._computes(op)]
        _require_one_pass(members)
        for op in old:
            self._lay_out(op, op in members)
        if members and members[-1].name == _SCATTER:
            strategy, cost = "scatter", 8 * emit_scatter(self.bodies, members[-1])
        else:
            strategy, cost = self._emit_members(members)
        if self.emitter.scratch_bytes > SCRATCH_BYTES:
            raise members[0].error("the ops of this dispatch share too few loops to run tile by tile")
        function.attributes[TASK_COST] = cost
        for op in reversed(old):
            op.erase()
        for op in reversed(function.walk()):
            if (op.is_pure or op.name in _LOADS) and not any(result.uses for result in op.results):
                op.erase()
        canonicalize.patterns.apply(function)
        cse(function)
        return strategy

    @staticmethod
    def _computes(op: Op) -> bool:
        if op.name == "linalg.fill":  # unless it is stored, its readers take the scalar
            return any(user.name in (_STORE, "tensor.insert_slice") for user in op.result.uses)
        return structured.is_structured(op) or op.name == _SCATTER

    def _copy_unwritten_results(self) -> None:
        """Each stored tensor must be written by an op of its own. A packed contraction writes only to scratch."""
        seen: set[Value] = set()
        for store in [op for op in self.function.body.ops if op.name == _STORE]:
            store = store.source.defined_by("tensor.insert_slice") or store
            value, build = store.source, Builder.before(store)
            is_written = structured.is_structured(value.op) and not PackedContraction.of(value.op) and value not in seen
            if not is_written and not value.defined_by(_SCATTER):
                build.location = value.op.location if value.op else store.location
                store.set_groups(source=[build.value("linalg.copy", [value], [tensor.empty_like(build, value)])])
            seen.add(value)

    def _buffer(self, buffer: Value) -> View:
        if buffer not in self.views:
            build = self.emitter.build
            shape = sizes.sizes_of(build, buffer)
            flat = buffer if len(shape) == 1 else memref.reinterpret(build, buffer, [sizes.product(build, shape)])
            self.views[buffer] = View(flat, shape, sizes.row_major_strides(build, shape))
        return self.views[buffer]

    def _lay_out(self, op: Op, is_member: bool) -> None:
        views, build = self.views, self.emitter.build
        if op.name == _STORE:
            insertion = op.source.defined_by("tensor.insert_slice")
            whole = self._buffer(op.dest)
            views[(insertion or op).source] = self._slice(whole, insertion, insertion.source) if insertion else whole
        elif op.name == "bufferization.to_tensor":
            views[op.result] = self._buffer(op.source)
        elif op.name == "tensor.extract_slice":
            views[op.result] = self._slice(views[op.source], op, op.result)
        elif op.name in ("tensor.cast", *tensor.RESHAPES):
            views[op.result] = self._reshaped(views[op.source], op)
        elif op.name == "tensor.empty" or is_member:
            views |= {
                result: View(None, sizes.sizes_of(build, result), [0] * result.type.rank) for result in op.results
            }
        elif op.name == "linalg.fill":
            scalar = arith.convert(build, op.inputs[0], op.type.element)
            views[op.result] = View(scalar, sizes.sizes_of(build, op.result), [0] * op.type.rank)
        elif op.results and op.result.dense and op.result.dense.is_splat:
            views[op.result] = View(
                build.constant(op.result.dense.data, op.type.element), op.type.shape, [0] * op.type.rank
            )
        elif op.name != "tensor.insert_slice":
            raise op.error("it cannot be compiled inside a dispatch")

    def _slice(self, whole: View, op: Op, part: Value) -> View:
        offsets, extents, steps = tensor.slice_of(op)
        kept = tensor.kept_dims(extents, part.type.shape) or []
        strides = [sizes.multiply(self.emitter.build, whole.strides[dim], steps[dim]) for dim in kept]
        return View(
            whole.base,
            [extents[dim] for dim in kept],
            strides,
            self.emitter.address(whole, list(map(Index.of, offsets))),
        )

    def _reshaped(self, view: View, op: Op) -> View:
        build, strides = self.emitter.build, list(view.strides)
        shape = sizes.sizes_of(build, op.result)
        if op.name == "tensor.collapse_shape":  # the dims of each group are contiguous, or all but one have size 1
            moving = ([dim for dim in group if view.sizes[dim] != 1] or group for group in op.reassociation)
            strides = [view.strides[group[-1]] for group in moving]
        elif op.name == "tensor.expand_shape":
            pairs = zip(op.reassociation, view.strides, strict=True)
            strides = [
                sizes.product(build, [stride, *shape[dim + 1 : group[-1] + 1]])
                for group, stride in pairs
                for dim in group
            ]
        return view._replace(sizes=shape, strides=strides or [0] * len(shape))

    def _emit_members(self, members: list[Op]) -> tuple[str, int]:
        emitter = self.emitter
        if not members:
            with emitter.tasks([], []):
                return "empty", 0
        shared = loop_groups.shared_loops(members)
        boxes = {op: list(map(Span.whole, structured.loop_sizes(emitter.build, op))) for op in members}
        whole = [boxes[members[-1]][loop[members[-1]]] for loop in shared]
        packed = next(filter(None, map(PackedContraction.of, members)), None)
        if packed and loop_groups.refusal(members):  # a grouping of another compiler's
            packed = None
        others = [op for op in members if not packed or op is not packed.op]
        tile = self._tile(others, shared, boxes)
        task_tile = [packed.task_tile().get(loop[packed.op], 1) for loop in shared] if packed else tile
        with emitter.tasks(whole, task_tile) as spans:
            if packed:
                self.views[packed.op.result] = packed.emit(self.bodies, _with_spans(boxes, packed.op, shared, spans))
            with emitter.tiles(spans, dict(enumerate(tile)) if len(others) > 1 else {}) as spans:
                for op in others:
                    box = _with_spans(boxes, op, shared, spans)
                    self._give_scratch(op, box)
                    emit_nest(self.bodies, op, box)
        cost = sum(_points(op, shared) * len(structured.body(op).ops) for op in members) * math.prod(task_tile)
        is_reduction = any(map(structured.reduction_loops, members))
        return "packed matmul" if packed else "reduction" if is_reduction else "elementwise", cost

    def _tile(self, members: list[Op], shared: list[SharedLoop], boxes: dict[Op, Box]) -> list[int]:
        budget = (_POINTS_PER_TASK if len(members) == 1 else _POINTS_PER_SHARED_TILE) // max(
            _points(op, shared) for op in members
        )
        steps = {op: preferred_steps(self.bodies, op, boxes[op]) for op in members}
        # An epilogue has little to do beside a reduction, so it may leave lanes idle.
        heavy = [op for op in members if 4 * _points(op, shared) >= max(_points(other, shared) for other in members)]
        multiples = [max(steps[op].get(loop[op], 1) for op in heavy) for loop in shared]
        shape = [boxes[members[-1]][loop[members[-1]]].most for loop in shared]
        tile = choose_tile(shape, budget, multiples)
        fits = math.prod(tile) * (loop_groups.bytes_per_point(members, shared) or 0) <= SCRATCH_BYTES // 16
        return tile if fits else choose_tile(shape, budget)

    def _give_scratch(self, op: Op, box: Box) -> None:
        """A result that only later members read lives in a tile of scratch memory."""
        for result, map in zip(op.results, structured.output_maps(op), strict=True):
            if self.views[result].base is None and result.uses:
                spans = [Span.whole(1) if loop is None else box[loop] for loop in map.positions]
                shape = [SCRATCH_BYTES if span.most is None else span.most for span in spans]
                strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
                buffer = self.emitter.scratch("tile", math.prod(shape), result.type.element)
                self.views[result] = dense_view(buffer, spans, strides)._replace(sizes=self.views[result].sizes)


def _require_one_pass(members: list[Op]) -> None:
    """Another compiler's dispatch may hold ops that need the whole of each other's results."""
    for op in members:
        for result in op.results:
            for user in result.uses:
                if user.name == _SCATTER:
                    is_fine = members == [op, user] and result is user.inputs[1] and structured.is_elementwise(op)
                elif user.name == "tensor.insert_slice":
                    is_fine = result is user.source
                else:
                    is_fine = user.name == _STORE or (user in members and op.name != _SCATTER)
                if not is_fine:
                    raise user.error(f"irnb cannot compile it in the same dispatch as {op.name}")
        if op.name == _SCATTER:
            dest, stores = op.outputs[0].defined_by("bufferization.to_tensor"), list(op.result.uses)
            is_alone = all(other is op or other is op.inputs[1].op for other in members)
            if not is_alone or not dest or [store.operands[1] for store in stores] != [dest.source]:
                raise op.error("irnb can compile it only as a dispatch that updates its destination in place")


def _points(op: Op, shared: Sequence[SharedLoop]) -> int:
    """About how many points of an op's loops there are for each point of the shared ones."""
    own = set(range(structured.loop_count(op))) - {loop[op] for loop in shared}
    return math.prod(
        max(_TYPICAL_SIZE if (size := structured.loop_shape(op)[loop]) is None else size, 1) for loop in own
    )


def _with_spans(boxes: dict[Op, Box], op: Op, shared: Sequence[SharedLoop], spans: Box) -> Box:
    tiled = {loop[op]: span for loop, span in zip(shared, spans, strict=True)}
    return [tiled.get(loop, span) for loop, span in enumerate(boxes[op])]
