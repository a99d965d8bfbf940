"""Logs, replays, tools and .dot files in a real JupyterLab."""

import pytest

from tests.trace.logs import LOG, dump
from tests.widgets.samples import TWICE

pytestmark = pytest.mark.browser


@pytest.mark.shared
def test_a_log(lab, expect, shared):
    lab.run(f"%mlir '{shared}/programs/view_dump.log.gz' --step")
    stepper = lab.page.locator(".ir-stepper")
    expect(stepper.locator(".ir-summary")).to_have_text("29 of 423 passes changed the IR; the last is cut short")
    expect(stepper.locator(".ir-phase:visible")).to_have_text(["input", "flow", "stream", "hal"])
    expect(stepper.get_by_label("Edit pipeline")).to_be_hidden()
    stepper.get_by_role("option", name="convert-torch-to-linalg").first.click()
    stepper.locator(".ir-removed .ir-op", has_text="torch.aten.view").click()
    expect(stepper.locator(".ir-drawer")).to_contain_text("convert-torch-to-linalg")

    stepper.get_by_role("searchbox").fill("stream.tensor.import")
    lab.page.keyboard.press("Enter")
    expect(stepper.locator(".ir-title")).to_contain_text("iree-stream-conversion")
    stepper.locator(".ir-added.ir-marked .ir-value").last.click()
    expect(stepper.locator(".ir-drawer")).to_contain_text("defined on line")
    lab.page.keyboard.press("End")
    expect(stepper.locator(".ir-heading")).to_contain_text("cut short")


def test_a_logs_locations_and_constants_are_hidden_until_asked_for(lab, expect):
    constant = f'  %c = arith.constant dense<{list(range(100))}> : tensor<100xi32> loc("model.py":7:1)\n'
    (lab.folder / "big.log").write_text(dump("cse", TWICE) + dump("mine", TWICE.replace("  %a", f"{constant}  %a", 1)))
    lab.run("%mlir big.log")
    stepper = lab.page.locator(".ir-stepper")
    row = stepper.locator(".ir-added .ir-code")
    expect(row).to_have_text("%c = arith.constant dense<…> : tensor<100xi32>")
    row.locator(".ir-constant").click()
    stepper.get_by_label("Locations").check()
    expect(row).to_have_text(constant)


@pytest.mark.shared
def test_a_replay(lab, expect, shared):
    lab.run(f"%mlir '{shared}/programs/conv_scatter_reproducer.mlir' --replay")
    lab.page.locator(".ir-step", has_text="iree-import-public").click()
    expect(lab.page.locator(".ir-heading")).to_contain_text("irnb does not have this pass")


@pytest.mark.iree
def test_a_tool_that_fails(lab, expect):
    lab.run(f"%%mlir --tool iree-compile\n{TWICE.replace('?x', '*x')}")
    expect(lab.page.locator(".ir-stepper .ir-failure")).to_contain_text("unranked")


def test_a_long_log_is_listed_a_window_at_a_time(lab, expect):
    (lab.folder / "long.log").write_text(LOG * 400)
    lab.run("%mlir long.log")
    stepper = lab.page.locator(".ir-stepper")
    stepper.locator(".ir-gap", has_text="400 later").click()
    expect(stepper.locator(".ir-title")).to_contain_text("step 2000")
    expect(stepper.locator(".ir-uncounted")).to_have_count(0)
    stepper.get_by_label("Previous step").click()
    expect(stepper.locator(".ir-title")).to_contain_text("step 1999")


@pytest.mark.shared
def test_a_dot_fragment(lab, expect, shared):
    lab.run(f"%mlir '{shared}/programs/vae_dispatch_fragment.dot'")
    graph = lab.page.locator(".ir-graph")
    graph.get_by_role("searchbox").fill("generic")
    lab.page.keyboard.press("Enter")
    expect(graph.locator(".ir-rows")).to_contain_text("linalg.generic")
    expect(graph.get_by_role("button", name="numba")).to_have_count(0)
