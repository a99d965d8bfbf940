"""Ops that stand for several loop nests. The interpreter, the compiled code and IREE each have their own version."""

import re
from functools import partial

import numpy as np
import pytest

import irnb
from irnb.abi import Signature, entry_point
from tests.iree_runner import lowered_by_iree, run_in_iree
from tests.passes.checking import as_tuple


def program(operands, results, text):
    """`operands` and `results` list types such as 2x3xf32. In the text, $a is `%a`'s type and $0 a result's."""
    names = dict(zip("abcdefg", operands.split(), strict=False)) | dict(enumerate(results.split()))
    types = {str(name): f"tensor<{type}>" for name, type in names.items()}
    head = ", ".join(f"%{name}: {type}" for name, type in types.items() if name.isalpha())
    numbers = [name for name in types if name.isdigit()]
    returned = ", ".join(types[name] for name in numbers)
    body = re.sub(r"\$(\w)", lambda found: types[found[1]], text).replace("%R", f"%r:{len(numbers)}")
    return f"func.func @main({head}) -> ({returned}) {{\n{body}\nreturn {', '.join(f'%r#{n}' for n in numbers)} : {returned}\n}}"


def maps(loops, *terms):
    return ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(term)})>" for term in terms)


def body(arguments, text, yielded):
    return f"{{\n^bb0({arguments}):\n{text}\niree_linalg_ext.yield {yielded}\n}}"


def attention(operands, result, terms, score="%t = arith.addf %s, %zero : f32"):
    names = "abcde"[: len(operands.split())]
    ins = ", ".join(["%a, %b, %c, %scale", *(f"%{name}" for name in names[3:-1])])
    types = ", ".join(["$a, $b, $c, f32", *(f"${name}" for name in names[3:-1])])
    loops = [loop for loop in "bgmjkn" if loop in terms]
    return program(
        operands,
        result,
        f"""%scale = arith.constant 0.3 : f32 %zero = arith.constant 0.0 : f32
        %R = iree_linalg_ext.attention <indexing_maps = [{maps(loops, *terms.split(","))}]>
          ins({ins} : {types}) outs(%{names[-1]} : $0) {body("%s: f32", score, "%t : f32")} -> $0""",
    )


GREATER = body("%x: f32, %y: f32", "%p = arith.cmpf ogt, %x, %y : f32", "%p : i1")
WINOGRAD = (
    "%R = iree_linalg_ext.winograd.{}_transform output_tile_size(6) kernel_size(3) {} ins(%a : $a) outs(%b : $b) -> $0"
)
CAUSAL = """%m = iree_linalg_ext.index 1 : index %j = iree_linalg_ext.index 2 : index %low = arith.constant -1.0e9 : f32
  %p = arith.cmpi sle, %j, %m : index %t = arith.select %p, %s, %low : f32"""
LOWEST = "%low = arith.constant 0xFF800000 : f32 %best = linalg.fill ins(%low : f32) outs(%b : $b) -> $b\n"
PROGRAMS = {
    "attention": attention("2x9x16xf32 2x33x16xf32 2x33x8xf32 2x9x8xf32", "2x9x8xf32", "bmk,bjk,bjn,,bmn"),
    "attention_causal": attention("2x9x16xf32 2x9x16xf32 2x8x9xf32 2x9x8xf32", "2x9x8xf32", "bmk,bjk,bnj,,bmn", CAUSAL),
    "attention_grouped": attention(
        "2x3x8x16xf32 2x32x16xf32 2x32x8xf32 8x32xf32 2x3x8x8xf32", "2x3x8x8xf32", "bgmk,bjk,bjn,,mj,bgmn"
    ),
    "attention_online": program(
        "8x16xf32 32x16xf32 32x4xf32 8x4xf32 8xf32 8xf32",
        "8x4xf32 8xf32 8xf32",
        f"""%scale = arith.constant 0.3 : f32
        %R = iree_linalg_ext.online_attention <indexing_maps = [{maps("mkjn", "mk", "jk", "jn", "", "mn", "m", "m")}]>
          ins(%a, %b, %c, %scale : $a, $b, $c, f32) outs(%d, %e, %f : $d, $e, $f) {body("%s: f32", "", "%s : f32")} -> $0, $1, $2""",
    ),
    "attention_tm": program(
        "2x9x16xf32 2x33x16xf32 2x33x8xf32 2x9x33xf32 2x9x8xf32",
        "2x9x8xf32",
        "%R = tm_tensor.attention ins(%a, %b, %c, %d : $a, $b, $c, $d) outs(%e : $e) -> $0",
    ),
    "topk": program(
        "5x70x3xf32 5x4x3xf32 5x4x3xi32",
        "5x4x3xf32 5x4x3xi32",
        f"{LOWEST}%R = iree_linalg_ext.topk dimension(1) ins(%a : $a) outs(%best, %c : $b, $c) {GREATER} -> $0, $1",
    ),
    "topk_values": program(
        "3x40xf32 3x5xf32",
        "3x5xf32",
        f"{LOWEST}%R = iree_linalg_ext.topk_v2 dimension(1) is_sorted ins(%a : $a) outs(%best : $b) {GREATER} -> $0",
    ),
    "sort": program(
        "7x40xf32", "7x40xf32", f"%R = iree_linalg_ext.sort dimension(0) ins(%a : $a) outs(%a : $a) {GREATER} -> $0"
    ),
    "arg_compare": program(
        "6x50xf32 6xf32 6xi32",
        "6xf32 6xi32",
        f"""%base = arith.constant 7 : index
        %R = iree_linalg_ext.arg_compare dimension(1) ins(%a : $a) outs(%b, %c : $b, $c) index_base(%base : index) {GREATER} -> $0, $1""",
    ),
    "gather": program(
        "5x6x20xf32 4x3x2xi32 4x3x20xf32",
        "4x3x20xf32",
        "%R = iree_linalg_ext.gather dimension_map = [1, 0] ins(%a, %b : $a, $b) outs(%c : $c) -> $0",
    ),
    "gather_masked": program(
        "5x20xf32 9xi32 9xi1 9x20xf32",
        "9x20xf32",
        "%R = iree_linalg_ext.gather dimension_map = [0] ins(%a, %b, %c : $a, $b, $c) outs(%d : $d) -> $0",
    ),
    "scatter_masked": program(
        "9x20xf32 9xi32 9xi1 5x20xf32",
        "5x20xf32",
        f"""%R = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%a, %b, %c : $a, $b, $c) outs(%d : $d)
          {body("%x: f32, %y: f32", "%s = arith.addf %x, %y : f32", "%s : f32")} -> $0""",
    ),
    "map_load": program(
        "5x7xf32 9x6xf32",
        "9x6xf32",
        f"""%pad = arith.constant 2.5 : f32
        %R = iree_linalg_ext.map_load %a into %b {body("%i: index, %j: index", "", "%j, %i, %pad : index, index, f32")} : $a into $b -> $0""",
    ),
    "map_store": program(
        "5x7xf32 9x6xf32",
        "9x6xf32",
        f"""%R = iree_linalg_ext.map_store %a into %b
          {body("%i: index, %j: index", "%p = arith.cmpi ne, %i, %j : index", "%j, %i, %p : index, index, i1")} : $a into $b -> $0""",
    ),
    "pack": program(
        "13x3x15xf32 3x4x2x4x8xf32",
        "3x4x2x4x8xf32",
        """%pad = arith.constant 2.5 : f32
        %R = linalg.pack %a padding_value(%pad : f32) outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [4, 8] into %b : $a -> $b""",
    ),
    "unpack": program(
        "3x4x2x4x8xf32 13x3x15xf32",
        "13x3x15xf32",
        "%R = linalg.unpack %a outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [4, 8] into %b : $a -> $b",
    ),
    "winograd_input": program(
        "2x3x13x10xf32 8x8x2x2x2x3xf32", "8x8x2x2x2x3xf32", WINOGRAD.format("input", "image_dimensions([2, 3])")
    ),
    "winograd_filter": program(
        "5x4x3x3xf32 8x8x4x5xf32", "8x8x4x5xf32", WINOGRAD.format("filter", "kernel_dimensions([2, 3])")
    ),
    "winograd_output": program(
        "8x8x2x2x1x3xf32 2x3x12x6xf32", "2x3x12x6xf32", WINOGRAD.format("output", "image_dimensions([2, 3])")
    ),
    "fft": program(
        "3x16xf32 3x16xf32",
        "3x16xf32 3x16xf32",
        "%n = arith.constant 3 : index %R = iree_linalg_ext.fft ins(%n : index) outs(%a, %b : $a, $b) : $0, $1",
    ),
    "fft_with_factors": program(
        "16xf32 16xf32 2xf32 2xf32",
        "16xf32 16xf32",
        "%n = arith.constant 2 : index %R = iree_linalg_ext.fft ins(%n, %c, %d : index, $c, $d) outs(%a, %b : $a, $b) : $0, $1",
    ),
    "custom_op": program(
        "20xf32 20xf32",
        "20xf32",
        f"""%R = iree_linalg_ext.custom_op {{indexing_maps = [{maps("i", "i", "i")}], iterator_types = [#iree_linalg_ext.iterator_type<parallel>]}}
          ins(%a : $a) outs(%b : $b) {body("%x: tensor<?xf32>, %y: tensor<?xf32>", "%z = linalg.map { math.exp } ins(%x : tensor<?xf32>) outs(%y : tensor<?xf32>)", "%z : tensor<?xf32>")} -> $0""",
    ),
    "pack_dynamic_tile": program(
        "13x5xf32 4x5x4xf32",
        "4x5x4xf32",
        """%pad = arith.constant 2.5 : f32 %four = util.unfoldable_constant 4 : index
        %dest = tensor.empty(%four, %four) : tensor<?x5x?xf32>
        %p = linalg.pack %a padding_value(%pad : f32) inner_dims_pos = [0] inner_tiles = [%four] into %dest : $a -> tensor<?x5x?xf32>
        %R = tensor.cast %p : tensor<?x5x?xf32> to $0""",
    ),
    "softmax": program("6x50xf32", "6x50xf32", "%R = linalg.softmax dimension(1) ins(%a : $a) outs(%a : $a) -> $0"),
    "bitcast_wider": program("3x8xi8", "6xi32", "%R = flow.tensor.bitcast %a : $a -> $0"),
    "bitcast_narrower": program("3x2xf32", "24xi8", "%R = flow.tensor.bitcast %a : $a -> $0"),
    "flow_tensors": program(
        "5x6xf32 8x6xf32",
        "8x6xf32",
        """%c0 = arith.constant 0 : index %c2 = arith.constant 2 : index %c6 = arith.constant 6 : index
        %part = flow.tensor.slice %a[%c2, %c0 for %c2, %c6] : $a -> tensor<2x6xf32>
        %x = flow.tensor.load %a[%c0, %c2] : $a
        %new = flow.tensor.update %part, %b[%c6, %c0] : tensor<2x6xf32> -> %b as $b
        %R = flow.tensor.store %x, %new[%c2, %c0] : $b""",
    ),
}
# IREE 3.14 fails to compile these, or gets them wrong, so other tests check them against NumPy.
NOT_IN_IREE = {"pack", "unpack", "softmax", "sort", "flow_tensors", "attention_causal", "fft", "custom_op"}


def arguments_of(name):
    rng, slots = np.random.default_rng(0), Signature.of(entry_point(irnb.parse(PROGRAMS[name]))).arguments
    return [
        (
            rng.standard_normal(slot.shape)
            if slot.dtype.kind == "f"
            else rng.integers(0, 2 if slot.dtype == bool else 5, slot.shape)
        ).astype(slot.dtype)
        for slot in slots
    ]


def dynamic(text):
    """With the first size of each tensor hidden."""
    return re.sub(r"tensor<\d+x", "tensor<?x", text)


DYNAMIC = [name for name in PROGRAMS if not name.startswith(("bitcast", "flow", "fft"))]


def assert_same(results, expected):
    for result, wanted in zip(as_tuple(results), expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5 * max(np.abs(wanted).max(), 1), strict=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_compiled_code_agrees_with_the_interpreter(name):
    arguments = arguments_of(name)
    expected = as_tuple(irnb.interpret(irnb.parse(PROGRAMS[name]), *arguments))
    for text in [PROGRAMS[name], *[dynamic(PROGRAMS[name])] * (name in DYNAMIC)]:
        assert_same(irnb.compile(irnb.parse(text))(*arguments), expected)
        assert_same(irnb.interpret(irnb.lower(irnb.parse(text), to="flow")[-1].module, *arguments), expected)


@pytest.mark.iree
@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in NOT_IN_IREE])
def test_the_interpreter_agrees_with_iree(name):
    arguments = arguments_of(name)
    assert_same(irnb.interpret(irnb.parse(PROGRAMS[name]), *arguments), run_in_iree(PROGRAMS[name], *arguments))


@pytest.mark.iree
@pytest.mark.parametrize("phase", ["dispatch-creation", "flow"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_irees_own_dispatches_run(name, phase):
    arguments, text = (
        arguments_of(name),
        dynamic(PROGRAMS[name]) if name in DYNAMIC and phase == "flow" else PROGRAMS[name],
    )
    expected, module = as_tuple(irnb.interpret(irnb.parse(text), *arguments)), irnb.parse(lowered_by_iree(text, phase))
    assert_same(irnb.interpret(module, *arguments), expected)
    assert_same(irnb.compile(module)(*arguments), expected)


def both(text):
    module = irnb.parse(text)
    return lambda *arguments: irnb.interpret(module, *arguments), irnb.compile(module)


@pytest.mark.parametrize("part", ["4x1x7", "4x7"])
def test_tensor_gather_and_scatter(part):
    x, rows = np.arange(35, dtype=np.float32).reshape(5, 7), np.array([[3], [0], [4], [1]], np.int32)
    text = """%part = tensor.gather %a[%b] gather_dims([0]) : ($a, $b) -> PART
      %minus = arith.negf %part : PART
      %R = tensor.scatter %minus into %a[%b] scatter_dims([0]) unique : (PART, $a, $b) -> $0"""
    for run in both(program("5x7xf32 4x1xi32", "5x7xf32", text.replace("PART", f"tensor<{part}xf32>"))):
        np.testing.assert_array_equal(run(x, rows), x * [[-1], [-1], [1], [-1], [-1]])
        with pytest.raises(irnb.Error, match="out of bounds"):
            run(x, rows + 1)


@pytest.mark.parametrize("name", ["gather_masked", "scatter_masked"])
def test_a_masked_index_may_be_out_of_bounds(name):
    data, indices, mask, dest = arguments_of(name)
    for run in both(PROGRAMS[name]):
        np.testing.assert_array_equal(
            run(data, np.where(mask, indices, 99), mask, dest), run(data, indices, mask, dest)
        )
        with pytest.raises(irnb.Error, match="out of bounds"):
            run(data, np.where(mask, 99, indices), mask, dest)


def test_a_row_with_every_key_masked_gives_zeros():
    *tensors, mask, output = arguments_of("attention_tm")
    mask[1, 4] = -np.inf
    for run in both(PROGRAMS["attention_tm"]):
        result = run(*tensors, mask, output)
        assert np.isfinite(result).all() and not result[1, 4].any()


@pytest.mark.parametrize("name", DYNAMIC)
def test_a_wrong_size_is_an_error_in_both_or_in_neither(name):
    arguments, runs = arguments_of(name), both(dynamic(PROGRAMS[name]))
    for i, argument in enumerate(arguments):
        outcomes = []
        for run in runs:
            try:
                outcomes.append(as_tuple(run(*arguments[:i], argument[:-1], *arguments[i + 1 :])))
            except irnb.Error:
                outcomes.append(None)
        assert (outcomes[0] is None) == (outcomes[1] is None), i
        if outcomes[0]:
            assert_same(*outcomes)


def test_packing_and_flow_tensors_against_numpy():
    plain, packed = arguments_of("pack")
    padded = np.pad(plain, [(0, 3), (0, 0), (0, 1)], constant_values=2.5)
    expected = np.array([padded[i * 8 :, j, k * 4 :][:8, :4].T for j, k, i in np.ndindex(3, 4, 2)]).reshape(
        packed.shape
    )
    np.testing.assert_array_equal(both(PROGRAMS["pack"])[0](plain, packed), expected)
    np.testing.assert_array_equal(both(PROGRAMS["unpack"])[0](expected, plain * 0), plain)
    a, b = arguments_of("flow_tensors")
    result = both(PROGRAMS["flow_tensors"])[0](a, b)
    b[6:], b[2, 0] = a[2:4], a[0, 2]
    np.testing.assert_array_equal(result, b)


def test_an_attention_body_can_ask_for_its_position():
    query, key, value, _ = arguments = arguments_of("attention_causal")
    weights = np.tril(np.exp(0.3 * query @ key.mT))
    assert_same(both(PROGRAMS["attention_causal"])[0](*arguments), [weights / weights.sum(2, keepdims=True) @ value.mT])


def generic(result, terms, kinds, outputs, text):
    arguments = ", ".join(f"%{name}: f32" for name in "xyz"[: len(terms)])
    head = f"indexing_maps = [{maps('ij', *terms)}], iterator_types = {kinds}".replace("'", '"')
    return f"%R = linalg.generic {{{head}}} ins(%a : $a) outs({outputs}) {{\n^bb0({arguments}):\n{text}\n}} -> {result}"


@pytest.mark.parametrize("hide", [str, dynamic])
def test_outputs_with_any_map(hide):
    x, both_kinds = np.arange(12, dtype=np.float32).reshape(3, 4), ["parallel", "reduction"]
    total = "%s = arith.addf %x, %y : f32 linalg.yield %s : f32"
    text = program("3x4xf32 6xf32", "6xf32", generic("$0", ["ij", ["i + j"]], both_kinds, "%b : $b", total))
    for run in both(hide(text)):
        np.testing.assert_array_equal(
            run(x, np.ones(6, np.float32)), np.bincount(np.indices((3, 4)).sum(0).flat, x.flat) + 1
        )
    for kept, expected in (("%x", x), ("%s", x.cumsum(1))):
        body = f"%s = arith.addf %x, %z : f32 linalg.yield {kept}, %s : f32, f32"
        text = program(
            "3x4xf32 3xf32",
            "3x4xf32 3xf32",
            generic("($0, $1)", ["ij", "ij", "i"], both_kinds, "%a, %b : $a, $b", body),
        )
        for run in both(hide(text)):
            assert_same(run(x, np.zeros(3, np.float32)), [expected, x.sum(1)])


def test_a_custom_op_runs_its_body():
    x, y = arguments_of("custom_op")
    assert_same(both(PROGRAMS["custom_op"])[0](x, y), [np.exp(x)])


def test_the_last_stage_of_an_fft_joins_two_halves():
    x = np.random.default_rng(0).standard_normal((3, 2, 8))
    halves = np.fft.fft(np.concatenate([x[..., None, ::2], x[..., None, 1::2]], 2)).reshape(3, 16)
    real, imaginary = both(PROGRAMS["fft"])[0](halves.real.astype(np.float32), halves.imag.astype(np.float32))
    np.testing.assert_allclose(real + 1j * imaginary, np.fft.fft(x).reshape(3, 16), atol=1e-5)


def test_a_constant_offset_out_of_range_is_an_error():
    module = irnb.parse(PROGRAMS["flow_tensors"].replace("%b[%c6, %c0]", "%b[%c6, %c2]"))
    for run in (partial(irnb.interpret, module), lambda *arguments: irnb.compile(module)(*arguments)):
        with pytest.raises(irnb.Error, match=r"do not fit|runs from 2 to 7"):
            run(*arguments_of("flow_tensors"))


def both_ways(text):
    module = irnb.parse(text)
    return partial(irnb.interpret, module), irnb.compile(module)


def test_unsigned_indices_are_never_negative():
    gather = "%R = iree_linalg_ext.gather dimension_map = [0] ins(%a, %b : $a, $b) outs(%c : $c) -> $0"
    table, indices = np.arange(300, dtype=np.float32), np.uint8([200, 3])
    for run in both_ways(program("300xf32 2xui8 2xf32", "2xf32", gather)):
        np.testing.assert_array_equal(run(table, indices, table[:2]), [200, 3])
    scatter = f"""%R = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%a, %b : $a, $b)
      outs(%c : $c) {body("%x: f32, %y: f32", "", "%x : f32")} -> $0"""
    for run in both_ways(program("2xf32 2xui8 300xf32", "300xf32", scatter)):
        np.testing.assert_array_equal(run(table[indices], indices, table * 0).nonzero()[0], [3, 200])


def test_a_map_load_from_an_empty_tensor_gives_the_padding():
    mapping = body("%i: index", "%p = arith.constant 7.0 : f32", "%i, %p : index, f32")
    text = program("?xf32 3xf32", "3xf32", f"%R = iree_linalg_ext.map_load %a into %b {mapping} : $a into $b -> $0")
    for run in both_ways(text):
        np.testing.assert_array_equal(run(np.float32([]), np.zeros(3, np.float32)), [7, 7, 7])
        np.testing.assert_array_equal(run(np.float32([1]), np.zeros(3, np.float32)), [1, 7, 7])


def test_the_sizes_of_an_op_that_writes_a_diagonal_are_checked():
    diagonal = f"""%R = linalg.generic {{indexing_maps = [{maps("i", "i", "ii")}], iterator_types = ["parallel"]}}
      ins(%a : $a) outs(%b : $b) {{ ^bb0(%x: f32, %y: f32): linalg.yield %x : f32 }} -> $0"""
    x = np.float32([1, 2, 3])
    for run in both_ways(program("?xf32 ?x?xf32", "?x?xf32", diagonal)):
        np.testing.assert_array_equal(run(x, np.zeros((3, 3), np.float32)), np.diag(x))
        with pytest.raises(irnb.Error, match="disagree"):
            run(x, np.zeros((2, 2), np.float32))
