"""Turns a row of the op table into torch IR, inputs, and the results that PyTorch gives for them."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from irnb.aten.registry import full_name

FULL = bool(os.environ.get("IRNB_FULL_SWEEP"))  # every sample and row, rather than a seeded choice
DTYPES = {
    "i1": np.bool_, "ui8": np.uint8, "si8": np.int8, "si16": np.int16, "si32": np.int32, "si64": np.int64,
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64,
    "complex<f32>": np.complex64, "complex<f64>": np.complex128, "f8E4M3FN": ml_dtypes.float8_e4m3fn,
}  # fmt: skip
ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
CODES = {"ui8": 0, "si8": 1, "si16": 2, "si32": 3, "si64": 4, "f16": 5, "f32": 6, "f64": 7, "i1": 11, "bf16": 15}
CODES |= {"complex<f32>": 9, "complex<f64>": 10, "f8E4M3FN": 24}
# A narrow float may be one rounding away from PyTorch's, which sums in another order.
TOLERANCES = {"f16": 2**-10, "bf16": 2**-7, "f32": 1e-5, "f64": 1e-12}
# Results that are not compared: what PyTorch keeps for its own backward kernels differs between its code paths.
UNSPECIFIED = {
    "_embedding_bag": (1, 2, 3),
    "_embedding_bag_forward_only": (1, 2, 3),
    "embedding_bag.padding_idx": (1, 2, 3),
}
UNSPECIFIED |= {"embedding_bag": (1, 2, 3), "log_sigmoid_forward": (1,), "_batch_norm_no_update": (3,)}


class T:
    """A tensor argument: seeded random values, perhaps in a range, or the values given."""

    def __init__(self, *shape, of="f32", within=None, values=None, fixed=False):
        self.shape, self.of, self.within, self.values, self.fixed = shape, of, within, values, fixed

    def array(self, rng):
        if self.values is not None:
            return np.array(self.values).astype(DTYPES[self.of])
        if "complex" in self.of:
            values = rng.standard_normal(self.shape) + 1j * rng.standard_normal(self.shape)
        elif "f" in self.of:
            values = rng.uniform(*self.within, self.shape) if self.within else rng.standard_normal(self.shape)
        else:
            values = rng.integers(*(self.within or {"i1": (0, 2), "ui8": (0, 256)}.get(self.of, (-9, 10))), self.shape)
        return np.asarray(values).astype(DTYPES[self.of])


@dataclass
class S:
    """A scalar that is a constant in the static form of a case, and an argument in the dynamic one."""

    value: Any


class Row:
    """An op and its operands. Those left out take PyTorch's defaults. A dtype is given by name, as in "f16"."""

    oracle = None

    def __init__(self, name, /, *operands, **named):
        self.name, self.operands, self.named = name, operands, named

    def meaning(self, oracle):
        """For an op that PyTorch cannot run on the CPU: a function of all its operands, which must then be given."""
        self.oracle = oracle
        return self

    def __repr__(self):
        return self.name


@dataclass
class Code:
    """A layout or memory format, which the IR gives as a number."""

    value: Any
    number: int


class Case(NamedTuple):
    text: str
    inputs: list
    expected: list

    def check(self, results, scale=None):
        """Near zero, errors are relative to `scale`, which by default is the largest result, up to 1."""
        results = results if isinstance(results, tuple) else (results,)
        for result, expected in zip(map(np.asarray, results), self.expected, strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            if tolerance := TOLERANCES.get(ELEMENTS[expected.dtype]):
                floor = tolerance * (scale or min(magnitude(expected), 1))
                np.testing.assert_allclose(result.astype(np.float64), expected.astype(np.float64), tolerance, floor)
            else:
                np.testing.assert_array_equal(result, expected)


def magnitude(array):
    wide = np.asarray(array).astype(np.float64)
    return np.abs(wide[np.isfinite(wide)]).max(initial=0)


def _pairs(array):
    return np.stack([array.real, array.imag], -1)


def to_torch(array):
    import torch

    if array.dtype.type in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn):
        return torch.from_numpy(array.view(f"i{array.itemsize}").copy()).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array.copy())


def to_numpy(tensor):
    import torch

    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype in (torch.bfloat16, torch.float8_e4m3fn):
        bits = tensor.view(torch.int8 if tensor.itemsize == 1 else torch.int16)
        return bits.numpy().view(getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch.")))
    return tensor.numpy()


class _Writer:
    def __init__(self, dynamic, seed):
        self.dynamic, self.rng = dynamic, np.random.default_rng(seed)
        self.arguments, self.inputs, self.lines = [], [], []

    def type_of(self, value, fixed=False):
        if value is None:
            return "!torch.none"
        if isinstance(value, np.ndarray):
            sizes = ",".join("?" if self.dynamic and size != 1 and not fixed else str(size) for size in value.shape)
            return f"!torch.vtensor<[{sizes}],{ELEMENTS[value.dtype]}>"
        return f"!torch.{type(value).__name__}"

    def define(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def argument(self, value, fixed=False):
        """Complex numbers come and go as pairs of reals, as they do in models."""
        type = self.type_of(value, fixed)
        if np.iscomplexobj(value):
            return self.define(
                "torch.aten.view_as_complex {} : {} -> ".format(*self.argument(_pairs(value))) + type
            ), type
        self.arguments.append(f"%arg{len(self.inputs)}: {type}")
        self.inputs.append(value)
        return f"%arg{len(self.inputs) - 1}", type

    def result(self, name, value):
        """Its name and type as it is returned, and what is expected."""
        if not np.iscomplexobj(value):
            return name, self.type_of(value), np.asarray(value)
        type = self.type_of(_pairs(value))
        return self.define(f"torch.aten.view_as_real {name} : {self.type_of(value)} -> {type}"), type, _pairs(value)

    def operand(self, spec):
        """Its name and type in the IR, and its value for PyTorch."""
        if isinstance(spec, T):
            array = spec.array(self.rng)
            return *self.argument(array, spec.fixed), to_torch(array)
        if isinstance(spec, S) and self.dynamic:
            return *self.argument(spec.value), spec.value
        if isinstance(spec, Code):
            return *self.operand(spec.number)[:2], spec.value
        if isinstance(spec, list):
            names, types, values = zip(*map(self.operand, spec), strict=True) if spec else ((), (), ())
            has_tensors = any("vtensor" in type for type in types)
            element = "optional<vtensor>" if has_tensors else types[0].removeprefix("!torch.") if types else "int"
            type = f"!torch.list<{element}>"
            return (
                self.define(f"torch.prim.ListConstruct {', '.join(names)} : ({', '.join(types)}) -> {type}"),
                type,
                list(values),
            )
        value = spec.value if isinstance(spec, S) else spec
        if value is None:
            return self.define("torch.constant.none"), "!torch.none", None
        if isinstance(value, str) and value in CODES:
            return *self.operand(CODES[value])[:2], to_torch(np.zeros(1, DTYPES[value])).dtype
        if isinstance(value, float):
            spelled = f"0x{np.float64(value).view(np.uint64):016X}"
        else:
            spelled = f'"{value}"' if isinstance(value, str) else str(value).lower()
        return self.define(f"torch.constant.{value.__class__.__name__} {spelled}"), self.type_of(value), value


def overload_of(name):
    import torch

    _, namespace, base, overload = [*full_name(name).split("."), "default"][:4]
    if namespace == "quantized_decomposed":
        import torch.ao.quantization.fx._decomposed
    return getattr(getattr(getattr(torch.ops, namespace), base), overload)


def _called(row, writer):
    """The operands' names and types, and PyTorch's results."""
    if row.oracle:
        operands = list(map(writer.operand, row.operands))
        return [operand[:2] for operand in operands], row.oracle(*(operand[2] for operand in operands))
    function, operands, positional, named = overload_of(row.name), [], [], {}
    for position, parameter in enumerate(function._schema.arguments):
        given = position < len(row.operands)
        spec = row.operands[position] if given else row.named.get(parameter.name, parameter.default_value)
        *operand, value = writer.operand(spec)
        operands.append(operand)
        if parameter.kwarg_only:
            named[parameter.name] = value
        else:
            positional.append(value)
    return operands, function(*positional, **named)


def case_of(row, dynamic=False, seed=0, ignored=()):
    """In the dynamic form every size but 1 is `?`, unless its tensor is `fixed`. It needs PyTorch."""
    import torch

    name, writer = full_name(row.name), _Writer(dynamic, seed)
    operands, results = _called(row, writer)
    listed = list(results) if isinstance(results, tuple | list) else [results]
    values = [to_numpy(value) if torch.is_tensor(value) else value for value in listed]
    types = ", ".join(map(writer.type_of, values))
    names, operand_types = (", ".join(column) for column in zip(*operands, strict=True))
    defined = ", ".join(f"%r{i}" for i in range(len(listed)))
    is_registered = name.split(".")[1] in ("aten", "prim", "prims")
    op = (
        f"{name} {names} : {operand_types}"
        if is_registered
        else f'torch.operator "{name}"({names}) : ({operand_types})'
    )
    if isinstance(results, list):
        type = f"!torch.list<{'vtensor' if 'vtensor' in types else 'int'}>"
        writer.lines.append(f"{defined} = torch.prim.ListUnpack {writer.define(f'{op} -> {type}')} : {type} -> {types}")
    else:
        writer.lines.append(f"{defined} = {op} -> {types}")
    kept = [i for i, value in enumerate(values) if value is not None and i not in UNSPECIFIED.get(row.name, ignored)]
    returned, types, expected = zip(*(writer.result(f"%r{i}", values[i]) for i in kept), strict=True)
    body = "\n  ".join([*writer.lines, f"return {', '.join(returned)} : {', '.join(types)}"])
    text = f"func.func @main({', '.join(writer.arguments)}) -> ({', '.join(types)}) {{\n  {body}\n}}\n"
    return Case(text, writer.inputs, list(expected))
