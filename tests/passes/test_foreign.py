"""Dispatches that come with the input are checked like any other op."""

import numpy as np
import pytest

import irnb
from tests.iree_runner import lowered_by_iree
from tests.passes.checking import as_tuple
from tests.random_programs import random_program
from tests.test_random_programs import outcome

BINDING = "!iree_tensor_ext.dispatch.tensor"


def doubling(size, offset, count):
    part, whole = f"tensor<{'?' if count == '%m' else count}xf32>", f"tensor<{size}xf32>"
    own, dims = ("{%m}", "{%n}") if size == "?" else ("", "")
    return irnb.parse(f"""func.func @main(%x: {whole}, %n: index) -> {whole} {{
      %c0 = arith.constant 0 : index
      %d = tensor.dim %x, %c0 : {whole}
      %y = flow.dispatch.workgroups(%x, %n) : ({whole}{dims.replace("n", "d")}, index) -> {whole}{dims} =
          (%in: {BINDING}<readonly:{whole}>, %m: index, %out: {BINDING}<writeonly:{whole}>) {{
        %a = iree_tensor_ext.dispatch.tensor.load %in, offsets = [{offset}], sizes = [{count}], strides = [1] : {BINDING}<readonly:{whole}>{own} -> {part}
        %b = linalg.add ins(%a, %a : {part}, {part}) outs(%a : {part}) -> {part}
        iree_tensor_ext.dispatch.tensor.store %b, %out, offsets = [0], sizes = [{count}], strides = [1] : {part} -> {BINDING}<writeonly:{whole}>{own}
        flow.return
      }}
      return %y : {whole}
    }}""")


def test_sizes_that_do_not_fit_are_errors():
    x = np.arange(8, dtype=np.float32)
    program = irnb.compile(doubling("?", 0, "%m"))
    np.testing.assert_array_equal(program(x, 8), 2 * x)
    for wrong in (3, 1 << 20):
        with pytest.raises(irnb.Error, match="is not the size of %out"):
            program(x, wrong)
    with pytest.raises(irnb.Error, match="reaches outside"):
        irnb.compile(doubling("8", "%m", "4"))(x, 5)
    with pytest.raises(irnb.Error, match="runs from 6 to 9"):
        irnb.compile(doubling("8", 6, "4"))
    with pytest.raises(irnb.Error, match=r"a slice of sizes \[3\]"):
        irnb.compile(irnb.parse(str(doubling("8", 0, "4")).replace("sizes = [4]", "sizes = [3]")))


@pytest.mark.iree
@pytest.mark.parametrize("seed", [1, 2, 7, 17, 22, 170])
def test_random_programs_run_as_iree_divides_them(seed):
    text, inputs = random_program(seed, 10)
    module, expected = irnb.parse(lowered_by_iree(text, "flow")), as_tuple(irnb.interpret(irnb.parse(text), *inputs))
    program = irnb.compile(module)
    for result, wanted in zip(as_tuple(program(*inputs)), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)
    for position, value in enumerate(inputs):
        if isinstance(value, int):
            wrong = [*inputs[:position], value + 100, *inputs[position + 1 :]]
            assert outcome(program, *wrong) is None or outcome(irnb.interpret, module, *wrong) is not None
