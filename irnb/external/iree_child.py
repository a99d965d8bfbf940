"""A script that runs a compiled module in IREE's runtime, and saves each tensor that it traces or returns.

It is a process of its own, so that a crash or a hang stays here. Its one argument is the folder with `job.json`.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    device, instance = runtime.get_device(job["device"]), runtime.VmInstance()

    def data(name: str) -> np.ndarray:
        return np.memmap(folder / name, mode="c") if (folder / name).stat().st_size else np.zeros(0, np.uint8)

    def describe(value: Any) -> Any:
        if not isinstance(value, runtime.HalBufferView):
            return value
        tensors.write(bytes(-tensors.tell() % 64))
        start = tensors.tell()
        if size := value.byte_length:
            view = runtime.HalBufferView(value.get_buffer(), [size], runtime.HalElementType.UINT_8)
            tensors.write(runtime.DeviceArray(device, view).to_host())
        return {"shape": list(value.shape), "start": start, "size": size}

    def record(key: str, values: Sequence[Any]) -> None:
        line = json.dumps([key, [describe(value) for value in values]])
        tensors.flush()  # all that is listed must survive a crash in the next dispatch
        print(line, file=records, flush=True)

    with (folder / "tensors.bin").open("wb") as tensors, (folder / "records.jsonl").open("w") as records:
        indices: dict[str, Any] = {}
        for scope, key, name in job["parameters"]:
            indices.setdefault(scope, runtime.ParameterIndex()).add_buffer(key, data(name), writable=True)
        providers = [index.create_provider(scope=scope) for scope, index in indices.items()]
        module = runtime.VmModule.mmap(instance, str(folder / "module.vmfb"))
        modules = [
            runtime.create_hal_module(instance, device, debug_sink=runtime.HalModuleDebugSink(record)),
            *([runtime.create_io_parameters_module(instance, *providers)] if providers else []),
            module,
        ]
        context = runtime.VmContext(instance, modules=modules)
        arguments, results, views = runtime.VmVariantList(0), runtime.VmVariantList(0), list[Any]()
        for argument in job["arguments"]:
            if argument is None:
                arguments.push_ref(runtime.HalFence(0))
                views.append(None)
            elif isinstance(argument, dict):
                buffer = device.allocator.allocate_buffer_copy(
                    runtime.MemoryType.DEVICE_LOCAL,
                    runtime.BufferUsage.DEFAULT | runtime.BufferUsage.MAPPING,
                    device,
                    data(argument["file"]),
                )
                views.append(runtime.HalBufferView(buffer, argument["shape"], argument["element_type"]))
                arguments.push_ref(views[-1])
            else:
                (arguments.push_float if isinstance(argument, float) else arguments.push_int)(argument)
                views.append(argument)
        context.invoke(module.lookup_function(job["entry"]), arguments, results)
        returned = [results.get_variant(number) for number in range(len(results))]
        returned = [one.deref(runtime.HalBufferView) if isinstance(one, runtime.VmRef) else one for one in returned]
        record("results", [*returned, *(views[number] for number in job["written"])])


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except (RuntimeError, ValueError) as error:
        sys.exit(str(error))
