"""A compiled program, and its callable functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.abi import Parameters, Signature, entry_point, entry_points
from irnb.ir import Error, Module, Op, symbols
from irnb.passes import lowered
from irnb.runtime.host import Host
from irnb.runtime.replay import Replay, Workspaces

_REMEMBERED_SHAPES = 256


class Program:
    """A module compiled for this CPU. Call it, or index it by name for another of its public functions."""

    def __init__(self, module: Module, parameters: Any = None) -> None:
        parameters = Parameters(parameters)
        self._source = module
        signatures = {name: Signature.of(function) for name, function in entry_points(module).items()}
        self.module = lowered(module)
        host, workspaces, functions = Host(self.module, parameters), Workspaces(), symbols(self.module.op)
        self._functions = {name: Function(host, functions[name], signatures[name], workspaces) for name in signatures}
        self._default: Function | None = None

    @property
    def entry(self) -> str:
        """The name of the function that calling the program runs."""
        return entry_point(self._source).sym_name

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise Error(f"there is no public function @{name}; there is: {', '.join(f'@{n}' for n in self._functions)}")
        return self._functions[name]

    def __call__(self, *arguments: Any) -> Any:
        if self._default is None:
            self._default = self[self.entry]
        return self._default(*arguments)

    def __repr__(self) -> str:
        return f"<irnb.Program {', '.join(str(function.signature) for function in self._functions.values())}>"


class Function:
    """NumPy arrays in; an array, a tuple of them, or None out."""

    def __init__(self, host: Host, function: Op, signature: Signature, workspaces: Workspaces) -> None:
        self.signature = signature
        self._host = host
        self._function = function
        self._workspaces = workspaces
        self._replays: dict[tuple, Replay] = {}

    def __call__(self, *arguments: Any) -> Any:
        bound = self.signature.bind(arguments)
        key = tuple([value.shape if type(value) is np.ndarray else repr(value) for value in bound])
        if replay := self._replays.get(key):
            return self.signature.wrap(replay([value if type(value) is np.ndarray else _UNUSED for value in bound]))
        results, recording = self._host.record(self._function, bound)
        if replay := Replay.of(recording, self._host, bound, results, self._workspaces):
            if len(self._replays) >= _REMEMBERED_SHAPES:
                self._replays.clear()
            self._replays[key] = replay
        return self.signature.wrap(results)

    def __repr__(self) -> str:
        return f"<irnb.Function {self.signature}>"


_UNUSED = np.empty(0)
