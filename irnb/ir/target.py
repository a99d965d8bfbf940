"""The machine that kernels are compiled for: its vectors, its threads and the block sizes that suit it."""

import os
from dataclasses import dataclass
from functools import cache

from irnb.ir.diagnostics import Error

SCRATCH_BYTES = 32 << 20
"""The private memory of each thread that runs kernels. Only the pages that some kernel touches take room."""

CACHE_LINE = 64
PAGE = 4096
NEAR_CACHE_BYTES = 1 << 20  # what the cores keep to themselves, roughly
STREAMS = 16  # the rows of a large matrix that are read side by side
_GROUP_BYTES = 768


@dataclass(frozen=True)
class Target:
    """A CPU as LLVM names it, with the figures that tiling needs."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    vector_registers: int
    threads: int
    # One block each of A, B and C fits in scratch, also in f64. Packing costs 1/block_m + 1/block_n of the products,
    # so these are large; `matmul` keeps its panel of B in the nearest caches whatever their size.
    block_m: int = 512
    block_n: int = 768
    block_k: int = 384

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    def has(self, feature: str) -> bool:
        """Whether an LLVM feature, such as `avx2`, is on."""
        return f",+{feature}," in f",{self.features},"

    @property
    def dot_products(self) -> dict[str, str]:
        """The narrow elements that `matmul` multiplies without widening them, each with the type of its sums."""
        has_pairs = self.has("avx512bf16") and self.has("avx512bw")
        has_integers = self.has("avx512bw" if self.vector_bytes == 64 else "avx2")
        return ({"bf16": "f32"} if has_pairs else {}) | ({"i8": "i32"} if has_integers else {})

    def lanes(self, itemsize: int) -> int:
        """The lanes in which `matmul` and `transpose` work. Narrow elements are computed 32 bits wide."""
        return self.vector_bytes // max(itemsize, 4)

    def panel(self, itemsize: int) -> int:
        """The columns of `matmul`'s widest register tile."""
        return self.lanes(itemsize) * self.vector_registers // 8

    def panel_group(self, itemsize: int) -> int:
        """The columns that `matmul` keeps in the second-level cache, while rows of a large A go by."""
        return _GROUP_BYTES // max(itemsize, 4) // self.panel(itemsize) * self.panel(itemsize)

    def padded(self, columns: int, itemsize: int) -> int:
        """The leading dimension for a packed block: an odd number of cache lines, so rows spread over all sets."""
        lines = -(-columns * itemsize // CACHE_LINE)
        return (lines | 1) * CACHE_LINE // itemsize


@cache
def host() -> Target:
    """This machine, or the one that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES describe."""
    import llvmlite.binding as llvm

    triple = llvm.get_process_triple()
    cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if cpu == "generic" else _host_features()
    enabled = features.split(",")
    vector_bytes = 64 if "+avx512f" in enabled else 32 if "+avx2" in enabled else 16
    vector_registers = 16 if triple.startswith("x86_64") and vector_bytes < 64 else 32
    return Target(triple, cpu, features, vector_bytes, vector_registers, _threads())


def _host_features() -> str:
    import llvmlite.binding as llvm

    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the CPU's name then implies them.
        return ""


def _threads() -> int:
    if requested := os.environ.get("IRNB_NUM_THREADS", "").strip():
        if not requested.isdecimal() or int(requested) < 1:
            raise Error(f"IRNB_NUM_THREADS must be a positive whole number, not {requested!r}")
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
