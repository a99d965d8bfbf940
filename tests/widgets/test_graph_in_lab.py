"""The graph viewer in a real JupyterLab."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.widgets.samples import CHAIN, layered

pytestmark = pytest.mark.browser


def open_graph(lab, text, setup=""):
    lab.run(
        f"graph = irnb.graph(irnb.parse({text!r}))\n{setup}\nview = irnb.widgets.GraphView(graph)\nipywidgets.VBox([view])"
    )
    graph = lab.page.locator(".widget-vbox .ir-graph")
    graph.locator(".node").first.wait_for()
    return graph


def test_selecting_a_dispatch(lab, expect):
    graph = open_graph(lab, CHAIN)
    expect(graph.locator(".dispatch").last).to_contain_text("768 B, 1.02 kFLOP")
    graph.locator(".dispatch").last.click()
    expect(graph.locator(".ir-rows")).to_contain_text("func.func @chain_dispatch_")
    expect(graph.locator(".ir-heading")).to_contain_text(re.compile("fed by.*not fused: .*contraction"))
    expect(graph.locator(".node.ir-upstream")).to_have_count(3)
    expect(graph.locator(".node.ir-downstream")).to_have_text([re.compile("result 0")])
    assert lab.python("view.dispatch is graph.dispatches[-1]")
    for tab, text in {
        "numba": "def ",
        "Source lines": "%b = linalg.matmul",
        "Assembly": "irnb.function.chain_dispatch",
    }.items():
        graph.get_by_role("button", name=tab).click()
        expect(graph.locator(".ir-rows")).to_contain_text(text)
    graph.locator(".ir-link").click()
    expect(graph.locator(".ir-heading")).to_contain_text(re.compile("feeds.*not fused: .*contraction"))
    lab.page.keyboard.press("Escape")
    expect(graph.locator(".ir-pane")).to_be_hidden()


def test_panning_and_zooming(lab):
    graph, mouse = open_graph(lab, CHAIN), lab.page.mouse
    node = graph.locator(".dispatch").last
    node.hover()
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


def test_repeats_fold_open_and_are_searched(lab, expect):
    graph = open_graph(lab, layered(32))
    expect(graph.locator(".node")).to_have_count(3)
    graph.locator(".block", has_text="32 \N{MULTIPLICATION SIGN} 3 dispatches").click()
    expect(graph.locator(".open")).to_have_text("repeat 1 of 32")
    graph.get_by_label("Next part").click()
    expect(graph.locator(".open")).to_have_text("repeat 2 of 32")
    expect(graph.locator(".dispatch")).to_have_count(3)
    graph.get_by_role("button", name="Fold again").click()
    expect(graph.locator(".dispatch")).to_have_count(0)

    graph.get_by_role("searchbox").press_sequentially("%w17")
    expect(graph.locator(".ir-matches")).to_have_text("3 found")
    expect(graph.locator(".block.ir-found")).to_have_count(1)
    lab.page.keyboard.press("Enter")
    expect(graph.locator(".open")).to_have_text("repeat 18 of 32")
    expect(graph.locator(".ir-selected")).to_be_in_viewport()
    graph.get_by_label("Fold", exact=True).uncheck()
    expect(graph.locator(".dispatch")).to_have_count(96)


def test_colouring_by_time_and_exporting(lab, expect):
    graph = open_graph(lab, CHAIN)
    graph.get_by_label("Colour").select_option("FLOPs")
    expect(graph.locator(".dispatch").first).to_contain_text("50%")
    graph.get_by_role("button", name="Time it").click()
    expect(graph.locator(".ir-note")).to_contain_text("in kernels, on random inputs")
    expect(graph.locator(".dispatch").first).to_contain_text(re.compile(r"s, [\d.]+%"))
    exported = {}
    for name in ("SVG", "DOT"):
        with lab.page.expect_download() as download:
            graph.get_by_role("button", name=name).click()
        exported[name] = Path(download.value.path()).read_text()
    assert "%" in "".join(ElementTree.fromstring(exported["SVG"]).itertext())
    assert exported["DOT"] == lab.python("graph.to_dot()")


def test_another_tools_measure_and_tensors(lab, expect):
    setup = """
graph.measures["health"] = irnb.Measure({graph.dispatches[1]: float("inf")}, lambda _: "overflows", max)
graph.tensors = lambda dispatch: {"out": np.full((8, 8), np.inf)}"""
    graph = open_graph(lab, CHAIN, setup)
    lab.python("[setattr(view, 'dispatch', graph.dispatches[1]), setattr(view, 'tab', 'tensors')]")
    expect(graph.locator(".ir-selected")).to_contain_text("overflows")
    expect(graph.locator(".ir-array")).to_contain_text("Inf ⚠ 64")
