"""Control flow inside a linalg body: interpreted, compiled, and with the kernel's loops interpreted."""

import numpy as np
import pytest

import irnb
from irnb.passes import lowered
from tests.passes.checking import generic

V, M = "tensor<?xi32>", "tensor<?x?xi32>"
CONSTANTS = " ".join(f"%c{i} = arith.constant {i} : index %k{i} = arith.constant {i} : i32" for i in range(4))


def ways(body, type=V, maps="i->i", output=None, before=""):
    """The body has %a from the first argument, and may read %t, the second."""
    output = output or type
    op = generic("%y", [f"%x: {type}"], f"%z: {output}", maps, body)
    text = (
        f"func.func @main(%x: {type}, %t: {V}, %z: {output}) -> {output} {{ {CONSTANTS}\n{op}\nreturn %y : {output}\n}}"
    )
    module = irnb.parse(text + before)
    loops = irnb.parse(str(lowered(module)))
    return [lambda *x: irnb.interpret(module, *x), irnb.compile(module), lambda *x: irnb.interpret(loops, *x)]


def check(runs, x, t, expected):
    expected = np.int32(expected)
    for run in runs:
        np.testing.assert_array_equal(run(np.int32(x), np.int32(t), np.zeros_like(expected)), expected)


def guarded_read(position, limit="%n"):
    return f"""{position}
      %n = tensor.dim %t, %c0 : {V}
      %inside = arith.cmpi ult, %p, {limit} : index
      %r = scf.if %inside -> i32 {{
        %v = tensor.extract %t[%p] : {V}
        scf.yield %v : i32
      }} else {{
        scf.yield %a : i32
      }}"""


def test_padding_reads_only_where_the_branch_is_taken():
    runs = ways(guarded_read("%i = linalg.index 0 : index %p = arith.subi %i, %c3 : index"))
    for length in (0, 1, 20):
        check(runs, [-1] * 37, range(length), np.pad(np.arange(length), (3, 34 - length), constant_values=-1))


def test_a_guarded_gather():
    x = [2, 1 << 30, -(1 << 30), 0, 3] * 5
    check(ways(guarded_read("%p = arith.index_cast %a : i32 to index")), x, [7, 8, 9], [9, *x[1:3], 7, 3] * 5)


def test_a_gather_whose_position_is_small_though_its_terms_are_not():
    places, table, far = "tensor<37xi64>", "tensor<5xi32>", (1 << 40) + (1 << 31) - 2
    body = f"""%i = arith.index_cast %a : i64 to index
      %far = arith.constant {far} : index
      %p = arith.subi %i, %far : index
      %r = tensor.extract %t[%p] : {table}"""
    op = generic("%y", [f"%x: {places}"], "%z: tensor<37xi32>", "i->i", body)
    program = irnb.compile(irnb.parse(f"""
      func.func @main(%x: {places}, %t: {table}, %z: tensor<37xi32>) -> tensor<37xi32> {{
        {op}
        return %y : tensor<37xi32>
      }}"""))  # fmt: skip
    picks, values = np.arange(37) % 5, np.int32([7, 8, 9, 10, 11])
    np.testing.assert_array_equal(program(picks + far, values, np.zeros(37, np.int32)), values[picks])


def test_a_guarded_read_that_all_lanes_share():
    runs = ways(guarded_read("%i = linalg.index 0 : index %p = arith.muli %i, %c3 : index"), M, "ij->ij")
    x = np.arange(60).reshape(3, 20)
    check(runs, x, [], x)
    check(runs, x, [5, 6, 7, 8], [[5] * 20, [8] * 20, x[2]])


def test_a_read_in_the_branch_taken_is_still_checked():
    for run in ways(guarded_read("%p = linalg.index 0 : index", "%c3")):
        with pytest.raises(irnb.Error, match="out of bounds") as caught:
            run(np.zeros(9, np.int32), np.zeros(2, np.int32), np.zeros(9, np.int32))
        assert "tensor.extract" in str(caught.value)


def test_nested_branches_guard_divisions_and_assertions():
    runs = ways("""
      %nonzero = arith.cmpi ne, %a, %k0 : i32
      %r = scf.if %nonzero -> i32 {
        %big = arith.cmpi sgt, %a, %k3 : i32
        scf.if %big {
          %odd = arith.trunci %a : i32 to i1
          cf.assert %odd, "a large number must be odd"
        }
        %i = linalg.index 0 : index
        %j = arith.index_cast %i : index to i32
        %q = arith.divsi %j, %a : i32
        scf.yield %q : i32
      } else {
        scf.yield %k3 : i32
      }""")
    x = [0, 2, 5, 0, 1] * 7
    check(runs, x, [], [i // a if a else 3 for i, a in enumerate(x)])
    for run in runs:
        with pytest.raises(irnb.Error, match="must be odd"):
            run(np.int32([0, 6]), np.int32([]), np.int32([0, 0]))


def test_a_branch_in_a_reduction():
    body = guarded_read("%p = linalg.index 1 : index").replace("%r =", "%s =") + "\n%r = arith.addi %s, %out : i32"
    x = np.arange(150).reshape(3, 50)
    check(ways(body, M, "ij->i", V), x, [1000] * 7, x[:, 7:].sum(1) + 7000)


@pytest.mark.parametrize("upper", ["%n", "%own"])
def test_loops_run_as_long_as_each_lane_needs(upper):
    runs = ways(f"""
      %n = tensor.dim %t, %c0 : {V}
      %own = arith.index_cast %a : i32 to index
      %r = scf.for %k = %c1 to {upper} step %c2 iter_args(%sum = %a) -> i32 {{
        %v = tensor.extract %t[%k] : {V}
        %next = arith.addi %sum, %v : i32
        scf.yield %next : i32
      }}""")
    x, t = [0, 6, 3, -5, 1, 2] * 4, [1, 10, 100, 1000, 10000, 100000]
    check(runs, x, t, [a + sum(t[1 : max(a, 0) if upper == "%own" else None : 2]) for a in x])


def test_a_loop_with_a_narrow_counter_checks_its_step():
    runs = ways("""%r = scf.for %k = %k0 to %k3 step %a iter_args(%sum = %k1) -> i32 : i32 {
      %next = arith.addi %sum, %k : i32
      scf.yield %next : i32
    }""")
    check(runs, [1, 2, 3], [], [4, 3, 1])
    for run in runs:
        with pytest.raises(irnb.Error, match="step must be positive"):
            run(np.int32([1, 0]), np.int32([]), np.int32([0, 0]))


def test_index_ops_and_calls():
    twice = "func.func private @twice(%v: i32) -> i32 { %w = arith.addi %v, %v : i32 return %w : i32 }"
    body = """
      %i = linalg.index 0 : index
      %row, %column = affine.delinearize_index %i into (4, 5) : index, index
      %j = affine.linearize_index [%column, %row] by (5, 4) : index
      %k = index.add %j, %c1
      %v = index.casts %k : index to i32
      %r = func.call @twice(%v) : (i32) -> i32"""
    check(ways(body, before=twice), range(20), [], 2 * (np.arange(20).reshape(5, 4).T.ravel() + 1))


def test_a_negative_power_of_zero_is_a_fault():
    runs = ways("%e = arith.subi %a, %k1 : i32 %r = math.ipowi %a, %e : i32")
    check(runs, [1, 3, -1], [], [1, 9, 1])
    for run in runs:
        with pytest.raises(irnb.Error, match="division by zero"):
            run(np.int32([1, 0]), np.int32([]), np.int32([0, 0]))
