"""Turns a row of the op table into torch IR, inputs, and the results that PyTorch gives for them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

DTYPES = {
    "i1": np.bool_, "ui8": np.uint8, "si8": np.int8, "si16": np.int16, "si32": np.int32, "si64": np.int64,
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip
ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
CODES = {"ui8": 0, "si8": 1, "si16": 2, "si32": 3, "si64": 4, "f16": 5, "f32": 6, "f64": 7, "i1": 11, "bf16": 15}
# A narrow float may be one rounding away from PyTorch's, which sums in another order.
TOLERANCES = {"f16": 2**-10, "bf16": 2**-7, "f32": 1e-5, "f64": 1e-12}


class T:
    """A tensor argument: seeded random values, perhaps in a range, or the values given."""

    def __init__(self, *shape, of="f32", within=None, values=None):
        self.shape, self.of, self.within, self.values = shape, of, within, values

    def array(self, rng):
        if self.values is not None:
            return np.array(self.values).astype(DTYPES[self.of])
        if "f" in self.of:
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

    def __init__(self, name, *operands, **named):
        self.name, self.operands, self.named = name, operands, named

    def __repr__(self):
        return self.name


class Case(NamedTuple):
    text: str
    inputs: list
    expected: list

    def check(self, results):
        results = results if isinstance(results, tuple) else (results,)
        for result, expected in zip(map(np.asarray, results), self.expected, strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            if tolerance := TOLERANCES.get(ELEMENTS[expected.dtype]):
                wide = expected.astype(np.float64)
                floor = tolerance * min(np.abs(wide[np.isfinite(wide)]).max(initial=0), 1)
                np.testing.assert_allclose(result.astype(np.float64), wide, rtol=tolerance, atol=floor)
            else:
                np.testing.assert_array_equal(result, expected)


def _to_torch(array):
    import torch

    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16).copy()).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def _to_numpy(value):
    import torch

    if isinstance(value, torch.Tensor):
        return (
            value.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if value.dtype == torch.bfloat16 else value.numpy()
        )
    return np.array(value)


class _Writer:
    def __init__(self, dynamic, seed):
        self.dynamic, self.rng = dynamic, np.random.default_rng(seed)
        self.arguments, self.inputs, self.lines = [], [], []

    def type_of(self, value):
        if isinstance(value, np.ndarray):
            sizes = ",".join("?" if self.dynamic and size != 1 else str(size) for size in value.shape)
            return f"!torch.vtensor<[{sizes}],{ELEMENTS[value.dtype]}>"
        return f"!torch.{type(value).__name__}"

    def define(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def operand(self, spec):
        """Its name and type in the IR, and its value for PyTorch."""
        if isinstance(spec, T) or (isinstance(spec, S) and self.dynamic):
            value = spec.array(self.rng) if isinstance(spec, T) else spec.value
            name, type = f"%arg{len(self.inputs)}", self.type_of(value)
            self.arguments.append(f"{name}: {type}")
            self.inputs.append(value)
            return name, type, _to_torch(value) if isinstance(spec, T) else value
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
            return *self.operand(CODES[value])[:2], _to_torch(np.zeros(1, DTYPES[value])).dtype
        if isinstance(value, float):
            spelled = f"0x{np.float64(value).view(np.uint64):016X}"
        else:
            spelled = f'"{value}"' if isinstance(value, str) else str(value).lower()
        return self.define(f"torch.constant.{value.__class__.__name__} {spelled}"), self.type_of(value), value


def case_of(row, dynamic=False, seed=0):
    """In the dynamic form every size but 1 is `?`. It needs PyTorch."""
    import torch

    namespace, name = row.name.split(".", 1) if row.name.startswith(("prim.", "prims.")) else ("aten", row.name)
    base, _, overload = name.partition(".")
    function = getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")
    writer, operands, positional, named = _Writer(dynamic, seed), [], [], {}
    for position, parameter in enumerate(function._schema.arguments):
        given = position < len(row.operands)
        spec = row.operands[position] if given else row.named.get(parameter.name, parameter.default_value)
        *operand, value = writer.operand(spec)
        operands.append(operand)
        if parameter.kwarg_only:
            named[parameter.name] = value
        else:
            positional.append(value)
    results = function(*positional, **named)

    listed = list(results) if isinstance(results, tuple | list) else [results]
    expected = list(map(_to_numpy, listed))
    pairs = zip(listed, expected, strict=True)
    types = ", ".join(writer.type_of(array if torch.is_tensor(value) else value) for value, array in pairs)
    names, operand_types = (", ".join(column) for column in zip(*operands, strict=True))
    returned = ", ".join(f"%r{i}" for i in range(len(listed)))
    op = f"torch.{namespace}.{name} {names} : {operand_types}"
    if isinstance(results, list):
        type = f"!torch.list<{'vtensor' if 'vtensor' in types else 'int'}>"
        writer.lines.append(
            f"{returned} = torch.prim.ListUnpack {writer.define(f'{op} -> {type}')} : {type} -> {types}"
        )
    else:
        writer.lines.append(f"{returned} = {op} -> {types}")
    body = "\n  ".join([*writer.lines, f"return {returned} : {types}"])
    return Case(
        f"func.func @main({', '.join(writer.arguments)}) -> ({types}) {{\n  {body}\n}}\n", writer.inputs, expected
    )
