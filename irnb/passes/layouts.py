"""Rules that choose which way round convolutions and poolings read and write, so that few transposes remain."""

from __future__ import annotations

from irnb.dialects import linalg, sizes, structured, tensor
from irnb.dialects.structured import STRUCTURES, indexing_maps
from irnb.ir import AffineMap, Builder, Op, Value
from irnb.passes.host import is_loose
from irnb.passes.linalg_rules import copy_body
from irnb.rewrite import Patterns

patterns = Patterns()


def _image_map(op: Op | None) -> AffineMap | None:
    """How a reduction over windows reads its image, if its result can be laid out in any way."""
    if op is None or not is_loose(op) or len(op.results) != 1 or not op.outputs[0].defined_by("linalg.fill"):
        return None
    *reads, written = indexing_maps(op)
    images = [map for map in reads if not map.is_projection]
    return images[0] if len(images) == 1 and written.is_projection and written.results and op.is_pure else None


def _turned(build: Builder, op: Op, order: AffineMap) -> Value:
    """The op's result, computed with its dims in another order."""
    (*reads, written), start = indexing_maps(op), op.outputs[0].op
    assert start is not None
    empty = tensor.empty(build, order.evaluate(sizes.sizes_of(build, op.result)), op.type.element)
    output, maps = build.value("linalg.fill", start.inputs, [empty]), [*reads, order.compose(written)]
    return linalg.generic(build, op.inputs, [output], maps, lambda inner, values: copy_body(inner, op, values)).result


def _runs_across(loop: int | None, image: AffineMap) -> bool:
    return loop in image.dims - image.results[-1].dims()


@patterns.on(*STRUCTURES)
def follow_image_layout(op: Op, build: Builder) -> Value | None:
    """Lanes of a depthwise convolution or a pooling run along its result, so that should lie as its image does."""
    if not (image := _image_map(op)) or not _runs_across((loops := indexing_maps(op)[-1].positions)[-1], image):
        return None
    place = {loop: dim for dim, expr in enumerate(image.results) for loop in expr.dims()}
    if not all(loop in place for loop in loops) or image.results[-1].dims().isdisjoint(loops):
        return None
    order = AffineMap.projection(len(loops), sorted(range(len(loops)), key=lambda dim: place[loops[dim] or 0]))
    result = _turned(build, op, order)
    maps = [order, AffineMap.identity(len(loops))]
    return linalg.generic(
        build, [result], [tensor.empty_like(build, op.result)], maps, lambda _, values: values[:1]
    ).result


@patterns.on("linalg.generic")
def adopt_readers_layout(op: Op, build: Builder) -> bool | None:
    """A convolution or pooling whose result would be transposed at once computes it that way round."""
    if not is_loose(op) or not structured.is_elementwise(op):
        return None
    maps = op.indexing_maps
    for i, (value, read) in enumerate(zip(op.inputs, maps, strict=False)):
        is_turned = read.is_permutation and read.positions[-1:] != maps[-1].positions[-1:]
        if is_turned and value.op and value.uses == {op: 1} and (image := _image_map(value.op)):
            order = maps[-1].compose(read.inverse())
            if not _runs_across(order.compose(indexing_maps(value.op)[-1]).positions[-1], image):
                op.set_groups(inputs=[*op.inputs[:i], _turned(build, value.op, order), *op.inputs[i + 1 :]])
                op.attributes["indexing_maps"] = (*maps[:i], maps[-1], *maps[i + 1 :])
                return True
    return None
