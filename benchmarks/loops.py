"""Times hand-written loop programs beside the same loops in plain numba."""

import sys
import timeit
from functools import partial
from pathlib import Path

import numba
import numpy as np

import irnb

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.passes.handwritten.programs import PROGRAMS, numbers


@numba.njit
def matmul(a, b):
    c = np.zeros((a.shape[0], b.shape[1]), np.float32)
    for i in range(a.shape[0]):
        for p in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, p] * b[p, j]
    return c


@numba.njit
def prefix_sum(x):
    t = x.copy()
    for i in range(1, len(x)):
        t[i] = t[i - 1] + x[i]
    return t


@numba.njit
def stencil(t):
    for _ in range(3):
        u = t.copy()
        for i in range(1, len(t) - 1):
            u[i] = t[i - 1] + t[i + 1]
        t = u
    return t


@numba.njit
def bubble_sort(x):
    t, go = x.copy(), True
    while go:
        go = False
        for i in range(1, len(t)):
            if t[i - 1] > t[i]:
                t[i - 1], t[i], go = t[i], t[i - 1], True
    return t


@numba.njit
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


FACTORS = [numbers(256, 256)] * 2
CASES = [
    ("affine matmul", "256x256x256", matmul, FACTORS),
    ("tiled matmul", "256x256x256, 4x4 tiles", matmul, FACTORS),
    ("tiled matmul", "256x256x256, 32x32 tiles", matmul, FACTORS),
    ("linalg on buffers", "256x256x256", matmul, FACTORS),
    ("prefix sum", "1,000,000", prefix_sum, [numbers(10**6)]),
    ("stencil on tensors", "3 x 1,000,000", stencil, [numbers(10**6)]),
    ("bubble sort", "2,000", bubble_sort, [numbers(2000)]),
    ("fibonacci", "30", fibonacci, [np.int32(30)]),
]

if __name__ == "__main__":
    print("| Program | Size | irnb | numba |\n|---|---|---|---|")
    for name, size, peer, arguments in CASES:
        text = PROGRAMS[name][0]
        if "32x32" in size:
            text = text.replace("constant 4 :", "constant 32 :").replace("(4, n", "(32, n")
        runs = [partial(function, *arguments) for function in (irnb.compile(irnb.parse(text)), peer)]
        np.testing.assert_array_equal(*(run() for run in runs))
        times = (f"{1e3 * min(timeit.repeat(run, number=1, repeat=5)):.2f}" for run in runs)
        print(f"| {name} | {size} | {' | '.join(times)} |")
