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


def access(binding, size, start, count):
    return (
        f"{binding}, offsets = [{start}], sizes = [{count}], strides = [1]",
        f"{BINDING}<readwrite:tensor<{size}xf32>>",
    )


def load(result, start=0, count=300):
    place, type = access("%io", 300, start, count)
    return f"{result} = iree_tensor_ext.dispatch.tensor.load {place} : {type} -> tensor<{count}xf32>\n"


def store(value, start=0, count=300):
    place, type = access("%io", 300, start, count)
    return f"iree_tensor_ext.dispatch.tensor.store {value}, {place} : tensor<{count}xf32> -> {type}\n"


def doubled(result, value, count=300):
    type = f"tensor<{count}xf32>"
    return f"{result} = linalg.add ins({value}, {value} : {type}, {type}) outs({value} : {type}) -> {type}\n"


T = "tensor<300xf32>"
SORTED_PAD = f"""%seven = arith.constant 7.0 : f32
  %p = tensor.pad %x low[2] high[2] {{ ^bb0(%i: index): tensor.yield %seven : f32 }} : {T} to tensor<304xf32>
  %q = tensor.extract_slice %p[1][300][1] : tensor<304xf32> to {T}
  %y = iree_linalg_ext.sort dimension(0) outs(%q : {T}) {{
  ^bb0(%a: f32, %b: f32): %less = arith.cmpf olt, %a, %b : f32 iree_linalg_ext.yield %less : i1 }} -> {T}\n"""
INSERTED = f"""%s = tensor.extract_slice %x[0][4][1] : {T} to tensor<4xf32>
  %i = tensor.insert_slice %s into %x[2][4][1] : tensor<4xf32> into {T}\n"""
MERGED_SLICE = f"""%e = tensor.expand_shape %x [[0, 1]] output_shape [30, 10] : {T} into tensor<30x10xf32>
  %s = tensor.extract_slice %e[0, 0][2, 4][1, 1] : tensor<30x10xf32> to tensor<2x4xf32>
  %c = tensor.collapse_shape %s [[0, 1]] : tensor<2x4xf32> into tensor<8xf32>\n"""
BODIES = {
    "in place": load("%x") + doubled("%y", "%x") + doubled("%z", "%y") + store("%z"),
    "shifted": load("%x", 0, 299) + doubled("%y", "%x", 299) + store("%y", 1, 299),
    "load after store": load("%x") + doubled("%y", "%x") + store("%y") + load("%u") + doubled("%v", "%u") + store("%v"),
    "sort of a slice of a pad": load("%x") + SORTED_PAD + store("%y"),
    "insertion": load("%x") + INSERTED + doubled("%y", "%i") + store("%y"),
    "merged slice": load("%x") + MERGED_SLICE + doubled("%y", "%c", 8) + store("%y", 0, 8),
}


def assert_compiles_as_interpreted(module):
    x = np.random.default_rng(0).normal(size=300).astype(np.float32)
    np.testing.assert_array_equal(irnb.compile(module)(x), irnb.interpret(module, x))


@pytest.mark.parametrize("name", BODIES)
def test_a_dispatch_that_one_kernel_would_get_wrong_is_opened(name):
    module = irnb.parse(f"""func.func @main(%in: {T}) -> {T} {{
      %r = flow.dispatch.workgroups(%in) : ({T}) -> %in = (%io: {BINDING}<readwrite:{T}>) {{ {BODIES[name]} flow.return }}
      return %r : {T}
    }}""")
    assert irnb.lower(module, to="input")["irnb-open-dispatches"].rules.get("opened", 0) == (name != "in place")
    assert_compiles_as_interpreted(module)


@pytest.mark.parametrize("body", [SORTED_PAD, INSERTED + doubled("%y", "%i")], ids=["sort", "insertion"])
def test_a_region_is_opened_too(body):
    region = f"%r = flow.dispatch.region -> ({T}) {{ {body} flow.return %y : {T} }}"
    assert_compiles_as_interpreted(irnb.parse(f"func.func @main(%x: {T}) -> {T} {{ {region} return %r : {T} }}"))


def test_the_sizes_in_a_region_are_checked():
    type, x = "tensor<?xf32>", np.arange(100, dtype=np.float32)
    program = irnb.compile(
        irnb.parse(f"""func.func @main(%a: {type}, %b: {type}, %n: index) -> {type} {{
      %r = flow.dispatch.region -> ({type}{{%n}}) {{
        %y = linalg.add ins(%a, %b : {type}, {type}) outs(%a : {type}) -> {type}
        flow.return %y : {type}
      }}
      return %r : {type}
    }}""")
    )
    np.testing.assert_array_equal(program(x, x, 100), 2 * x)
    with pytest.raises(irnb.Error, match="disagree on the size"):
        program(x, x[:3], 100)
    with pytest.raises(irnb.Error, match="is not the size of"):
        program(x, x, 3)


def test_the_name_of_an_opened_dispatch_can_be_used_again():
    opened = load("%x", 0, 299) + store("%x", 1, 299)
    module = irnb.parse(f"""func.func @main(%in: {T}) -> tensor<4xf32> {{
      %x = flow.dispatch.workgroups(%in) : ({T}) -> %in = (%io: {BINDING}<readwrite:{T}>) {{ {opened} flow.return }}
      %s = tensor.extract_slice %x[1][4][2] : {T} to tensor<4xf32>
      return %s : tensor<4xf32>
    }}""")
    assert_compiles_as_interpreted(module)
