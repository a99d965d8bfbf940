import numpy as np
import pytest

import irnb


def sorter(shape, dim, predicate, returned=(0, 1), name="iree_linalg_ext"):
    types = [f"tensor<{''.join(f'{size}x' for size in shape)}{element}>" for element in ("f32", "i64")]
    both, results = ", ".join(types), ", ".join(types[i] for i in returned)
    return irnb.parse(f"""func.func @main(%keys: {types[0]}, %load: {types[1]}) -> ({results}) {{
      %0:2 = {name}.sort dimension({dim}) outs(%keys, %load : {both}) {{
      ^bb0(%a: f32, %b: f32, %i: i64, %j: i64):
        %first = arith.cmpf {predicate}, %a, %b : f32
        {name}.yield %first : i1
      }} -> {both}
      return {", ".join(f"%0#{i}" for i in returned)} : {results}
    }}""")


def operands(shape):
    rng = np.random.default_rng(0)
    return rng.integers(0, 9, shape).astype(np.float32), rng.integers(0, 1 << 40, shape)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("shape", "dim", "predicate"),
    [
        ((1,), 0, "olt"),
        ((2,), 0, "ogt"),
        ((1000,), 0, "ole"),
        ((64, 70), 0, "oge"),
        ((700, 5), 1, "olt"),
        ((3, 17, 4), 1, "ogt"),
        ((0, 3), 0, "olt"),
        ((0, 3), 1, "olt"),
    ],
)
def test_a_sort_is_stable_and_keeps_its_operands(shape, dim, predicate, dynamic):
    module, (keys, load) = sorter("?" * len(shape) if dynamic else shape, dim, predicate), operands(shape)
    order = np.argsort(keys if predicate[1] == "l" else -keys, dim, kind="stable")
    for results in (irnb.interpret(module, keys, load), irnb.compile(module)(keys, load)):
        for result, operand in zip(results, operands(shape), strict=True):
            np.testing.assert_array_equal(result, np.take_along_axis(operand, order, dim), strict=True)
    np.testing.assert_array_equal(keys, operands(shape)[0])


def test_the_keys_need_not_be_stored():
    keys, load = operands((6, 33))
    program = irnb.compile(sorter("??", 1, "olt", [1], "tm_tensor"))
    for _ in range(2):
        np.testing.assert_array_equal(program(keys, load), np.take_along_axis(load, np.argsort(keys, stable=True), 1))


def test_a_comparator_that_is_no_order_loses_no_element():
    module, (keys, load) = sorter([99], 0, "olt"), operands(99)
    keys[::7] = np.nan
    for _, result in (irnb.interpret(module, keys, load), irnb.compile(module)(keys, load)):
        assert sorted(result) == sorted(load)


def test_operands_must_have_one_shape():
    module = sorter("?", 0, "olt")
    for run in (lambda *arguments: irnb.interpret(module, *arguments), irnb.compile(module)):
        with pytest.raises(irnb.Error, match=r"iree_linalg_ext.sort: .*%load"):
            run(operands(5)[0], operands(4)[1])
