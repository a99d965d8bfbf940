import json

import pytest
import traitlets

import irnb
from irnb.widgets import GraphView, ModuleView, Stepper
from irnb.widgets.stepper import WINDOW
from tests.trace.logs import G_SWAPPED, LOG, F, G, dump, module
from tests.widgets.samples import CHAIN, MARKUP_IN_MLIR, TWICE, long_function, outlined


def ask(view, what, **arguments):
    """The message that answers a request from the browser."""
    sent = []
    view.send = sent.append
    view._handle_custom_msg({"id": "1", "for": what, "with": arguments}, [])
    while "progress" in sent[-1]:
        view._handle_custom_msg({"id": "1"}, [])
    return json.loads(json.dumps(sent[-1]))


def test_the_stepper_opens_at_the_first_change_and_checks_its_index():
    trace = irnb.lower(irnb.parse(TWICE), "symbol-dce,cse")
    stepper = Stepper(trace)
    assert stepper.step is trace["cse"]
    stepper.index = -3
    assert stepper.index == 0
    with pytest.raises(traitlets.TraitError, match="has 3 steps"):
        stepper.index = 3


@pytest.mark.parametrize("text", [False, True])
def test_the_stepper_answers_for_every_step(text):
    trace = irnb.lower(irnb.parse(CHAIN))
    stepper = Stepper(trace)
    assert ask(stepper, "outline")["answer"]["html"].count("ir-unchanged") == sum(not step.changed for step in trace)
    for index, step in enumerate(trace):
        answer = ask(stepper, "step", index=index, text=text)["answer"]
        assert step.name in answer["heading"]
        assert any(len(row) == 4 for row in answer["rows"]) == (not text and step.changed and step.has_diff)


def test_a_dispatch_shows_its_ir_its_kernel_and_its_lines():
    graph = irnb.graph(irnb.parse(CHAIN))
    view = GraphView(graph)
    view.selected = number = ask(view, "about")["answer"]["dispatches"][1][0]
    assert view.dispatch is graph.dispatches[1]
    assert graph.neighbours(view.dispatch)[0].reasons[0] in ask(view, "node", number=number)["answer"]["heading"]
    for tab, expected in {"ir": "func.func", "numba": "def", "source": "%b"}.items():
        assert f">{expected}<" in str(ask(view, "tab", number=number, tab=tab)["answer"])


def test_an_error_goes_to_the_browser():
    text = outlined("%a = NEGATE(%x)\n%b = my.op %a : tensor<4xf32>\nreturn %b : tensor<4xf32>")
    assert "my.op" in ask(GraphView(irnb.graph(irnb.parse(text))), "tab", number=1, tab="numba")["error"]


def test_markup_in_the_ir_is_escaped_in_every_view():
    body = f"%a = NEGATE(%x) {{irnb.not_fused = [{MARKUP_IN_MLIR}]}}\nreturn %a : tensor<4xf32>"
    module = irnb.parse(outlined(body, kernel=MARKUP_IN_MLIR))
    trace, graph = irnb.lower(module, "cse"), irnb.graph(module)
    pages = [value._repr_mimebundle_()["text/html"] for value in (module, trace, trace[0], graph)]
    pages += [
        ask(ModuleView(module), "module")["answer"],
        ask(Stepper(trace), "step", index=1)["answer"],
        ask(GraphView(graph), "node", number=1)["answer"],
        ask(GraphView(graph), "tab", number=1, tab="ir")["answer"],
    ]
    for page in map(str, pages):
        assert "&lt;script&gt;" in page and "<script" not in page


def test_what_a_notebook_saves_of_a_large_module_is_small():
    module = irnb.parse(long_function(8000))
    trace = irnb.lower(module, "cse")
    for value, view in ((module, ModuleView(module)), (trace, Stepper(trace))):
        bundle = value._repr_mimebundle_()
        assert len(json.dumps([bundle, view.get_state()])) < 200_000
        assert "more lines" in bundle["text/html"]


def test_a_terminal_gets_text():
    module = irnb.parse(CHAIN)
    shown = [
        value._repr_mimebundle_(include=["text/plain"]) for value in (module, irnb.lower(module), irnb.graph(module))
    ]
    assert all(list(bundle) == ["text/plain"] for bundle in shown)
    listing, trace, graph = (bundle["text/plain"] for bundle in shown)
    assert listing == str(module).rstrip()
    assert "dispatch-creation\n" in trace and "numba-source" in trace
    assert "result 0 = #1: 8x8xf32" in graph


def test_a_long_log_is_listed_by_the_window_and_counted_on_request(tmp_path):
    (path := tmp_path / "long.log").write_text(LOG * 1000)
    trace = irnb.load_log(path)
    stepper = Stepper(trace)
    outline = ask(stepper, "outline", index=3000)["answer"]
    assert (outline["html"].count("ir-uncounted"), outline["total"]) == (WINDOW, 6000)
    assert "2,000 earlier" in outline["html"] and not trace[3000].is_counted
    assert "ir-unchanged" in ask(stepper, "entries", indices=[3001])["answer"]["entries"][0]
    bundle = trace._repr_mimebundle_()
    assert "more steps" in bundle["text/html"] and len(json.dumps(bundle)) < 140_000


def test_markup_in_a_log_is_escaped(tmp_path):
    (path := tmp_path / "a.log").write_text('<script>\n// -----// IR Dump After <script>: a{<script>} //----- //\nfunc.func @"<script>"()\n')  # fmt: skip
    trace = irnb.load_log(path)
    stepper = Stepper(trace)
    for page in (
        trace._repr_mimebundle_()["text/html"],
        ask(stepper, "outline"),
        ask(stepper, "step", index=0, text=True),
    ):
        assert "&lt;script&gt;" in str(page) and "<script" not in str(page)


def test_a_module_names_its_opaque_ops():
    assert "2 opaque ops, which cannot run: my.op" in str(ask(ModuleView(irnb.parse("my.op\nmy.op")), "module"))


def test_narrowed_compared_and_edited_traces_show_and_save(tmp_path):
    trace = irnb.lower(irnb.parse(TWICE), "cse,symbol-dce")
    for shown in (trace.only("twice"), trace.switched("symbol-dce", False), trace[1:]):
        assert "%b = arith.mulf" in shown._repr_mimebundle_()["text/html"]
        shown.save_html(tmp_path / "a.html")
    assert "-    %b = arith.mulf" in trace.compare(0, -1)._repr_mimebundle_()["text/plain"]


def test_what_cannot_be_saved_is_named(tmp_path):
    with pytest.raises(irnb.Error, match="takes a module, a trace or a graph"):
        irnb.save_html("text", tmp_path / "a.html")
    with pytest.raises(irnb.Error, match="cannot write"):
        irnb.save_html(irnb.parse(TWICE), tmp_path / "absent" / "a.html")


def test_a_click_finds_its_op_among_functions_of_one_name():
    inner = "module @{} {{\nfunc.func @run(%x: f32) -> f32 {{\n%y = math.{} %x : f32\nreturn %y : f32\n}}\n}}\n"
    view = Stepper(irnb.lower(irnb.parse(inner.format("a", "exp") + inner.format("b", "log")), "cse"))
    which = {"index": 0, "function": "run", "locations": True}
    html = ask(view, "op", line=6, is_new=True, **which)["answer"]["html"]
    assert "math.log</b>" in html and "from text:9" in html
    step = ask(view, "step", focus={"origin": [0, 10]}, **which)["answer"]
    assert step["marks"] == [[], [6]] and ">9<" in step["rows"][5][2]


def test_a_click_finds_its_op_in_a_dump_of_an_inner_module(tmp_path):
    inner = module(G_SWAPPED).rstrip()
    executable = "\n  ".join(["flow.executable private @e {", *f"builtin.{module(G)}".splitlines()]) + "\n}"
    first = dump("outline", module(F, executable) + "\n")
    (path := tmp_path / "inner.log").write_text(first + dump("swap", inner) + dump("cse", F))
    html = ask(Stepper(irnb.load_log(path)), "op", line=3, is_new=True, index=1)["answer"]["html"]
    assert "arith.subi</b>" in html
