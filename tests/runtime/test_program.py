"""What callers of a compiled program can rely on."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import irnb
from tests.passes.checking import generic

f32 = np.float32
V, INTS = "tensor<?xf32>", "tensor<?xi32>"


def compiled(text, **options):
    return irnb.compile(irnb.parse(text), **options)


@pytest.fixture(params=["compiled", "interpreted"])
def runner(request):
    def make(text):
        module = irnb.parse(text)
        return (
            irnb.compile(module)
            if request.param == "compiled"
            else lambda *arguments: irnb.interpret(module, *arguments)
        )

    return make


def on_ints(body):
    return f"""func.func @main(%i: {INTS}, %table: {INTS}) -> {INTS} {{
      {generic("%0", [f"%i: {INTS}"], f"%i: {INTS}", "i->i", body)}
      return %0 : {INTS}
    }}"""


GATHER = on_ints(f"%at = arith.index_cast %a : i32 to index\n%r = tensor.extract %table[%at] : {INTS}")
DIVIDE = on_ints("%ten = arith.constant 10 : i32\n%r = arith.divsi %ten, %a : i32")
ASSERT = on_ints(
    '%ten = arith.constant 10 : i32 %ok = arith.cmpi slt, %a, %ten : i32\ncf.assert %ok, "too large"\n%r = arith.addi %a, %a : i32'
)
SCATTER = f"""func.func @main(%i: {INTS}, %table: {INTS}) -> {INTS} {{



  %0 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%i, %i : {INTS}, {INTS}) outs(%table : {INTS}) {{
  ^bb0(%new: i32, %old: i32):
    iree_linalg_ext.yield %new : i32
  }} -> {INTS}
  return %0 : {INTS}
}}"""


@pytest.mark.parametrize("size", [3, 100_001])
@pytest.mark.parametrize(
    ("text", "bad", "message"),
    [
        (GATHER, 7, r"tensor\.extract: .*7"),
        (GATHER, -1, r"tensor\.extract: .*-1"),
        (GATHER, 2**31 - 1, r"tensor\.extract: .*2147483647"),
        (SCATTER, 7, r"scatter: .*7"),
        (SCATTER, -5, r"scatter: .*-5"),
        (DIVIDE, 0, r"arith\.divsi: .*zero"),
        (ASSERT, 12, r"too large \(12 < 10 does not hold\)"),
    ],
    ids=["gather", "negative", "huge", "scatter", "scatter negative", "divide", "assert"],
)
def test_a_fault_names_its_op_line_and_value_and_the_program_lives(runner, text, bad, message, size):
    program, table, good = runner(text), np.arange(7, dtype=np.int32), np.ones(size, np.int32)
    faulty = good.copy()
    faulty[-1] = bad
    for _ in range(2):  # while recording, and in a replay
        with pytest.raises(irnb.Error, match=message) as caught:
            program(faulty, table)
        assert caught.value.line == 5
        assert str(caught.value).endswith("^")
        np.testing.assert_array_equal(program(good, table), irnb.interpret(irnb.parse(text), good, table))


ADD = f"func.func @main(%x: {V}, %y: {V}) -> {V} {{\n%0 = arith.addf %x, %y : {V}\nreturn %0 : {V}\n}}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones(3, f32)], "takes 2 arguments, but was given 1"),
        ([np.ones(3, f32), np.ones(3)], r"argument 2 \(%y\) must have dtype float32, not float64"),
        ([np.ones((3, 1), f32), np.ones(3, f32)], r"argument 1 \(%x\) must have shape \[\?\]"),
        ([np.ones(3, f32), np.ones(4, f32)], r"3\b.*\b4"),
    ],
)
def test_wrong_arguments(runner, arguments, message):
    program = runner(ADD)
    for _ in range(3):
        program(np.ones(3, f32), np.ones(3, f32))
    with pytest.raises(irnb.Error, match=message) as caught:
        program(*arguments)
    assert caught.value.line is not None


def test_flipping_integers_that_do_not_fill_their_bytes():
    module = irnb.parse("""func.func @main(%x: tensor<40xi20>) -> tensor<40xi20> {
      %last = arith.constant 39 : index
      %y = tensor.generate {
      ^bb0(%i: index):
        %j = arith.subi %last, %i : index
        %element = tensor.extract %x[%j] : tensor<40xi20>
        tensor.yield %element : i20
      } : tensor<40xi20>
      return %y : tensor<40xi20>
    }""")
    x = np.arange(-9, 31, dtype=np.int32)
    assert irnb.compile(module)(x).tolist() == x[::-1].tolist()


def test_any_size_and_layout_and_no_result_is_ever_overwritten():
    program, kept = compiled(ADD), []
    for size in [0, 1, 15, 16, 17, 5000, 300_001] * 3:
        x = np.arange(2 * size, dtype=f32)
        kept += [(program(a, b), a + b) for a, b in [(x[:size], x[size:]), (x[::2], x[::-2]), (x[:size], x[:size])]]
    for result, expected in kept:
        np.testing.assert_array_equal(result, expected)


def test_calls_from_several_threads():
    program = compiled("""func.func @main(%x: tensor<200x200xf32>) -> tensor<200x200xf32> {
      %0 = linalg.matmul ins(%x, %x : tensor<200x200xf32>, tensor<200x200xf32>) outs(%x : tensor<200x200xf32>) -> tensor<200x200xf32>
      %1 = linalg.matmul ins(%0, %x : tensor<200x200xf32>, tensor<200x200xf32>) outs(%x : tensor<200x200xf32>) -> tensor<200x200xf32>
      return %1 : tensor<200x200xf32>
    }""")
    inputs = list(np.random.default_rng(0).integers(-2, 3, (24, 200, 200)).astype(f32))
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(inputs, pool.map(program, inputs), strict=True):
            np.testing.assert_array_equal(result, (x @ x + x) @ x + x)


def test_results_share_memory_with_nothing():
    program = compiled("""func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
      %c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
      %0 = arith.addf %x, %c : tensor<2xf32>
      return %x, %c, %0, %0 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
    }""")
    x = np.zeros(2, f32)
    for _ in range(3):
        results = program(x)
        for result, expected in zip(results, [[0, 0], [1, 2], [1, 2], [1, 2]], strict=True):
            np.testing.assert_array_equal(result, expected)
            result[:] = 9


def test_host_code_that_depends_on_data_is_not_replayed(runner):
    program = runner(f"""func.func @main(%x: {V}, %count: tensor<index>) -> {V} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = tensor.extract %count[] : tensor<index>
      %0 = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> ({V}) {{
        %head = tensor.extract_slice %x[0] [1] [1] : {V} to tensor<1xf32>
        %1 = arith.addf %y, %y : {V}
        %2 = tensor.insert_slice %head into %1[%i] [1] [1] : tensor<1xf32> into {V}
        scf.yield %2 : {V}
      }}
      return %0 : {V}
    }}""")
    x = np.array([1, 2, 3], f32)
    for count, expected in [(2, [2, 1, 12]), (0, [1, 2, 3]), (1, [1, 4, 6]), (2, [2, 1, 12])]:
        np.testing.assert_array_equal(program(x, np.array(count)), expected)


def test_a_branch_that_only_chooses_an_argument():
    program = compiled(f"""func.func @main(%c: i1, %x: {V}, %y: {V}) -> {V} {{
      %0 = scf.if %c -> {V} {{ scf.yield %x : {V} }} else {{ scf.yield %y : {V} }}
      %1 = arith.addf %0, %0 : {V}
      return %1 : {V}
    }}""")
    assert [program(c, np.full(1, n, f32), np.full(1, -n, f32))[0] for c, n in [(True, 1), (True, 2), (False, 3)]] == [
        2,
        4,
        -6,
    ]


def test_scalar_arguments_may_change_between_calls():
    program = compiled(f"""func.func @main(%x: {V}, %s: f16) -> {V} {{
      {generic("%0", [f"%x: {V}"], f"%x: {V}", "i->i", "%w = arith.extf %s : f16 to f32 %r = arith.mulf %a, %w : f32")}
      return %0 : {V}
    }}""")
    assert [program(np.ones(1, f32), s)[0] for s in (2.0, 2.0, 0.5, -1.0)] == [2, 2, 0.5, -1]


def test_a_mutable_global_keeps_its_state_and_earlier_results():
    program = compiled("""util.global private mutable @total = dense<0.0> : tensor<2xf32>
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %old = util.global.load @total : tensor<2xf32>
      %new = arith.addf %old, %x : tensor<2xf32>
      util.global.store %new, @total : tensor<2xf32>
      return %new : tensor<2xf32>
    }""")
    first = program(np.ones(2, f32))
    first[:] = 50
    assert [program(np.ones(2, f32))[0] for _ in range(3)] == [2, 3, 4]


ALIASED = """util.func public @main(%state: !hal.buffer_view) -> tensor<2x2xf32> {
  %old = hal.tensor.import %state : !hal.buffer_view -> tensor<2x2xf32>
  %new = linalg.transpose ins(%old : tensor<2x2xf32>) outs(%old : tensor<2x2xf32>) permutation = [1, 0]
  %0 = hal.tensor.alias %new : tensor<2x2xf32> to %state : !hal.buffer_view
  util.return %old : tensor<2x2xf32>
}"""


def test_an_aliased_argument_is_written_and_its_old_value_survives(runner):
    program, state = runner(ALIASED), np.arange(4, dtype=f32).reshape(2, 2)
    for _ in range(3):
        before = state.copy()
        np.testing.assert_array_equal(program(state), before)
        np.testing.assert_array_equal(state, before.T)


WEIGHTED = """util.global private @w = #flow.parameter.named<"model"::"layer.w"> : tensor<2xf32>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = util.global.load @w : tensor<2xf32>
  %square = arith.mulf %w, %w : tensor<2xf32>
  %0 = arith.addf %x, %square : tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func @other() {
  return
}"""


def test_parameters_by_key_and_functions_by_name():
    program = compiled(WEIGHTED, parameters={"layer.w": np.array([2, 3], f32)})
    np.testing.assert_array_equal(program(np.ones(2, f32)), [5, 10])
    assert program["other"]() is None
    with pytest.raises(irnb.Error, match="there is no public function @third"):
        program["third"]
    with pytest.raises(irnb.Error, match=r"layer\.w") as caught:
        compiled(WEIGHTED)
    assert caught.value.line == 1


def test_random_arguments_pass_the_programs_own_checks():
    program = compiled(f"""func.func @main(%x: {V}) -> tensor<37xf32> {{
      %0 = tensor.cast %x : {V} to tensor<37xf32>
      return %0 : tensor<37xf32>
    }}""")
    (x,) = program["main"].random_arguments(1)
    np.testing.assert_array_equal(program(x), x)


def test_an_assertion_runs_though_its_result_is_unused():
    program = compiled(ASSERT.replace("return %0", "return %table"))
    with pytest.raises(irnb.Error, match="too large"):
        program(np.array([1, 99], np.int32), np.ones(1, np.int32))


@pytest.mark.parametrize(
    ("offset", "size", "stride"), [(-1, 2, 1), (7, 2, 1), (0, -1, 1), (1, 3, -1), (0, 5, 1 << 62), (0, 1 << 62, 4)]
)
def test_a_slice_out_of_range_is_an_error(runner, offset, size, stride):
    program = runner(f"""func.func @main(%x: {V}, %o: index, %n: index, %s: index) -> {V} {{
      %0 = tensor.extract_slice %x[%o] [%n] [%s] : {V} to {V}
      return %0 : {V}
    }}""")
    np.testing.assert_array_equal(program(np.arange(8, dtype=f32), 6, 3, -2), [6, 4, 2])
    with pytest.raises(irnb.Error, match=r"tensor\.extract_slice") as caught:
        program(np.arange(8, dtype=f32), offset, size, stride)
    assert caught.value.line == 2


def test_unsigned_tensors_can_be_moved():
    program = compiled("""func.func @main(%x: tensor<2xui8>) -> tensor<4xui8> {
      %c = arith.constant dense<200> : tensor<2xui8>
      %0 = tensor.concat dim(0) %x, %c : (tensor<2xui8>, tensor<2xui8>) -> tensor<4xui8>
      return %0 : tensor<4xui8>
    }""")
    np.testing.assert_array_equal(
        program(np.array([1, 255], np.uint8)), np.array([1, 255, 200, 200], np.uint8), strict=True
    )


@pytest.mark.parametrize("size", ["%n", "%constant"])
def test_a_negative_size_is_an_error_even_if_its_tensor_is_fused_away(runner, size):
    program = runner(f"""func.func @main(%x: {V}, %n: index, %s: f32) -> {V} {{
      %constant = arith.constant -2 : index
      %e = tensor.empty({size}) : {V}
      %0 = linalg.fill ins(%s : f32) outs(%e : {V}) -> {V}
      %1 = tensor.concat dim(0) %0, %x : ({V}, {V}) -> {V}
      return %1 : {V}
    }}""")
    with pytest.raises(irnb.Error, match=r"tensor\.empty: .*negative") as caught:
        program(np.ones(5, f32), -2, 1.0)
    assert caught.value.line == 3


def test_equal_dispatches_that_check_an_index_each_name_their_own_line():
    maps = "[affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>]"
    head = f'linalg.generic {{indexing_maps = {maps}, iterator_types = ["parallel"]}}'
    tail = "outs(%e : tensor<8xf32>) { ^bb0(%v: f32, %out: f32): linalg.yield %v : f32 } -> tensor<8xf32>"
    program = compiled(f"""func.func @main(%a: {V}, %b: {V}) -> (tensor<8xf32>, tensor<8xf32>) {{
      %e = tensor.empty() : tensor<8xf32>
      %0 = {head} ins(%a : {V}) {tail}
      %1 = {head} ins(%b : {V}) {tail}
      return %0, %1 : tensor<8xf32>, tensor<8xf32>
    }}""")
    with pytest.raises(irnb.Error, match="out of bounds") as caught:
        program(np.ones(4, f32), np.ones(3, f32))
    assert caught.value.line == 4
