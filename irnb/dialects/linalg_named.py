"""The ops of the linalg dialect whose maps and body follow from their name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from irnb.dialects import arith, structured
from irnb.dialects.linalg import INS_OUTS, RESULTS, declare, new_body, other_dims, tensor_outputs
from irnb.dialects.spellings import Upgrade, become, keyword_of, replaced, shown
from irnb.dialects.structured import Structure
from irnb.ir import (
    AffineExpr,
    AffineMap,
    Block,
    Builder,
    FloatType,
    IntegerType,
    Op,
    OpaqueAttribute,
    Type,
    Value,
    plural,
    require,
)
from irnb.ir.ops import SEGMENTS
from irnb.ir.types import ComplexType, element_of, i1, i8, index, shape_of

_OPERANDS = " ins(%inputs* : &type(inputs)) outs(%outputs* : &type(outputs))"
_PLAIN = f"&attrs{_OPERANDS}{RESULTS}"
_MAPS = "{{ indexing_maps = $indexing_maps}}"
_MAPPED = _MAPS + _PLAIN
_LOOSE = f"{_MAPS}&attrs{_OPERANDS}&attrs{_MAPS}{RESULTS}{_MAPS}"  # some versions read or printed these elsewhere

# What each scalar function is on floats, on integers and on booleans.
_FUNCTIONS = {
    "add": "arith.addf arith.addi arith.ori",
    "sub": "arith.subf arith.subi",
    "mul": "arith.mulf arith.muli arith.andi",
    "div": "arith.divf arith.divsi",
    "div_unsigned": "- arith.divui",
    **{
        f"{extreme}_{sign}": f"arith.{extreme}imumf" + f" arith.{extreme}{sign[0]}i" * 2
        for extreme in ("max", "min")
        for sign in ("signed", "unsigned")
    },
    "powf": "math.powf",
    "abs": "math.absf",
    "negf": "arith.negf",
    "square": "arith.mulf",
    "reciprocal": "arith.divf",
    "select": "arith.select arith.select arith.select",
    **{name: f"math.{name}" for name in "acos acosh asin asinh atan atanh ceil cos erf exp floor".split()},  # noqa: SIM905
    **{name: f"math.{name}" for name in "log log10 log1p log2 round rsqrt sin sqrt tan tanh".split()},  # noqa: SIM905
}


def _scalar_op(function: str, type: Type) -> str | None:
    if isinstance(type, ComplexType) and function != "select":
        return f"complex.{function}" if function in ("add", "sub", "mul", "div") else None
    names = _FUNCTIONS.get(function, "").split()
    position = 0 if isinstance(type, FloatType) else 2 if type is i1 else 1
    return names[position] if position < len(names) and names[position] != "-" else None


def _apply(build: Builder, function: str, *operands: Value) -> Value:
    type = operands[-1].type
    if function in ("square", "reciprocal"):
        operands = (operands[0] if function == "square" else build.constant(1, type), *operands)
    return build.value(_scalar_op(function, type) or "", *operands)


def _elements(op: Op) -> list[Type]:
    return [element_of(value.type) for value in op.operands]


def _is_unsigned(op: Op) -> bool:
    return "unsigned" in op.name or keyword_of(op.attributes.get("cast")) == "cast_unsigned"


def _obstacle(op: Op) -> str | None:
    other = next((type for type in _elements(op) if not isinstance(type, FloatType | IntegerType | ComplexType)), None)
    return f"it computes on {other}" if other else structured.obstacle(op)


def _drop_body(op: Op, build: Builder) -> None:
    for region in op.regions:  # the generic form spells the body out
        for inner in region.blocks[0].ops[::-1]:
            inner.erase()
    op.regions = ()
    op.attributes.pop("linalg.memoized_indexing_maps", None)
    op.attributes.setdefault(SEGMENTS, (len(op.operands) - 1, 1))


def _cast(build: Builder, value: Value, element: Type, is_unsigned: bool) -> Value:
    """Unlike `arith.convert`, a signed cast reads true as -1."""
    if value.type is i1 and element is not i1 and not is_unsigned:
        wide = element if isinstance(element, IntegerType) and element is not index else i8
        value = build.value("arith.extsi", value, type=wide)
    return arith.convert(build, value, element, is_unsigned)


@lru_cache(maxsize=1024)
def _product_body(combiner: str | None, factors: int, is_unsigned: bool, *elements: Type) -> Block:
    """Converts the first `factors` inputs to the output's type, multiplies them, and combines them with the output.

    Two inputs more than two factors are their zero points.
    """
    block = new_body(elements[:-1], elements[-1:])
    build, (*inputs, output) = Builder(block), block.arguments
    values = [_cast(build, value, output.type, is_unsigned) for value in inputs[: 4 if factors == 2 else 1]]
    if len(values) == 4:
        values = [_apply(build, "sub", *values[i::2]) for i in range(2)]
    value = _apply(build, "mul", *values) if factors == 2 else values[0]
    if combiner in ("max", "min"):
        combiner += "_unsigned" if is_unsigned else "_signed"
    build.op("linalg.yield", [_apply(build, combiner, output, value) if combiner else value], [])
    return block


def _named(
    name: str, maps: Any, *formats: str, combiner: str | None = None, factors: int = 1, loops: Sequence[str] = ()
) -> None:
    structure = Structure(maps, lambda op: _product_body(combiner, factors, _is_unsigned(op), *_elements(op)), loops)
    declare(f"linalg.{name}", structure, *formats, upgrade=_drop_body, display_only=_obstacle)


def _maps_of(equation: str, loops: Sequence[str] = ()) -> tuple[Callable[..., list[AffineMap]], Sequence[str]]:
    """An equation's maps, as a function of the strides and dilations, and the names of its loops."""
    output, *inputs = [text.replace(",", " ").split() for text in re.findall(r"\[(.*?)\]", equation)]
    loops = loops or list(
        dict.fromkeys(loop for terms in (output, *inputs) for term in terms for loop in term.split("+"))
    )
    windows = [term for term in inputs[0] if "+" in term]

    @lru_cache(maxsize=64)
    def maps(strides: Any = None, dilations: Any = None) -> list[AffineMap]:
        def subscript(term: str) -> AffineExpr:
            dims = [AffineExpr.dim(loops.index(loop)) for loop in term.split("+")]
            if len(dims) == 1:
                return dims[0]
            stride, dilation = (int(steps.array[windows.index(term)]) if steps else 1 for steps in (strides, dilations))
            return dims[0] * stride + dims[1] * dilation

        return [AffineMap.of(len(loops), map(subscript, terms)) for terms in (*inputs, output)]

    return maps, loops


def named(name: str, equation: str, quantized: str = "", loops: str = "") -> None:
    """Declares an op from its index equation. Each sum in a subscript takes the next of the strides and dilations.

    `quantized` names a twin that also takes two zero points. `loops` gives their order, if it is not the equation's.
    """
    maps_for, names = _maps_of(equation, loops.split())

    def maps(op: Op) -> Sequence[AffineMap]:
        attributes = op.attributes
        return attributes.get("indexing_maps") or maps_for(attributes.get("strides"), attributes.get("dilations"))

    combiner = re.findall(r"(\S+)=", equation)[0].replace("+", "add")
    _named(name, maps, _MAPPED, _LOOSE, combiner=combiner, factors=1 + equation.count("*"), loops=names)
    if quantized:
        named(name + quantized if quantized[0] == "_" else quantized, f"{equation} from Y[], Z[]")


named("dot", "C[] += A[k] * B[k]")
named("matvec", "C[m] += A[m, k] * B[k]")
named("vecmat", "C[n] += A[k] * B[k, n]")
named("matmul", "C[m, n] += A[m, k] * B[k, n]", "quantized_matmul")
named("batch_matvec", "C[b, m] += A[b, m, k] * B[b, k]")
named("batch_vecmat", "C[b, n] += A[b, k] * B[b, k, n]")
named("batch_matmul", "C[b, m, n] += A[b, m, k] * B[b, k, n]", "quantized_batch_matmul")
named("batch_reduce_matmul", "C[m, n] += A[b, m, k] * B[b, k, n]", loops="b m n k")
named("mmt4d", "C[m, n, m0, n0] += A[m, k, m0, k0] * B[n, k, n0, k0]")
named("batch_mmt4d", "C[b, m, n, m0, n0] += A[b, m, k, m0, k0] * B[b, n, k, n0, k0]")
_named("contract", lambda op: op.indexing_maps, _MAPPED, _LOOSE, combiner="add", factors=2)

named("conv_1d", "O[ow] += I[ow+kw] * K[kw]")
named("conv_2d", "O[oh, ow] += I[oh+kh, ow+kw] * K[kh, kw]")
named("conv_3d", "O[od, oh, ow] += I[od+kd, oh+kh, ow+kw] * K[kd, kh, kw]")
named("conv_1d_ncw_fcw", "O[n, f, ow] += I[n, c, ow+kw] * K[f, c, kw]")
named("conv_1d_nwc_wcf", "O[n, ow, f] += I[n, ow+kw, c] * K[kw, c, f]")
named("conv_2d_nchw_fchw", "O[n, f, oh, ow] += I[n, c, oh+kh, ow+kw] * K[f, c, kh, kw]", "_q")
named("conv_2d_nhwc_hwcf", "O[n, oh, ow, f] += I[n, oh+kh, ow+kw, c] * K[kh, kw, c, f]", "_q")
named("conv_2d_nhwc_fhwc", "O[n, oh, ow, f] += I[n, oh+kh, ow+kw, c] * K[f, kh, kw, c]", "_q")
named("conv_2d_ngchw_fgchw", "O[n, g, f, oh, ow] += I[n, g, c, oh+kh, ow+kw] * K[f, g, c, kh, kw]")
named("conv_2d_ngchw_gfchw", "O[n, g, f, oh, ow] += I[n, g, c, oh+kh, ow+kw] * K[g, f, c, kh, kw]", "_q")
named("conv_2d_nhwgc_gfhwc", "O[n, oh, ow, g, f] += I[n, oh+kh, ow+kw, g, c] * K[g, f, kh, kw, c]", "_q")
named("conv_3d_ncdhw_fcdhw", "O[n, f, od, oh, ow] += I[n, c, od+kd, oh+kh, ow+kw] * K[f, c, kd, kh, kw]")
named("conv_3d_ndhwc_dhwcf", "O[n, od, oh, ow, f] += I[n, od+kd, oh+kh, ow+kw, c] * K[kd, kh, kw, c, f]", "_q")
named("depthwise_conv_1d_ncw_cw", "O[n, c, ow] += I[n, c, ow+kw] * K[c, kw]")
named("depthwise_conv_1d_nwc_wc", "O[n, ow, c] += I[n, ow+kw, c] * K[kw, c]")
named("depthwise_conv_1d_nwc_wcm", "O[n, ow, c, m] += I[n, ow+kw, c] * K[kw, c, m]")
named("depthwise_conv_2d_nchw_chw", "O[n, c, oh, ow] += I[n, c, oh+kh, ow+kw] * K[c, kh, kw]")
named("depthwise_conv_2d_nhwc_hwc", "O[n, oh, ow, c] += I[n, oh+kh, ow+kw, c] * K[kh, kw, c]", "_q")
named("depthwise_conv_2d_nhwc_hwcm", "O[n, oh, ow, c, m] += I[n, oh+kh, ow+kw, c] * K[kh, kw, c, m]", "_q")
named("depthwise_conv_3d_ncdhw_cdhw", "O[n, c, od, oh, ow] += I[n, c, od+kd, oh+kh, ow+kw] * K[c, kd, kh, kw]")
named("depthwise_conv_3d_ndhwc_dhwc", "O[n, od, oh, ow, c] += I[n, od+kd, oh+kh, ow+kw, c] * K[kd, kh, kw, c]")
named("depthwise_conv_3d_ndhwc_dhwcm", "O[n, od, oh, ow, c, m] += I[n, od+kd, oh+kh, ow+kw, c] * K[kd, kh, kw, c, m]")

_POOLINGS = {
    "ncw": "max sum",
    "nchw": "max sum",
    "nwc": "max max_unsigned min min_unsigned sum",
    "nhwc": "max max_unsigned min min_unsigned sum",
    "ndhwc": "max min sum",
}
for _layout, _kinds in _POOLINGS.items():
    _output, _input = (", ".join(d if d in "nc" else form.format(d) for d in _layout) for form in ("o{0}", "o{0}+k{0}"))
    _window = ", ".join(f"k{d}" for d in _layout if d not in "nc")
    for _kind in _kinds.split():
        named(
            f"pooling_{_layout}_{_kind}", f"O[{_output}] {_kind[:3].replace('sum', '+')}= I[{_input}] over K[{_window}]"
        )


def _old(name: str, upgrade: Upgrade) -> None:
    def both(op: Op, build: Builder) -> None:
        _drop_body(op, build)
        upgrade(op, build)

    replaced(f"linalg.{name}", _PLAIN, _LOOSE, by=both, infer=tensor_outputs)


def _now(name: str, **attributes: Any) -> Upgrade:
    return lambda op, build: become(op, f"linalg.{name}", **attributes)


_old("matmul_unsigned", _now("matmul", cast=OpaqueAttribute("#linalg.type_fn<cast_unsigned>")))
for _batch, _name in (("", "matmul"), ("b, ", "batch_matmul")):
    for _side, _a, _b in (("a", "k, m", "k, n"), ("b", "m, k", "n, k")):
        _maps = _maps_of(f"C[{_batch}m, n] += A[{_batch}{_a}] * B[{_batch}{_b}]")[0]()
        _old(f"{_name}_transpose_{_side}", _now(_name, indexing_maps=tuple(_maps)))


def _reading(dims: Callable[[Op, int], Sequence[int]]) -> Callable[[Op], list[AffineMap]]:
    """The maps of an op that loops over its output, given the loops that index its input."""

    def maps(op: Op) -> list[AffineMap]:
        rank = len(shape_of(op.outputs[0].type))
        return [AffineMap.projection(rank, dims(op, rank)), AffineMap.identity(rank)]

    return maps


def _listing(name: str) -> tuple[str, str]:
    spelling = f"{INS_OUTS} {name} = ${name}:ints&attrs"
    return spelling, f"&attrs{spelling}"


def _transposed_loops(op: Op, rank: int) -> list[int]:
    require(op, sorted(op.permutation) == list(range(rank)), f"its permutation must be one of {plural(rank, 'dim')}")
    return [op.permutation.index(dim) for dim in range(rank)]


_CALL_LIKE = f"(%inputs, %outputs)&attrs : &type(inputs), &type(outputs){RESULTS}"
_named("fill", _reading(lambda op, rank: ()), _PLAIN, _LOOSE, _CALL_LIKE)
_named("copy", _reading(lambda op, rank: range(rank)), _PLAIN, _LOOSE, _CALL_LIKE)
_named("broadcast", _reading(other_dims), *_listing("dimensions"))
_named("transpose", _reading(_transposed_loops), *_listing("permutation"))
shown("linalg.fill_rng_2d", _PLAIN, infer=tensor_outputs, upgrade=_drop_body)
shown("linalg.scaled_contract", _MAPPED, infer=tensor_outputs, upgrade=_drop_body)


@lru_cache(maxsize=1024)
def _elementwise_body(function: str, *elements: Type) -> Block:
    block = new_body(elements[:-1], elements[-1:])
    build = Builder(block)
    build.op("linalg.yield", [_apply(build, function, *block.arguments[:-1])], [])
    return block


def _elementwise_maps(op: Op) -> Sequence[AffineMap]:
    """An operand of rank 0 goes with every element."""
    rank = len(shape_of(op.outputs[0].type))
    loops = (range(rank if shape_of(value.type) else 0) for value in op.operands)
    return op.attributes.get("indexing_maps") or [AffineMap.projection(rank, dims) for dims in loops]


def _verify_elementwise(op: Op) -> None:
    require(op, op.kind in _FUNCTIONS, f"'{op.kind}' is not a kind of elementwise function")
    arity = 3 if op.kind == "select" else 2 if list(_FUNCTIONS).index(op.kind) <= list(_FUNCTIONS).index("powf") else 1
    require(op, len(op.inputs) == arity, f"{op.kind} takes {plural(arity, 'input')}, not {len(op.inputs)}")
    structured.verify(op)


def _elementwise_obstacle(op: Op) -> str | None:
    *others, type = _elements(op)
    if others != [i1 if op.kind == "select" else type] + [type] * (len(others) - 1):
        return "its operands differ in element type"
    return _obstacle(op) or (None if _scalar_op(op.kind, type) else f"it takes the {op.kind} of {type}")


def _upgrade_elementwise(op: Op, build: Builder) -> None:
    _drop_body(op, build)
    op.attributes["kind"] = keyword_of(op.kind)


def _upgrade_elemwise(op: Op, build: Builder) -> None:
    """These converted their inputs, which today's op does not, so one that needs that stays."""
    _drop_body(op, build)
    if len(set(_elements(op))) == 1:
        op.attributes.pop("cast", None)
        if any(len(shape_of(value.type)) != len(shape_of(op.outputs[0].type)) for value in op.inputs):
            op.attributes["indexing_maps"] = tuple(_elementwise_maps(op))
        kind = keyword_of(op.attributes.pop("fun", "exp" if op.name.endswith("unary") else "add"))
        become(op, "linalg.elementwise", kind=kind)


declare(
    "linalg.elementwise",
    Structure(_elementwise_maps, lambda op: _elementwise_body(op.kind, *_elements(op))),
    f" <$kind:keyword>{_MAPPED}",
    f" <$kind:keyword>{_LOOSE}",
    f" kind = $kind{_LOOSE}",
    upgrade=_upgrade_elementwise,
    verify=_verify_elementwise,
    display_only=_elementwise_obstacle,
)
for _name in ("elemwise_unary", "elemwise_binary"):
    replaced(f"linalg.{_name}", _PLAIN, _LOOSE, by=_upgrade_elemwise, infer=tensor_outputs)
for _name in _FUNCTIONS.keys() - {"max_unsigned", "min_unsigned"}:
    _old(_name.removesuffix("_signed"), _now("elementwise", kind=_name))
