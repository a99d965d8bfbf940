"""Stops a run part of the way, to hand out its tensors.

Nothing is kept suspended. Kernels are deterministic, so going on means running again, with the edits on the way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from irnb.debug.inspection.host import Launch, Observer, Stop
from irnb.debug.inspection.sites import Site, outer_ports
from irnb.debug.inspection.statistics import statistics_of
from irnb.interp.arrays import read_only
from irnb.ir import Error

if TYPE_CHECKING:
    from irnb.debug.inspection.run import DispatchRun, Run


class Capture(Observer):
    """Keeps the tensors of the steps that make up one dispatch. `operands` are each kernel's, from before it ran."""

    def __init__(self, sites: Mapping[int, Site]) -> None:
        self._sites = sites
        self.operands: dict[int, list[Any]] = {}
        self.inputs: dict[str, np.ndarray] = {}
        self.outputs: dict[str, np.ndarray] = {}

    def launch(self, launch: Launch) -> None:
        if launch.step not in self._sites:
            launch.run()
            return
        site, (inputs, outputs) = launch.site, outer_ports(list(self._sites.values()))
        is_last = launch.step == max(self._sites)
        kept = [x.copy() if i in site.tied or not is_last else x for i, x in enumerate(launch.operands)]
        self.operands[launch.step] = kept
        launch.run()
        self.inputs |= {port.name: read_only(kept[port.position]) for port in site.inputs if port in inputs}
        self.outputs |= {
            port.name: read_only(launch.operands[port.position]) for port in site.outputs if port in outputs
        }
        if is_last:
            raise Stop

    @property
    def nbytes(self) -> int:
        arrays = (x for operands in self.operands.values() for x in operands)
        return sum(x.nbytes for x in arrays)


class Pause(Observer):
    """Keeps the values that are live after a step."""

    needs_live_values = True

    def __init__(self, step: int) -> None:
        self._step = step
        self.values: dict[str, np.ndarray] = {}

    def launched(self, launch: Launch) -> None:
        if launch.step >= self._step:
            self.values = launch.host.live_values(launch.call)
            raise Stop


class Break(Mapping[str, np.ndarray]):
    """The values that are live after `dispatch`, by their names in the IR. Assign to one, or change it in place."""

    def __init__(
        self, dispatch: DispatchRun, values: dict[str, np.ndarray], resume: Callable[[dict[str, np.ndarray]], Run]
    ) -> None:
        self.dispatch, self._values, self._resume = dispatch, values, resume
        self._lent: dict[str, np.ndarray] = {}

    def _known(self, name: str) -> str:
        if (known := f"%{str(name).removeprefix('%')}") not in self._values:
            raise _NotLive(f"{known} is not live after {self.dispatch.name}; these are: {', '.join(self._values)}")
        return known

    def __getitem__(self, name: str) -> np.ndarray:
        if (name := self._known(name)) not in self._lent:
            self._lent[name] = self._values[name].copy()
        return self._lent[name]

    def __setitem__(self, name: str, value: Any) -> None:
        """A number fills it. An array must have its shape and its dtype."""
        target = self[name]
        given = np.asarray(value, target.dtype) if isinstance(value, int | float | complex) else np.asarray(value)
        if given.dtype != target.dtype or given.shape not in ((), target.shape):
            expected, found = (f"{array.dtype}{list(array.shape)}" for array in (target, given))
            raise Error(f"{self._known(name)} is a {expected}, and cannot be given a {found}")
        target[...] = given

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def resume(self) -> Run:
        """The run that follows from these values. It may be resumed again, after other changes."""
        changed = {name: x.copy() for name, x in self._lent.items() if x.tobytes() != self._values[name].tobytes()}
        return self._resume(changed)

    def __repr__(self) -> str:
        lines = [f"  {name}  {statistics_of(self._lent.get(name, array))}" for name, array in self._values.items()]
        return "\n".join([f"Stopped after {self.dispatch.name}. Live values:", *lines])


class _NotLive(Error, KeyError):
    __str__ = Error.__str__
