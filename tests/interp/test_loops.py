"""The stages on buffers: scf, memref and vector."""

import numpy as np
import pytest

from irnb.interp import grid
from irnb.ir import Error
from tests.interp.running import assert_same, counting, run

M, V, MASK = "memref<?xf32>", "vector<4xf32>", "vector<4xi1>"
ARGUMENTS = f"%x: {M}, %y: {M}, %n: index"
PRELUDE = f"%zero = arith.constant 0.0 : f32  %zeros = vector.broadcast %zero : f32 to {V} "
X = counting(40)


@pytest.fixture(params=["for", "parallel", "forall", "nested", "boxes", "points"])
def each(request, monkeypatch):
    """Runs a body for each %i below 10, in each kind of loop, and gives %y."""
    if request.param == "boxes":
        monkeypatch.setattr(grid, "BOX_ELEMENTS", 3)
    head, tail = {
        "for": ("scf.for %i = %c0 to %ten step %c1 {", "}"),
        "forall": ("scf.forall (%i) in (10) {", "}"),
        "nested": ("scf.forall (%t) in (5) { scf.parallel (%p, %q) = (%c0, %c0) to (%c1, %c2) step (%c1, %c1) { %i = affine.apply affine_map<(t, q) -> (t * 2 + q)>(%t, %q)", "} }"),
        "points": ("scf.forall (%t) in (2) { %lo = arith.muli %t, %c5 : index  %hi = arith.addi %lo, %c5 : index  scf.parallel (%i) = (%lo) to (%hi) step (%c1) {", "} }"),
    }.get(request.param, ("scf.parallel (%i) = (%c0) to (%ten) step (%c1) {", "}"))  # fmt: skip

    def each(body, n=0, x=X, size=10):
        y = np.zeros(size, np.float32)
        run(ARGUMENTS, "", f"{PRELUDE} %ten = arith.constant 10 : index {head} {body} {tail}", x, y, n)
        return y

    return each


STORE = f"memref.store %v, %y[%i] : {M}"
TAIL = (
    f"%at = arith.muli %i, %c4 : index  %left = arith.subi %n, %at : index  %mask = vector.create_mask %left : {MASK}"
)


def test_a_loop_whose_bounds_vary(each):
    body = f"""%v = scf.for %k = %c0 to %i step %c2 iter_args(%s = %zero) -> f32 {{
      %e = memref.load %x[%k] : {M}  %u = arith.addf %s, %e : f32  scf.yield %u : f32 }} {STORE}"""
    assert_same(each(body, x=X[:9]), [X[:i:2].sum() for i in range(10)])


def test_while(each):
    body = f"""%h = scf.while (%k = %i) : (index) -> index {{
        %more = arith.cmpi sgt, %k, %c2 : index  scf.condition(%more) %k : index
      }} do {{ ^bb0(%k: index): %less = arith.subi %k, %c3 : index  scf.yield %less : index }}
      %v = memref.load %x[%h] : {M} {STORE}"""
    assert_same(each(body), X[np.arange(10) % 3])


def test_a_branch_guards_loads_stores_and_asserts(each):
    body = f"""%ok = arith.cmpi slt, %i, %n : index
      scf.if %ok {{ cf.assert %ok, "unreachable"  %v = memref.load %x[%i] : {M} {STORE} }}"""
    assert_same(each(body, 3, X[:3]), [*X[:3], *[0] * 7])


def test_vectors_and_reductions(each):
    body = f"""%sum = scf.for %k = %c0 to %c8 step %c4 iter_args(%s = %zeros) -> {V} {{
        %at = arith.addi %i, %k : index  %e = vector.load %x[%at] : {M}, {V}
        %u = math.fma %e, %e, %s : {V}  scf.yield %u : {V} }}
      %v = vector.reduction <add>, %sum : {V} into f32 {STORE}"""
    assert_same(each(body), [(X[i : i + 8] ** 2).sum() for i in range(10)])


@pytest.mark.parametrize("n", [0, 37, 40])
def test_masked_tails(each, n):
    body = f"""{TAIL} %v = vector.maskedload %x[%at], %mask, %zeros : {M}, {MASK}, {V} into {V}
      %odd = arith.index_cast %i : index to i1  %w = arith.negf %v : {V}  %s = arith.select %odd, %w, %v : {V}
      vector.maskedstore %y[%at], %mask, %s : {M}, {MASK}, {V}"""
    assert_same(each(body, n, X[:n], n), np.where(np.arange(n) // 4 % 2, -X[:n], X[:n]))


def test_gather_and_scatter(each):
    types = f"{M}, vector<4xindex>, {MASK}, {V}"
    body = f"""{TAIL} %lane = vector.step : vector<4xindex>  %tens = arith.constant dense<10> : vector<4xindex>
      %far = arith.muli %lane, %tens : vector<4xindex>
      %v = vector.gather %x[%i] [%far], %mask, %zeros : {types} into {V}
      vector.scatter %y[%at] [%lane], %mask, %v : {types}"""
    assert_same(each(body, 39, X[:39], 39), X.reshape(4, 10).T.ravel()[:39])


LANES = f"""%lane = vector.step : vector<4xindex>  %is = vector.broadcast %i : index to vector<4xindex>
  %ns = vector.broadcast %n : index to vector<4xindex>  %at = arith.addi %is, %lane : vector<4xindex>
  %in = arith.cmpi ult, %at, %ns : vector<4xindex>  %all = vector.reduction <and>, %in : {MASK} into i1"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"%at = arith.subi %i, %c1 : index  %v = memref.load %x[%at] : {M}", "index -1 is out of bounds"),
        (f"vector.store %zeros, %y[%i] : {M}, {V}", "index 10 is out of bounds for dim 0 of %y, whose size is 10"),
        (f"%v = vector.load %y[%i] : {M}, {V}", "index 10 is out of bounds"),
        ("%d = arith.divui %n, %i : index", r"division by zero \(7 / 0\)"),
        ('%ok = arith.cmpi slt, %i, %n : index  cf.assert %ok, "too far"', r"too far \([789] < 7 does not hold\)"),
        (f'{LANES} cf.assert %all, "too far"', r"too far \(0 <= 7 < 7 does not hold\)"),
        ("scf.for %k = %c0 to %n step %i { }", "step must be positive, not 0"),
    ],
)
def test_error(each, body, message):
    with pytest.raises(Error, match=message):
        each(body, 7)


def test_each_iteration_has_its_own_buffers(each):
    tile = "memref<4xf32>"
    filled = f"""%tile = memref.alloca() : {tile}  %v = vector.load %x[%i] : {M}, {V}
      vector.store %v, %tile[%c0] : {tile}, {V}"""
    last = f"%e = memref.load %tile[%n] : {tile}  memref.store %e, %y[%i] : {M}"
    assert_same(each(f"{filled} {last}", 3), X[3:13])
    with pytest.raises(Error, match="index 4 is out of bounds for dim 0 of %tile, whose size is 4"):
        each(f"{filled} {last}", 4)


def test_tiles_and_strided_views():
    tile, strided = "memref<2x2xf32>", "memref<2x2xf32, strided<[1, 4], offset: ?>>"
    body = f"""{PRELUDE} scf.forall (%t) in (2) {{
      %tile = memref.alloca() : {tile}  %at = arith.muli %t, %c2 : index
      %a = memref.reinterpret_cast %x to offset: [%at], sizes: [2, 2], strides: [1, 4] : {M} to {strided}
      %b = memref.reinterpret_cast %y to offset: [%at], sizes: [2, 2], strides: [1, 4] : {M} to {strided}
      linalg.transpose ins(%a : {strided}) outs(%tile : {tile}) permutation = [1, 0]
      linalg.matmul ins(%a, %tile : {strided}, {tile}) outs(%b : {strided}) }}"""
    y = np.zeros(8, np.float32)
    run(ARGUMENTS, "", body, X, y, 0)
    assert_same(y.reshape(2, 4), np.hstack([half.T @ half for half in np.hsplit(X[:8].reshape(2, 4), 2)]))
    with pytest.raises(Error, match="from element 2 to 7 of %y, which has 7"):
        run(ARGUMENTS, "", body, X, y[:7], 0)


def test_an_arena():
    tensor, buffer = "tensor<3xbf16>", "memref<3xbf16>"
    body = f"""%in = bufferization.to_buffer %x read_only : {tensor} to {buffer}  %arena = memref.alloc(%c8) : memref<?xi8>
      %v = memref.view %arena[%n][] : memref<?xi8> to {buffer}  memref.copy %in, %v : {buffer} to {buffer}
      %w = memref.view %arena[%n][] : memref<?xi8> to {buffer}  %r = bufferization.to_tensor %w : {buffer} to {tensor}"""
    assert_same(run(f"%x: {tensor}, %n: index", tensor, body, [1, 2, 3], 2), [1, 2, 3])
    with pytest.raises(Error, match="from byte 4 to 10 of %arena, which has 8"):
        run(f"%x: {tensor}, %n: index", tensor, body, [1, 2, 3], 4)
