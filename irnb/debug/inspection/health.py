"""Colours a run's graph."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from irnb.abi.dtypes import is_inexact
from irnb.dataflow import Dispatch, Graph, Measure, Node
from irnb.dataflow.measures import time_measure
from irnb.ir import Error

if TYPE_CHECKING:
    from irnb.debug.inspection.run import DispatchRun, Run

_WORDS = {0.0: "healthy", 0.3: "all zeros", 0.4: "uninitialised", 0.5: "Inf", 0.6: "NaN", 1.0: "first fault"}


class Health:
    """`worst` has the execution of each node that most needs a look: in a host loop it has many."""

    def __init__(self, run: Run) -> None:
        self._levels = {record: _level(run, record) for record in run.initializers + run.dispatches}
        self._executions: dict[Dispatch, list[DispatchRun]] = {}
        for record in self._levels:
            self._executions.setdefault(record.node, []).append(record)
        self.worst: dict[Node, DispatchRun] = {
            node: max(runs, key=self._levels.__getitem__) for node, runs in self._executions.items()
        }

    def annotated(self, graph: Graph) -> Graph:
        graph, worst = copy(graph), self.worst.values()
        seconds = {node: sum(one.seconds for one in runs) for node, runs in self._executions.items() if node.function}
        sizes = {x.node: [max(-one.min, one.max) for one in x.outputs if one.min <= one.max] for x in worst}
        largest = {node: max(found) for node, found in sizes.items() if found}
        graph.measures = {
            "health": Measure({one.node: self._levels[one] for one in worst}, _WORDS.__getitem__, max),
            "magnitude": Measure(largest, combine=max, note="the largest finite output"),
            "time": time_measure(seconds, "the given inputs"),
            **graph.measures,
        }
        graph.tensors = self._tensors
        return graph

    def _tensors(self, node: Dispatch) -> dict[str, np.ndarray]:
        if node not in self.worst:
            raise Error("this dispatch did not run")
        capture = self.worst[node].capture()
        sides = {"gives": capture.outputs, "takes": capture.inputs}
        return {f"{side} {name}": array for side, named in sides.items() for name, array in named.items()}


def _level(run: Run, record: DispatchRun) -> float:
    """Without a finding, masks and zeros are by design."""
    outputs, fault = record.outputs, run.first_nonfinite
    signs = {
        "first fault": fault and fault.dispatch is record,
        "NaN": fault and any(one.nans for one in outputs),
        "Inf": fault and not all(one.could_be_mask for one in outputs),
        "uninitialised": any(one.dispatch is record for one in run.uninitialized_reads),
        "all zeros": run.first_zeros and any(one.zeros == 1 and is_inexact(one.dtype) for one in outputs),
    }
    return max(level for level, word in _WORDS.items() if signs.get(word, True))
