import numpy as np
import pytest

import irnb
from irnb.rewrite import PASSES, Pass
from tests.widgets.samples import TWICE

WEIGHTS = np.arange(1000, dtype=np.float32)
HEX = WEIGHTS.tobytes().hex().upper()
BODY = """
func.func @weighted(%x: tensor<1000xf32>) -> tensor<1000xf32> {{
  %w = arith.constant {} : tensor<1000xf32>
  %a = arith.mulf %x, %w : tensor<1000xf32>
  %b = arith.mulf %x, %w : tensor<1000xf32>
  %y = arith.addf %a, %b : tensor<1000xf32>
  return %y : tensor<1000xf32>
}}
"""
INLINE = BODY.format(f'dense<"0x{HEX}">')
RESOURCE = BODY.format("dense_resource<w>") + f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{HEX}" }} }} #-}}'


@pytest.fixture
def trace():
    return irnb.lower(irnb.parse(f"// a comment\n\n{TWICE}"), "cse,cse")


def test_a_trace_is_a_sequence_that_starts_with_the_input(trace):
    assert [(step.name, step.changed) for step in trace] == [("input", True), ("cse", True), ("cse", False)]
    assert trace[0].text == str(irnb.parse(TWICE))
    assert list(trace[1:]) == [trace[1], trace[-1]]


def test_a_name_gives_the_first_step_of_that_pass(trace):
    assert trace["cse"] is trace[1]
    assert "cse" in trace and trace[1] in trace and "inline" not in trace
    with pytest.raises(irnb.Error, match="did you mean 'cse'"):
        trace["csee"]


def test_a_step_tells_what_changed(trace):
    step = trace[1]
    assert [line for line in step.diff.splitlines() if line[0] in "+-"] == [
        "-    %b = arith.mulf %x, %x : tensor<?xf32>",
        "-    %sum = arith.addf %a, %b : tensor<?xf32>",
        "+    %sum = arith.addf %a, %a : tensor<?xf32>",
    ]
    assert (step.added, step.removed, sum(step.rules.values())) == (1, 2, 1)
    assert step.summary == PASSES["cse"].summary


def test_an_unchanged_step_shares_its_snapshot(trace):
    assert trace[2].after is trace[1].after
    assert (trace[2].diff, trace[2].added, trace[2].removed) == ("", 0, 0)


def test_a_steps_module_is_new_and_has_the_users_lines(trace):
    assert [(op.name, op.line) for op in trace[1].module.walk()[2:4]] == [("arith.mulf", 4), ("arith.addf", 6)]
    trace[1].module.walk()[1].erase()
    assert str(trace[1].module) == trace[1].text != str(irnb.parse("module {}"))


@pytest.mark.parametrize("text", [INLINE, RESOURCE], ids=["inline", "resource"])
def test_weights_are_kept_out_of_listings_but_the_text_is_complete(text):
    step = irnb.lower(irnb.parse(text), "cse")[1]
    assert HEX[:200] not in step.after.listing + step.diff
    for module in (step.module, irnb.parse(step.text)):
        np.testing.assert_array_equal(irnb.interpret(module, np.ones(1000, np.float32)), 2 * WEIGHTS)


def test_a_users_pipeline_is_verified_after_each_pass(monkeypatch):
    def drop_returns(root):
        root.walk()[-1].erase()

    monkeypatch.setitem(PASSES, "break", Pass("break", drop_returns, False))
    monkeypatch.setitem(PASSES, "never", Pass("never", lambda root: pytest.fail("ran on a broken module"), False))
    with pytest.raises(irnb.Error, match="must end with a return"):
        irnb.lower(irnb.parse(TWICE), "break,never")


def test_lines_find_their_sources_past_implicit_ops_and_regions_printed_out_of_turn():
    text = """module {
    func.func @f(%x: tensor<4xf32>, %zero: tensor<f32>, %i: index, %s: f32) -> f32 {
      %sum = linalg.reduce { arith.addf } ins(%x : tensor<4xf32>) outs(%zero : tensor<f32>) dimensions = [0]
      %twice = arith.addf %s, %s : f32
      scf.for %j = %i to %i step %i {
        %unused = arith.mulf %s, %s : f32
      }
      %chosen = scf.index_switch %i -> f32
      case 1 {
        %one = arith.negf %twice : f32
        scf.yield %one : f32
      }
      default {
        %other = math.exp %twice : f32
        scf.yield %other : f32
      }
      return %chosen : f32
    }
    }"""
    trace = irnb.lower(irnb.parse(text), "cse")
    for name in ("%sum =", "%twice =", "scf.for", "%unused =", "%chosen =", "%one =", "%other =", "return"):
        line, given = (
            next(number for number, line in enumerate(lines, 1) if name in line)
            for lines in (trace[0].lines, text.split("\n"))
        )
        assert trace.provenance(0, line).source.line == given
