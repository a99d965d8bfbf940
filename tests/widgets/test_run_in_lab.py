"""A run in a real JupyterLab."""

import pytest

from tests.debug.inspection.programs import NORM

pytestmark = pytest.mark.browser

INPUTS = "x, w = np.full((8, 16), 2, np.float16), np.eye(16, dtype=np.float16)\nx[5, 3] = 400"


def test_the_culprit_is_selected_and_its_tensors_are_a_click_away(lab, expect):
    lab.run(INPUTS, f"%%mlir norm --inspect x w\n{NORM}")
    expect(lab.page.locator(".ir-fault")).to_contain_text("arith.mulf overflows f16: 401 * 401 gives inf")
    graph = lab.page.locator(".ir-graph")
    expect(graph.locator(".node.ir-selected")).to_contain_text("first fault")
    expect(graph.locator(".ir-heading")).to_contain_text("line 9:")
    expect(lab.page.locator(".ir-stand-in")).to_be_hidden()
    graph.get_by_role("button", name="Tensors").click()
    expect(graph.locator(".ir-array").first).to_contain_text("gives %n")


def test_colouring_by_error(lab, expect):
    lab.run(f"{INPUTS}\nirnb.inspect(irnb.parse({NORM!r}), x, w).precision().view()")
    expect(lab.page.locator(".ir-graph .node.ir-selected")).to_contain_text("1.0e+00")
