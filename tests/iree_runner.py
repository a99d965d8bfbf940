"""IREE as an oracle, and as a source of IR."""

import numpy as np

FLAGS = ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]


def compiled_by_iree(text, *flags):
    from iree import compiler

    return compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=[*FLAGS, *flags])


def lowered_by_iree(text, phase):
    return compiled_by_iree(text, f"--compile-to={phase}").decode()


def run_in_iree(text, *arguments):
    """The results of @main, as a list."""
    from iree import runtime

    results = runtime.load_vm_flatbuffer(compiled_by_iree(text), driver="local-sync")["main"](*arguments)
    return [np.array(result.to_host()) for result in (results if isinstance(results, tuple) else [results])]
