"""What irnb can only show is refused by name, by the interpreter and by the pipeline alike."""

import pytest

from irnb.dialects.elementwise import is_elementwise
from irnb.dialects.func import FUNCTIONS
from irnb.dialects.util import GLOBALS
from irnb.interp.rules import RULES
from irnb.interp.support import require_runnable
from irnb.ir import ErrorList, Op
from irnb.ir.definitions import DEFINITIONS, is_display_only
from tests.dialects.snippets import module_text, rows
from tests.ir_text import after, parsed

CONTAINERS = {
    *FUNCTIONS,
    *GLOBALS,
    "memref.global",
    "builtin.module",
    "util.initializer",
    "flow.executable",
    "flow.executable.export",
}


def test_every_op_runs_or_is_display_only():
    """Torch ops are left out, since whether each has a rule is asked of `irnb.aten`."""
    loose = {
        definition.name
        for definition in DEFINITIONS.values()
        if not (
            definition.terminator or definition.display_only is True or definition.name in RULES.keys() | CONTAINERS
        )
        and not is_elementwise(Op(definition.name))
        and not definition.name.startswith(("torch.", "torch_c."))
    }
    assert loose == set()


def test_no_rule_is_out_of_reach():
    assert [name for name in RULES if name in DEFINITIONS and DEFINITIONS[name].display_only is True] == []


def refusals(snippet):
    """The messages of the interpreter and of the pipeline."""
    text = module_text(snippet)
    with pytest.raises(ErrorList, match="cannot be run") as running:
        require_runnable([parsed(text).op.body.last])
    with pytest.raises(ErrorList, match="cannot be lowered") as lowering:
        after(text)
    return str(running.value), str(lowering.value)


def test_every_row_with_such_an_op_is_refused():
    refused = 0
    for row in rows():
        last = parsed(module_text(row.written)).op.body.last
        if last.attributes.get("sym_name") == "test" and (ops := list(filter(is_display_only, last.walk()))):
            assert all(f"{ops[0].name}: irnb can" in message for message in refusals(row.written)), row.place
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    ("snippet", "cause"),
    [
        ("%0 = arith.addf %f, %g upward : f32", "it rounds upward"),
        ("%0 = arith.addf %v44, %v44 : vector<4x4xf32>", "it computes on vector<4x4xf32>"),
        ("%0 = vector.load %m[%i, %j] : memref<4x8xf32>, vector<4x4xf32>", "it computes on vector<4x4xf32>"),
        ("%0 = vector.load %md[%i] : memref<?xf32>, vector<0xf32>", "it computes on vector<0xf32>"),
        ("%0 = vector.broadcast %f : f32 to vector<[4]xf32>", "it computes on vector<[4]xf32>"),
        (
            "%0 = tensor.extract_slice %t8[6] [4] [1] : tensor<8xf32> to tensor<4xf32>",
            "it runs from 6 to 9 in dim 0, whose size is 8",
        ),
        (
            "%0 = linalg.elementwise <add> ins(%td, %t4 : tensor<?xf32>, tensor<4xf32>) outs(%t8 : tensor<8xf32>)"
            " -> tensor<8xf32>",
            "the operands disagree on d0: 4 in %t4, 8 in %t8",
        ),
        ("%0 = hal.tensor.import %buffer offset(%i) : !hal.buffer -> tensor<4xf32>", "it starts at an offset"),
        ("%0 = flow.tensor.load %t48[%i] : tensor<4x8xf32>", "it needs 2 values for its indices, not 1"),
        ("%0 = flow.tensor.splat %d : tensor<4xf32>", "f64 and tensor<4xf32> must have the same element type"),
        ("%0 = flow.tensor.empty : tensor<?xf32>{%f}", "%f must be index, not f32"),
        ("%0 = flow.tensor.dynamic_constant dense<1> : tensor<4xi32> -> tensor<?xi8>", "its value is not a"),
        ("vector.transfer_write %v, %md[%f] : vector<4xf32>, memref<?xf32>", "%f must be index, not f32"),
        (
            "%0 = iree_tensor_ext.dispatch.tensor.load %bound, offsets = [0], sizes = [1], strides = [1]"
            " : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>{%n} -> tensor<1xf64>",
            "tensor<1xf64> is not a slice of tensor<?xf32>",
        ),
        ("util.global.store %x, @fixed : i32", "@fixed is not mutable"),
    ],
)
def test_a_form_that_cannot_run_says_why(snippet, cause):
    running, lowering = refusals(snippet)
    assert f"irnb cannot run this op: {cause}" in running
    assert f"irnb can show this op but not lower it: {cause}" in lowering


def test_plain_bounds_leave_a_forall_runnable():
    module = parsed(module_text("scf.forall (%a) = (0) to (%n) step (1) {}"))
    assert "scf.forall (%a) in (%n)" in str(module)
    assert not any(map(is_display_only, module.walk()))
