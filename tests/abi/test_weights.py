import numpy as np
import pytest
from safetensors.numpy import save_file

import irnb
from irnb.ir import ErrorList

T = "tensor<4xf32>"
GAPS = f"""util.global private @p = #flow.parameter.named<"model"::"bias"> : {T}
util.global private @g = dense_resource<__elided__> : {T}
func.func @main() -> ({", ".join([T] * 6)}) {{
  %p = util.global.load @p : {T}
  %g = util.global.load @g : {T}
  %a = arith.constant dense_resource<__elided__> : {T}
  %b = arith.constant dense_resource<scale> : {T}
  %c = arith.constant opaque<"elided_large_const", "0xDEADBEEF"> : {T}
  %again = arith.constant dense_resource<scale> : {T}
  return %p, %g, %a, %b, %c, %again : {", ".join([T] * 6)}
}}"""
SCOPES = f"""util.global private @a = #flow.parameter.named<"encoder"::"w"> : {T}
util.global private @b = #stream.parameter.named<"decoder"::"w"> : {T}
func.func @main() -> ({T}, {T}) {{
  %a = util.global.load @a : {T}
  %b = util.global.load @b : {T}
  return %a, %b : {T}, {T}
}}"""
A, B = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture(params=["interpreted", "compiled"])
def run(request):
    if request.param == "compiled":
        return lambda text, *arguments, **options: irnb.compile(irnb.parse(text), **options)(*arguments)
    return lambda text, *arguments, **options: irnb.interpret(irnb.parse(text), *arguments, **options)


def test_one_error_names_everything_that_is_missing(run):
    with pytest.raises(
        ErrorList, match=r"6 weights cannot be found \('biass' was given.*random_weights=True"
    ) as caught:
        run(GAPS, parameters={"biass": A})
    assert [error.line for error in caught.value.errors] == [1, 2, 6, 7, 8, 9]
    assert all(name in str(caught.value) for name in ("parameter 'bias'", "@g", "resource 'scale'"))


def test_random_weights_are_seeded_and_fill_only_the_gaps(run):
    module = irnb.parse(GAPS)
    before, expected = str(module), irnb.interpret(module, random_weights=True)
    assert str(module) == before and len({array.tobytes() for array in expected}) == 5
    np.testing.assert_array_equal(run(GAPS, random_weights=0), expected)
    assert not np.any(np.equal(run(GAPS, random_weights=7), expected))
    given = run(GAPS, parameters={"bias": A, "scale": B}, random_weights=True)
    np.testing.assert_array_equal(given, [A, *expected[1:3], B, expected[4], B])
    with pytest.raises(irnb.Error, match="random_weights must be True, False or a seed"):
        run(GAPS, random_weights="yes")


def test_a_deep_model_stays_finite_and_in_bounds(run):
    x, matrix, ids = "!torch.vtensor<[8,64],f16>", "!torch.vtensor<[64,64],f16>", "!torch.vtensor<[8],si64>"
    layers = "".join(
        f"""%w{i} = torch.vtensor.literal(dense_resource<__elided__> : tensor<64x64xf16>) : {matrix}
        %v{i} = torch.vtensor.literal(dense_resource<__elided__> : tensor<8x64xf16>) : {x}
        %ids{i} = torch.vtensor.literal(dense_resource<__elided__> : tensor<8xsi64>) : {ids}
        %e{i} = torch.aten.add.Scalar %v{i}, %zero, %zero : {x}, !torch.int, !torch.int -> {x}
        %r{i} = torch.aten.rsqrt %e{i} : {x} -> {x}
        %m{i} = torch.aten.mm %x{i}, %w{i} : {x}, {matrix} -> {x}
        %s{i} = torch.aten.index_select %m{i}, %zero, %ids{i} : {x}, !torch.int, {ids} -> {x}
        %x{i + 1} = torch.aten.mul.Tensor %s{i}, %r{i} : {x}, {x} -> {x}
        """
        for i in range(20)
    )
    text = f"func.func @main(%x0: {x}) -> {x} {{\n%zero = torch.constant.int 0\n{layers} return %x20 : {x}\n}}"
    result = run(text, np.ones((8, 64), np.float16), random_weights=True)
    assert 0.1 < result.astype(float).std() < 100


def test_an_index_table_fits_a_dim_of_size_one(run):
    text = """func.func @main(%x: !torch.vtensor<[1],f32>) -> !torch.vtensor<[9],f32> {
      %dim = torch.constant.int 0
      %ids = torch.vtensor.literal(dense_resource<__elided__> : tensor<9xsi32>) : !torch.vtensor<[9],si32>
      %y = torch.aten.index_select %x, %dim, %ids : !torch.vtensor<[1],f32>, !torch.int, !torch.vtensor<[9],si32> -> !torch.vtensor<[9],f32>
      return %y : !torch.vtensor<[9],f32>
    }"""
    assert run(text, np.float32([3]), random_weights=True).tolist() == [3] * 9


def test_scopes_and_several_files(run, tmp_path):
    save_file({"w": B}, path := tmp_path / "decoder.safetensors")
    np.testing.assert_array_equal(run(SCOPES, parameters={"encoder": {"w": A}, "decoder": [path]}), [A, B])
    np.testing.assert_array_equal(run(SCOPES, parameters=[{"encoder": {"w": A}}, str(path)]), [A, B])
    np.testing.assert_array_equal(run(SCOPES.replace('"encoder"::"w"', '"v"'), parameters=[{"v": A}, path]), [A, B])
    for parameters, cause in [
        (path, "the scopes 'encoder' and 'decoder' both have a parameter 'w'"),
        ({"encode": path, "decoder": path}, "'w' was given for the scope 'encode'"),
        ({"encoder": [path, {"w": A}], "decoder": path}, "is in both .*decoder.safetensors and the mapping"),
    ]:
        with pytest.raises(irnb.Error, match=cause):
            run(SCOPES, parameters=parameters)


def test_a_random_weight_far_under_a_root_is_positive():
    lines = ["%v0 = arith.constant dense_resource<__elided__> : T"]
    lines += [f"%v{n + 1} = math.fma %v{n}, %v{n}, %v{n} : T" for n in range(11)]
    text = "func.func @main() -> (T, T) {{ {}\n%root = math.sqrt %v11 : T\nreturn %v0, %root : T, T }}"
    module = irnb.parse(text.format("\n".join(lines)).replace("T", "tensor<4x4xf32>"))
    assert irnb.interpret(module, random_weights=True)[0].min() > 0
