import irnb
from tests.widgets.samples import CHAIN, TWICE


def test_a_matmul_has_two_flops_for_each_product():
    graph = irnb.graph(irnb.parse(CHAIN))
    assert [(dispatch.flops, dispatch.bytes) for dispatch in graph.dispatches] == [(2 * 8**3, 3 * 64 * 4)] * 2
    assert str(graph.cost) == "1.54 kB, 2.05 kFLOP"


def test_a_dynamic_size_stays_in_the_cost():
    (dispatch,) = irnb.graph(irnb.parse(TWICE)).dispatches
    assert (dispatch.flops, dispatch.bytes, dispatch.cost.bytes.at(10)) == (None, None, 80)
    assert str(dispatch.cost) == "8 B·?, 2 FLOP·?"
