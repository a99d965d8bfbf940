"""The dispatch graph of a module at the `flow` phase, and its drawing."""

from irnb.dataflow.graph import Graph
from irnb.dataflow.nodes import Dispatch, Edge, Node

__all__ = ["Dispatch", "Edge", "Graph", "Node"]
