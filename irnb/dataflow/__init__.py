"""The dispatch graph of a module at the `flow` or `stream` phase or of a .dot file, and its drawing."""

from irnb.dataflow.graph import Graph
from irnb.dataflow.measures import Measure
from irnb.dataflow.nodes import Dispatch, Edge, HostCode, Node

__all__ = ["Dispatch", "Edge", "Graph", "HostCode", "Measure", "Node"]
