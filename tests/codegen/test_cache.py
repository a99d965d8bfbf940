import gc
import os
import signal
import stat
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from irnb.codegen import cache, store
from irnb.codegen.library import machine
from tests.codegen.library.harness import call, source

SQUARE = """
import sys
import numpy as np
from irnb.codegen import cache, store
assert "numba" not in sys.modules and "llvmlite" not in sys.modules
from tests.codegen.library.harness import run
a, c = np.full(16, 3, np.float32), np.zeros(16, np.float32)
run("a = buffer(args, 1, f32)\\nmatmul(buffer(args, 0, f32), 16, a, 16, a, 16, 1, 1, 1)", c, a)
print(c[0], "numba" in sys.modules)
"""


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("IRNB_CACHE_DIR", str(tmp_path / "kernels"))
    cache._loaded.clear()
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
    cache._loaded.clear()
    assert answer(4) == 4
    assert path.read_bytes() == intact


def test_an_unusable_directory_is_replaced_by_a_temporary_one(directory):
    directory.write_text("a file is in the way")
    assert answer(5) == 5
    assert list(store.directory(os.environ["IRNB_CACHE_DIR"]).glob("*.bin"))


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
    cache._loaded.clear()
    gc.collect()
    assert call(kernel.address)[0] == 6
    del kernel
    assert code() is None
    assert set(sys.modules) == modules


def test_a_source_needs_exactly_one_kernel(directory):
    with pytest.raises(ValueError, match="found 2"):
        cache.load_kernel(source("pass") + source("pass").replace("def test", "def other"))


def in_a_process(script, **options):
    prelude = "from tests.codegen.test_cache import *\n"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", prelude + script]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2], **options)


def output_of(process):
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return output.split()


def test_a_batch_mixes_loaded_stored_and_new_sources(directory):
    answer(1)
    cache._loaded.clear()
    answer(2)
    kernels = cache.load_all([source(f"return {n}") for n in (3, 1, 2, 3)])
    assert [call(each["test"].address)[0] for each in kernels] == [3, 1, 2, 3]
    assert len(list(directory.glob("*.bin"))) == 3


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_directory_that_others_can_write_is_not_used(directory, mode):
    directory.mkdir()
    directory.chmod(mode)
    assert answer(7) == 7
    assert not list(directory.iterdir())


def test_an_entry_that_others_can_write_is_not_loaded(directory):
    answer(8)
    entry, (path,) = store.Entry(source("return 8")), directory.glob("*.bin")
    assert entry.read()
    path.chmod(0o666)
    assert entry.read() is None


def test_an_entry_of_another_user_is_not_loaded(directory, monkeypatch):
    answer(8)
    monkeypatch.setattr(os, "geteuid", lambda: directory.stat().st_uid + 1)
    assert store.Entry(source("return 8")).read() is None


def test_the_least_recently_used_entries_go_and_the_users_files_stay(directory, monkeypatch):
    code, (used, unused, new) = store.ObjectCode([], [], bytes(1000)), map(store.Entry, "abc")
    used.write(code)
    unused.write(code)
    (directory / "notes.py").write_bytes(bytes(5000))
    for path in directory.iterdir():
        os.utime(path, (1, 1))
    assert used.read()
    monkeypatch.setattr(store, "MOST_BYTES", 2500)
    monkeypatch.setattr(store, "WRITES_BETWEEN_TRIMS", 1)
    new.write(code)
    assert [entry.read() for entry in (used, unused, new)] == [code, None, code]
    assert (directory / "notes.py").exists()


def test_the_key_depends_on_the_cpu_and_on_irnbs_version(monkeypatch):
    fingerprint, host = store.fingerprint.__wrapped__, store.target.host()
    seen = {fingerprint()}
    for change in ({"cpu": "another"}, {"features": "+another"}):
        monkeypatch.setattr(store.target, "host", partial(replace, host, **change))
        seen.add(fingerprint())
    real, newer = metadata.distributions, [SimpleNamespace(version="99")]
    monkeypatch.setattr(metadata, "distributions", lambda name: newer if name == "irnb" else real(name=name))
    seen.add(fingerprint())
    assert len(seen) == 4


def test_two_processes_fill_one_cache_at_once(directory):
    processes = [in_a_process("print(*map(answer, range(20)))") for _ in range(2)]
    assert list(map(output_of, processes)) == [list(map(str, range(20)))] * 2
    assert all(store.Entry(source(f"return {n}")).read() for n in range(20))
    assert not list(directory.glob("*.part"))


def test_a_kill_in_mid_write_leaves_no_entry(directory):
    script = """
rename = Path.replace
Path.replace = lambda old, new: os.kill(os.getpid(), signal.SIGKILL) if new.suffix == ".bin" else rename(old, new)
answer(9)
"""
    with in_a_process(script) as process:
        assert process.wait(120) == -signal.SIGKILL
    assert list(directory.glob("*.part")) and not list(directory.glob("*.bin"))
    assert answer(9) == 9


def test_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "home").write_text("not even root can make a directory in a file")
    environment = {key: value for key, value in os.environ.items() if key not in ("IRNB_CACHE_DIR", "XDG_CACHE_HOME")}
    process = in_a_process("print(answer(10), store.directory(None))", env=environment | {"HOME": f"{tmp_path}/home"})
    number, used = output_of(process)
    assert number == "10" and not Path(used).exists()


def test_an_interrupt_does_not_wait_for_llvm_and_the_next_compilation_works(directory, monkeypatch):
    assemble, released, finished = machine.assemble, threading.Event(), threading.Event()

    def held_up(listing):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(60)
        finished.set()
        return assemble(listing)

    settings = sys.getswitchinterval(), gc.isenabled()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(machine, "assemble", held_up)
        cache.load_all([source(f"return {n}") for n in range(11, 14)])
    assert not finished.is_set()
    released.set()
    assert (sys.getswitchinterval(), gc.isenabled()) == settings
    assert list(map(answer, range(11, 14))) == [11, 12, 13]


def test_a_fork_during_another_threads_compilation(directory):
    script = """
cache.warm_up()
thread = threading.Thread(target=cache.load_all, args=([source(f"return {n}") for n in range(30)],))
thread.start()
threading.Event().wait(0.02)
if (child := os.fork()) == 0:
    os._exit(answer(31))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), answer(32))
"""
    assert output_of(in_a_process(script)) == ["31", "32"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_compiling_again_and_again_keeps_no_memory(directory):
    script = """
cache.REMEMBERED = 4
for start in (0, 50):
    assert all(answer(n) == n for n in range(start, start + 50))
    gc.collect()
    print(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
"""
    before, after = map(int, output_of(in_a_process(script)))
    assert after - before < 50 * 30_000
