"""Shows where in a program two of its versions part, by pairing the outputs of their dispatches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from irnb.dataflow import Dispatch, Graph, Measure
from irnb.debug.jitter import Jittered
from irnb.debug.rounding import Reference, distances, widened
from irnb.debug.subjects import Subject
from irnb.explore import graph_of
from irnb.ir import Op

_SAMPLE = 1024  # elements of each output are kept


def error_measure(errors: Mapping[Dispatch, float], note: str) -> Measure:
    return Measure(dict(errors), lambda error: f"{error:.1e}" if error else "exact", max, note)


def compared_graph(right: Subject, suspect: Subject, has_culprit: bool) -> tuple[Graph, Dispatch | None]:
    """The suspect's graph. An output's error is that from the nearest of the right one's outputs of its size.

    A pass may change what is fused, and then an output has no counterpart. So the culprit is the first dispatch from
    which all that follow it are off too.
    """
    candidates = defaultdict(list)
    for samples in _sampled(right)[1].values():
        for kind, sample in samples:
            candidates[kind].append(sample)
    stacks = {kind: np.stack(samples) for kind, samples in candidates.items()}
    graph, outputs = _sampled(suspect)
    errors: dict[Dispatch, float] = {}
    for dispatch, samples in outputs.items():
        nearest = [_least_error(stacks[kind], sample) for kind, sample in samples if kind in stacks]
        errors |= {dispatch: max(nearest)} if nearest else {}
    graph.measures["error"] = error_measure(errors, "relative to the last step that agreed")
    off = [dispatch for dispatch, error in errors.items() if error and has_culprit]
    right_ones = {dispatch for dispatch, error in errors.items() if not error}
    tainted = (dispatch for dispatch in off if right_ones.isdisjoint(graph.downstream(dispatch)))
    return graph, next(tainted, off[0] if off else None)


@np.errstate(all="ignore")
def _least_error(candidates: np.ndarray, sample: np.ndarray) -> float:
    """Each layer of a model has outputs of the same sizes, so they are ranked all at once."""
    gaps, sizes = distances(candidates, sample), np.nan_to_num(np.abs(widened(candidates)), posinf=0)
    gap, size = (np.linalg.norm(one.astype(np.float64), axis=1) for one in (gaps, sizes))
    nearest = candidates[np.argmin(np.where(gap == 0, 0, np.nan_to_num(gap / size, nan=np.inf)))]
    return Reference([nearest], ["output"]).compare([sample]).error


def _sampled(subject: Subject) -> tuple[Graph, dict[Dispatch, list[tuple[Any, np.ndarray]]]]:
    graph = graph_of(subject.module, subject.function.sym_name)
    nodes, outputs = {node.op: node for node in graph.nodes if isinstance(node, Dispatch)}, {}

    class Sampler(Jittered):
        def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
            results = super().execute(op, operands)
            if op in nodes:
                outputs[nodes[op]] = [((one.size, one.dtype), one.flat[:: one.size // _SAMPLE | 1]) for one in results]
            return results

    assert graph.module
    outlined = Subject(graph.module, subject.function.sym_name, subject.parameters).like(subject)
    outlined.run(Sampler(graph.module, subject.parameters))
    return graph, outputs
