import re
from xml.etree import ElementTree

import pytest

import irnb
from tests.widgets.samples import MARKUP, MARKUP_IN_MLIR, outlined

T = "tensor<4xf32>"


def graph_of(*lines, **options):
    return irnb.graph(irnb.parse(outlined("\n".join(lines), **options)))


def edges(graph):
    names = {node: node.name for node in graph.nodes} | {node: number for number, node in enumerate(graph.dispatches)}
    return [(names[edge.source], names[edge.target], edge.type.text) for edge in graph.edges]


def texts(graph):
    return [element.text.strip() for element in ElementTree.fromstring(graph.to_svg()).findall(".//{*}text")]


def test_a_dispatch_describes_itself():
    graph = graph_of('%a = NEGATE(%x) {irnb.not_fused = ["it has two users"]}', f"return %a : {T}")
    (dispatch,) = graph.dispatches
    assert (dispatch.name, [op.name for op in dispatch.ops], dispatch.lines) == ("negate", ["arith.negf"], [6])
    assert list(map(str, dispatch.operand_types + dispatch.result_types)) == [T, T]
    assert dispatch.not_fused == ("it has two users",)
    assert dispatch.text.startswith("func.func @negate(")


def test_edges_pass_through_reshapes():
    graph = graph_of(
        f"%flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x2xf32> into {T}",
        "%a = NEGATE(%flat)",
        "%b = NEGATE(%a)",
        f"%y = tensor.cast %b : {T} to tensor<?xf32>",
        "return %y : tensor<?xf32>",
        signature="(%x: tensor<2x2xf32>) -> tensor<?xf32>",
    )
    assert edges(graph) == [("%x", 0, T), (0, 1, T), (1, "result 0", "tensor<?xf32>")]
    assert graph.summary() == "2 dispatches of 1 kernel"
    assert {"%x", "2x2xf32", "negate", "arith.negf", "4xf32", "result 0"} <= set(texts(graph))


def test_host_ops_on_tensors_are_nodes_and_scalars_are_followed():
    graph = graph_of(
        "%a = NEGATE(%x)",
        "%c0 = arith.constant 0 : index",
        f"%first = tensor.extract %a[%c0] : {T}",
        f"%b = tensor.insert %first into %x[%c0] : {T}",
        f"return %b : {T}",
    )
    assert edges(graph)[1:3] == [(0, "tensor.insert", "f32"), ("%x", "tensor.insert", T)]


def test_an_argument_that_is_written_is_an_output():
    graph = graph_of(
        f"%x = hal.tensor.import %view : !hal.buffer_view -> {T}",
        "%a = NEGATE(%x)",
        f"%b = hal.tensor.alias %a : {T} to %view : !hal.buffer_view",
        "return",
        signature="(%view: !hal.buffer_view)",
    )
    assert edges(graph) == [("%view", 0, T), (0, "%view, in place", T)]
    assert graph.inputs[0].type.text == T


def test_calls_are_followed_in_order():
    helper = f"func.func private @helper(%v: {T}) -> {T} {{\n%r = NEGATE(%v)\nreturn %r : {T}\n}}"
    call = f"call @helper(%{{}}) : ({T}) -> {T}"
    graph = graph_of(f"%a = {call.format('x')}", f"%b = {call.format('a')}", f"return %b : {T}", before=helper)
    assert edges(graph) == [("%x", 0, T), (0, 1, T), (1, "result 0", T)]


def test_recursion_ends():
    graph = graph_of("%a = NEGATE(%x)", f"%b = call @main(%a) : ({T}) -> {T}", f"return %b : {T}")
    assert edges(graph) == [("%x", 0, T), (0, "func.call", T), ("func.call", "result 0", T)]


def test_a_dispatch_in_a_loop_is_found():
    graph = graph_of(
        f"%y = scf.for %i = %n to %n step %n iter_args(%v = %x) -> ({T}) {{",
        "%a = NEGATE(%v)",
        f"scf.yield %a : {T}",
        "}",
        f"return %y : {T}",
        signature=f"(%x: {T}, %n: index) -> {T}",
    )
    assert edges(graph) == [("%x", 0, T), (0, "result 0", T)]


def test_initializers_stand_apart_and_parameters_are_quiet():
    before = f"""
    util.global private @w = #flow.parameter.named<"model"::"weight"> : {T}
    util.global private @negated : {T}
    util.initializer {{
      %w = util.global.load @w : {T}
      %n = NEGATE(%w)
      util.global.store %n, @negated : {T}
      util.return
    }}"""
    graph = graph_of(f"%n = util.global.load @negated : {T}", "%a = NEGATE(%n)", f"return %a : {T}", before=before)
    assert graph.summary() == "1 dispatch, and 1 at load time"
    assert [(node.kind, node.name) for node in graph.nodes if node.is_quiet] == [
        ("parameter", "weight"),
        ("global", "@negated"),
    ]
    assert [node.name for node in graph.inputs + graph.outputs] == ["%x", "result 0"]
    assert {"at load time", "weight : 4xf32"} <= set(texts(graph))


def test_names_stay_literal_in_the_drawing():
    graph = graph_of("%a = NEGATE(%x)", f"return %a : {T}", kernel=MARKUP_IN_MLIR)
    assert MARKUP in texts(graph)
    assert "<script" not in graph.to_svg() + graph.to_dot()


def test_a_control_character_in_a_name_leaves_the_svg_well_formed():
    graph = graph_of("%a = NEGATE(%x)", f"return %a : {T}", kernel=r'"a\00\FFb"')
    assert "a\ufffd\ufffdb" in texts(graph)


@pytest.mark.shared
def test_irees_own_flow_modules_are_graphed(shared):
    paths = sorted(shared.glob("models/*/flow.mlir"))
    assert paths
    for path in paths:
        graph = irnb.graph(irnb.load(path))
        called = re.findall(r"= flow\.dispatch @\S+::@([\w$]+)", path.read_text())
        assert [dispatch.name for dispatch in graph.initializers + graph.dispatches] == called
        connected = {edge.source for edge in graph.edges}
        assert all(node in connected for node in graph.dispatches + graph.inputs)


def test_finding_and_following_dispatches():
    graph = graph_of("%a = NEGATE(%x)", "%b = NEGATE(%a)", "%c = NEGATE(%x)", f"return %b : {T}")
    a, b, c = graph.dispatches
    assert (graph.find("NEGF"), graph.find("%x"), graph.find("matmul")) == ([a, b, c], [a, c], [])
    assert graph.upstream(b) == [*graph.inputs, a] and graph.downstream(a) == [b, *graph.outputs]


def test_scalar_code_stands_apart():
    graph = graph_of(
        "%m = arith.muli %n, %n : index",
        "%a = NEGATE(%x)",
        f"return %a : {T}",
        signature=f"(%x: {T}, %n: index) -> {T}",
    )
    (code,) = [node for node in graph.nodes if node.kind == "scalar"]
    assert code.text == "%m = arith.muli %n, %n : index" and "scalar code on the host" in texts(graph)


def test_graphviz_reads_names_in_dot_literally():
    import pygraphviz

    dot = graph_of("%a = NEGATE(%x)", f"return %a : {T}", kernel=MARKUP_IN_MLIR).to_dot()
    drawn = ElementTree.fromstring(pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot"))
    assert MARKUP in [element.text for element in drawn.findall(".//{*}text")]
