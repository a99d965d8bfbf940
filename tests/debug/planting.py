"""Plants faults in the shared models."""

import numpy as np

import irnb
from irnb.ir import Dense, FloatType, make_constant
from irnb.ir.types import element_of
from irnb.trace import ModuleSnapshot, Step, Trace
from tests.conftest import SHARED

SCALINGS = ("arith.mulf", "arith.divf")


def model(name, form="torch", io="io.npz"):
    """A module and its inputs."""
    folder = SHARED / name
    stored = np.load(folder / io)
    inputs = [stored[f"in{number}"] for number in range(sum(key.startswith("in") for key in stored))]
    return irnb.load(folder / f"{form}.mlir"), inputs


def scalings(root):
    """The constants by which something is multiplied or divided. A wrong epsilon or start value need not show."""
    constants = (op for op in root.walk() if op.name == "arith.constant" and op.result.constant)
    return [
        op
        for op in constants
        if isinstance(op.type, FloatType) and any(user.name in SCALINGS for user in op.result.uses)
    ]


def float_constants(root):
    return [op for op in root.walk() if op.name == "arith.constant" and isinstance(element_of(op.type), FloatType)]


def scale(constant, factor):
    value = constant.attributes["value"]
    if hasattr(value, "array"):
        constant.attributes["value"] = Dense((value.array * factor).astype(value.array.dtype), value.type)
    else:
        constant.attributes["value"] = make_constant(value.value * factor, constant.type)


def trace_of(*texts):
    """A trace with these states, whose passes are named p1, p2 and so on."""
    states = [ModuleSnapshot.of(irnb.parse(text)) for text in texts]
    return Trace([Step.input(states[0]), *(Step(f"p{n}", states[n], states[n - 1]) for n in range(1, len(states)))])


def elementwise(body, type="tensor<64xf32>"):
    """A function of %x whose body, on line 3, computes %r from %a."""
    element = type[:-1].split("x")[-1]
    return f"""func.func @main(%x: {type}) -> {type} {{
  %y = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}} ins(%x : {type}) outs(%x : {type}) {{ ^bb0(%a: {element}, %o: {element}):
    {body.replace("$", element)}
    linalg.yield %r : {element} }} -> {type}
  return %y : {type}
}}"""


def times(factor, type="tensor<64xf32>"):
    return elementwise(f"%c = arith.constant {factor} : $ %r = arith.mulf %a, %c : $", type)
