import nbformat

from tests.conftest import ROOT
from tests.kernel import outputs_of

CHECKS = """
assert not run.results.any() and all(output.is_finite for dispatch in run.dispatches for output in dispatch.outputs)
assert run.first_nonfinite.op.results[0].name == "squares" and run.first_zeros.dispatch is run.first_nonfinite.dispatch
assert run.precision().worst.dispatch is run.first_nonfinite.dispatch
assert experiment.findings == proof.findings == []
assert abs(proof.results - experiment.results).max() < 0.01 < proof.results.std()
assert proof.precision()[-1].accumulated < 2e-3
"""


def test_the_story_holds(tmp_path):
    notebook = nbformat.read(ROOT / "notebooks" / "hunting_a_nan.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    outputs = outputs_of(notebook, tmp_path)
    page = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    for expected in ("torch.aten.mul.Tensor overflows f16", "first fault</text>", "nothing found", "own error</text>"):
        assert expected in page
