"""Has IREE compile and run a module, in other processes, and keeps the tensors of each dispatch."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from irnb.abi import Parameters
from irnb.abi.parameters import named_parameter
from irnb.dialects.util import GLOBALS
from irnb.external.tools import ending_of, find_tool, run_process, target_flags
from irnb.ir import Builder, Error, Location, Module, Op, ScalarType, Source, TensorType, Type, Value, storage
from irnb.ir.types import element_of
from irnb.syntax import parse_module, print_module
from irnb.syntax.locations import spell_out
from irnb.syntax.spelling import quote

TRACING = "--iree-flow-trace-dispatch-tensors"
RESULTS = "results"  # the key of the last record of a run that ended well
_DRIVER = "local-task"
_MOST_LINES, _LONGEST_LINE = 12, 400  # of a tool's output, which may hold the whole module
_TRACED = re.compile(rb"=== |[0-9x]*[a-z]+[0-9]+=|$")
_PLACE = re.compile(r'"(?:[^"\\]|\\.)*":[0-9]+:[0-9]+')
# The high byte of an element type, from IREE's hal/buffer_view.h. The low one is its width.
_KINDS = {
    "i1": 0x13, "bf16": 0x22, "f8E5M2": 0x24, "f8E4M3FN": 0x25, "f8E5M2FNUZ": 0x26, "f8E4M3FNUZ": 0x27,
    "f8E8M0FNU": 0x28, "complex": 0x23, "i": 0x10, "si": 0x11, "ui": 0x12, "f": 0x21,
}  # fmt: skip


class Buffer(NamedTuple):
    """A tensor as IREE held it. The IR gives its type."""

    shape: tuple[int, ...]
    data: np.ndarray

    def read(self, type: Type) -> np.ndarray:
        return storage.unpack(self.data, type)[: int(np.prod(self.shape))].reshape(self.shape)


@dataclass
class Recording:
    """What a run traced, as (key, tensors), in order. `failure` says why it did not end well."""

    records: list[tuple[str, list[Any]]] = field(default_factory=list)
    failure: str = ""


class Iree:
    """One compilation, with the user's flags. Its files last as long as it does."""

    def __init__(self, flags: Sequence[str], timeout: float | None) -> None:
        self._compiler, self._timeout = find_tool("iree-compile"), timeout
        self.flags = [*target_flags(flags), *(flag for flag in flags if flag.lstrip("-") != TRACING[2:])]
        self._directory = tempfile.TemporaryDirectory(prefix="irnb-", ignore_cleanup_errors=True)
        self._folder = Path(self._directory.name)
        self._start = TRACING

    def close(self) -> None:
        self._directory.cleanup()

    def to_flow(self, module: Module) -> Module:
        """IREE's dispatches for a module. Their ops have the places in the user's text that they came from."""
        module, places = module.clone(), {}
        if is_past_flow := has_irees_dispatches(module):
            self._start = "--compile-from=flow"
            _insert_traces(module)
        for op in module.walk():
            if at := op.location:
                places[place := f"{quote(at.source.name)}:{at.line}:{at.column}"] = at._replace(debug=None)
                op.location = at._replace(debug=place)
        self._write("input.mlir", print_module(module, locations=True))
        if is_past_flow:
            return module
        self._compile("flow.mlir", "--compile-to=flow", "--mlir-print-debuginfo")
        text = (self._folder / "flow.mlir").read_text(encoding="utf-8", errors="surrogateescape")
        flow = parse_module(Source("IREE's flow IR", text))
        for op in flow.walk():
            op.location = _original(op.location, places)
        return flow

    def run(
        self, flow: Module, entry: str, arguments: Sequence[Any], written: Sequence[int], parameters: Parameters,
        device: str | None = None,
    ) -> Recording:  # fmt: skip
        """Compiles the module that `to_flow` was given, and calls a function. An argument is (value, type)."""
        if not (find_spec("iree") and find_spec("iree.runtime")):
            raise Error("IREE's runtime is not installed; install it with: pip install iree-base-runtime")
        self._compile("module.vmfb")  # from the start, since IREE cannot always read back its own flow IR
        job = {
            "device": device or _DRIVER,
            "entry": entry,
            "arguments": [self._argument(number, *pair) for number, pair in enumerate(arguments)],
            "written": list(written),
            "parameters": list(self._parameters(flow, parameters)),
        }
        self._write("job.json", json.dumps(job))
        script = Path(__file__).with_name("iree_child.py")
        # Without -P, this file would be found as the package `iree`.
        failure = self._call("IREE's runtime", [sys.executable, "-P", str(script), str(self._folder)])
        return Recording(list(self._records()), failure)

    def _write(self, name: str, text: str) -> None:
        (self._folder / name).write_text(text, encoding="utf-8", errors="surrogateescape")

    def _compile(self, target: str, *flags: str) -> None:
        files = [str(self._folder / "input.mlir"), self._start, "-o", str(self._folder / target)]
        if failure := self._call("iree-compile", [self._compiler, *files, *self.flags, *flags]):
            raise Error(failure)

    def _call(self, name: str, command: list[str]) -> str:
        """Why it failed, if it did."""
        with tempfile.TemporaryFile() as log:
            try:
                status = run_process(command, log, log, self._timeout)
            except subprocess.TimeoutExpired:
                return f"{name} was stopped after {self._timeout:g} s; a larger `timeout` lets it go on"
            log.seek(0)
            news = (line for line in log if not _TRACED.match(line))  # of the constants that it evaluates
            lines = [line.decode(errors="replace").rstrip() for line in islice(news, _MOST_LINES)]
        said = "\n".join(line[:_LONGEST_LINE] + "..." * (len(line) > _LONGEST_LINE) for line in lines)
        return f"{ending_of(name, status)}{said and ':'}\n{said}".strip() if status else ""

    def _argument(self, number: int, value: Any, type: Type | None) -> Any:
        if type is None:
            return None if value is None else value.item()
        element = element_of(type)
        assert isinstance(element, ScalarType)
        kind = _KINDS.get(element.text) or _KINDS[re.split("[0-9<]", element.text)[0].replace("index", "i")]
        storage.pack(value, type).tofile(self._folder / (name := f"argument{number}.bin"))
        return {"file": name, "shape": value.shape, "element_type": kind << 24 | (8 if kind == 0x13 else element.width)}

    def _parameters(self, flow: Module, parameters: Parameters) -> Iterator[tuple[str, str, str]]:
        """Each as raw bytes, so that IREE takes them in every form that irnb does."""
        types = {
            named: op.attributes["type"] if op.name in GLOBALS else op.type
            for op in flow.walk()
            for key in ("initial_value", "value")
            if key in op.attributes and (named := named_parameter(op.attributes[key]))
        }
        for number, ((scope, key), type) in enumerate(types.items()):
            try:
                value = np.asarray(parameters.value(scope, key, type))
            except Error as error:
                raise Error(f"parameter '{key}' ({type}) {error.message}") from None
            storage.pack(value, type).tofile(self._folder / (name := f"parameter{number}.bin"))
            yield scope or "", key, name

    def _records(self) -> Iterator[tuple[str, list[Any]]]:
        listed, stored = self._folder / "records.jsonl", self._folder / "tensors.bin"
        if not listed.exists():
            return
        data = np.asarray(np.memmap(stored, mode="r")) if stored.stat().st_size else np.zeros(0, np.uint8)

        def value(entry: Any) -> Any:
            if not isinstance(entry, dict):
                return entry
            return Buffer(tuple(entry["shape"]), data[entry["start"] :][: entry["size"]])

        for line in listed.read_text().split("\n")[:-1]:
            key, entries = json.loads(line)
            yield key, [value(entry) for entry in entries]


def has_irees_dispatches(module: Module) -> bool:
    """Whether it is what `--compile-to=flow` prints, which IREE would spoil by starting on it afresh."""
    ops = module.op.body.ops
    has_device = any(op.name in GLOBALS and op.attributes["type"].text == "!hal.device" for op in ops)
    return has_device and any(op.name == "flow.executable" for op in ops)


def _insert_traces(module: Module) -> None:
    """As the flag does, which has no effect this late."""
    for op in module.walk():
        if op.name == "flow.tensor.trace":
            op.erase()
        elif op.name == "flow.dispatch":
            for side, build, values, dims in (
                ("inputs", Builder.before(op), traced(op.arguments), op.argument_dims),
                ("outputs", Builder.after(op), traced(op.results), op.result_dims),
            ):
                if values:
                    build.op("flow.tensor.trace", [values, dims], [], key=trace_key(op, side))


def traced(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, TensorType)]


def trace_key(dispatch: Op, side: str) -> str:
    return f"{'::'.join(dispatch.entry_points[0].path)} {side}"


def _original(location: Location | None, places: dict[str, Location]) -> Location | None:
    spelled = location and location.debug and spell_out(location.source, location.debug, 64)
    return next((places[place] for place in _PLACE.findall(spelled or "") if place in places), None)
