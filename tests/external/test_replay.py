import numpy as np
import pytest

import irnb
from irnb.rewrite import PASSES, Pass
from tests.test_programs import case_of
from tests.widgets.samples import TWICE


def reproducer(pipeline):
    return irnb.parse(f'{TWICE}{{-# external_resources: {{ mlir_reproducer: {{ pipeline: "{pipeline}" }} }} #-}}')


def outcome(module):
    return [(step.name, step.scope, step.status, step.changed) for step in irnb.replay(module)[1:]]


@pytest.mark.parametrize("anchors", ["{}", "builtin.module({})", "builtin.module(builtin.module({}))", "any({})"])
def test_every_pass_is_a_step(anchors):
    assert outcome(reproducer(anchors.format("their-pass{a=1}, my.op(cse), func.func(cse{new-option=2 })"))) == [
        ("their-pass", "", "not run", False),
        ("cse", "my.op", "ok", False),
        ("cse", "func.func", "ok", True),
    ]


def test_the_old_configuration_line():
    module = irnb.parse(f"// configuration: -pass-pipeline='builtin.func(cse), theirs' -verify-each\n{TWICE}")
    expected = [("cse", "func.func", "ok", True), ("theirs", "", "not run", False)]
    assert outcome(module) == outcome(irnb.parse(str(module))) == expected


def test_a_pipeline_in_an_option_is_listed_too():
    trace = irnb.replay(reproducer("repeat{times=3 pipeline=builtin.module(a{b= c={1, 2} },func.func(cse))},d"))
    assert [(step.name, step.options) for step in trace[1:]] == [("repeat", "times=3"), ("a", "b= c=1, 2"), ("cse", ""), ("d", "")]  # fmt: skip


def test_a_pass_that_gives_up_is_undone_and_says_why(monkeypatch):
    def give_up(root):
        root.walk()[-1].erase()
        raise root.error("too hard")

    monkeypatch.setitem(PASSES, "hard", Pass("hard", give_up, False))
    trace = irnb.replay(reproducer("hard,cse"))
    assert trace[1].status == "not run" and "too hard" in trace[1].message
    assert trace[2].text == irnb.lower(irnb.parse(TWICE), "cse")[1].text


def test_lowering_keeps_to_irnbs_own_passes():
    module = reproducer("their-pass")
    assert "their-pass" not in irnb.lower(module, to="input")
    with pytest.raises(irnb.Error, match="there is no pass 'their-pass'"):
        irnb.lower(module, "their-pass")


@pytest.mark.parametrize(("pipeline", "cause"), [("a(b", r"expected '\)'"), ("a(" * 2000, "nested at most"), ("a{pipeline=" * 99 + "}" * 99, "nested at most")])  # fmt: skip
def test_a_broken_pipeline_is_an_error(pipeline, cause):
    with pytest.raises(irnb.Error, match=cause):
        irnb.replay(reproducer(pipeline))


def test_a_plain_module_is_no_reproducer():
    with pytest.raises(irnb.Error, match="not a reproducer"):
        irnb.replay(irnb.parse(TWICE))


@pytest.mark.shared
def test_the_conv_scatter_reproducer_is_right_after_its_replay(shared):
    trace = irnb.replay(irnb.load(shared / "programs" / "conv_scatter_reproducer.mlir"))
    assert (trace[1].name, trace[-1].name) == ("iree-tm-tensor-to-linalg-ext", "iree-util-drop-compiler-hints")
    assert trace["iree-flow-form-dispatch-regions"].changed and trace["iree-vm-conversion"].status == "not run"
    assert not any("cannot handle" in step.message for step in trace)
    case = case_of("conv_scatter_reproducer", 0)
    result = irnb.compile(trace[-1].module)(*case.inputs)
    np.testing.assert_allclose(result, case.outputs[0], rtol=1e-3, atol=1e-3)
