from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbconvert import HTMLExporter

TOUR = Path(__file__).resolve().parents[1] / "notebooks" / "tour.ipynb"
WIDGET = "application/vnd.jupyter.widget-view+json"


def test_the_tour_is_committed_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(TOUR, 4).cells)


def test_the_tour_runs_and_its_html_needs_no_widgets():
    notebook = NotebookClient(nbformat.read(TOUR, 4), timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum(WIDGET in output.get("data", ()) for output in outputs) == 3
    assert not [output for output in outputs if output.get("name") == "stderr"]
    page, _ = HTMLExporter().from_notebook_node(notebook)
    for expected in ("torch.aten.silu</span>", "<summary>numba-source", "dispatch_0</text>"):
        assert expected in page
