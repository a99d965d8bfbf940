import gc
import weakref

import irnb
from irnb.ir.structure import remembered
from irnb.passes import lowered
from irnb.passes.loops import kernel

PROGRAM = """
func.func @f(%a: tensor<40x40xf32>, %b: tensor<40x40xf32>) -> tensor<40x40xf32> {
  %c = linalg.matmul ins(%a, %b : tensor<40x40xf32>, tensor<40x40xf32>) outs(%a : tensor<40x40xf32>) -> tensor<40x40xf32>
  %d = linalg.matmul ins(%c, %c : tensor<40x40xf32>, tensor<40x40xf32>) outs(%b : tensor<40x40xf32>) -> tensor<40x40xf32>
  %e = arith.addf %d, %a : tensor<40x40xf32>
  return %e : tensor<40x40xf32>
}
"""


def described(text):
    module = lowered(irnb.parse(text))
    return str(module), [op.line for op in module.op.walk()]


def test_an_edit_lowers_one_kernel_and_the_rest_get_the_new_names_and_lines(monkeypatch):
    edited = "\n\n" + PROGRAM.replace("addf", "subf").replace("%c", "%product")
    remembered.cache_clear()
    expected = described(edited)
    remembered.cache_clear()
    described(PROGRAM)
    assert remembered.cache_info().currsize == 2
    lower, calls = kernel._lower, []
    monkeypatch.setattr(kernel, "_lower", lambda function: calls.append(lower(function)))
    assert described(edited) == expected
    assert len(calls) == 1


def test_no_text_is_kept_alive():
    remembered.cache_clear()
    module = lowered(irnb.parse(PROGRAM))
    source = weakref.ref(module.op.body.last.location.source)
    del module
    gc.collect()
    assert remembered.cache_info().currsize and source() is None
