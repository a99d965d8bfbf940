"""A compiled program, and its callable functions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import islice, product
from typing import Any

import numpy as np

from irnb.abi import Parameters, Signature, entry_point, entry_points, with_weights
from irnb.abi.signature import RANDOM_SIZE
from irnb.dialects.func import is_generated
from irnb.interp import require_runnable
from irnb.ir import Error, Module, Op, symbols
from irnb.ir.collector import collector_paused
from irnb.passes import lowered
from irnb.runtime.host import Host
from irnb.runtime.recording import Recording
from irnb.runtime.replay import Replay

_REMEMBERED_SHAPES = 256
_RANDOM_TRIES, _MOST_RANDOM_ELEMENTS = 128, 1 << 14
_UNUSED = np.empty(0)
_LAYOUT = operator.attrgetter("__class__", "dtype", "shape", "strides")


class Program:
    """A module compiled for this CPU. Call it, or index it by name for another of its public functions."""

    @collector_paused()
    def __init__(self, module: Module, parameters: Any = None, random_weights: bool | int = False) -> None:
        parameters = Parameters(parameters)
        signatures = {name: Signature.of(function) for name, function in entry_points(module).items()}
        self.module = lowered(with_weights(module, parameters, random_weights))
        functions = symbols(self.module.op)
        require_runnable([functions[name] for name in signatures], filter(is_generated, functions.values()))
        host, workspaces = Host(self.module, parameters), list[np.ndarray]()
        self._functions = {name: Function(host, functions[name], signatures[name], workspaces) for name in signatures}
        self._default: Function | None = None

    @property
    def entry(self) -> str:
        """The name of the function that calling the program runs."""
        return entry_point(self.module).sym_name

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise Error(f"there is no public function @{name}; there is: {', '.join(f'@{n}' for n in self._functions)}")
        return self._functions[name]

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if self._default is None:
            self._default = self[self.entry]
        return self._default(*arguments, **named)

    def __repr__(self) -> str:
        return f"<irnb.Program {', '.join(str(function.signature) for function in self._functions.values())}>"


class Function:
    """NumPy arrays in; an array, a tuple of them, or None out."""

    def __init__(self, host: Host, function: Op, signature: Signature, workspaces: list[np.ndarray]) -> None:
        self.signature = signature
        self._host = host
        self._function = function
        self._workspaces = workspaces
        self._replays: dict[tuple, Replay | Recording] = {}  # by the bound arguments' shapes
        # By the layouts of arguments that binding left as they were: a replay's run, and what picks its results.
        self._shortcuts: dict[tuple, tuple[Callable, Callable]] = {}
        self._only_reads = not any(slot.is_mutated for slot in signature.arguments)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if named:
            arguments = self.signature.in_order(arguments, named)
        try:
            run, pick = self._shortcuts[tuple(map(_LAYOUT, arguments))]
        except (AttributeError, KeyError, TypeError):
            pass
        else:
            return pick(run(arguments))
        bound = self.signature.bind(arguments)
        if self.signature.has_aliases(bound):  # a replay tells arguments apart by their memory
            return self.signature.wrap(self._host.record(self._function, bound)[0])
        shapes = tuple([value.shape if type(value) is np.ndarray else repr(value) for value in bound])
        if replay := self._replays.get(shapes):
            if isinstance(replay, Recording):  # only now, since shapes may never come again
                replay = self._replays[shapes] = Replay(replay, self._host, self._workspaces)
            results = replay([value if type(value) is np.ndarray else _UNUSED for value in bound])
            is_as_given = len(bound) == len(arguments) and all(map(operator.is_, bound, arguments))
            if self._only_reads and is_as_given and all(type(value) is np.ndarray for value in bound):
                self._shortcuts[tuple(map(_LAYOUT, arguments))] = replay.run, self._picker(replay, results)
            return self.signature.wrap(results)
        results, recording = self._host.record(self._function, bound)
        if recording.is_replayable:
            if len(self._replays) >= _REMEMBERED_SHAPES:
                self._replays, self._shortcuts = {}, {}
            self._replays[shapes] = recording
        return self.signature.wrap(results)

    def _picker(self, replay: Replay, results: list[Any]) -> Callable[[tuple], Any]:
        """What gives the caller's results from a replay's arrays. Most are shown just as the program holds them."""
        signature, slots = self.signature, [slot for slot, _ in replay.results]
        if slots and None not in slots and len(signature.results) == len(slots):
            pairs = zip(signature.results, results, strict=True)
            if all(slot.present(x) is x and not (slot.integer and slot.integer.is_padded) for slot, x in pairs):
                return operator.itemgetter(*slots)
        return lambda arrays: signature.wrap(replay.results_among(arrays))

    def random_arguments(self, seed: int = 0) -> list[Any]:
        """Seeded inputs. Dynamic sizes are small, or else numbers from the program, if its checks demand that."""
        counts = [slot.shape.count(None) for slot in self.signature.arguments if slot.shape]
        limit = _MOST_RANDOM_ELEMENTS ** (1 / max([1, *counts]))
        mentioned = (op.result.constant for op in self._function.body.ops if op.definition.constant)
        choices = dict.fromkeys([RANDOM_SIZE, *(n for n in mentioned if type(n) is int and 1 < n <= limit)])
        for sizes in islice(product(choices, repeat=sum(counts)), _RANDOM_TRIES):
            arguments = self.signature.random_arguments(seed, sizes)
            if self._host.admits(self._function, self.signature.bind(arguments)):
                return arguments
        return self.signature.random_arguments(seed)

    def __repr__(self) -> str:
        return f"<irnb.Function {self.signature}>"
