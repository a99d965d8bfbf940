"""Logs, replays, tools and .dot files in a real JupyterLab."""

import nbformat
import pytest

from tests.conftest import SHARED
from tests.trace.logs import LOG
from tests.widgets.lab import jupyter_lab
from tests.widgets.samples import TWICE

pytestmark = [pytest.mark.browser, pytest.mark.shared, pytest.mark.iree]

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
CELLS = [
    "%load_ext irnb",
    f"%mlir '{SHARED}/programs/view_dump.log.gz' --step",
    f"%mlir '{SHARED}/programs/conv_scatter_reproducer.mlir' --replay",
    f"%%mlir --tool iree-compile\n{TWICE.replace('?x', '*x')}",
    "%mlir long.log",
    f"%mlir '{SHARED}/programs/vae_dispatch_fragment.dot'",
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "long.log").write_text(LOG * 1000)
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)), metadata=KERNEL)
    nbformat.write(notebook, folder / "a.ipynb")
    with jupyter_lab(folder) as lab:
        lab.open("a.ipynb")
        lab.run_all()
        lab.page.locator(".ir-graph .dispatch").first.wait_for()
        yield lab
        assert lab.errors == []


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


def test_a_log(lab, expect):
    stepper = lab.page.locator(".ir-stepper").nth(0)
    expect(stepper.locator(".ir-summary")).to_have_text("29 of 423 passes changed the IR; the last is cut short")
    stepper.get_by_role("option", name="convert-torch-to-linalg").click()
    expect(stepper.locator(".ir-removed").first).to_contain_text("torch.aten")
    lab.page.keyboard.press("End")
    expect(stepper.locator(".ir-heading")).to_contain_text("cut short")


def test_a_replay(lab, expect):
    stepper = lab.page.locator(".ir-stepper").nth(1)
    stepper.get_by_role("option", name="iree-import-public").click()
    expect(stepper.locator(".ir-heading")).to_contain_text("irnb does not have this pass")


def test_a_tool_that_fails(lab, expect):
    expect(lab.page.locator(".ir-stepper").nth(2).locator(".ir-failure")).to_contain_text("unranked")


def test_a_long_log_is_listed_a_window_at_a_time(lab, expect):
    stepper = lab.page.locator(".ir-stepper").nth(3)
    stepper.get_by_role("button", name="4,000 later").click()
    expect(stepper.locator(".ir-title")).to_contain_text("step 2000")
    expect(stepper.locator(".ir-uncounted")).to_have_count(0)
    stepper.get_by_label("Next step").click()
    expect(stepper.locator(".ir-title")).to_contain_text("step 2001")
    lab.page.keyboard.press("ArrowLeft")
    expect(stepper.locator(".ir-title")).to_contain_text("step 1999")


def test_a_dot_fragment(lab, expect):
    graph = lab.page.locator(".ir-graph")
    graph.locator(".dispatch").first.click()
    expect(graph.locator(".ir-rows")).to_contain_text("linalg.generic")
    expect(graph.get_by_role("button", name="numba")).to_have_count(0)
