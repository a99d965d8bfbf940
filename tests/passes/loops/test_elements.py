"""Integers of every width and the small floats, interpreted and compiled, against Python's integers and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import irnb
from tests.codegen.library.harness import pairs, random_bits
from tests.passes.checking import generic
from tests.passes.loops.pointwise import assert_exact, dtype_named

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FP8 = ["E4M3FN", "E5M2", "E4M3FNUZ", "E5M2FNUZ", "E4M3", "E3M4", "E4M3B11FNUZ", "E8M0FNU"]
SMALL_FLOATS = ["f4E2M1FN", "f6E2M3FN", "f6E3M2FN", *(f"f8{layout}" for layout in FP8)]


def integers(numbers, bits):
    """Python's integers, wrapped, as irnb's callers hold them."""
    half = 1 << bits - 1
    return np.array([(int(number) + half) % (2 * half) - half for number in numbers]).astype(dtype_named(f"i{bits}"))


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 12, 24, 32, 48, 64])
def test_integers_wrap_at_their_width(bits):
    half, t = 1 << bits - 1, f"i{bits}"
    edges = [0, 1, -1, 2, -3, 7, bits - 1, bits, half - 1, -half, 1 - half]
    edges += [number >> 64 - bits for number in random_bits(np.int64, 8).tolist()]
    x, y = pairs(np.array(range(-half, half) if bits <= 4 else edges, object))
    u, v = x % (2 * half), y % (2 * half)
    d, w = np.where(y == 0, -1, y), np.where(y == 0, 2 * half - 1, v)
    quotient, shift = abs(x) // abs(d) * np.sign(x) * np.sign(d), np.minimum(v, bits)
    binary = {
        "addi": x + y, "subi": x - y, "muli": x * y, "xori": x ^ y, "shli": x << shift, "shrsi": x >> shift,
        "shrui": u >> shift, "maxsi": np.maximum(x, y), "minui": np.minimum(u, v),
    }  # fmt: skip
    divisions = {
        "divsi": quotient, "remsi": x - quotient * d, "divui": u // w, "remui": u % w, "floordivsi": x // d,
        "ceildivsi": -(-x // d), "ceildivui": -(-u // w),
    }  # fmt: skip
    unary = {
        "absi": abs(x), "ctpop": [n.bit_count() for n in u], "ctlz": [bits - n.bit_length() for n in u],
        "cttz": [(n & -n).bit_length() - 1 if n else bits for n in u],
    }  # fmt: skip
    exact = {f"arith.{name} %a, %b": value for name, value in binary.items()}
    exact |= {f"arith.{name} %a, %d": value for name, value in divisions.items()}
    exact |= {f"math.{name} %a": value for name, value in unary.items()}
    exact["math.ipowi %d, %b"] = [pow(p, abs(q), 2 * half) * (q >= 0 or abs(p) == 1) for p, q in zip(d, y, strict=True)]
    cases = {f"{text} : {t}": (t, integers(value, bits)) for text, value in exact.items()}
    for name, product in {"mulsi": x * y, "mului": u * v}.items():
        cases[f"arith.{name}_extended %a, %b : {t}"] = (t, t), [integers(n, bits) for n in (product, product >> bits)]
    for name, total in {"addui": u + v, "subui": u - v}.items():
        cases[f"arith.{name}_extended %a, %b : {t}, i1"] = (t, "i1"), [integers(total, bits), total >> bits != 0]
    for predicate, holds in {"slt": x < y, "uge": u >= v, "eq": x == y}.items():
        cases[f"arith.cmpi {predicate}, %a, %b : {t}"] = "i1", holds
    for sign, value in {"s": x, "u": u}.items():
        cases[f"arith.{sign}itofp %a : {t} to f64"] = "f64", value.astype(float)
        if bits < 64:
            cases[f"arith.ext{sign}i %a : {t} to i64"] = "i64", value.astype(np.int64)
    f = np.resize([np.nan, np.inf, -np.inf, 0.9, -1.5, half, half - 1.5, -half - 1.0, 2.0 * half, 2.5], len(x))
    for sign, low in {"s": -half, "u": 0}.items():
        clipped = [0 if n != n else int(min(max(n, low), low + 2 * half - 1)) for n in f.tolist()]
        cases[f"arith.fpto{sign}i %f : f64 to {t}"] = t, integers(clipped, bits)
    if bits > 2:
        cases[f"arith.trunci %a : {t} to i2"] = "i2", integers(x, 2)
    assert_exact(cases, a=(t, integers(x, bits)), b=(t, integers(y, bits)), d=(t, integers(d, bits)), f=("f64", f))


def every_value(name):
    dtype = dtype_named(name)
    return np.arange(1 << ml_dtypes.finfo(dtype).bits).astype(f"u{dtype.itemsize}").view(dtype)


def rounded(numbers, name):
    """ml_dtypes' rounding, but for NaN in a type that has none, which irnb makes 0."""
    return (np.where(np.isnan(numbers), 0, numbers) if name[1] in "46" else numbers).astype(dtype_named(name))


@pytest.mark.parametrize("t", SMALL_FLOATS)
def test_small_floats_on_every_pair_of_values(t):
    a, b = pairs(every_value(t))
    x, y, tiny = a.astype(float), b.astype(float), float(ml_dtypes.finfo(a.dtype).tiny)
    larger = np.where((x == 0) & (y == 0), x + y, np.fmax(x, y))
    exact = {
        "arith.addf %a, %b": x + y, "arith.subf %a, %b": x - y, "arith.mulf %a, %b": x * y, "arith.divf %a, %b": x / y,
        "arith.negf %a": -x, "math.absf %a": abs(x), "math.sqrt %a": np.sqrt(x), "arith.maximumnumf %a, %b": larger,
        "arith.flush_denormals %a": np.where(abs(x) < tiny, x * 0, x),
    }  # fmt: skip
    cases = {f"{text} : {t}": (t, rounded(value.astype(np.float32), t)) for text, value in exact.items()}
    bits = ml_dtypes.finfo(a.dtype).bits
    cases |= {
        f"arith.extf %a : {t} to f32": ("f32", x.astype(np.float32)),
        f"arith.cmpf ult, %a, %b : {t}": ("i1", ~(x >= y)),
        f"math.isnormal %a : {t}": ("i1", (abs(x) >= tiny) & np.isfinite(x)),
        f"math.isnan %a : {t}": ("i1", np.isnan(x)),
        f"arith.bitcast %a : {t} to i{bits}": (f"i{bits}", integers(a.view(np.uint8), bits)),
    }
    assert_exact(cases, a=(t, a), b=(t, b))


@pytest.mark.parametrize(
    ("source", "t"), [*(("f32", t) for t in (*SMALL_FLOATS, "f16", "bf16")), ("f64", "f8E4M3FN"), ("f64", "bf16")]
)
def test_every_rounding_mode_around_every_value(source, t):
    values = every_value(t).astype(float)
    steps = np.unique(abs(values[np.isfinite(values)]))
    # One more step stands for overflow.
    steps = np.append(steps, 2 * steps[-1] if t == "f8E8M0FNU" else 2 * steps[-1] - steps[-2])
    sizes = np.concatenate([steps[:-1], (steps[:-1] + steps[1:]) / 2]).astype(dtype_named(source))
    sizes = np.concatenate([sizes, np.nextafter(sizes, np.inf), np.nextafter(sizes[sizes > steps[0]], 0)])
    x = np.concatenate([sizes, -sizes])
    size = abs(x).astype(float)
    low = np.searchsorted(steps, size, "right") - 1
    below, above = size - steps[low], steps[low + 1] - size
    goes_up = {
        "downward": (below > 0) & (x < 0),
        "upward": (below > 0) & (x > 0),
        "toward_zero": False,
        "to_nearest_away": below >= above,
        "": (below > above) | ((below == above) & ((low % 2 == 1) | (t == "f8E8M0FNU"))),
    }
    special = np.array([np.inf, -np.inf, np.nan], x.dtype)
    cases = {
        f"arith.truncf %a {mode} : {source} to {t}": (
            t,
            rounded(np.append(np.copysign(steps[low + up], x), special), t),
        )
        for mode, up in goes_up.items()
    }
    assert_exact(cases, a=(source, np.append(x, special)))


def test_rounding_modes_in_f32_and_between_floats_of_one_width():
    f32, bf16, largest = np.float32, ml_dtypes.bfloat16, np.finfo(np.float32).max
    a = np.array([1 + 2.0**-24, -1 - 2.0**-30, 1e300, -1e300, 1e-300, -0.0])
    h = np.array([1 + 2.0**-8, 1 + 3 * 2.0**-8, -257, np.inf, 0, 3], np.float16)
    up = 1 + 2.0**-23
    cases = {
        "arith.truncf %a upward : f64 to f32": ("f32", f32([up, -1, np.inf, -largest, 2.0**-149, -0.0])),
        "arith.truncf %a downward : f64 to f32": ("f32", f32([1, -up, largest, -np.inf, 0, -0.0])),
        "arith.truncf %a toward_zero : f64 to f32": ("f32", f32([1, -1, largest, -largest, 0, -0.0])),
        "arith.truncf %a to_nearest_away : f64 to f32": ("f32", f32([up, -1, np.inf, -np.inf, 0, -0.0])),
        "arith.convertf %h : f16 to bf16": ("bf16", h.astype(f32).astype(bf16)),
        "arith.convertf %h downward : f16 to bf16": ("bf16", np.array([1, 1 + 2**-7, -258, np.inf, 0, 3], bf16)),
    }
    assert_exact(cases, a=("f64", a), h=("f16", h))


@pytest.mark.parametrize("mode", ['"sideways"', "9 : i32"])
def test_an_unknown_rounding_mode_is_refused(mode):
    op = f'%r = "arith.truncf"(%a) {{roundingmode = {mode}}} : (f32) -> f16'
    with pytest.raises(irnb.Error, match="rounding mode must be one of"):
        irnb.compile(irnb.parse(f"func.func @main(%a: f32) -> f16 {{ {op} return %r : f16 }}"))


def test_a_large_integer_rounds_once():
    a = np.array([(257 << 54) + 1, (257 << 54) - 1, 257 << 54, -(257 << 54) - 1])
    expected = np.array([258, 256, 256, -258]) * 2.0**54
    assert_exact({"arith.sitofp %a : i64 to bf16": ("bf16", expected.astype(ml_dtypes.bfloat16))}, a=("i64", a))


def test_fma_rounds_once():
    a, b, c = np.float32([1 + 2.0**-12]), np.float32([1 + 2.0**-12]), np.float32([2.0**-80])
    h, tiny = np.float16([1 + 2.0**-5]), np.float16([2.0**-24])
    cases = {
        "math.fma %a, %b, %c : f32": ("f32", np.float32([1 + 2.0**-11 + 2.0**-23])),
        "math.fma %h, %g, %tiny : f16": ("f16", np.float16([1 + 2.0**-5 + 2.0**-6 + 2.0**-10])),
        "math.fma %big, %two, %less : f64": ("f64", np.array([1.5e308])),
    }
    doubles = {name: ("f64", np.array([x])) for name, x in {"big": 1.5e308, "two": 2.0, "less": -1.5e308}.items()}
    halves = {"h": ("f16", h), "g": ("f16", np.float16([1 + 2.0**-6])), "tiny": ("f16", tiny)}
    assert_exact(cases, a=("f32", a), b=("f32", b), c=("f32", c), **halves, **doubles)


def test_a_fold_makes_no_constant_of_dynamic_shape():
    t = "tensor<?xi32>"
    module = irnb.parse(f"func.func @main(%a: {t}) -> {t} {{ %r = arith.subi %a, %a : {t} return %r : {t} }}")
    np.testing.assert_array_equal(irnb.interpret(irnb.lower(module, "canonicalize")[-1].module, [4, 5]), [0, 0])


def test_scaling_takes_the_exponent_of_its_scale():
    a, s = (each.ravel() for each in np.meshgrid(every_value("f4E2M1FN"), every_value("f8E8M0FNU")))
    power = s.astype(np.float32)
    x = np.random.default_rng(0).uniform(-1, 1, len(a)).astype(np.float32) * 4 * power
    product, quotient = a.astype(np.float32) * power, rounded(x / power, "f4E2M1FN")
    cases = {
        "arith.scaling_extf %a, %s : f4E2M1FN, f8E8M0FNU to f32": ("f32", product),
        "arith.scaling_extf %a, %w : f4E2M1FN, f32 to f32": ("f32", product),
        "arith.scaling_truncf %x, %s : f32, f8E8M0FNU to f4E2M1FN": ("f4E2M1FN", quotient),
    }
    assert_exact(cases, a=("f4E2M1FN", a), s=("f8E8M0FNU", s), x=("f32", x), w=("f32", power * np.float32(1.75)))


def test_clampf_and_sincos():
    x = np.array([-3, 0, 5, np.nan, 0, 0.5], np.float32)
    low, high = np.float32([-1, -1, -1, -1, np.nan, 1]), np.float32([2] * 6)
    cases = {
        "math.clampf %a to [%low, %high] : f32": ("f32", np.clip(x, low, high)),
        "math.sincos %h : f16": (("f16", "f16"), [f(x).astype(np.float16) for f in (np.sin, np.cos)]),
    }
    assert_exact(cases, a=("f32", x), low=("f32", low), high=("f32", high), h=("f16", x.astype(np.float16)))


@pytest.mark.parametrize("shape", ["tensor<?x{}>", "{}"], ids=["tensor", "scalar"])
def test_ops_with_two_results_on_the_host(shape):
    t, flag = shape.format("i64"), shape.format("i1")
    module = irnb.parse(f"""func.func @main(%a: {t}) -> ({t}, {t}, {flag}) {{
      %low, %high = arith.mului_extended %a, %a : {t}
      %sum, %carry = arith.addui_extended %high, %a : {t}, {flag}
      return %low, %sum, %carry : {t}, {t}, {flag}
    }}""")
    a = np.int64(-1) if t == "i64" else np.array([-1])
    for results in (irnb.interpret(module, a), irnb.compile(module)(a)):
        assert [result.item() for result in results] == [1, -3, True]


@pytest.mark.parametrize("t", ["i4", "ui4", "si2", "i12", "ui12", "si24", "ui48", "f4E2M1FN", "f6E3M2FN"])
def test_a_transpose_keeps_every_bit(t):
    bits = int(t[1]) if t[0] == "f" else int(t.lstrip("sui"))
    numbers = np.random.default_rng(0).integers(0, 1 << bits, (37, 70))
    x = every_value(t)[numbers] if t[0] == "f" else (numbers - (t[0] != "u" and 1 << bits - 1)).astype(dtype_named(t))
    result = irnb.compile(
        irnb.parse(f"""func.func @main(%x: tensor<37x70x{t}>) -> tensor<70x37x{t}> {{
          %e = tensor.empty() : tensor<70x37x{t}>
          %y = linalg.transpose ins(%x : tensor<37x70x{t}>) outs(%e : tensor<70x37x{t}>) permutation = [1, 0]
          return %y : tensor<70x37x{t}>
        }}""")
    )(x)
    assert result.dtype == x.dtype
    assert result.tobytes() == x.T.tobytes()


@pytest.mark.parametrize(("source", "target"), [("i4", "i32"), ("i4", "i4"), ("i12", "i24")])
def test_matmul_of_odd_integers(source, target):
    a, b, c = (f"tensor<{shape}x{t}>" for shape, t in (("9x40", source), ("40x21", source), ("9x21", target)))
    module = irnb.parse(f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %y = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %y : {c}
    }}""")
    half, random = 1 << int(source[1:]) - 1, np.random.default_rng(0)
    x, y, z = (random.integers(-half, half, shape) for shape in ((9, 40), (40, 21), (9, 21)))
    arguments = [each.astype(dtype_named(t)) for each, t in ((x, source), (y, source), (z, target))]
    for result in (irnb.interpret(module, *arguments), irnb.compile(module)(*arguments)):
        np.testing.assert_array_equal(result.ravel(), integers((x @ y + z).ravel(), int(target[1:])), strict=True)


@pytest.mark.parametrize("rows", [1, 9])
def test_grouped_dequantisation_feeds_a_matmul(rows):
    q, s, w, x, y = (
        f"tensor<{t}>" for t in ("20x3x32xi4", "20x3xf32", "20x3x32xf32", f"{rows}x3x32xf32", f"{rows}x20xf32")
    )
    widen = "%i = arith.extui %a : i4 to i32 %f = arith.uitofp %i : i32 to f32 %r = arith.mulf %f, %b : f32"
    product = "%p = arith.mulf %a, %b : f32 %r = arith.addf %p, %out : f32"
    module = irnb.parse(f"""func.func @main(%q: {q}, %s: {s}, %x: {x}, %z: {y}) -> {y} {{
      %e = tensor.empty() : {w}
      {generic("%w", [f"%q: {q}", f"%s: {s}"], f"%e: {w}", "ngk,ng->ngk", widen)}
      {generic("%y", [f"%x: {x}", f"%w: {w}"], f"%z: {y}", "mgk,ngk->mn", product)}
      return %y : {y}
    }}""")
    random = np.random.default_rng(0)
    codes, *floats = (random.integers(0, 16, shape) for shape in ((20, 3, 32), (20, 3), (rows, 3, 32), (rows, 20)))
    arguments = [codes.astype(ml_dtypes.int4), *(each.astype(np.float32) for each in floats)]
    for result in (irnb.interpret(module, *arguments), irnb.compile(module)(*arguments)):
        np.testing.assert_array_equal(result, np.einsum("ngk,ng,mgk->mn", codes, *floats[:2]) + floats[2])


@pytest.mark.parametrize("t", ["f8E4M3FN", "f8E5M2FNUZ", "f4E2M1FN"])
@pytest.mark.parametrize(("name", "pick"), [("maximumf", max), ("minnumf", min)])
def test_extremes_in_types_without_infinity(t, name, pick):
    body = generic("%y", [f"%x: tensor<50x{t}>"], f"%z: tensor<{t}>", "i->", f"%r = arith.{name} %a, %out : {t}")
    text = (
        f"func.func @main(%x: tensor<50x{t}>, %z: tensor<{t}>) -> tensor<{t}> {{\n{body}\nreturn %y : tensor<{t}>\n}}"
    )
    numbers = np.resize([2, 1, 4, 3], 50) * (1 if pick is min else -1)
    x = numbers.astype(np.float32).astype(dtype_named(t))
    assert float(irnb.compile(irnb.parse(text))(x, x[0, ...])) == pick(numbers)
