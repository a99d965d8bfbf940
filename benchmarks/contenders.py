"""irnb and its peers. Each prepares a case and gives a call to time, with the inputs already in its own form."""

import os
import resource
import signal
import subprocess
import sysconfig
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from workers import Failure

TITLES = {
    "irnb": "irnb",
    "iree": "IREE",
    "eager": "PyTorch eager",
    "compile": "torch.compile",
    "frozen": "torch.compile, frozen",
}

_O3 = ("--iree-opt-level=O3",)
_TILING = ("--iree-opt-data-tiling",)
_IM2COL = ("--iree-global-opt-use-im2col-for-convs",)
IREE_FLAGS = {
    "default": (),
    "O3": _O3,
    "tiling": _TILING,
    "O3+tiling": _O3 + _TILING,
    "im2col+tiling": _IM2COL + _TILING,
}
_IREE_TARGET = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
)


class Prepared(NamedTuple):
    call: Callable  # gives the results
    inputs: list  # as they stand after a call
    to_numpy: Callable = np.asarray


def irnb(case, variables=None):
    """`variables` keeps the module and the program until the next ones are made, as a notebook's do."""
    import irnb

    module = irnb.load(case.mlir)
    function = irnb.compile(module, case.parameters)[case.entry]
    if variables is not None:
        variables.update(module=module, function=function)
    return Prepared(partial(function, *case.arguments), case.arguments)


def pytorch(case, is_compiled):
    import samples
    import torch
    import workloads

    from irnb.abi.slots import as_array

    torch.set_grad_enabled(False)
    if sample := samples.SAMPLES.get(case.name):
        function = sample.twin({key: torch.from_numpy(array) for key, array in case.parameters.items()})
        inputs = list(map(torch.from_numpy, case.arguments))
    else:
        function, inputs = workloads.build(case.name)
    function = getattr(function, "function", function)  # a single op needs no module around it
    if is_compiled:
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)
    return Prepared(partial(function, *inputs), inputs, as_array)


def iree_compile(case, flags, binary, limit):
    """Writes the file `binary`, or raises Failure. `limit` is in seconds of CPU time."""
    partly = binary.with_suffix(f".{os.getpid()}.part")
    tool = Path(sysconfig.get_path("purelib")) / "iree" / "compiler" / "_mlir_libs" / "iree-compile"
    command = [tool, case.iree_mlir, "-o", partly, *_IREE_TARGET, *IREE_FLAGS[flags]]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (limit, limit + 1))
        errors = process.stderr.read(1 << 14)
        while process.stderr.read(1 << 20):  # a message may quote every weight
            pass
    if process.returncode == 0:
        partly.replace(binary)
        return
    partly.unlink(missing_ok=True)
    if process.returncode in (-signal.SIGXCPU, -signal.SIGKILL):
        raise Failure(f"timeout: compiling took over {limit} s of CPU")
    if process.returncode < 0:
        raise Failure(f"crash: the compiler got {signal.Signals(-process.returncode).name}")
    raise Failure(f"error: {errors.split('error: ', 1)[-1].partition(chr(10))[0][:200]}")


@cache
def _iree_config(driver):
    from iree import runtime

    runtime.flags.parse_flags(f"--task_topology_max_group_count={os.environ['OMP_NUM_THREADS']}")
    return runtime.Config(driver)


def iree(case, binary, driver="local-task"):
    from iree import runtime

    config, index = _iree_config(driver), runtime.ParameterIndex()
    for key, array in case.parameters.items():
        index.add_buffer(key, array)
    parameters = runtime.create_io_parameters_module(config.vm_instance, index.create_provider(scope="model"))
    module = runtime.VmModule.copy_buffer(config.vm_instance, binary.read_bytes())
    hal = runtime.create_hal_module(config.vm_instance, config.device)
    function = runtime.load_vm_modules(parameters, hal, module, config=config)[-1][case.entry]
    inputs = [runtime.asdevicearray(config.device, array) for array in case.arguments]
    return Prepared(partial(function, *inputs), inputs, runtime.DeviceArray.to_host)
