"""The ops of the linalg dialect that have a body or no loop structure, and helpers that build its ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from irnb.dialects import arith, sizes, structured, tensor
from irnb.dialects.directives import YIELD, Size, enum
from irnb.dialects.spellings import keyword_of, removed, shown
from irnb.dialects.structured import STRUCTURES, Structure
from irnb.ir import AffineMap, Block, Builder, FloatType, Op, TensorType, Type, Value, define, require
from irnb.ir.ops import SEGMENTS
from irnb.ir.types import element_of, index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser

INS_OUTS = "{{ ins(%inputs* : &type(inputs))}}{{ outs(%outputs* : &type(outputs))}}"
RESULTS = "{{ -> &results}}"


def tensor_outputs(op: Op) -> list[Type]:
    return [value.type for value in op.outputs if isinstance(value.type, TensorType)]


def declare(name: str, structure: Structure, *formats: str, **traits: Any) -> None:
    """Declares a structured op."""
    STRUCTURES[name] = structure
    sizes.SIZE_RULES[name] = sizes.same_as("outputs")
    traits = {"verify": structured.verify, "display_only": structured.obstacle} | traits
    define(name, *formats, operands="%inputs* %outputs*", pure=True, infer=tensor_outputs, **traits)


def _upgrade_generic(op: Op, build: Builder) -> None:
    """The generic form spells an iterator type `#linalg.iterator_type<parallel>`."""
    op.attributes["iterator_types"] = tuple(map(keyword_of, op.iterator_types))


def _verify_generic(op: Op) -> None:
    maps, kinds = op.attributes.get("indexing_maps"), op.iterator_types
    require(op, op.regions[0].blocks and (maps or not op.operands), "it needs indexing_maps and a body")
    if maps and maps[0].dim_count != len(kinds):
        raise op.error(f"it has {len(kinds)} iterator types for {maps[0].dim_count} loops")
    structured.verify(op)


declare(
    "linalg.generic",
    Structure(lambda op: op.indexing_maps, lambda op: op.body),
    f"&attrs{INS_OUTS} &region{RESULTS}",
    f"&trait&attrs{INS_OUTS}{{{{ attrs = &trait}}}} &region{RESULTS}",
    regions=1,
    upgrade=_upgrade_generic,
    verify=_verify_generic,
)
define("linalg.yield", YIELD, results=0, terminator=True)


def _verify_index(op: Op) -> None:
    owner = next((outer for outer in op.ancestors() if structured.is_structured(outer) or outer.is_opaque), None)
    require(op, owner, "it belongs in the body of a linalg op")
    if owner and not owner.is_opaque and owner.operands:
        require(op, 0 <= op.dim < structured.loop_count(owner), f"{owner.name} has no loop {op.dim}")


define("linalg.index", " $dim:int&attrs : &type(results)", results=1, pure=True, verify=_verify_index)


_PAYLOAD = "<payload>"


@directive("payload")
class _Payload(Element):
    """`{ arith.addf {attributes} }`, which stands for a body of that one op."""

    def parse(self, parser: Parser, state: State) -> None:
        parser.expect("{")
        state.attributes[_PAYLOAD] = (parser.word("an op"), parser.dictionary() if parser.peek("{") else {})
        parser.expect("}")


def _spell_out_payload(op: Op, build: Builder, operands: Callable[[list[Value]], list[Value]]) -> None:
    if payload := op.attributes.pop(_PAYLOAD, None):
        block = op.regions[0].append(new_body([value.type for value in op.inputs], [op.outputs[0].type]))
        inner = build.inside(block)
        scalar = inner.insert(
            Op(payload[0], operands(block.arguments), [block.arguments[-1].type], payload[1], (), op.location)
        )
        if scalar.definition.upgrade:
            scalar.definition.upgrade(scalar, Builder.before(scalar))
        inner.op("linalg.yield", [scalar.results], [])


def _upgrade_reduce(op: Op, build: Builder) -> None:
    op.attributes.setdefault(SEGMENTS, (len(op.operands) // 2,) * 2)
    _spell_out_payload(op, build, lambda arguments: [arguments[-1], *arguments[:-1]])


def _upgrade_map(op: Op, build: Builder) -> None:
    """Before late 2025 the body had no argument for the output."""
    op.attributes.setdefault(SEGMENTS, (len(op.operands) - 1, 1))
    _spell_out_payload(op, build, lambda arguments: arguments[:-1])
    if len(op.body.arguments) == len(op.inputs):
        op.body.add_argument(element_of(op.outputs[0].type), "out")


def other_dims(op: Op, rank: int) -> list[int]:
    kept = [dim for dim in range(rank) if dim not in op.dimensions]
    require(op, len(kept) + len(op.dimensions) == rank, f"its dimensions must be distinct, and less than {rank}")
    return kept


def _reduce_maps(op: Op) -> list[AffineMap]:
    rank = op.inputs[0].type.rank
    kept = AffineMap.projection(rank, other_dims(op, rank))
    return [AffineMap.identity(rank)] * len(op.inputs) + [kept] * len(op.outputs)


declare(
    "linalg.reduce",
    Structure(_reduce_maps, lambda op: op.body),
    f"{INS_OUTS} dimensions = $dimensions:ints&attrs &arguments &body",
    f" &payload{INS_OUTS} dimensions = $dimensions:ints&attrs",
    regions=1,
    upgrade=_upgrade_reduce,
)
declare(
    "linalg.map",
    Structure(lambda op: [AffineMap.identity(op.outputs[0].type.rank)] * len(op.operands), lambda op: op.body),
    f"{INS_OUTS}&attrs &arguments &body",
    f" &payload{INS_OUTS}&attrs",
    regions=1,
    upgrade=_upgrade_map,
)


_IN_OUT = " ins(%input : &type(input)) outs(%output : &type(output))" + RESULTS


def _softmax_obstacle(op: Op) -> str | None:
    source, output = op.input.type, op.output.type
    if not all(isinstance(type, TensorType) and isinstance(type.element, FloatType) for type in (source, output)):
        return "it must take tensors of floats"
    fits = source.element is output.element and source.admits(output.shape) and 0 <= op.dimension < source.rank
    return None if fits and [value.type for value in op.results] == [output] else "its types disagree"


define(
    "linalg.softmax",
    f"&attrs dimension($dimension:int){_IN_OUT}",
    formerly="iree_linalg_ext.softmax",
    pure=True,
    display_only=_softmax_obstacle,
)
sizes.SIZE_RULES["linalg.softmax"] = sizes.same_as("output")
for _name in ("filter", "input", "output"):
    shown(f"linalg.winograd_{_name}_transform", f"&attrs fmr({enum('fmr', 'F_2_3 F_4_3 F_2_5')}){_IN_OUT}")
    removed(f"linalg.winograd_{_name}_transform", f"&attrs m($m:int) r($r:int){_IN_OUT}")


def new_body(inputs: Sequence[Type], outputs: Sequence[Type]) -> Block:
    """An empty body whose arguments have MLIR's customary names."""
    block = Block(map(element_of, (*inputs, *outputs)))
    name_arguments(block, len(inputs))
    return block


def name_arguments(body: Block, input_count: int) -> None:
    for i, argument in enumerate(body.arguments):
        name, number = ("in", i) if i < input_count else ("out", i - input_count)
        argument.name = f"{name}_{number}" if number else name


def generic(
    build: Builder,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    maps: Sequence[AffineMap],
    compute: Callable[[Builder, list[Value]], Sequence[Value]],
) -> Op:
    """A `linalg.generic` whose body `compute` builds from its arguments. Loops that an output omits are reductions."""
    block = new_body([value.type for value in inputs], [value.type for value in outputs])
    inner = build.inside(block)
    inner.op("linalg.yield", [compute(inner, list(block.arguments))], [])
    return generic_with(build, inputs, outputs, maps, block)


def generic_with(
    build: Builder, inputs: Sequence[Value], outputs: Sequence[Value], maps: Sequence[AffineMap], body: Block
) -> Op:
    """A `linalg.generic` around a finished body."""
    kinds = _iterator_types(maps[0].dim_count, *maps[len(inputs) :])
    types = [value.type for value in outputs if isinstance(value.type, TensorType)]
    return build.op("linalg.generic", [inputs, outputs], types, [body], indexing_maps=tuple(maps), iterator_types=kinds)


@lru_cache(maxsize=1024)
def _iterator_types(count: int, *written: AffineMap) -> tuple[str, ...]:
    return tuple("reduction" if d in structured.omitted_loops(count, *written) else "parallel" for d in range(count))


def generate(build: Builder, output: Value, compute: Callable[[Builder, list[Value], Value], Value]) -> Value:
    """A `linalg.generic` without inputs. `compute` takes the position and the output's element."""
    rank = output.type.rank

    def body(inner: Builder, arguments: list[Value]) -> list[Value]:
        return [compute(inner, [loop_index(inner, loop) for loop in range(rank)], arguments[0])]

    return generic(build, [], [output], [AffineMap.identity(rank)], body).result


def fill(build: Builder, value: Value, shape: Sequence[Size]) -> Value:
    return build.value("linalg.fill", [value], [tensor.empty(build, shape, value.type)])


def loop_index(build: Builder, loop: int) -> Value:
    return build.value("linalg.index", type=index, dim=loop)


def transposed(build: Builder, source: Value, order: Sequence[int], output: Value | None = None) -> Value:
    """As NumPy's `transpose`. Into `output`, it also converts the elements."""
    shape, rank = sizes.sizes_of(build, source), len(order)
    output = output or tensor.empty(build, [shape[dim] for dim in order], source.type.element)
    maps = [AffineMap.projection(rank, order).inverse(), AffineMap.identity(rank)]
    return generic(build, [source], [output], maps, lambda inner, x: [arith.convert(inner, x[0], x[1].type)]).result
