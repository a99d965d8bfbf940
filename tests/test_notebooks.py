import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from tests.widgets.lab import jupyter_lab
from tests.widgets.samples import long_function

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


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The tour, with a long module after it, run in JupyterLab."""
    folder = tmp_path_factory.mktemp("lab")
    notebook = nbformat.read(TOUR, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(f"%%mlir\n{long_function(1000)}"))
    nbformat.write(notebook, folder / "tour.ipynb")
    with jupyter_lab(folder) as lab:
        lab.open("tour.ipynb")
        lab.run_all()
        lab.page.locator(".ir-module").wait_for()
        yield lab


@pytest.fixture
def expect(lab):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    yield expect
    assert lab.errors == []


@pytest.mark.browser
def test_stepping_in_jupyterlab(lab, expect):
    stepper, keyboard = lab.page.locator(".ir-stepper").first, lab.page.keyboard
    title = stepper.locator(".ir-title b")
    expect(title).to_have_text("convert-torch-to-linalg")
    expect(stepper.locator(".ir-removed").first).to_contain_text("torch")
    expect(lab.page.locator(".ir-stand-in:visible")).to_have_count(0)

    expect(stepper.locator(".ir-unchanged:visible")).to_have_count(0)
    stepper.get_by_label("Show unchanged").check()
    expect(stepper.locator(".ir-unchanged").first).to_be_visible()
    stepper.get_by_label("Show unchanged").uncheck()

    stepper.get_by_label("Previous step").click()
    expect(title).to_have_text("input")
    keyboard.press("ArrowRight")
    expect(title).to_have_text("convert-torch-to-linalg")

    stepper.get_by_role("option", name="form-dispatch-regions").click()
    expect(stepper.locator(".ir-rows")).to_contain_text("flow.dispatch.region")
    keyboard.press("s")
    expect(stepper.locator(".ir-pair").first).to_be_visible()
    folds = stepper.locator(".ir-fold").count()
    stepper.locator(".ir-fold").first.click()
    expect(stepper.locator(".ir-fold")).to_have_count(folds - 1)

    keyboard.press("End")
    expect(title).to_have_text("numba-source")
    expect(stepper.locator(".ir-rows")).to_contain_text("def ")


@pytest.mark.browser
def test_the_graph_in_jupyterlab(lab, expect):
    graph, mouse = lab.page.locator(".ir-graph"), lab.page.mouse
    node = graph.locator(".dispatch").last
    node.click()
    expect(graph.locator(".ir-rows")).to_contain_text("func.func @mlp_dispatch_")
    expect(graph.locator(".ir-heading")).to_contain_text("not fused")
    graph.get_by_role("button", name="numba").click()
    expect(graph.locator(".ir-rows")).to_contain_text("def ")
    graph.get_by_role("button", name="Source lines").click()
    expect(graph.locator(".ir-rows")).to_contain_text("%down = torch.aten.mm")

    width = node.bounding_box()["width"]
    graph.get_by_label("Zoom out").click()
    node.hover()
    before = node.bounding_box()
    assert before["width"] == pytest.approx(0.8 * width, rel=0.02)
    mouse.move(before["x"] + 20, before["y"] + 20)
    mouse.down()
    mouse.move(before["x"] + 70, before["y"] + 20, steps=3)
    mouse.up()
    assert node.bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)

    lab.page.keyboard.press("Escape")
    expect(graph.locator(".ir-pane")).to_be_hidden()


@pytest.mark.browser
def test_a_long_modules_rows_arrive_as_it_is_scrolled(lab, expect):
    rows = lab.page.locator(".ir-module .ir-rows")
    expect(rows).not_to_contain_text("%v200 =")
    rows.locator(".ir-more").scroll_into_view_if_needed()
    expect(rows).to_contain_text("%v200 =")


@pytest.mark.browser
def test_the_views_follow_the_dark_theme(lab, expect):
    def brightness(selector, property):
        color = lab.page.locator(selector).first.evaluate(
            "(element, name) => getComputedStyle(element)[name]", property
        )
        return int(re.findall(r"\d+", color)[1])

    lab.set_theme("Dark")
    assert brightness(".ir-stepper", "backgroundColor") < 60
    assert brightness(".ir-stepper .ir-op", "color") > 150
    assert brightness(".ir-graph .dispatch text", "fill") > 150
