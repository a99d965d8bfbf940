"""Graphs of IREE's stream IR and of its .dot files, which must agree with those of its flow IR."""

import json

import pytest

import irnb
from tests.conftest import SHARED

FRAGMENT = r"""
    v1 [shape = box, label = "%1 = flow.dispatch[]\n@f_dispatch_0::@f_dispatch_0_a(%0, %cst_1)\n%0 = flow.dispatch.tensor.load %arg0 -> tensor<2x4xf16>\l%1 = linalg.generic[parallel] (%0) -> (%2) loc(\"a\":1:2)\l        %3 = math.exp %in : f16\l        linalg.yield %3 : f16\ltensor<2x4xf16>"];
    v2 [shape = ellipse, label = "%2 = flow.tensor.reshape\ntensor<8xf16>"];
    v3 [shape = ellipse, label = "%3 = flow.tensor.reshape\ntensor<8xf32>"];
    v4 [shape = box, label = "%4 = flow.dispatch[%9]\n@f_dispatch_1::@f_dispatch_1_b(%2, %3, %1, %9)\ntensor<8xf16>"];
  }
"""


def links(graph):
    names = {node: number for number, node in enumerate(graph.dispatches)}
    edges = (edge for edge in graph.edges if not edge.source.is_quiet and edge.target.function)
    return {(names.get(edge.source, edge.source.kind), names.get(edge.target, edge.target.kind)) for edge in edges}


def test_a_fragments_edges_follow_from_its_labels(tmp_path):
    (path := tmp_path / "part.dot").write_text(FRAGMENT, encoding="utf-16")
    graph = irnb.graph(path)
    assert [(edge.source.name, edge.target.name[-1], edge.is_inferred) for edge in graph.edges] == [
        ("%0", "a", False), ("%cst_1", "a", False),
        ("f_dispatch_0_a", "b", True), ("%3", "b", False), ("f_dispatch_0_a", "b", False),
    ]  # fmt: skip
    assert "generic: exp" in graph.to_svg() and "loc(" not in graph.dispatches[0].text


def test_another_kind_of_dot_file_is_refused(tmp_path):
    (path := tmp_path / "other.dot").write_text('digraph { a [label="x"]; a -> b }')
    with pytest.raises(irnb.Error, match=r"no flow\.dispatch node"):
        irnb.graph(path)


def test_a_fragment_may_be_cut_anywhere(tmp_path):
    for length in range(FRAGMENT.index(";"), len(FRAGMENT), 7):
        (path := tmp_path / "part.dot").write_text(FRAGMENT[:length])
        assert irnb.graph(path).dispatches[0].name == "f_dispatch_0_a"


@pytest.mark.shared
def test_the_vae_fragment(shared):
    path = shared / "programs" / "vae_dispatch_fragment.dot"
    graph = irnb.graph(path)
    assert len(graph.dispatches) == path.read_text().count("= flow.dispatch[")
    assert {(0, 1), (1, 2), (0, 3), (2, 3), (3, 4), (4, 5), (5, 6), (6, 11), (38, "output")} <= links(graph)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["flow.mlir", "stream.mlir", "dispatch.dot"])
def test_irees_files_have_irees_counts_and_the_same_edges(name):
    cases = {case["name"]: case for case in json.loads((SHARED / "models" / "cases.json").read_text())}
    paths = list(SHARED.glob(f"models/*/{name}"))
    assert paths
    for path in paths:
        graph = irnb.graph(path if path.suffix == ".dot" else irnb.load(path))
        assert len(graph.dispatches + graph.initializers) == cases[path.parent.name]["iree"]["dispatches"]
        assert links(graph) == links(irnb.graph(irnb.load(path.with_name("flow.mlir"))))


@pytest.mark.shared
@pytest.mark.iree
@pytest.mark.parametrize("model", ["dynamic_layout", "scatter"])
def test_dynamic_and_passed_offsets_give_the_same_edges(shared, tmp_path, model):
    flags = ["--compile-to=stream", f"--dump-compilation-phases-to={tmp_path}", "--iree-flow-dump-dispatch-graph"]
    flags.append(f"--iree-flow-dump-dispatch-graph-output-file={tmp_path / 'graph.dot'}")
    trace = irnb.run_tool("iree-compile", shared / "models" / model / "torch.mlir", flags)
    expected = links(irnb.graph(irnb.load_log(tmp_path)["flow"].module))
    assert links(irnb.graph(tmp_path / "graph.dot")) == expected
    for step in (trace["iree-stream-conversion"], trace["iree-stream-propagate-timepoints"], trace[-1]):
        assert links(irnb.graph(step.module)) == expected, step


def test_stream_executables_may_name_their_functions_alike():
    executable = """stream.executable private @{} {{
      stream.executable.export public @run
      builtin.module {{
        func.func @run(%x: !stream.binding) {{
          %c = arith.constant 1.0 : f32
          %y = math.{} %c : f32
          return
        }}
      }}
    }}
    """
    call = "stream.async.dispatch @{}::@run({}[%c0 to %n for %n]) : (!stream.resource<*>{{%n}}) -> !stream.resource<*>{{%n}}"
    main = f"""util.func public @main(%x: !stream.resource<*>, %n: index) -> !stream.resource<*> {{
      %c0 = arith.constant 0 : index
      %a = {call.format("first", "%x")}
      %b = {call.format("second", "%a")}
      util.return %b : !stream.resource<*>
    }}"""
    graph = irnb.graph(irnb.parse(executable.format("first", "exp") + executable.format("second", "log") + main))
    assert [dispatch.work for dispatch in graph.dispatches] == [[("math.exp", [])], [("math.log", [])]]
