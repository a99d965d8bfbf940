import numpy as np
import pytest

import irnb
from irnb.debug.bad_dispatch import find_bad_dispatch
from irnb.debug.bad_pass import find_bad_pass
from tests.debug.planting import elementwise, times, trace_of

X = np.linspace(-2, 3, 64, dtype=np.float32)
MARKUP = "<img src=x>"


def test_a_bad_pass():
    trace = trace_of(
        times(2.0), times(2.0), times(3.0).replace("%r = ", f'%t = arith.constant {{a = "{MARKUP}"}} 0 : i32 %r = ')
    )
    trace[2].name = MARKUP
    found = find_bad_pass(trace, X)
    assert f"step 2, {MARKUP}" in repr(found)
    assert "and should be" in repr(found)
    assert "<img" not in found._repr_html_()
    assert found._repr_html_().count("&lt;img") == 3
    view = found.view()
    assert (view.color_by, view.dispatch) == ("error", found.graph.dispatches[0])


@pytest.mark.iree
def test_a_bad_dispatch():
    text = elementwise(f"%five = arith.constant 5.0 : $ %r = math.powf %a, %five : $ // {MARKUP}")
    found = find_bad_dispatch(irnb.parse(text), X)
    assert MARKUP in repr(found)
    assert "<img" not in found._repr_html_()
    assert found.view().dispatch is found.culprit.dispatch
    np.testing.assert_array_equal(found.graph.tensors(found.dispatch)["input 0"], X)
