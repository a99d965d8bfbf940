"""From loops to machine code: numba source, the library that it is written against, and the kernel cache."""

from irnb.codegen.source import KernelSource, kernel_source, kernel_sources

__all__ = ["KernelSource", "kernel_source", "kernel_sources"]
