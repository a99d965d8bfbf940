"""Lays a kernel's tensors over its buffers: slices and reshapes become offsets and strides."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

from irnb.dialects import arith, memref, sizes, tensor
from irnb.dialects.directives import mixed
from irnb.ir import Op, Value
from irnb.passes.host import is_prepared
from irnb.passes.loops.addressing import Border, Index, View
from irnb.passes.loops.emitter import Emitter

STORE = "bufferization.materialize_in_destination"


def lay_out(emitter: Emitter, ops: Sequence[Op], members: Collection[Op]) -> dict[Value, View]:
    """A view for each tensor of the ops. A result of one of the `members` has memory only if it is stored."""
    build, views = emitter.build, dict[Value, View]()

    def whole(buffer: Value) -> View:
        if buffer not in views:
            shape = sizes.sizes_of(build, buffer)
            flat = buffer if len(shape) == 1 else memref.reinterpret(build, buffer, [sizes.product(build, shape)])
            views[buffer] = View(flat, shape, sizes.row_major_strides(build, shape))
        return views[buffer]

    def uniform(value: Value, scalar: Value | None) -> View:
        return View(scalar, sizes.sizes_of(build, value), [0] * value.type.rank)

    for op in ops:
        if op.name == STORE and (insertion := op.source.defined_by("tensor.insert_slice")):
            views[insertion.source] = _sliced(emitter, insertion, insertion.source, whole(op.dest))
        elif op.name == STORE:
            views[op.source] = whole(op.dest)
        elif op.name == "bufferization.to_tensor":
            views[op.result] = whole(op.source)
        elif op.name == "tensor.extract_slice":
            views[op.result] = views[op.source].mapped(partial(_sliced, emitter, op, op.result))
        elif op.name in ("tensor.cast", *tensor.RESHAPES):
            views[op.result] = views[op.source].mapped(partial(_reshaped, emitter, op))
        elif op.name == "tensor.pad" and (padding := tensor.uniform_padding(op)):
            views[op.result] = _padded(emitter, op, padding, views[op.source])
        elif is_prepared(op):
            views |= {result: views[value] for result, value in zip(op.results, op.operands, strict=True)}
        elif op.name == "tensor.empty" or op in members:
            views |= {result: uniform(result, None) for result in op.results}
        elif op.name == "linalg.fill":
            views[op.result] = uniform(op.result, arith.convert(build, op.inputs[0], op.type.element))
        elif op.definition.constant and op.result.dense and op.result.dense.is_splat:
            views[op.result] = uniform(op.result, build.constant(op.result.dense.data, op.type.element))
        elif op.name != "tensor.insert_slice":
            raise op.error("it cannot be compiled inside a dispatch")
    return views


def _sliced(emitter: Emitter, op: Op, part: Value, view: View) -> View:
    offsets, extents, steps = tensor.slice_of(op)
    kept = tensor.kept_dims(extents, part.type.shape) or []
    strides = [sizes.multiply(emitter.build, view.strides[dim], steps[dim]) for dim in kept]
    offset = emitter.address(view, list(map(Index.of, offsets)))
    return View(view.base, [extents[dim] for dim in kept], strides, offset)


def _padded(emitter: Emitter, op: Op, padding: Value, view: View) -> View:
    shape, low, high = sizes.sizes_of(emitter.build, op.result), mixed(op, "low"), mixed(op, "high")
    borders = [
        Border.along(view, dim, size, padding) for dim, size in enumerate(view.sizes) if (low[dim], high[dim]) != (0, 0)
    ]
    corner = [Index() - size for size in low]
    bordered = view._replace(borders=(*view.borders, *borders))
    return bordered.mapped(lambda each: each._replace(sizes=shape, offset=emitter.address(each, corner)))


def _reshaped(emitter: Emitter, op: Op, view: View) -> View:
    build, strides = emitter.build, list(view.strides)
    shape = sizes.sizes_of(build, op.result)
    if op.name == "tensor.collapse_shape":
        moving = [[dim for dim in group if view.sizes[dim] != 1] or group[-1:] for group in op.reassociation]
        is_strided = any(strides) and not op.source.defined_by("bufferization.to_tensor")
        if is_strided and any(len(group) > 1 for group in moving):
            raise op.error("irnb cannot merge the dims of a slice inside a dispatch")
        strides = [strides[group[-1]] for group in moving]
    elif op.name == "tensor.expand_shape":
        strides = [
            sizes.product(build, [stride, *shape[dim + 1 : group[-1] + 1]])
            for group, stride in zip(op.reassociation, strides, strict=True)
            for dim in group
        ]
    return view._replace(sizes=shape, strides=strides or [0] * len(shape))
