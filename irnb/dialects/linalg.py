"""The linalg dialect, and helpers that build its ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from irnb.dialects import arith, sizes, structured, tensor
from irnb.dialects.directives import TERMINATOR, Size
from irnb.dialects.structured import STRUCTURES, Structure
from irnb.ir import AffineExpr, AffineMap, Block, Builder, FloatType, Op, TensorType, Type, Value, define, require
from irnb.ir.ops import SEGMENTS
from irnb.ir.types import element_of, i1, index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

INS_OUTS = "{{ ins(%inputs* : &type(inputs))}}{{ outs(%outputs* : &type(outputs))}}"
_RESULTS = "{{ -> &results}}"


def tensor_outputs(op: Op) -> list[Type]:
    return [value.type for value in op.outputs if isinstance(value.type, TensorType)]


def _structured(name: str, structure: Structure, *formats: str, verify: Any = structured.verify, **traits: Any) -> None:
    STRUCTURES[name] = structure
    sizes.SIZE_RULES[name] = sizes.same_as("outputs")
    define(name, *formats, operands="%inputs* %outputs*", pure=True, infer=tensor_outputs, verify=verify, **traits)


def _upgrade_generic(op: Op, build: Builder) -> None:
    """The generic form spells an iterator type `#linalg.iterator_type<parallel>`."""
    kinds = op.iterator_types
    op.attributes["iterator_types"] = tuple(k if isinstance(k, str) else k.text.partition("<")[2][:-1] for k in kinds)


def _verify_generic(op: Op) -> None:
    require(op, op.regions[0].blocks and op.indexing_maps, "it needs indexing_maps and a body")
    loops = op.indexing_maps[0].dim_count
    require(op, len(op.iterator_types) == loops, f"it has {len(op.iterator_types)} iterator types for {loops} loops")
    structured.verify(op)


_structured(
    "linalg.generic",
    Structure(lambda op: op.indexing_maps, lambda op: op.body),
    f"&attrs{INS_OUTS} &region{_RESULTS}",
    f"&attrs{INS_OUTS} attrs = &attrs &region{_RESULTS}",
    regions=1,
    upgrade=_upgrade_generic,
    verify=_verify_generic,
)
define("linalg.yield", TERMINATOR, results=0, terminator=True)


def _verify_index(op: Op) -> None:
    owner = next((outer for outer in op.ancestors() if structured.is_structured(outer) or outer.is_opaque), None)
    require(op, owner, "it belongs in the body of a linalg op")
    if owner and not owner.is_opaque:
        require(op, 0 <= op.dim < structured.loop_count(owner), f"{owner.name} has no loop {op.dim}")


define("linalg.index", " $dim:int&attrs : &type(results)", results=1, pure=True, verify=_verify_index)


@lru_cache(maxsize=1024)
def _implicit_body(combiner: str, factors: int, is_unsigned: bool, *elements: Type) -> Block:
    """Converts the first `factors` inputs to the output's type, multiplies them, and combines them with the output."""
    block = new_body(elements[:-1], elements[-1:])
    build, output = Builder(block), block.arguments[-1]
    sign = "u" if is_unsigned else "s"
    names = {"*": "muli", "+=": "addi", "max=": f"max{sign}i", "min=": f"min{sign}i"}
    if isinstance(output.type, FloatType):
        names = {"*": "mulf", "+=": "addf", "max=": "maximumf", "min=": "minimumf"}
    elif output.type is i1:
        names |= {"*": "andi", "+=": "ori"}
    value, *others = (arith.convert(build, value, output.type, is_unsigned) for value in block.arguments[:factors])
    for other in others:
        value = build.value(f"arith.{names['*']}", value, other)
    build.op("linalg.yield", [value if combiner == "=" else build.value(f"arith.{names[combiner]}", output, value)], [])
    return block


def _named(
    name: str, maps: Any, *formats: str, combiner: str = "=", factors: int = 1, loops: Sequence[str] = ()
) -> None:
    def body(op: Op) -> Block:
        is_unsigned = "unsigned" in getattr(op.attributes.get("cast"), "text", "")
        return _implicit_body(combiner, factors, is_unsigned, *(element_of(value.type) for value in op.operands))

    def upgrade(op: Op, build: Builder) -> None:
        for region in op.regions:  # the generic form spells the body out
            for inner in region.blocks[0].ops[::-1]:
                inner.erase()
        op.regions = ()
        op.attributes.pop("linalg.memoized_indexing_maps", None)
        op.attributes.setdefault(SEGMENTS, (len(op.operands) - 1, 1))

    _structured(f"linalg.{name}", Structure(maps, body, loops), *formats, upgrade=upgrade)


def named(name: str, equation: str) -> None:
    """Declares an op from its index equation. Each sum in a subscript takes the next of the strides and dilations."""
    output, *inputs = [text.replace(",", " ").split() for text in re.findall(r"\[(.*?)\]", equation)]
    loops = list(dict.fromkeys(loop for terms in (output, *inputs) for term in terms for loop in term.split("+")))
    windows = [term for term in inputs[0] if "+" in term]

    @lru_cache(maxsize=64)
    def maps_for(strides: Any, dilations: Any) -> list[AffineMap]:
        def subscript(term: str) -> AffineExpr:
            dims = [AffineExpr.dim(loops.index(loop)) for loop in term.split("+")]
            if len(dims) == 1:
                return dims[0]
            stride, dilation = (int(steps.array[windows.index(term)]) if steps else 1 for steps in (strides, dilations))
            return dims[0] * stride + dims[1] * dilation

        return [AffineMap.of(len(loops), map(subscript, terms)) for terms in (*inputs, output)]

    def maps(op: Op) -> Sequence[AffineMap]:
        attributes = op.attributes
        return attributes.get("indexing_maps") or maps_for(attributes.get("strides"), attributes.get("dilations"))

    spelling = f"{{{{ indexing_maps = $indexing_maps}}}}&attrs{INS_OUTS}{_RESULTS}"
    combiner = re.findall(r"\S*=", equation)[0]
    _named(name, maps, spelling, combiner=combiner, factors=1 + equation.count("*"), loops=loops)


named("dot", "C[] += A[k] * B[k]")
named("matvec", "C[m] += A[m, k] * B[k]")
named("vecmat", "C[n] += A[k] * B[k, n]")
named("matmul", "C[m, n] += A[m, k] * B[k, n]")
named("batch_matvec", "C[b, m] += A[b, m, k] * B[b, k]")
named("batch_matmul", "C[b, m, n] += A[b, m, k] * B[b, k, n]")
named("conv_1d_ncw_fcw", "O[n, f, ow] += I[n, c, ow+kw] * K[f, c, kw]")
named("conv_1d_nwc_wcf", "O[n, ow, f] += I[n, ow+kw, c] * K[kw, c, f]")
named("conv_2d", "O[oh, ow] += I[oh+kh, ow+kw] * K[kh, kw]")
named("conv_2d_nchw_fchw", "O[n, f, oh, ow] += I[n, c, oh+kh, ow+kw] * K[f, c, kh, kw]")
named("conv_2d_nhwc_hwcf", "O[n, oh, ow, f] += I[n, oh+kh, ow+kw, c] * K[kh, kw, c, f]")
named("conv_2d_nhwc_fhwc", "O[n, oh, ow, f] += I[n, oh+kh, ow+kw, c] * K[f, kh, kw, c]")
named("conv_2d_ngchw_gfchw", "O[n, g, f, oh, ow] += I[n, g, c, oh+kh, ow+kw] * K[g, f, c, kh, kw]")
named("conv_3d_ncdhw_fcdhw", "O[n, f, od, oh, ow] += I[n, c, od+kd, oh+kh, ow+kw] * K[f, c, kd, kh, kw]")
named("depthwise_conv_2d_nchw_chw", "O[n, c, oh, ow] += I[n, c, oh+kh, ow+kw] * K[c, kh, kw]")
named("depthwise_conv_2d_nhwc_hwc", "O[n, oh, ow, c] += I[n, oh+kh, ow+kw, c] * K[kh, kw, c]")
named("pooling_nchw_max", "O[n, c, oh, ow] max= I[n, c, oh+kh, ow+kw] over K[kh, kw]")
named("pooling_nchw_sum", "O[n, c, oh, ow] += I[n, c, oh+kh, ow+kw] over K[kh, kw]")
named("pooling_nhwc_max", "O[n, oh, ow, c] max= I[n, oh+kh, ow+kw, c] over K[kh, kw]")
named("pooling_nhwc_min", "O[n, oh, ow, c] min= I[n, oh+kh, ow+kw, c] over K[kh, kw]")
named("pooling_nhwc_sum", "O[n, oh, ow, c] += I[n, oh+kh, ow+kw, c] over K[kh, kw]")


def _reading(dims: Callable[[Op, int], Sequence[int]]) -> Callable[[Op], list[AffineMap]]:
    """The maps of an op that loops over its output, given the loops that index its input."""

    def maps(op: Op) -> list[AffineMap]:
        rank = op.outputs[0].type.rank
        return [AffineMap.projection(rank, dims(op, rank)), AffineMap.identity(rank)]

    return maps


def _others(op: Op, rank: int) -> list[int]:
    return [dim for dim in range(rank) if dim not in op.dimensions]


_named(
    "fill",
    _reading(lambda op, rank: ()),
    f"&attrs ins(%inputs* : &type(inputs)) outs(%outputs* : &type(outputs)){_RESULTS}",
    f"(%inputs, %outputs)&attrs : &type(inputs), &type(outputs){_RESULTS}",
)
_named("copy", _reading(lambda op, rank: range(rank)), f"&attrs{INS_OUTS}{_RESULTS}")
_named("broadcast", _reading(_others), f"{INS_OUTS} dimensions = $dimensions:ints&attrs")
_named(
    "transpose",
    _reading(lambda op, rank: [op.permutation.index(dim) for dim in range(rank)]),
    f"{INS_OUTS} permutation = $permutation:ints&attrs",
)


@directive("combiner")
class _Combiner(Element):
    """`(%in: f32, %init: f32) { ... }`."""

    def parse(self, parser: Parser, state: State) -> None:
        parser.region(state, parser.bracketed("()", parser.argument))

    def print(self, printer: Printer, op: Op) -> str:
        return f"({printer.arguments(op.body)}) {printer.region(op.regions[0], header=False)}"


def _spell_out_combiner(op: Op, build: Builder) -> None:
    """`linalg.reduce { arith.addf }` names its body's only op."""
    op.attributes.setdefault(SEGMENTS, (len(op.operands) // 2,) * 2)
    if name := op.attributes.pop("combiner", None):
        block = new_body([op.inputs[0].type.element], [op.outputs[0].type.element])
        op.regions[0].append(block)
        inner = build.inside(block)
        inner.op("linalg.yield", [inner.value(name, *block.arguments[::-1])], [])


def _reduce_maps(op: Op) -> list[AffineMap]:
    rank = op.inputs[0].type.rank
    return [AffineMap.identity(rank)] * len(op.inputs) + [AffineMap.projection(rank, _others(op, rank))] * len(
        op.outputs
    )


_structured(
    "linalg.reduce",
    Structure(_reduce_maps, lambda op: op.body),
    f"{INS_OUTS} dimensions = $dimensions:ints&attrs &combiner",
    f" {{ $combiner:keyword&attrs }} {INS_OUTS} dimensions = $dimensions:ints&attrs",
    regions=1,
    upgrade=_spell_out_combiner,
)


def new_body(inputs: Sequence[Type], outputs: Sequence[Type]) -> Block:
    """An empty body whose arguments have MLIR's customary names."""
    block = Block()
    for name, types in (("in", inputs), ("out", outputs)):
        for i, type in enumerate(types):
            block.add_argument(element_of(type), f"{name}_{i}" if i else name)
    return block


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
    written = maps[len(inputs) :]
    kinds = ["parallel" if all(d in map.dims for map in written) else "reduction" for d in range(maps[0].dim_count)]
    attributes: dict[str, Any] = {"indexing_maps": tuple(maps), "iterator_types": tuple(kinds)}
    return build.op("linalg.generic", [inputs, outputs], None, [block], **attributes)


def fill(build: Builder, value: Value, shape: Sequence[Size]) -> Value:
    return build.value("linalg.fill", [value], [tensor.empty(build, shape, value.type)])


def loop_index(build: Builder, loop: int) -> Value:
    return build.value("linalg.index", type=index, dim=loop)
