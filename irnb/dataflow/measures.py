"""Numbers by which a graph's dispatches can be coloured."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from irnb.dataflow.cost import Amount
from irnb.dataflow.nodes import Dispatch, Node

ASSUMED_SIZE = 128


@dataclass(frozen=True)
class Measure:
    """A number, from 0 up, for some dispatches. The larger it is, the hotter the colour and the longer the bar.

    `describe` gives the text beside the bar, and `combine` the number of a folded block from those of its dispatches.
    """

    values: Mapping[Dispatch, float]
    describe: Callable[[float], str] = "{:.3g}".format
    combine: Callable[[list[float]], float] = sum
    note: str = ""

    def of(self, nodes: Iterable[Node]) -> float | None:
        values = [self.values[node] for node in nodes if isinstance(node, Dispatch) and node in self.values]
        return self.combine(values) if values else None


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}" if seconds < 999 else f"{seconds:,.0f} s"


def _percent(value: float, total: float) -> str:
    share = 100 * value / (total or 1)
    return "<0.1%" if 0 < share < 0.1 else f"{share:.{int(share < 9.95)}f}%"


def static_measure(dispatches: Sequence[Dispatch], amount_of: Callable[[Dispatch], Amount | None]) -> Measure:
    amounts = {dispatch: amount for dispatch in dispatches if (amount := amount_of(dispatch))}
    values = {dispatch: amount.at(ASSUMED_SIZE) for dispatch, amount in amounts.items()}
    total, is_dynamic = sum(values.values()), any(amount.value is None for amount in amounts.values())
    note = "share of one call" + f", if each ? is {ASSUMED_SIZE}" * is_dynamic
    return Measure(values, lambda value: _percent(value, total), note=note)


def time_measure(seconds: Mapping[Dispatch, float], inputs: str) -> Measure:
    total = sum(seconds.values())
    note = f"{duration(total)} in kernels, on {inputs}"
    return Measure(seconds, lambda value: f"{duration(value)}, {_percent(value, total)}", note=note)
