"""The attention ops of iree_linalg_ext and tm_tensor."""

from __future__ import annotations

from typing import NamedTuple

from irnb.dialects.linalg_ext import ANY_BODY, declare, on_tensors
from irnb.ir import Block, FloatType, IntegerType, Op, TensorType, Value, define

ATTENTIONS = ("iree_linalg_ext.attention", "iree_linalg_ext.online_attention", "tm_tensor.attention")
INDEX = "iree_linalg_ext.index"
_COUNTING = (*ATTENTIONS, "iree_linalg_ext.custom_op")


class Indexed(NamedTuple):
    """A tensor, and the loop that runs along each of its dims."""

    value: Value
    loops: tuple[int, ...]


class Attention(NamedTuple):
    """`softmax(body(scale * query @ key) + mask) @ value`.

    The online form leaves out the division by the sum. It adds to a running output, greatest score and sum.
    With no `scale`, the op has an attribute or a default for it.
    """

    query: Indexed
    key: Indexed
    value: Indexed
    mask: Indexed | None
    outputs: list[Indexed]
    scale: Value | None
    body: Block | None

    @staticmethod
    def of(op: Op) -> Attention:
        tensors = [value for value in op.operands if isinstance(value.type, TensorType)]
        if "indexing_maps" in op.attributes:
            loops = [map.positions for map in op.indexing_maps if map.results]
        else:
            *batch, row, depth, key, column = range(tensors[0].type.rank + 2)
            last = [(row, depth), (key, depth), (column, key) if op.attributes.get("transpose_v") else (key, column)]
            loops = [(*batch, *ends) for ends in (*last, *[(row, key)] * (len(tensors) == 5), (row, column))]
        indexed = [Indexed(*pair) for pair in zip(tensors, loops, strict=True)]
        inputs, outputs = indexed[: -len(op.outputs)], indexed[-len(op.outputs) :]
        scale = next((value for value in op.inputs if value not in tensors), None)
        body = op.body if op.regions and op.regions[0].blocks else None
        return Attention(inputs[0], inputs[1], inputs[2], inputs[3] if inputs[3:] else None, outputs, scale, body)

    @property
    def tensors(self) -> list[Indexed]:
        return [self.query, self.key, self.value, *filter(None, [self.mask]), *self.outputs]

    @property
    def row_loops(self) -> tuple[int, ...]:
        """The scores' leading dims: batch loops, then the queries'. The body's `index` ops count the scores' dims."""
        rows = [loop for loop in self.outputs[0].loops if loop in self.query.loops + self.key.loops]
        return tuple(sorted(rows, key=lambda loop: (loop not in self.key.loops, loop)))

    @property
    def key_loops(self) -> tuple[int, ...]:
        """The loops that the softmax runs along: the scores' last dims."""
        return tuple(loop for loop in sorted(self.key.loops) if loop in self.value.loops and loop not in self.row_loops)


def _obstacle(op: Op) -> str | None:
    return "it is causal by an attribute, not by a mask" if op.attributes.get("is_causal") else _misfit(op)


@on_tensors
def _misfit(op: Op) -> bool:
    attention, sizes = Attention.of(op), dict[int, int]()
    for value, loops in attention.tensors:
        if None in loops or len(set(loops)) < len(loops):
            return False
        pairs = zip(loops, value.type.shape, strict=True)
        if any(size != sizes.setdefault(loop, size) for loop, size in pairs if size is not None):
            return False
        kinds = (FloatType, IntegerType) if (value, loops) == attention.mask else FloatType
        if not isinstance(value.type.element, kinds):
            return False
    scores, output = {*attention.row_loops, *attention.key_loops}, set(attention.outputs[0].loops)
    scalars = [*attention.body.arguments, *attention.body.terminator.operands] if attention.body else []
    return (
        len(op.outputs) == (3 if "online" in op.name else 1)
        and all(sorted(running.loops) == sorted(attention.row_loops) for running in attention.outputs[1:])
        and scores.issuperset(attention.mask.loops if attention.mask else ())
        and all(0 <= inner.dim < len(scores) for inner in op.walk() if inner.name == INDEX)
        and output | scores == {*attention.value.loops, *attention.row_loops}
        and len(scalars) in (0, 2)
        and all(isinstance(value.type, FloatType) for value in filter(None, [*scalars, attention.scale]))
    )


declare("tm_tensor.attention", "&inherent(scale)&attrs", _obstacle)
for _name, _outputs in zip(ATTENTIONS, (1, 3), strict=False):
    declare(_name, "&inherent(indexing_maps|decomposition_config)&attrs", _obstacle, _outputs, ANY_BODY)
define(
    INDEX,
    " $dim:int&attrs : &type(results)",
    results=1,
    pure=True,
    display_only=lambda op: not any(outer.name in _COUNTING for outer in op.ancestors()) and "no op gives it loops",
)
