"""Complex numbers, interpreted and compiled, against cmath and NumPy."""

import cmath

import numpy as np
import pytest

import irnb
from irnb.passes import lowered
from tests.codegen.library.harness import pairs
from tests.passes.checking import as_tuple, generic
from tests.passes.loops.pointwise import both_ways, dtype_named

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.parametrize("part", ["f32", "f64"])]


def random(part, *shape, seed=0):
    return (np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]).astype(dtype_named(f"complex<{part}>"))


def check(part, text, arguments, *expected):
    """`C` in the text stands for the complex type, and `F` for its parts'."""
    module = irnb.parse(text.replace("C", f"complex<{part}>").replace("F", part))
    loops = irnb.parse(str(lowered(module)))
    for results in (
        irnb.interpret(module, *arguments),
        irnb.compile(module)(*arguments),
        irnb.interpret(loops, *arguments),
    ):
        for result, wanted in zip(as_tuple(results), expected, strict=True):
            tolerance = 8 * np.finfo(dtype_named(part)).eps * np.max(abs(wanted))
            np.testing.assert_allclose(result, wanted, 0, tolerance, strict=True)


@pytest.mark.parametrize("size", [1, 37], ids=["scalar", "vector"])
def test_every_op(part, size):
    t, a, b = f"complex<{part}>", random(part, size), random(part, size, seed=1)
    n = np.resize(np.int32([-3, 0, 1, 2, 5]), size)
    unary = {name: getattr(cmath, name) for name in ("cos", "exp", "log", "sin", "sqrt", "tan", "tanh")}
    unary |= {
        "neg": lambda z: -z, "conj": complex.conjugate, "expm1": lambda z: cmath.exp(z) - 1, "sign": lambda z: z / abs(z),
        "log1p": lambda z: cmath.log(1 + z), "rsqrt": lambda z: z**-0.5,
    }  # fmt: skip
    real = {"re": lambda z: z.real, "im": lambda z: z.imag, "abs": abs, "angle": cmath.phase}
    binary = {"add": complex.__add__, "sub": complex.__sub__, "mul": complex.__mul__, "div": complex.__truediv__}
    binary |= {"pow": pow, "atan2": lambda y, x: -1j * cmath.log((x + 1j * y) / cmath.sqrt(x * x + y * y))}
    x, y = a.tolist(), b.tolist()
    cases = {f"complex.{name} %a : {t}": (t, list(map(f, x))) for name, f in unary.items()}
    cases |= {f"complex.{name} %a : {t}": (part, list(map(f, x))) for name, f in real.items()}
    cases |= {f"complex.{name} %a, %b : {t}": (t, list(map(f, x, y))) for name, f in binary.items()}
    cases |= {
        f"complex.powi %a, %n : {t}, i32": (t, list(map(pow, x, n.tolist()))),
        f"complex.eq %a, %a : {t}": ("i1", [True] * size),
        f"complex.neq %a, %b : {t}": ("i1", [True] * size),
        f"complex.create %f, %f : {t}": (t, a.real * (1 + 1j)),
        f"arith.select %p, %a, %b : {t}": (t, np.where(n > 0, a, b)),
        f"complex.constant [1.5 : {part}, -2.0 : {part}] : {t}": (t, [1.5 - 2j] * size),
    }
    operands = {"a": (t, a), "b": (t, b), "n": ("i32", n), "f": (part, a.real), "p": ("i1", n > 0)}
    if part == "f32":
        cases[f"complex.bitcast %a : {t} to f64"] = "f64", a.view(np.float64)
        cases[f"complex.bitcast %w : i64 to {t}"], operands["w"] = (t, b), ("i64", b.view(np.int64))
    types = {text: type for text, (type, _) in cases.items()}
    for label, text, result in both_ways(types, "?" if size > 1 else 1, **operands):
        np.testing.assert_allclose(result, cases[text][1], 8 * np.finfo(a.dtype).eps, err_msg=label)


def test_special_values_are_those_of_numpy(part):
    t, big = f"complex<{part}>", float(np.finfo(dtype_named(part)).max) / 4
    z = np.array(
        list(map(complex, *pairs([0.0, -0.0, 1, -2, 100, big, 1e-20, np.inf, -np.inf, np.nan]))), dtype_named(t)
    )
    a, b = pairs(z)
    wide = a.astype(np.complex128)
    cases = {f"complex.{name} %a : {t}": (t, getattr(np, name)(wide)) for name in ("exp", "log", "sqrt", "tanh")}
    cases |= {f"complex.abs %a : {t}": (part, abs(wide)), f"complex.div %a, %b : {t}": (t, a / b)}
    for label, text, result in both_ways({text: type for text, (type, _) in cases.items()}, a=(t, a), b=(t, b)):
        limits, expected = np.finfo(z.dtype), cases[text][1].astype(result.dtype)
        for take in (np.real, np.imag):
            np.testing.assert_allclose(take(result), take(expected), 8 * limits.eps, limits.tiny, err_msg=label)


def test_small_arguments_keep_their_digits(part):
    t = f"complex<{part}>"
    a = random(part, 9) * 1e-20
    for label, _, result in both_ways({f"complex.{name} %a : {t}": t for name in ("expm1", "log1p")}, a=(t, a)):
        np.testing.assert_allclose(result, a, 8 * np.finfo(a.dtype).eps, err_msg=label)


@pytest.mark.parametrize("shape", [(2, 5, 3), (19, 70, 33)])
def test_matmul_onto_a_fill(part, shape):
    m, k, n = shape
    a, b = random(part, m, k), random(part, k, n, seed=1)
    text = f"""func.func @main(%a: tensor<{m}x?xC>, %b: tensor<?x{n}xC>) -> tensor<{m}x{n}xC> {{
      %start = complex.constant [1.0 : F, 2.0 : F] : C
      %e = tensor.empty() : tensor<{m}x{n}xC>
      %c = linalg.fill ins(%start : C) outs(%e : tensor<{m}x{n}xC>) -> tensor<{m}x{n}xC>
      %y = linalg.matmul ins(%a, %b : tensor<{m}x?xC>, tensor<?x{n}xC>) outs(%c : tensor<{m}x{n}xC>) -> tensor<{m}x{n}xC>
      return %y : tensor<{m}x{n}xC>
    }}"""
    check(part, text, [a, b], (a.astype(complex) @ b + (1 + 2j)).astype(a.dtype))


def test_a_long_sum_stays_accurate(part):
    x = np.full(100_003, 0.1 + 0.3j, dtype_named(f"complex<{part}>"))[: None if part == "f32" else 100]
    body = generic("%y", ["%x: tensor<?xC>"], "%z: tensor<C>", "i->", "%r = complex.add %a, %out : C")
    text = f"func.func @main(%x: tensor<?xC>, %z: tensor<C>) -> tensor<C> {{\n{body}\nreturn %y : tensor<C>\n}}"
    check(part, text, [x, x[0, ...]], x[0] * (len(x) + 1))


def test_moving_elements(part):
    x, s = random(part, 20, 35), random(part)[()]
    text = """func.func @main(%x: tensor<20x35xC>, %s: C, %i: index) -> (tensor<35x20xC>, tensor<17xC>, tensor<21xC>, C) {
      %e = tensor.empty() : tensor<35x20xC>
      %t = linalg.transpose ins(%x : tensor<20x35xC>) outs(%e : tensor<35x20xC>) permutation = [1, 0]
      %row = tensor.extract_slice %x[%i, 1] [1, 17] [1, 2] : tensor<20x35xC> to tensor<17xC>
      %ones = arith.constant dense<(1.0, -1.0)> : tensor<17xC>
      %spread = tensor.insert_slice %row into %ones[0] [17] [1] : tensor<17xC> into tensor<17xC>
      %sum = linalg.add ins(%spread, %ones : tensor<17xC>, tensor<17xC>) outs(%ones : tensor<17xC>) -> tensor<17xC>
      %padded = tensor.pad %row low[1] high[1] {
      ^bb0(%j: index):
        tensor.yield %s : C
      } : tensor<17xC> to tensor<19xC>
      %pair = arith.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xC>
      %joined = tensor.concat dim(0) %padded, %pair : (tensor<19xC>, tensor<2xC>) -> tensor<21xC>
      %one = tensor.extract %t[%i, %i] : tensor<35x20xC>
      %product = complex.mul %one, %s : C
      return %t, %sum, %joined, %product : tensor<35x20xC>, tensor<17xC>, tensor<21xC>, C
    }"""
    row = x[3, 1::2]
    check(part, text, [x, s, 3], x.T, row + (1 - 1j), np.array([s, *row, s, 1 + 2j, 3 + 4j], x.dtype), x[3, 3] * s)


def test_a_strided_store_and_a_guarded_load(part):
    x, y = random(part, 19), random(part, 40, seed=1)
    body = """%i = linalg.index 0 : index
      %p = arith.cmpi ult, %i, %n : index
      %r = scf.if %p -> C {
        %v = tensor.extract %y[%n] : tensor<40xC>
        scf.yield %v : C
      } else {
        scf.yield %a : C
      }"""
    text = f"""func.func @main(%x: tensor<19xC>, %y: tensor<40xC>, %n: index) -> tensor<40xC> {{
      {generic("%g", ["%x: tensor<19xC>"], "%x: tensor<19xC>", "i->i", body)}
      %z = tensor.insert_slice %g into %y[1] [19] [2] : tensor<19xC> into tensor<40xC>
      return %z : tensor<40xC>
    }}"""
    expected = y.copy()
    expected[1:39:2] = np.where(np.arange(19) < 5, y[5], x)
    check(part, text, [x, y, 5], expected)
