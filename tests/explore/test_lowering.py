import re
from collections import Counter

import pytest

import irnb
from irnb.explore.decorators import OWN_PASSES
from irnb.rewrite import PASSES
from irnb.rewrite.passes import Pass
from tests.conftest import ROOT
from tests.widgets.samples import DOUBLING, MLP, SHIFTING


@pytest.fixture(autouse=True)
def forget_own_passes():
    yield
    while OWN_PASSES:
        del PASSES[OWN_PASSES.pop()]


@pytest.fixture
def trace():
    return irnb.lower(irnb.parse(DOUBLING), "symbol-dce,func.func(canonicalize{top-down=true},cse)")


def test_the_pipeline_reads_back(trace):
    assert irnb.lower(trace[0].module, trace.pipeline).passes == trace.passes


def test_switching_a_pass_off_keeps_the_steps_before_it(trace):
    edited = trace.switched("cse", False)
    assert edited[2] is trace[2] and edited["cse"].status == "off" and "cse" not in edited.pipeline
    assert "%b" in edited[-1].text and "%b" not in trace[-1].text
    assert edited.switched("cse", True)[-1].text == trace[-1].text


def test_a_rule_from_a_cell_is_added_and_moved(trace):
    exec(SHIFTING, names := {"irnb": irnb})
    edited = trace.inserted(names["double_by_shifting"], after="cse")
    assert (edited[-1].rules, edited[-1].summary) == ({"double_by_shifting": 1}, "Turns x + x into a shift.")
    assert irnb.interpret(edited[-1].module, 3, entry="f") == 18
    assert "shli" not in edited.moved(-1, to=1)[-1].text


def test_a_pass_that_fails_is_a_step_and_runs_again_once_it_is_mended(trace):
    @irnb.rewrite_pass
    def mine(root):
        return 1 / 0

    edited = trace.inserted("mine", after=1)
    assert [step.status for step in edited] == ["ok", "ok", "failed", "not run", "not run"]
    assert "ZeroDivisionError" in edited["mine"].message

    @irnb.rewrite_pass
    def mine(root, *, count=1):  # noqa: F811
        return {"seen": count}

    assert edited.rerun()[-1].text == trace[-1].text
    assert trace.inserted("mine{count=3}", 0)[1].rules == {"seen": 3}


def test_a_pass_that_breaks_the_ir_is_the_one_blamed(trace):
    @irnb.rewrite_rule("arith.addi")
    def narrow(op, build):
        return build.value(
            "arith.constant", type=irnb.ir.types.integer(8), value=irnb.ir.Number(1, irnb.ir.types.integer(8))
        )

    assert trace.inserted(narrow, 0)[1].failed


def test_an_edited_default_pipeline_still_ends_in_kernels():
    trace = irnb.lower(irnb.parse(MLP))
    assert trace.rerun(start=len(trace) // 2)[-1].text == trace[-1].text


def test_mistakes_are_named(trace):
    with pytest.raises(irnb.Error, match="is not a pass"):
        trace.switched(0, False)
    with pytest.raises(irnb.Error, match="no step 9"):
        trace.moved(1, 9)
    with pytest.raises(irnb.Error, match="name the ops"):
        irnb.rewrite_rule(lambda op, build: None)
    with pytest.raises(irnb.Error, match="give yours another name"):

        @irnb.rewrite_pass
        def cse(root):
            pass


def test_the_example_in_the_docs():
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/stepper.md").read_text(), re.DOTALL)[1], names := {})
    assert names["trace"]["count-ops"].rules["ops"] > 0


def _rename(op):
    op.result.name = "other"


def _retype(op):
    op.result.type = op.block.arguments[0].type


def _flag(op):
    op.attributes["n"] = True  # equal to the 1 that it replaces


def _write_into(op):
    op.attributes["d"]["k"] = 2


QUIET_CHANGES = {
    "name": _rename,
    "type": _retype,
    "attribute": _flag,
    "argument": lambda op: setattr(op.block.arguments[0], "name", "other"),
    "operand": lambda op: op.set_operands(op.block.arguments),
    "order": lambda op: op.block.insert(op.previous.detach(), op.next),
    "inside": _write_into,
}


@pytest.mark.parametrize("kind", QUIET_CHANGES)
def test_a_change_that_a_pass_does_not_count_is_shown(kind, monkeypatch):
    def quiet(root):
        QUIET_CHANGES[kind](root.walk()[-2])
        return Counter()

    quiet.__module__ = __name__ if kind == "inside" else "irnb.passes.quiet"
    monkeypatch.setitem(PASSES, "quiet", Pass("quiet", quiet, False))
    module = irnb.parse("""func.func @f(%x: i32) { "a.a"() : () -> ()
      %y = "a.b"() {n = 1, d = {k = 1}} : () -> f32 return }""")
    assert [step.changed for step in irnb.lower(module, "cse,quiet,cse")[1:]] == [False, True, False]
