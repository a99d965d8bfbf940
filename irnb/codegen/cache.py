"""Compiles kernel source once: keeps the object code on disk, named by everything that it depends on.

An entry is `<key>.py`, the source, and `<key>.bin`: a checksum, a line of symbols and the object code. Loading one
needs LLVM's linker but not numba. The directory can be deleted at any time.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from irnb.ir import target

if TYPE_CHECKING:
    from irnb.codegen.library.functions import Function
    from irnb.codegen.library.machine import Code, ObjectCode

REMEMBERED = 2048
"""How many sources stay loaded after their last user has gone."""

_lock = threading.RLock()
# A fork waits for any compilation, or the child would inherit locks that no thread of its own can release.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Kernel:
    """A compiled function. Its address is valid for as long as this object lives."""

    name: str
    address: int
    code: Code = field(repr=False)


def load_kernel(source: str) -> Kernel:
    """The one `@kernel` function of the module `source`."""
    kernels = load_functions(source)
    if len(kernels) != 1:
        raise ValueError(f"expected one @kernel function, found {len(kernels)}")
    return next(iter(kernels.values()))


def load_functions(source: str) -> dict[str, Kernel]:
    """Every compiled function of the module `source`, by name. They may call each other."""
    with _lock:
        return _load(source)


def warm_up() -> None:
    """Pays for importing and first using numba and LLVM. Meant for a background thread."""
    importlib.import_module("irnb.codegen.library.compiler")  # outside the lock, so that cached kernels need not wait
    with _lock:
        _fingerprint()
        link(_compile(_SAMPLE, "<warm-up>"))


def link(code: ObjectCode) -> Code:
    """Loads object code, after the block routines that it calls."""
    from irnb.codegen.library.machine import Code

    with _lock:
        for symbol in code.needs:
            _block_routine(symbol)
        return Code(code)


_SAMPLE = """
from irnb.codegen.library import buffer, f32, first_lanes, kernel, load, store

@kernel
def sample(args, first, last, scratch, fault):
    x = buffer(args, 0, f32)
    for i in range(first, last, 4):
        store(x, i, load(x, i, 4) * f32(2.0), first_lanes(last - i, 4))
    return 0
"""


@lru_cache(REMEMBERED)
def _load(source: str) -> dict[str, Kernel]:
    def build(entry: Path) -> ObjectCode:
        path = entry.with_suffix(".py")  # for tracebacks, and for people
        _write(path, source.encode())
        return _compile(source, str(path))

    code = link(_cached(source, build))
    return {name: Kernel(name, code.address(name), code) for name in code.names}


@cache
def _block_routine(symbol: str) -> Code:
    from irnb.codegen.library import blocks, machine

    code = link(_cached(symbol, lambda _: machine.assemble(blocks.build(symbol))))
    code.publish()
    return code


def assembly(source: str) -> str:
    """What the source compiles to, as text."""
    from irnb.codegen.library import compiler, machine

    with _lock:
        return machine.assembly(compiler.lower(_functions(source, "<kernel>")))


def _compile(source: str, filename: str) -> ObjectCode:
    from irnb.codegen.library.functions import compile_functions

    return compile_functions(_functions(source, filename))


def _functions(source: str, filename: str) -> list[Function]:
    from irnb.codegen.library.functions import Function

    namespace: dict[str, object] = {}
    exec(compile(source, filename, "exec"), namespace)
    return [each for each in namespace.values() if isinstance(each, Function)]


def _cached(text: str, build: Callable[[Path], ObjectCode]) -> ObjectCode:
    from irnb.codegen.library.machine import ObjectCode

    key = hashlib.sha256(_fingerprint() + text.encode()).hexdigest()[:32]
    entry = _directory(os.environ.get("IRNB_CACHE_DIR")) / f"{key}.bin"
    with contextlib.suppress(OSError):
        checksum, _, payload = entry.read_bytes().partition(b"\n")
        if checksum == _checksum(key, payload):
            symbols, _, content = payload.partition(b"\n")
            defines, needs = json.loads(symbols)
            return ObjectCode(defines, needs, content)
    code = build(entry)
    payload = json.dumps([code.defines, code.needs]).encode() + b"\n" + code.content
    _write(entry, _checksum(key, payload) + b"\n" + payload)
    return code


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).hexdigest().encode()


def _write(path: Path, content: bytes) -> None:
    """Readers see all of the file or none of it. A full disk costs only the next process's time."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".part")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
            Path(temporary).replace(path)
        finally:
            Path(temporary).unlink(missing_ok=True)


@cache
def _fingerprint() -> bytes:
    """All that decides a source's object code, besides the source."""
    from importlib.metadata import version

    host = target.host()
    digest = hashlib.sha256(
        repr((sys.version, version("numba"), version("llvmlite"), host.triple, host.cpu, host.features)).encode()
    )
    for path in [Path(__file__), Path(target.__file__), *sorted(Path(__file__).with_name("library").glob("*.py"))]:
        digest.update(path.read_bytes())
    return digest.digest()


@cache
def _directory(requested: str | None) -> Path:
    import platformdirs

    path = Path(requested).expanduser().absolute() if requested else platformdirs.user_cache_path("irnb") / "kernels"
    with contextlib.suppress(OSError):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(path, os.W_OK | os.X_OK):
            return path
    return Path(_temporary_directory().name)


@cache
def _temporary_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="irnb-", ignore_cleanup_errors=True)
