from itertools import pairwise

import irnb
from irnb.dataflow import Edge, Graph, Node
from irnb.ir.types import f32
from tests.widgets.samples import layered


def chain(names, extra=()):
    """Each node feeds the next, but for those in capitals, which have only the `extra` edges."""
    nodes = [Node("host", name, "main") for name in names]
    pairs = [*pairwise(node for node in nodes if not node.name.isupper()), *((nodes[a], nodes[b]) for a, b in extra)]
    return Graph(nodes, [Edge(source, target, f32) for source, target in pairs])


def parts(graph):
    return [["".join(node.name for node in part) for part in block.parts] for block in graph.blocks]


def test_layers_fold_with_their_weights():
    graph = irnb.graph(irnb.parse(layered(32)))
    assert [(len(block.parts), len(block.parts[0])) for block in graph.blocks] == [(32, 3)]
    assert [card.kind for card in graph.picture().cards] == ["input", "block", "output"]
    opened = graph.picture(opened=graph.dispatches[30])
    assert [len(card.nodes) for card in opened.cards if card.kind in ("block", "dispatch")] == [30, 1, 1, 1, 63]
    assert graph.to_dot().count("matvec_") == 96 > graph.to_dot(fold=True).count("matvec_")


def test_the_layer_wins_over_a_repeat_inside_it():
    assert parts(chain("x" + "aaaaaaaabc" * 3 + "y")) == [["aaaaaaaabc"] * 3]


def test_what_only_the_first_layer_computes_stays_outside():
    assert parts(chain("abMcd" + "abcd" * 3, extra=[(2, 3), (2, 7)])) == [["abcd"] * 4]


def test_a_node_that_a_layer_feeds_ends_the_block():
    assert parts(chain("abcd" * 2 + "x" + "abcd" * 3)) == [["abcd"] * 2, ["abcd"] * 3]


def test_long_ends_fold_too_where_layers_are_most_of_a_graph():
    assert parts(chain("ijklmnopqrstu" + "abcd" * 32 + "z")) == [["ijklmnopqrstu"], ["abcd"] * 32]


def test_a_long_graph_without_repeats_has_sections():
    graph = chain([f"n{number}" for number in range(2000)])
    (block,) = graph.blocks
    assert block.kind == "sections" and [node for part in block.parts for node in part] == graph.nodes
    assert len(graph.picture(opened=graph.nodes[1000]).cards) < 100


def test_many_long_edges_are_drawn_straight():
    """A cache that every layer reads and writes would take dot a minute to draw curves for."""
    names = [f"n{number}" for number in range(100)]
    assert "splines=line" not in chain(names, extra=[(0, 99)]).to_dot()
    assert "splines=line" in chain(names, extra=[(0, reader) for reader in range(5, 100, 5)]).to_dot()
