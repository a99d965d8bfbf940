"""What a kernel is on this CPU: its assembly, and how long each call of it takes."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from irnb.abi import Parameters, Signature, entry_point, with_weights
from irnb.codegen import cache
from irnb.interp import require_runnable
from irnb.ir import Module, Op, symbols
from irnb.ir.progress import track
from irnb.passes import lowered
from irnb.runtime.executor import Commands, Fault
from irnb.runtime.host import Host
from irnb.runtime.program import Function, Program

_RUNS = 5
_PATIENCE = 1.0  # seconds, after which no further run starts
_DIRECTIVE = re.compile(r"^\s+\.(?:cfi_\w+|file|globl|p2align|type|size|section|text|prefalign)\b.*\n", re.MULTILINE)


def assembly(source: str) -> str:
    """That of a kernel's numba source, with the code before its constants, and no directives for the assembler."""
    text = _DIRECTIVE.sub("", cache.assembly(source)).expandtabs(8)
    start = text.rfind("\n", 0, max(text.find("irnb.function."), 0)) + 1
    return text[start:] + text[:start]


class _TimingHost(Host):
    def __init__(self, module: Module, parameters: Parameters) -> None:
        self.seconds: dict[Op, float] = Counter()  # type: ignore[assignment]
        super().__init__(module, parameters)

    def launch(self, call: Op, commands: Commands, arrays: list[np.ndarray]) -> Fault | None:
        start = time.perf_counter()
        fault = super().launch(call, commands, arrays)
        self.seconds[call] += time.perf_counter() - start
        return fault


def kernel_times(
    module: Module,
    arguments: Sequence[Any],
    entry: str | None = None,
    parameters: Any = None,
    random_weights: bool | int = False,
    seed: int = 0,
    compiled: Program | None = None,
) -> tuple[str, list[tuple[str, float | None]]]:
    """The entry point's name, and the kernel and best time of each call in its text. One that never ran has None.

    Without arguments it runs on random ones. Those that are given stay as they were. If the module has been
    `compiled` with the same options, it is not lowered again.
    """
    signature, parameters = Signature.of(source := entry_point(module, entry)), Parameters(parameters)
    weighted = with_weights(module, parameters, random_weights)
    program = compiled.module if compiled else lowered(weighted)
    function = symbols(program.op)[source.sym_name]
    require_runnable([function])
    host = _TimingHost(program, parameters)
    arguments = arguments or Function(host, function, signature, []).random_arguments(seed)
    best: dict[Op, float] = {}
    deadline = time.perf_counter() + _PATIENCE
    for _ in track(range(_RUNS), "Timing"):
        host.seconds.clear()
        host.call(function, signature.bind(spare_arguments(signature, arguments)))
        best |= {call: min(seconds, best.get(call, seconds)) for call, seconds in host.seconds.items()}
        if time.perf_counter() > deadline:
            break
    calls = (op for op in function.walk() if op.name == "func.call" and op.callee.path[0] in host.kernels)
    return source.sym_name, [(call.callee.path[0], best.get(call)) for call in calls]


def spare_arguments(signature: Signature, arguments: Sequence[Any]) -> list[Any]:
    """With copies of those that a call writes."""
    written = {position for position, slot in enumerate(signature.arguments) if slot.is_mutated}
    return [deepcopy(argument) if position in written else argument for position, argument in enumerate(arguments)]
