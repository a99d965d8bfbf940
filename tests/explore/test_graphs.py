import numpy as np
import pytest

import irnb
from tests.widgets.samples import CHAIN, MLP


def test_a_dispatch_that_shares_its_kernel_keeps_its_own_lines_and_reasons():
    graph = irnb.graph(irnb.parse(CHAIN))
    first, second = graph.dispatches
    assert (3 in first.lines, 4 in second.lines, 3 in second.lines) == (True, True, False)
    (producer,), (consumer,) = graph.neighbours(second), graph.neighbours(first)
    assert (producer.dispatch, producer.is_producer, consumer.dispatch) == (first, True, second)
    assert producer.reasons == consumer.reasons != ()


def test_profiling_times_every_dispatch():
    graph = irnb.graph(irnb.parse(MLP))
    with pytest.raises(irnb.Error, match=r"graph\.profile"):
        graph.to_svg(color_by="time")
    seconds = graph.profile(np.ones((16, 32), np.float32), np.ones((32, 32), np.float32))
    assert list(seconds) == graph.dispatches and min(seconds.values()) > 0
    assert graph.measures["time"].values == seconds
    assert graph.dispatches[0].name in graph.assembly(graph.dispatches[0])


@pytest.mark.shared
def test_irees_dispatches_are_timed_though_irnb_splits_some(shared):
    graph = irnb.graph(irnb.load(shared / "models/sdpa_causal/flow.mlir"))
    assert list(graph.profile()) == graph.dispatches
    assert all(graph.numba_source(dispatch) for dispatch in graph.dispatches)
