import gc
import os
import stat
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from irnb.codegen import cache
from tests.codegen.library.harness import call, source

SQUARE = """
import sys
import numpy as np
from irnb.codegen import cache
assert "numba" not in sys.modules and "llvmlite" not in sys.modules
from tests.codegen.library.harness import run
a, c = np.full(16, 3, np.float32), np.zeros(16, np.float32)
run("a = buffer(args, 1, f32)\\nmatmul(buffer(args, 0, f32), 16, a, 16, a, 16, 1, 1, 1)", c, a)
print(c[0], "numba" in sys.modules)
"""


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("IRNB_CACHE_DIR", str(tmp_path / "kernels"))
    cache._load.cache_clear()
    return tmp_path / "kernels"


def answer(number):
    kernel = cache.load_kernel(source(f"return {number}"))
    return call(kernel.address)[0]


def test_a_new_process_loads_kernels_and_block_routines_without_numba(directory):
    def output():
        return subprocess.check_output([sys.executable, "-c", SQUARE], text=True, cwd=Path(__file__).parents[2]).split()

    assert output() == ["9.0", "True"]
    assert output() == ["9.0", "False"]


def test_the_source_is_a_private_real_file(directory):
    assert answer(3) == 3
    (path,) = directory.glob("*.py")
    assert path.read_text() == source("return 3")
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert sorted(each.suffix for each in directory.iterdir()) == [".bin", ".py"]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-40], lambda data: data[:300] + bytes(200) + data[500:]]
)
def test_a_corrupt_entry_is_recompiled(directory, damage):
    answer(4)
    (path,) = directory.glob("*.bin")
    intact = path.read_bytes()
    path.write_bytes(damage(intact))
    cache._load.cache_clear()
    assert answer(4) == 4
    assert path.read_bytes() == intact


def test_an_unusable_directory_is_replaced_by_a_temporary_one(directory):
    directory.write_text("a file is in the way")
    assert answer(5) == 5
    assert list(cache._directory(os.environ["IRNB_CACHE_DIR"]).glob("*.bin"))


def test_threads_get_the_same_kernel(directory):
    with ThreadPoolExecutor(4) as threads:
        kernels = list(threads.map(cache.load_kernel, [source(f"return {n % 2}") for n in range(8)]))
    assert len({id(kernel) for kernel in kernels}) == 2
    assert [call(kernel.address)[0] for kernel in kernels] == [0, 1] * 4


def test_code_lives_exactly_as_long_as_its_kernel(directory):
    cache.warm_up()
    modules = set(sys.modules)
    kernel = cache.load_kernel(source("return 6"))
    code = weakref.ref(kernel.code)
    cache._load.cache_clear()
    gc.collect()
    assert call(kernel.address)[0] == 6
    del kernel
    assert code() is None
    assert set(sys.modules) == modules


def test_a_source_needs_exactly_one_kernel(directory):
    with pytest.raises(ValueError, match="found 2"):
        cache.load_kernel(source("pass") + source("pass").replace("def test", "def other"))
