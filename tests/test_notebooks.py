"""The notebooks check their own results, so it is enough to run them."""

import nbformat
import pytest
from nbconvert import HTMLExporter

from tests.conftest import ROOT
from tests.kernel import outputs_of

FOLDER = ROOT / "notebooks"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
NEEDS = {"pytorch_to_kernels": pytest.mark.torch, "reading_a_log": pytest.mark.iree}
TESTED_APART = ("tour", "hunting_a_nan")
WIDGET = "application/vnd.jupyter.widget-view+json"


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", 4)


def count_widgets(outputs):
    return sum(WIDGET in output.get("data", ()) for output in outputs)


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_committed_without_outputs(name):
    notebook = read(name)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert "widgets" not in notebook.metadata


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=NEEDS.get(name, ())) for name in NAMES if name not in TESTED_APART]
)
def test_a_notebook_runs(name, tmp_path):
    assert count_widgets(outputs_of(read(name), tmp_path)) >= 2


def test_the_tour_runs_and_its_html_needs_no_widgets(tmp_path):
    notebook = read("tour")
    assert count_widgets(outputs_of(notebook, tmp_path)) == 4
    page, _ = HTMLExporter().from_notebook_node(notebook)
    for expected in ("torch.aten.silu</span>", "<summary>numba-source", "dispatch_0</text>", "Tensor overflows f32"):
        assert expected in page
