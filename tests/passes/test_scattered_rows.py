import numpy as np
import pytest

import irnb
from tests.passes.checking import check_pass

PASS = "irnb-gather-scattered-rows"
OVERWRITE, ADD = "iree_linalg_ext.yield %new : f32", "%r = arith.addf %new, %old : f32 iree_linalg_ext.yield %r : f32"
RNG = np.random.default_rng(0)


def program(updates, indices, dest, dims="0", body=OVERWRITE, before="", into="%d"):
    u, i, d = f"tensor<{updates}xf32>", f"tensor<{indices}xi32>", f"tensor<{dest}xf32>"
    return f"""func.func @main(%u: {u}, %i: {i}, %d: {d}) -> {d} {{ {before}
      %y = iree_linalg_ext.scatter dimension_map = [{dims}] unique_indices(false) ins(%u, %i : {u}, {i}) outs({into} : {d}) {{
        ^bb0(%new: f32, %old: f32): {body}
      }} -> {d}
      return %y : {d} }}"""


def numbers(*shape):
    return RNG.standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("batch", "rows", "row"), [((700,), (1001,), (263,)), ((30, 20), (9, 60), (5, 101)), ((3,), (1, 2), (1 << 17,))]
)
def test_the_last_update_of_a_row_wins(batch, rows, row):
    updates, dest = numbers(*batch, *row), numbers(*rows, *row)
    places = RNG.integers(0, rows, (*batch, len(rows))).astype(np.int32)
    shapes = ("x".join(map(str, each.shape)) for each in (updates, places, dest))
    text = (
        program(*shapes, dims=", ".join(map(str, range(len(rows)))))
        + "\n// CHECK: scatter{{.*}}xi64>)\n// CHECK: scf.if"
    )
    check_pass(PASS, text, [updates, places, dest])
    expected = dest.copy()
    for place in np.ndindex(batch):
        expected[tuple(places[place])] = updates[place]
    np.testing.assert_array_equal(irnb.compile(irnb.parse(text))(updates, places, dest), expected)


@pytest.mark.parametrize("place", [-1, 1024])
def test_an_index_is_still_checked(place):
    places = np.zeros((512, 1), np.int32)
    places[300] = place
    with pytest.raises(irnb.Error, match=rf"(?s):2:.*out of bounds in dim 0.*{place}"):
        irnb.compile(irnb.parse(program("512x256", "512x1", "1024x256")))(numbers(512, 256), places, numbers(1024, 256))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(program("512x256", "512x1", "1024x256", body=ADD), id="adds"),
        pytest.param(program("16x256", "16x1", "1024x256"), id="few rows"),
        pytest.param(program("1024x128", "1024x1", "1024x256"), id="parts of rows"),
        pytest.param(program("32768x4", "32768x1", "65536x4"), id="short rows"),
        pytest.param(program("512x256", "512x1", "?x256"), id="dynamic"),
        pytest.param(
            program("512x256", "512x1", "1024x256", before="%e = math.exp %d : tensor<1024x256xf32>", into="%e"),
            id="in place",
        ),
    ],
)
def test_other_scatters_stay(text):
    assert not irnb.lower(irnb.parse(text), PASS)[-1].changed
