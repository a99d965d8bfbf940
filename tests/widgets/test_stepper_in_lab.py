"""The stepper in a real JupyterLab."""

import re
from pathlib import Path

import pytest

from tests.widgets.samples import DOUBLING, MLP, SHIFTING, long_function

pytestmark = pytest.mark.browser


def open_stepper(lab, text, pipeline=None, *before):
    lowered = f"irnb.lower(irnb.parse({text!r}), {pipeline!r})"
    lab.run(*before, f"view = irnb.widgets.Stepper({lowered})\nipywidgets.VBox([view])")
    stepper = lab.page.locator(".widget-vbox .ir-stepper")
    stepper.locator(".ir-columns > div").first.wait_for()
    return stepper


def entry(stepper, name):
    return stepper.locator(".ir-step:visible", has_text=name).first


def test_stepping(lab, expect):
    lab.run(f"%%mlir --step\n{MLP}")
    stepper, keyboard = lab.page.locator(".ir-stepper"), lab.page.keyboard
    title = stepper.locator(".ir-title b")
    expect(title).to_have_text("convert-torch-to-linalg")
    expect(stepper.locator(".ir-rules")).to_contain_text("torch.aten.mm \N{MULTIPLICATION SIGN}2")
    expect(entry(stepper, "convert-torch-to-linalg")).to_contain_text(re.compile(r"\+\d+ .\d+[\d.]+ .?s"))
    expect(lab.page.locator(".ir-stand-in:visible")).to_have_count(0)

    expect(stepper.locator(".ir-unchanged:visible")).to_have_count(0)
    stepper.get_by_label("Show unchanged").check()
    expect(stepper.locator(".ir-unchanged").first).to_be_visible()
    stepper.get_by_label("Show unchanged").uncheck()

    stepper.get_by_label("Previous step").click()
    expect(title).to_have_text("input")
    expect(stepper.locator(".ir-key")).to_contain_text("torch 3")
    keyboard.press("ArrowRight")
    expect(title).to_have_text("convert-torch-to-linalg")
    stepper.get_by_role("slider").fill("0")
    expect(title).to_have_text("input")

    stepper.locator(".ir-columns > [title*=form-dispatch-regions]").click()
    expect(stepper.locator(".ir-rows")).to_contain_text("flow.dispatch.region")
    keyboard.press("s")
    expect(stepper.locator(".ir-pair").first).to_be_visible()
    keyboard.press("End")
    expect(title).to_have_text("numba-source")
    expect(stepper.locator(".ir-rows")).to_contain_text("def ")


def test_folds_open_and_rows_arrive_as_they_are_scrolled_to(lab, expect):
    stepper = open_stepper(lab, long_function(1000), "cse")
    expect(stepper.locator("mark")).to_have_text(["%again", "%first"])
    stepper.locator(".ir-fold").click()
    expect(stepper.locator(".ir-rows")).to_contain_text("%v100 =")
    expect(stepper.locator(".ir-rows")).not_to_contain_text("%v200 =")
    stepper.locator(".ir-more").scroll_into_view_if_needed()
    expect(stepper.locator(".ir-rows")).to_contain_text("%v200 =")

    stepper.get_by_role("searchbox").fill("%v900 =")
    lab.page.keyboard.press("Enter")
    expect(stepper.locator(".ir-marked")).to_be_in_viewport()
    stepper.locator(".ir-earlier").click()
    expect(stepper.locator(".ir-rows")).to_contain_text("%v850 =")


def test_traits_go_both_ways(lab, expect):
    stepper = open_stepper(lab, DOUBLING, "cse,canonicalize")
    lab.python(
        "[seen := [], view.observe(lambda change: seen.append(change.new), 'index'), setattr(view, 'mode', 'split')]"
    )
    expect(stepper.locator(".ir-pair").first).to_be_visible()
    entry(stepper, "input").click()
    expect(stepper.locator(".ir-title b")).to_have_text("input")
    assert lab.python("seen") == [0]


def test_comparing_two_steps_and_filtering_by_function(lab, expect):
    stepper = open_stepper(lab, DOUBLING, "cse,symbol-dce")
    entry(stepper, "input").click()
    stepper.get_by_label("Compare with").select_option(label="0  input")
    stepper.get_by_label("Show unchanged").check()
    entry(stepper, "symbol-dce").click()
    expect(stepper.locator(".ir-title b")).to_have_text("input → symbol-dce")
    expect(stepper.locator(".ir-removed").first).to_contain_text("%b = arith.muli")
    entry(stepper, "cse").click(modifiers=["Shift"])
    expect(stepper.locator(".ir-title")).to_contain_text("cse → symbol-dce no change")

    stepper.get_by_label("Function").select_option("g")
    expect(stepper.locator(".ir-summary")).to_have_text("0 of 2 passes changed the IR")
    expect(stepper.locator(".ir-code")).to_have_text(["func.func @g(%x: i32) -> i32 {", "return %x : i32", "}"])


def test_search_and_clicks(lab, expect):
    stepper = open_stepper(lab, MLP)
    drawer, title = stepper.locator(".ir-drawer"), stepper.locator(".ir-title b")
    stepper.press("/")
    lab.page.keyboard.type("flow.dispatch.region")
    lab.page.keyboard.press("Enter")
    expect(title).to_contain_text("form-dispatch-regions")
    expect(stepper.locator(".ir-marked").first).to_be_in_viewport()
    drawer.get_by_role("button", name="removed by").click()
    expect(title).to_contain_text("outline-dispatch-regions")
    stepper.get_by_role("searchbox").fill("")

    entry(stepper, "convert-torch-to-linalg").click()
    stepper.locator(".ir-op", has_text="math.exp").click()
    expect(drawer).to_contain_text("from text:5%active = torch.aten.silu")
    drawer.get_by_role("button", name="lower-to-loops").click()
    expect(title).to_contain_text("lower-to-loops")
    expect(stepper.locator(".ir-marked").first).to_be_in_viewport()

    entry(stepper, "input").click()
    expect(title).to_have_text("input")
    stepper.locator(".ir-value", has_text="%w").last.click()
    expect(drawer.locator(".ir-item > :first-child")).to_have_text(
        ["defined on line 2", "used on line 3", "used on line 5"]
    )
    expect(stepper.locator(".ir-named")).to_have_count(3)
    stepper.get_by_label("Locations").check()
    expect(stepper.locator(".ir-row", has_text="silu")).to_contain_text('loc("text":5:')


def test_a_large_constant_is_named_until_asked_for(lab, expect):
    type = "tensor<100xi32>"
    text = f"func.func @f() -> {type} {{ %c = arith.constant dense<{list(range(100))}> : {type} return %c : {type} }}"
    stepper = open_stepper(lab, text, "cse")
    stepper.locator(".ir-constant").click()
    expect(stepper.locator(".ir-drawer")).to_contain_text("max 99")
    stepper.get_by_label("Constants").check()
    expect(stepper.locator(".ir-rows")).to_contain_text("98, 99]>")


def test_editing_the_pipeline(lab, expect):
    stepper = open_stepper(lab, DOUBLING, "cse,symbol-dce", SHIFTING)
    pipeline, title = stepper.get_by_label("Pipeline", exact=True), stepper.locator(".ir-title")
    stepper.get_by_label("Edit pipeline").check()
    stepper.get_by_label("Pass to add").fill("double-by-shiftin")
    lab.page.keyboard.press("Enter")
    expect(stepper.get_by_role("alert")).to_contain_text("did you mean 'double-by-shifting'")
    stepper.get_by_label("Pass to add").fill("double-by-shifting")
    lab.page.keyboard.press("Enter")
    expect(stepper.locator(".ir-heading")).to_contain_text("Turns x + x into a shift.")
    expect(stepper.locator(".ir-added").last).to_contain_text("arith.shli")

    entry(stepper, "double-by-shifting").get_by_title("Move up").click()
    expect(pipeline).to_have_value("double-by-shifting,cse,symbol-dce")
    expect(title).to_contain_text("double-by-shifting no change")
    entry(stepper, "double-by-shifting").drag_to(entry(stepper, "symbol-dce"))
    expect(pipeline).to_have_value("cse,symbol-dce,double-by-shifting")
    entry(stepper, "cse").get_by_role("checkbox").click()
    expect(pipeline).to_have_value("symbol-dce,double-by-shifting")
    assert "shli" not in lab.python("view.trace[-1].text")
    stepper.get_by_role("button", name="Keep").click()
    expect(stepper.locator(".ir-drawer")).to_contain_text("edited")
    assert lab.python("edited is view.trace")


def test_taking_a_step_out(lab, expect):
    stepper = open_stepper(lab, MLP)
    drawer = stepper.locator(".ir-drawer")
    stepper.get_by_role("button", name="To variable").click()
    assert lab.python(f"str({drawer.locator('b').inner_text()}) == view.step.text")
    with lab.page.expect_download() as download:
        stepper.get_by_role("button", name="Save").click()
    assert Path(download.value.path()).read_text() == lab.python("view.step.text")
    stepper.get_by_role("button", name="Graph").click()
    expect(drawer.locator(".dispatch").first).to_contain_text("matmul")
    stepper.get_by_role("button", name="Run", exact=True).click()
    expect(drawer).to_contain_text("float32[16, 32]")


def test_a_slow_edit_shows_progress_and_can_be_stopped(lab, expect):
    stepper = open_stepper(lab, DOUBLING, "cse", "import time\n@irnb.rewrite_pass\ndef slow(root): time.sleep(0.2)")
    stepper.get_by_label("Edit pipeline").check()
    stepper.get_by_label("Pass to add").fill(",".join(["slow"] * 500))
    lab.page.keyboard.press("Enter")
    expect(stepper.locator(".ir-progress")).to_contain_text("of 500")
    entry(stepper, "input").click()
    expect(stepper.locator(".ir-title b")).to_have_text("input")
    stepper.get_by_role("button", name="Stop").click()
    expect(stepper.get_by_role("alert")).to_contain_text("stopped")
    assert lab.python("view.trace.pipeline") == "cse"
