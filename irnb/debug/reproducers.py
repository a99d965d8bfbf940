"""Writes one dispatch as a program of its own, with its inputs, its right outputs and the commands that run it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from irnb.abi import Parameters
from irnb.abi.dtypes import is_inexact
from irnb.debug.showing import Shown
from irnb.debug.shrinking import ARGUMENTS, sweep
from irnb.debug.subjects import Subject
from irnb.dialects import flow, sizes, tensor
from irnb.external.tools import target_flags
from irnb.ir import (
    Block,
    Builder,
    Error,
    FunctionType,
    Module,
    Op,
    Region,
    SymbolTable,
    TensorType,
    Value,
    storage,
    verify,
)
from irnb.ir.types import element_of
from irnb.syntax import print_module

_THRESHOLDS = ("f16", "bf16", "f32", "f64")


@dataclass(eq=False, repr=False)
class Reproducer(Shown):
    """`module` is what `path` holds. The commands may be run from any directory, and the second fails on a mismatch."""

    path: Path
    module: Module
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    commands: list[str]

    @property
    def headline(self) -> str:
        return f"Wrote {self.path}, with its inputs and the right outputs."

    @property
    def details(self) -> list[str]:
        return self.commands


def export_dispatch(
    op: Op, operands: Sequence[Any], folder: str | os.PathLike[str], flags: Sequence[str] = ()
) -> Reproducer:
    """`op` is a `flow.dispatch`, with a value for each of its operands. `flags` are for `iree-compile`."""
    if not isinstance(folder, str | os.PathLike):
        raise Error(f"export takes a folder's path, not a value of type {type(folder).__name__}")
    module, inputs = standalone(op, operands)
    subject = Subject(module, None, Parameters()).given(inputs, {})
    types = subject.function.function_type
    values = (value for inner in module.walk() for value in (*inner.operands, *inner.results))
    keeps_f64 = any(element_of(value.type).text == "f64" for value in values)
    precision = ["--iree-input-demote-f64-to-f32=false"] * (keeps_f64 and not any("demote-f64" in one for one in flags))
    try:
        place = Path(folder).expanduser().absolute()
        path, compiled = place / "dispatch.mlir", place / "dispatch.vmfb"
        place.mkdir(parents=True, exist_ok=True)
        if any(place.iterdir()):
            raise Error(f"'{folder}' is not empty; name a new folder, so that nothing is overwritten")
        running = [
            *("iree-run-module", f"--module={compiled}", "--device=local-task", "--function=main"),
            *_saved("--input", place / "input", inputs, types.inputs),
            *_saved("--expected_output", place / "expected", subject.plain, types.results),
            *_thresholds(subject),
        ]
        compiling = ["iree-compile", str(path), *target_flags(flags), *precision, *flags, "-o", str(compiled)]
        commands = [shlex.join(compiling), shlex.join(running)]
        path.write_text(print_module(module), encoding="utf-8", errors="surrogateescape")
        here = [shlex.join(word.replace(f"{place}{os.sep}", "") for word in line) for line in (compiling, running)]
        (place / "run.sh").write_text("\n".join(["#!/bin/sh -e", 'cd "$(dirname "$0")"', *here, ""]), encoding="utf-8")
        (place / "run.sh").chmod(0o755)
    except (OSError, RuntimeError, ValueError) as error:
        raise Error(f"cannot write to '{folder}': {getattr(error, 'strerror', None) or error}") from None
    return Reproducer(path, module, inputs, subject.plain, commands)


def _saved(flag: str, stem: Path, arrays: Sequence[np.ndarray], types: Sequence[Any]) -> Iterator[str]:
    """A `.npy` file cannot hold bf16, or say that an integer is signless, so only IEEE's floats go into one."""
    for number, (array, type) in enumerate(zip(arrays, types, strict=True)):
        if type.element.text in ("f16", "f32", "f64"):
            np.save(f"{stem}{number}.npy", np.array(array, order="C"))
            yield f"{flag}=@{stem}{number}.npy"
        else:
            storage.pack(array, type).tofile(f"{stem}{number}.bin")
            element = {"complex<f32>": "c64", "complex<f64>": "c128"}.get(type.element.text, type.element.text)
            yield f"{flag}={'x'.join([*map(str, array.shape), element])}=@{stem}{number}.bin"


def _thresholds(subject: Subject) -> list[str]:
    """IREE has one absolute tolerance for each type, which gets the most that rounding can do to any element."""
    most: dict[str, float] = {}
    types = subject.function.function_type.results
    for type, result, allowed in zip(types, subject.plain, subject.reference().allowances(), strict=True):
        if is_inexact(result.dtype) and (name := type.element.text) in _THRESHOLDS:
            most[name] = max(most.get(name, 0), float(np.max(allowed, initial=0, where=np.isfinite(allowed))))
    return [f"--expected_{name}_threshold={value:.2g}" for name, value in most.items()]


def standalone(op: Op, operands: Sequence[Any]) -> tuple[Module, list[np.ndarray]]:
    """A module whose @main takes the dispatch's tensors, and those tensors. Dynamic sizes stay dynamic."""
    known, function = dict(zip(op.operands, operands, strict=True)), flow.dispatched_function(op, SymbolTable())
    tensors = list(dict.fromkeys(value for value in op.arguments if isinstance(value.type, TensorType)))
    top, body = Block(), Block(value.type for value in tensors)
    build, mapping = Builder(body, None, op.location), dict(zip(tensors, body.arguments, strict=True))
    dims = iter(op.argument_dims)
    for value in op.arguments:
        for dim in value.type.dynamic_dims if value in tensors else ():
            if (size := next(dims)) not in mapping:
                mapping[size] = sizes.as_value(build, sizes.size_of(build, mapping[value], dim))
    for value in op.operands:
        if value not in mapping:  # behind a barrier, or the compiler would specialise the dispatch for it
            constant = build.constant(known[value].item(), value.type)
            mapping[value] = build.op("util.optimization_barrier", [[constant]], [value.type]).result
    _, executable, *_ = function.ancestors()
    if any(export.regions[0].blocks for export in executable.body.ops if export.name == "flow.executable.export"):
        top.insert(executable.clone())  # IREE's own, which it then compiles as it did before
        results = build.insert(op.clone(mapping)).results
    else:
        results = _inlined(op, function, build, mapping)
    build.op("func.return", [results], [])
    type = FunctionType([value.type for value in tensors], [value.type for value in results])
    Builder(top, None, op.location).op("func.func", (), [], [body], sym_name="main", function_type=type)
    module = Module(Op("builtin.module", regions=[Region(top)]))
    for inner in module.walk():
        if inner.name == "builtin.unrealized_conversion_cast" and any(k.startswith("irnb.") for k in inner.attributes):
            inner.replace(inner.operands)
        inner.attributes = {
            key: value for key, value in inner.attributes.items() if not key.startswith(("irnb.", "stream.affinity"))
        }
    sweep(module)
    used = [(argument, known[value]) for argument, value in zip(body.arguments, tensors, strict=True) if argument.uses]
    ARGUMENTS.apply(ARGUMENTS.places(module))  # such as the packed weights that a cast offered
    verify(module.op)
    return module, [array for _, array in used]


def _inlined(op: Op, function: Op, build: Builder, outer: dict[Value, Value]) -> list[Value]:
    """The dispatch's work as plain ops on tensors, from which any compiler can form its own."""
    values, dims, places = [outer[value] for value in op.arguments], iter(op.result_dims), []
    for result, tied in zip(op.results, flow.tied_operands(op), strict=True):
        shape = [outer[next(dims)] if size is None else size for size in result.type.shape]
        places.append(len(values) if tied is None else tied)
        values += [tensor.empty(build, shape, result.type.element)] if tied is None else []
    bindings = function.body.arguments
    mapping: dict[Any, Any] = dict(zip(bindings, values, strict=True))
    for inner in function.body.ops[:-1]:
        if inner.name not in (flow.LOAD, flow.STORE):
            build.insert(inner.clone(mapping))
            continue
        binding, bound_dims = (
            (inner.source, inner.source_dims) if inner.name == flow.LOAD else (inner.target, inner.target_dims)
        )
        bound = flow.binding_of(binding.type)
        whole = _reshaped(build, mapping[binding], bound[1], [mapping[dim] for dim in bound_dims]) if bound else None
        parts = [[mapping.get(size, size) for size in part] for part in tensor.slice_of(inner)]
        assert whole is not None
        if inner.name == flow.STORE:
            value = mapping[inner.value]
            mapping[binding] = value if flow.accesses_whole(inner) else tensor.insert_slice(build, value, whole, *parts)
        elif flow.accesses_whole(inner):
            mapping[inner.result] = whole
        else:
            mapping[inner.result] = tensor.slice_op(build, "tensor.extract_slice", [whole], [inner.type], *parts).result
    dims = iter(op.result_dims)
    return [
        _reshaped(build, mapping[bindings[place]], result.type, [outer[next(dims)] for _ in result.type.dynamic_dims])
        for result, place in zip(op.results, places, strict=True)
    ]


def _reshaped(build: Builder, value: Value, type: TensorType, dims: Sequence[Value]) -> Value:
    """A binding need not have the shape of the dispatch's operand."""
    if value.type is type:
        return value
    return build.op("flow.tensor.reshape", [value, sizes.dynamic_sizes_of(build, value), dims], [type]).result
