"""Traces and graphs that can do more work on request: rerun an edited pipeline, or compile and time their kernels.

The passes and the runtime are imported on first use.
"""

from irnb.explore.decorators import rewrite_pass, rewrite_rule
from irnb.explore.graphs import graph_of
from irnb.explore.lowering import Lowering

__all__ = ["Lowering", "graph_of", "rewrite_pass", "rewrite_rule"]
