"""A workload as the cache holds it: MLIR, arguments and expected results. Reading one needs only NumPy."""

import pickle
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

CACHE = Path(__file__).resolve().parents[1] / "build" / "benchmarks"


class WrongResult(Exception):
    pass


@dataclass
class Arrays:
    arguments: list
    expected: list
    parameters: dict = field(default_factory=dict)
    mutated: dict = field(default_factory=dict)  # what the argument at a position must hold after a call


@dataclass
class Case:
    name: str
    mlir: Path
    iree_mlir: Path  # another file only for the sample programs, whose spelling IREE no longer reads
    digest: str  # of `iree_mlir`
    entry: str
    flops: int  # in products and convolutions, by the direct method
    bytes: int  # that must be read or written at least once
    tolerance: float  # relative to the largest expected element or, if `is_elementwise`, to 1 plus each one's size
    is_elementwise: bool = False
    has_convolution: bool = False

    @property
    def folder(self):
        return CACHE / "workloads" / self.name

    @cached_property
    def arrays(self):
        return pickle.loads((self.folder / "arrays.pickle").read_bytes())

    @property
    def arguments(self):
        return self.arrays.arguments

    @property
    def parameters(self):
        return self.arrays.parameters

    @property
    def expected(self):
        return self.arrays.expected

    def check(self, results, arguments=None, to_numpy=np.asarray):
        """Raises WrongResult unless a call's results, and the arguments that it wrote, are as expected."""
        results = results if isinstance(results, tuple | list) else [results]
        written = [((arguments or self.arguments)[place], after) for place, after in self.arrays.mutated.items()]
        for result, expected in [*zip(results, self.expected, strict=True), *written]:
            self._compare(to_numpy(result), expected)

    def _compare(self, result, expected):
        if result.shape != expected.shape:
            raise WrongResult(f"shape {result.shape}, not {expected.shape}")
        if expected.dtype.kind in "iub":
            if differing := np.count_nonzero(result != expected):
                raise WrongResult(f"{differing} of {expected.size} integers differ")
            return
        size = np.abs(expected, dtype=np.float32)
        scale = 1 + size if self.is_elementwise else size.max()
        error = np.max(np.abs(result.astype(np.float32) - expected) / scale)
        if not error <= self.tolerance:
            raise WrongResult(f"error {error:.2g}, over {self.tolerance:g}")
