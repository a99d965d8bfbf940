"""What all views share, in a real JupyterLab: results, progress, completion, themes, saving and escaping."""

import re

import pytest

from tests.widgets.lab import watch
from tests.widgets.samples import CHAIN, HOSTILE, HOSTILE_IN_MLIR, MLP, layered, long_function, outlined

pytestmark = pytest.mark.browser


def test_a_run_shows_its_result_and_colours_its_graph(lab, expect):
    lab.run("x = np.eye(8, dtype='f4')", f"%%mlir --graph --run x x\n{CHAIN}", "y = _\nx")
    result = lab.page.locator(".ir-static", has=lab.page.locator(".ir-array"))
    expect(result).to_have_count(1)
    expect(result).to_contain_text(re.compile(r"ran in .*float32\[8, 8\].*mean 0.125"))
    assert result.locator(".ir-heat-map").evaluate("image => image.naturalWidth") == 8
    expect(result.locator(".ir-histogram")).to_be_attached()
    expect(lab.page.locator(".ir-graph .ir-note")).to_contain_text("on the given inputs")
    assert lab.python("bool((x == y).all())")


def test_running_a_cell_again_frees_its_old_views(lab, expect):
    widgets = "len(ipywidgets.widgets.widget._instances)"
    lab.run(f"%%mlir --step --graph\n{CHAIN}")
    expect(lab.page.locator(".ir-live:visible")).to_have_count(2)
    after_one_run = lab.python(widgets)
    for _ in range(2):
        lab.run_all()
        expect(lab.page.locator(".ir-live:visible")).to_have_count(2)
    assert lab.python(widgets) == after_one_run


def test_a_long_cell_shows_progress_and_can_be_interrupted(lab, expect):
    slow = "import time\n@irnb.rewrite_pass\ndef slow(root): time.sleep(0.2)"
    lab.run(slow, f"%%mlir --pipeline {','.join(['slow'] * 500)}\n{CHAIN}", wait=False)
    expect(lab.page.locator(".ir-working")).to_contain_text("of 500")
    lab.command("notebook:interrupt-kernel")
    expect(lab.page.locator(".jp-OutputArea").last).to_contain_text("KeyboardInterrupt")
    expect(lab.page.locator(".ir-working")).to_have_count(0)


@pytest.mark.parametrize(("typed", "completed"), [("--pi", "--pipeline"), ("--to disp", "--to dispatch-creation")])
def test_options_complete_with_tab(lab, expect, typed, completed):
    lab.run("")
    editor = lab.page.locator(".jp-Notebook .cm-content").first
    editor.click()
    lab.page.keyboard.type(f"%%mlir model {typed}")
    lab.page.keyboard.press("Tab")
    lab.page.locator(".jp-Completer-item").click()
    expect(editor).to_have_text(f"%%mlir model {completed}")
    lab.page.keyboard.press("Escape")


def test_the_help(lab, expect):
    lab.run("%%mlir?")
    expect(lab.page.locator(".jp-OutputArea")).to_contain_text("--random-weights")


def test_a_long_module_is_a_widget(lab, expect):
    lab.run(f"%%mlir\n{long_function(1000)}")
    expect(lab.page.locator(".ir-module .ir-rows")).to_contain_text("%v20 =")


def test_the_views_follow_the_dark_theme(lab):
    def brightness(selector, property):
        color = lab.page.locator(selector).first.evaluate(
            "(element, name) => getComputedStyle(element)[name]", property
        )
        return int(re.findall(r"\d+", color)[1])

    lab.run(f"%%mlir --step --graph\n{MLP}")
    lab.set_theme("Dark")
    try:
        assert brightness(".ir-stepper", "backgroundColor") < 60 and brightness(".ir-graph .face", "fill") < 60
        assert brightness(".ir-stepper .ir-op", "color") > 150 and brightness(".ir-graph .ink", "fill") > 150
    finally:
        lab.set_theme("Light")


@pytest.fixture
def saved(lab):
    """Opens the page that a value saves, offline, and checks that it asks for nothing."""
    context = lab.page.context.browser.new_context(offline=True)
    page, requests = context.new_page(), []
    errors = watch(page)
    page.on("request", lambda request: requests.append(request.url))

    def saved(expression):
        lab.python(f"irnb.save_html({expression}, 'saved.html')")
        page.goto((lab.folder / "saved.html").as_uri())
        return page

    yield saved
    context.close()
    assert errors == [] and set(requests) == {(lab.folder / "saved.html").as_uri()}


def test_a_saved_trace(saved, expect):
    page = saved(f"irnb.lower(irnb.parse({long_function(400)!r}), 'cse,symbol-dce')")
    page.locator(".ir-fold").click()
    expect(page.locator(".ir-rows")).to_contain_text("%v100 =")
    page.keyboard.press("s")
    expect(page.locator(".ir-pair").first).to_be_visible()
    page.get_by_label("Show unchanged").check()
    page.keyboard.press("End")
    expect(page.locator(".ir-title")).to_contain_text("symbol-dce no change")
    page.locator(".ir-more").scroll_into_view_if_needed()
    expect(page.locator(".ir-rows")).to_contain_text("%v100 =")
    expect(page.locator(".ir-key")).to_contain_text("arith 399")
    page.get_by_role("searchbox").fill("%again")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="removed by").click()
    expect(page.locator(".ir-removed.ir-marked")).to_have_count(2)
    expect(page.locator(".ir-error:visible")).to_have_count(0)


def test_a_saved_graph(saved, expect):
    page = saved(f"irnb.graph(irnb.parse({layered(3)!r}))")
    page.get_by_role("searchbox").fill("%w2")
    page.keyboard.press("Enter")
    expect(page.locator(".open")).to_have_text("repeat 3 of 3")
    page.get_by_role("button", name="numba").click()
    expect(page.locator(".ir-rows")).to_contain_text("def ")
    page.get_by_label("Colour").select_option("bytes")
    expect(page.locator(".ir-selected")).to_contain_text("%")
    page.get_by_label("Fold", exact=True).uncheck()
    expect(page.locator(".dispatch")).to_have_count(9)
    expect(page.locator(".ir-error:visible")).to_have_count(0)


def test_text_stays_text_in_every_view(lab, saved, expect):
    notes = f"{{irnb.not_fused = [{HOSTILE_IN_MLIR}]}}"
    text = outlined(
        f"%a = NEGATE(%x) {notes}\nreturn %a : tensor<4xf32> loc({HOSTILE_IN_MLIR})", kernel=HOSTILE_IN_MLIR
    )
    spelled = HOSTILE.partition("\\")[0]
    lab.run(
        f"module = irnb.parse({text!r}, name={HOSTILE!r})\nmodule", "irnb.lower(module, 'cse')", "irnb.graph(module)"
    )
    stepper = lab.page.locator(".ir-stepper")
    expect(lab.page.locator(".ir-static .ir-rows")).to_contain_text(spelled)
    stepper.locator(".ir-op", has_text="return").last.click()
    expect(stepper.locator(".ir-drawer")).to_contain_text(f"location{text[text.index('loc(') :].partition(chr(92))[0]}")
    expect(stepper.get_by_label("Function")).to_contain_text(spelled)
    stepper.get_by_role("searchbox").fill(spelled)
    lab.page.keyboard.press("Enter")
    expect(stepper.locator(".ir-drawer")).to_contain_text(spelled + " A dot")

    def check_graph(page):
        expect(page.locator(".ir-graph .dispatch title")).to_have_text(HOSTILE)
        page.locator(".ir-graph .dispatch").click()
        expect(page.locator(".ir-graph .ir-title b")).to_have_text(HOSTILE)
        expect(page.locator(".ir-graph dd").last).to_have_text(HOSTILE)
        assert page.evaluate("window.broken") is None

    check_graph(lab.page)
    check_graph(saved("irnb.graph(module)"))
    for shown in ("module", "irnb.lower(module, 'cse')"):
        expect(saved(shown).locator(".ir-rows")).to_contain_text(spelled)
