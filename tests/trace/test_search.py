import pytest

import irnb
from irnb.trace.phases import phases_of
from tests.trace.logs import dump
from tests.widgets.samples import DOUBLING, MLP


@pytest.fixture(params=["own", "log"])
def trace(request, tmp_path):
    own = irnb.lower(irnb.parse(DOUBLING), "symbol-dce,cse,canonicalize")
    if request.param == "own":
        return own
    (path := tmp_path / "a.log").write_text("".join(dump(step.name, step.text) for step in own))
    return irnb.load_log(path)


def test_search(trace):
    found = trace.search("%b = arith.muli")
    assert (found.first, found.last, found.removed_by, found.counts) == (0, 1, 2, [1, 1, 0, 0])
    assert trace.search("arith.muli").removed_by is None and not trace.search("absent")
    assert trace.search("arith.mul") and not trace.search("")


def test_an_ops_name_is_found_only_whole():
    trace = irnb.lower(irnb.parse("func.func @f() { %e = flow.tensor.empty : tensor<2xf32> return }"), "symbol-dce")
    assert trace.search("flow.tensor.empty") and not trace.search("tensor.empty")


def test_counts_functions_and_comparisons(trace):
    assert [counts["arith"] for counts in trace.op_counts()] == [3, 3, 2, 2]
    assert trace.functions() == ["f", "g"]
    assert trace.compare(0, -1).diff == trace["cse"].diff
    assert trace.compare(-1, 0).added == trace["cse"].removed
    assert [step.changed for step in trace.only("@g")] == [True, False, False, False]
    assert trace.only("f")["cse"].removed == trace["cse"].removed and "@g" not in trace.only("f")[1].text


def test_an_op_and_a_value_are_followed(trace):
    assert trace.provenance(1, 4).stages[0][:2] == (0, {"arith.muli": 1})
    last = trace.provenance(1, 4).stages[-1]
    assert last.step == 2 and "arith.muli" not in last.ops
    assert trace["cse"].def_use("%a", 4) == (3, [4])
    with pytest.raises(irnb.Error, match="no op begins"):
        trace.provenance(0, 99)


def test_an_op_leads_back_to_the_users_line():
    trace = irnb.lower(irnb.parse(MLP), to="flow")
    line = next(number for number, text in enumerate(trace[-1].lines, 1) if "math.exp" in text)
    found = trace.provenance(-1, line)
    assert (found.source.line, dict(found.stages[0].ops)) == (5, {"torch.aten.silu": 1})


def test_a_logs_phases_go_by_the_names_that_are_in_order():
    names = "iree-hal-assign torch-a cse torch-b iree-global-opt-a iree-flow-canonicalize iree-global-opt-b iree-global-opt-c cse iree-flow-a"
    assert phases_of(names.split()) == ["input"] * 4 + ["global-optimization"] * 5 + ["flow"]
    assert phases_of(["cse", "torch-a"]) == [None, None]
