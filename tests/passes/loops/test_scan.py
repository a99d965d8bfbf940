import numpy as np
import pytest

import irnb


def spelled(shape, dynamic):
    return f"tensor<{''.join('?x' if dynamic else f'{size}x' for size in shape)}i32>"


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("inclusive", [False, True])
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((6,), 0), ((9, 70), 0), ((130, 5), 1), ((3, 4, 21), 1), ((1, 3), 0), ((0, 3), 0), ((3, 0), 0), ((3, 0), 1)],
)
def test_scan(shape, dim, inclusive, dynamic):
    x = np.random.default_rng(0).integers(-9, 9, shape, np.int32)
    start = np.asarray(x.sum(dim, np.int32) + 5)
    whole, row = spelled(shape, dynamic), spelled(start.shape, dynamic)
    module = irnb.parse(f"""func.func @main(%x: {whole}, %start: {row}) -> ({whole}, {row}) {{
      %0:2 = iree_linalg_ext.scan dimension({dim}) inclusive({str(inclusive).lower()}) ins(%x : {whole}) outs(%x, %start : {whole}, {row}) {{
      ^bb0(%before: i32, %term: i32):
        %r = arith.subi %before, %term : i32
        iree_linalg_ext.yield %r : i32
      }} -> {whole}, {row}
      return %0#0, %0#1 : {whole}, {row}
    }}""")
    terms = np.moveaxis(x, dim, 0)
    running = np.subtract.accumulate(terms if inclusive else np.concatenate([start[None], terms])[:-1])
    for results in (irnb.interpret(module, x, start), irnb.compile(module)(x, start)):
        np.testing.assert_array_equal(results[0], np.moveaxis(running, 0, dim))
        np.testing.assert_array_equal(results[1], running[-1] if len(terms) > 1 else start)


@pytest.mark.parametrize("type", ["tensor<5x40x3xf32>", "tensor<?x?x?xf32>"])
@pytest.mark.parametrize("dim", range(3))
def test_softmax(dim, type):
    module = irnb.parse(f"""func.func @main(%x: {type}) -> {type} {{
      %0 = linalg.softmax dimension({dim}) ins(%x : {type}) outs(%x : {type}) -> {type}
      return %0 : {type}
    }}""")
    x = np.random.default_rng(0).standard_normal((5, 40, 3), np.float32) + 200
    powers = np.exp(x.astype(np.float64))
    for result in (irnb.interpret(module, x), irnb.compile(module)(x)):
        np.testing.assert_allclose(result, powers / powers.sum(dim, keepdims=True), rtol=1e-6)
