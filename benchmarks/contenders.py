"""irnb and its peers. Each prepares a workload and gives a call to time, with its inputs already in its own form."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from workloads import PROGRAMS


class Prepared(NamedTuple):
    call: Callable  # gives the results
    inputs: list  # as they stand after a call
    to_numpy: Callable = np.asarray


def irnb(workload, case):
    import irnb

    function = irnb.compile(irnb.load(PROGRAMS / workload.posted), case.parameters)[case.entry]
    return Prepared(partial(function, *case.inputs), case.inputs)


def pytorch(workload, case, compiled):
    import torch

    torch.set_grad_enabled(False)
    function = workload.make_torch({key: torch.from_numpy(array) for key, array in case.parameters.items()})
    inputs = list(map(torch.from_numpy, case.inputs))
    return Prepared(partial(torch.compile(function) if compiled else function, *inputs), inputs, torch.Tensor.numpy)


def iree(workload, case, flags, driver):
    from iree import compiler, runtime

    base = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    base += ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]
    binary = compiler.compile_file(str(workload.respelled), extra_args=base + flags)
    config, index = runtime.Config(driver), runtime.ParameterIndex()
    for key, array in case.parameters.items():
        index.add_buffer(key, array)
    parameters = runtime.create_io_parameters_module(config.vm_instance, index.create_provider(scope="model"))
    module = runtime.VmModule.copy_buffer(config.vm_instance, binary)
    hal = runtime.create_hal_module(config.vm_instance, config.device)
    function = runtime.load_vm_modules(parameters, hal, module, config=config)[-1][case.entry]
    inputs = [runtime.asdevicearray(config.device, array) for array in case.inputs]
    return Prepared(partial(function, *inputs), inputs, runtime.DeviceArray.to_host)


_O3 = ["--iree-opt-level=O3"]
_TILING = ["--iree-opt-data-tiling"]
_IM2COL = ["--iree-global-opt-use-im2col-for-convs"]
IREE_SETTINGS = {
    "default": ([], "local-task"),
    "O3": (_O3, "local-task"),
    "O3, one thread": (_O3, "local-sync"),
    "data tiling": (_TILING, "local-task"),
    "O3, data tiling": (_O3 + _TILING, "local-task"),
    "im2col, data tiling": (_IM2COL + _TILING, "local-task"),
}

CONTENDERS = {
    "irnb": irnb,
    **{f"IREE ({name})": partial(iree, flags=flags, driver=driver) for name, (flags, driver) in IREE_SETTINGS.items()},
    "PyTorch eager": partial(pytorch, compiled=False),
    "torch.compile": partial(pytorch, compiled=True),
}
