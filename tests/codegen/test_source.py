import ast

import numpy as np
import pytest

import irnb
from irnb.codegen import kernel_sources
from irnb.dialects.elementwise import is_elementwise
from irnb.ir import Op
from irnb.ir.definitions import DEFINITIONS
from irnb.passes import lowered
from tests.ir_text import filecheck
from tests.passes.checking import generic

V = "tensor<?xf32>"


def sources(name, body):
    text = f"func.func @{name}(%x: {V}) -> {V} {{\n{generic('%y', [f'%x: {V}'], f'%x: {V}', 'i->i', body)}\nreturn %y : {V}\n}}"
    return kernel_sources(lowered(irnb.parse(text)))


def test_source_reads_as_a_formula():
    body = "%one = arith.constant 1.0 : f32 %e = math.exp %a : f32 %s = arith.addf %e, %one : f32 %r = arith.divf %a, %s : f32"
    checks = """
    // CHECK: def main_dispatch_0_elementwise_D_f32(
    // CHECK: for task in range(first, last):
    // CHECK: v0 = stream(x0,
    // CHECK-NEXT: store(out0, {{.*}}, v0 / (exp(v0) + f32(1.0)), mask0)
    """
    filecheck(sources("main", body)["main_dispatch_0_elementwise_D_f32"], checks)


def test_no_text_of_the_users_becomes_code():
    body = '%ok = arith.cmpf olt, %a, %a : f32\ncf.assert %ok, "\\22); import os #"\n%r = arith.negf %a : f32'
    (source,) = sources('"f(): pass\\0Aimport os\\0Adef g"', body).values()
    assert [type(node) for node in ast.parse(source).body] == [ast.ImportFrom, ast.FunctionDef]
    assert "import os" not in source


def scalar_ops():
    """Each arith and math op that can run, spelled as if it took and gave one type, {}."""
    for name, definition in DEFINITIONS.items():
        if name == definition.name and name.startswith(("arith.", "math.")) and is_elementwise(Op(name)):
            yield name, f"{name} {', '.join(['%a', '%b', '%a'][: len(definition.groups)])} : {{}}"


@pytest.mark.parametrize("size", [1, 9], ids=["scalar", "vector"])
@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f32", np.float32),
        ("f64", np.float64),
        ("f16", np.float16),
        ("i8", np.int8),
        ("index", np.int64),
        ("i1", np.bool_),
    ],
)
def test_every_scalar_op_means_what_it_does_in_numpy(element, dtype, size):
    lines, type = [], f"tensor<{size}x{element}>"
    for name, spelling in scalar_ops():
        try:
            irnb.parse(
                f"func.func @f(%a: {element}, %b: {element}) -> {element} {{\n%0 = {spelling.format(element)}\nreturn %0 : {element}\n}}"
            )
        except irnb.Error:
            continue  # it has another signature
        if element != "i1" or name.removeprefix("arith.") in ("addi", "andi", "ori", "xori", "muli", "maxui", "minsi"):
            lines.append(f"%{len(lines)} = {spelling.format(type)}")
    types, names = ", ".join([type] * len(lines)), ", ".join(f"%{i}" for i in range(len(lines)))
    module = irnb.parse(
        f"func.func @main(%a: {type}, %b: {type}) -> ({types}) {{\n"
        + "\n".join(lines)
        + f"\nreturn {names} : {types}\n}}"
    )
    a = np.array([-7.5, 0.25, 3, -0.0, 100, 1, -2.5, 0.5, 6])[:size].astype(dtype)
    b = np.array([2, 3, 1, 5, 3, 7, 2, 1, 4])[:size].astype(dtype)
    assert len(lines) >= 7
    for line, result, expected in zip(lines, irnb.compile(module)(a, b), irnb.interpret(module, a, b), strict=True):
        tolerance = 4 * np.finfo(dtype).eps if element[0] == "f" else 0
        np.testing.assert_allclose(result, expected, rtol=tolerance, err_msg=line)


@pytest.mark.parametrize("size", [1, 20])
def test_a_sign_that_is_copied_in_f64_survives_two_roundings(size):
    D, S, H = (f"tensor<{size}x{element}>" for element in ("f64", "f32", "f16"))
    module = irnb.parse(f"""func.func @main(%a: {D}, %b: {D}) -> {H} {{
      %c = math.copysign %a, %b : {D}
      %s = arith.truncf %c : {D} to {S}
      %h = arith.truncf %s : {S} to {H}
      return %h : {H} }}""")
    a, b = np.linspace(1, 9, size), np.resize([-1e-300, 1e300, -np.nan, -0.0], size)
    np.testing.assert_array_equal(irnb.compile(module)(a, b), np.copysign(a, b).astype(np.float32).astype(np.float16))
