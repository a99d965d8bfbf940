"""Canonicalization rules for structured ops, and the body copying that all their rewrites share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from irnb.dialects import linalg, sizes, structured, tensor
from irnb.dialects.directives import Size
from irnb.dialects.structured import STRUCTURES, indexing_maps
from irnb.dialects.tensor import RESHAPES
from irnb.ir import AffineExpr, AffineMap, Block, Builder, Op, ShapedType, TensorType, Value
from irnb.passes.host import is_loose
from irnb.passes.tensor_rules import more_static
from irnb.rewrite import Patterns

patterns = Patterns()
Loops = Callable[[Builder, int], Size]


def copy_body(build: Builder, op: Op, arguments: Sequence[Value], loops: Loops | None = None) -> list[Value]:
    """Copies a structured op's body and gives what it yields. `loops` gives the new value of each `linalg.index`."""
    body = structured.body(op)
    mapping = dict(zip(body.arguments, arguments, strict=True))
    for inner in body.ops[:-1]:
        if loops and inner.name == "linalg.index":
            mapping[inner.result] = _loop_value(Builder(build.block, build.anchor, inner.location), inner, loops)
        else:
            copy = build.insert(inner.clone(mapping, op.location))
            if loops and copy.regions:
                _renumber(copy, loops)
    return [mapping.get(value, value) for value in body.terminator.operands]


def take_body(op: Op, loops: Loops | None = None) -> Block:
    """As `copy_body`, for an op that is about to be replaced. It is left without a body if it had one of its own."""
    if op.name != "linalg.generic":
        block = linalg.new_body([value.type for value in op.inputs], [value.type for value in op.outputs])
        build = Builder(block, None, op.location)
        build.op("linalg.yield", [copy_body(build, op, block.arguments, loops)], [])
        return block
    if loops:
        _renumber(op, loops)
    return op.regions[0].blocks.pop()


def move_body(build: Builder, op: Op, arguments: Sequence[Value], loops: Loops | None = None) -> list[Value]:
    """`copy_body` by way of `take_body`."""
    body = take_body(op, loops)
    for old, new in zip(body.arguments, arguments, strict=True):
        old.replace_uses(new)
    *ops, end = body.ops
    for inner in ops:
        build.insert(inner.detach())
    yielded = list(end.operands)
    end.erase()
    body.arguments.clear()
    return yielded


def _renumber(owner: Op, loops: Loops) -> None:
    for op in owner.walk():
        if op.name == "linalg.index":
            op.replace([_loop_value(Builder.before(op), op, loops)])


def _loop_value(build: Builder, index: Op, loops: Loops) -> Value:
    value = sizes.as_value(build, loops(build, index.dim))
    if value.name is None and value.constant is None:
        value.name = index.result.name
    return value


def loops_through(map: AffineMap) -> Loops:
    """For `copy_body`, when the old loops are the results of a map from the new ones."""

    def loop_value(build: Builder, loop: int) -> Size:
        expr: AffineExpr = map.results[loop]
        return sizes.apply(
            build, expr, [linalg.loop_index(build, d) if d in expr.dims() else 0 for d in range(map.dim_count)]
        )

    return loop_value


def keep_names(new: Op, old: Op) -> None:
    """A rebuilt op keeps its name in diffs, and a reshape around it takes a new one."""
    for result, original in zip(new.results, old.results, strict=True):
        result.name, original.name = original.name, None


def sizes_all_loops(maps: Sequence[AffineMap]) -> bool:
    """Whether some operand gives the size of each loop, as linalg requires."""
    return len({loop for map in maps for loop in map.positions} - {None}) == maps[0].dim_count


def uniform_value(build: Builder, value: Value) -> Value | None:
    """The one scalar that a value holds throughout, if that is known."""
    if not isinstance(value.type, ShapedType):
        return value
    if fill := value.defined_by("linalg.fill"):
        return fill.inputs[0] if fill.inputs[0].type is value.type.element else None
    return build.constant(value.dense.data, value.type.element) if value.dense and value.dense.is_splat else None


@patterns.on(*STRUCTURES)
def use_static_operands(op: Op, build: Builder) -> list[Value] | None:
    """Sizes that a cast forgot are worth knowing."""
    for value in op.operands:
        if value.op is not None and value.op.name == "tensor.cast" and more_static(value) is not value:
            return _with_operands(op, build, list(map(more_static, op.operands))) if is_loose(op) else None
    return None


def _with_operands(op: Op, build: Builder, operands: Sequence[Value]) -> list[Value]:
    copy = build.insert(op.clone())
    copy.set_operands(operands)
    for result, output in zip(copy.results, copy.outputs, strict=True):
        result.type = output.type
    return [tensor.cast(build, new, old.type) for new, old in zip(copy.results, op.results, strict=True)]


@patterns.on("tensor.cast")
def refine_producer(op: Op, build: Builder) -> Value | None:
    """A cast that knows more sizes moves to its producer's output, where it does not stand in the way of fusion."""
    producer = op.source.op
    if not producer or not is_loose(producer) or len(producer.results) > 1 or len(op.source.uses) > 1:
        return None
    if not producer.is_pure or not set(getattr(op.type, "dynamic_dims", [None])) < set(op.source.type.dynamic_dims):
        return None
    (result,) = _with_operands(producer, build, [*producer.inputs, tensor.cast(build, producer.outputs[0], op.type)])
    return tensor.cast(build, more_static(result), op.type)


@patterns.on("tensor.extract_slice", *RESHAPES)
def view_of_fill(op: Op, build: Builder) -> Value | None:
    if fill := op.source.defined_by("linalg.fill"):
        return build.value("linalg.fill", fill.inputs, [tensor.empty_like(build, op.result)])
    return None


@patterns.on(*STRUCTURES)
def detach_outputs(op: Op, build: Builder) -> Op | bool | None:
    """An elementwise op overwrites its outputs, so they can be empty tensors. What it reads becomes an input."""
    if len(op.results) == 1 and (output := op.operands[-1].op) and output.name == "tensor.empty":  # as nearly always
        return None
    if not structured.is_elementwise(op) or all(v.defined_by("tensor.empty") for v in op.outputs) or not is_loose(op):
        return None
    empties, maps = [tensor.empty_like(build, value) for value in op.outputs], indexing_maps(op)
    if not any(argument.uses for argument in structured.body(op).arguments[len(op.inputs) :]):
        op.set_groups(outputs=empties)
        return True
    return linalg.generic(
        build,
        op.operands,
        empties,
        [*maps, *structured.output_maps(op)],
        lambda inner, arguments: copy_body(inner, op, arguments[: len(maps)]),
    )


@patterns.on("linalg.generic")
def prune_inputs(op: Op, build: Builder) -> bool | None:
    """Drops inputs that are unused, repeat another, or hold one value throughout."""
    inputs, arguments = op.inputs, op.body.arguments
    if not _may_have_spare(inputs, arguments) or not is_loose(op):
        return None
    maps, seen, spare = op.indexing_maps, dict[tuple[Value, AffineMap], Value](), set[int]()
    sizers = Counter([loop for map in maps for loop in set(map.positions)])  # each loop must keep an operand
    for i, (value, map, argument) in enumerate(zip(inputs, maps, arguments, strict=False)):
        loops, twin = set(map.positions) - {None}, seen.get((value, map))
        if all(sizers[loop] > 1 for loop in loops):
            stand_in = twin or (uniform_value(build, value) if map.is_projection else None)
            if stand_in or not argument.uses:
                argument.replace_uses(stand_in or argument)
                sizers.subtract(loops)
                spare.add(i)
                continue
        seen.setdefault((value, map), argument)
    if not spare:
        return None
    arguments[:] = [argument for i, argument in enumerate(arguments) if i not in spare]
    op.attributes["indexing_maps"] = tuple(map for i, map in enumerate(maps) if i not in spare)
    op.set_groups(inputs=[value for i, value in enumerate(inputs) if i not in spare])
    return True


def _may_have_spare(inputs: Sequence[Value], arguments: Sequence[Value]) -> bool:
    """A quick test that most ops fail."""
    for i, value in enumerate(inputs):
        if not arguments[i].uses or type(value.type) is not TensorType:
            return True
        op = value.op
        if op is not None and (op.name == "linalg.fill" or (op.definition.constant and value.dense)):
            return True
    return len(inputs) > 1 and len(set(inputs)) < len(inputs)


@patterns.on("linalg.generic")
def simplify_trivial_body(op: Op, build: Builder) -> Value | None:
    """A body that only yields is a fill, or no change at all."""
    body = op.regions[0].blocks[0]
    if body.first is not body.last or len(op.results) != 1 or not structured.is_elementwise(op) or not is_loose(op):
        return None
    (value,) = op.body.terminator.operands
    if value.owner is not op.body:
        return build.value("linalg.fill", [value], op.outputs)
    is_copy = op.indexing_maps[value.index] == op.indexing_maps[-1]
    return tensor.cast(build, op.operands[value.index], op.type) if is_copy else None


@patterns.on("tensor.dim")
def hoist_size(op: Op, build: Builder) -> bool | None:
    """A size does not change inside a body."""
    owner = op.parent
    if not owner or not is_loose(owner) or op.dimension.constant is None:
        return None
    outside = Builder.before(owner)
    op.set_groups(dimension=[outside.constant(op.dimension.constant)])
    outside.insert(op.detach())
    return True
