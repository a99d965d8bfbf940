"""Compiles each kernel's source once, and loads it. What is on disk (see `store`) needs LLVM's linker but not numba."""

from __future__ import annotations

import gc
import importlib
import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from irnb.codegen import store
from irnb.codegen.store import Entry, ObjectCode
from irnb.ir.collector import collector_paused
from irnb.ir.progress import track

if TYPE_CHECKING:
    from irnb.codegen.library.functions import Function
    from irnb.codegen.library.machine import Code, Listing

REMEMBERED = 256
"""How many sources stay loaded after their last user has gone."""
_COMMON_ROUTINES = ("irnb.block.matmul.f32", "irnb.block.transpose.i32")

_loaded: OrderedDict[str, dict[str, Kernel]] = OrderedDict()  # by source, the least recently used first
_block_routines: dict[str, Code] = {}

_lock = threading.RLock()
_back_end_lock = threading.RLock()  # after an interrupt, the back end may still be at its last module
# A fork waits for any compilation, or the child would inherit locks that no thread of its own can release.
for _each in (_back_end_lock, _lock):
    os.register_at_fork(before=_each.acquire, after_in_parent=_each.release, after_in_child=_each._at_fork_reinit)  # type: ignore[attr-defined]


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
    return load_all([source])[0]


def load_all(sources: Sequence[str]) -> list[dict[str, Kernel]]:
    """The functions of each source. LLVM works on one while numba reads the next."""
    with _lock:
        found = {source: _loaded[source] for source in sources if source in _loaded}
        if missing := [source for source in dict.fromkeys(sources) if source not in found]:
            with _batch() as batch:
                for source in track(missing, "Compiling kernels"):
                    batch.add_source(source)
                batch.wait()
                for source in missing:
                    code = batch.link(batch.object_code(source))
                    found[source] = {name: Kernel(name, code.address(name), code) for name in code.names}
        for source, kernels in found.items():
            _loaded[source] = kernels
            _loaded.move_to_end(source)
        while len(_loaded) > REMEMBERED:
            _loaded.popitem(last=False)
        return [found[source] for source in sources]


def warm_up() -> None:
    """Pays for starting numba and LLVM, and for the routines that most models call. Meant for a background thread."""
    importlib.import_module("irnb.codegen.library.compiler")  # outside the lock, so that cached kernels need not wait
    from irnb.codegen.library.functions import compile_functions

    with _lock:
        store.fingerprint()
        link(compile_functions(_functions(_SAMPLE, "<warm-up>")))
    with _lock, _batch() as batch:
        batch.add_routines(_COMMON_ROUTINES)
        batch.wait()
        batch.link_routines(_COMMON_ROUTINES)


def link(code: ObjectCode) -> Code:
    """Loads object code, after the block routines that it calls."""
    with _lock, _batch() as batch:
        batch.add_routines(code.needs)
        return batch.link(code)


def assembly(source: str) -> str:
    """What the source compiles to, as text."""
    from irnb.codegen.library import compiler, machine

    with _lock:
        return machine.assembly(machine.listing(compiler.lower(_functions(source, "<kernel>"))))


class _Batch:
    """Gets object code for sources and block routines: from the disk, or else from LLVM on another thread."""

    def __init__(self, back_end: ThreadPoolExecutor) -> None:
        self._back_end = back_end
        self._codes: dict[str, ObjectCode | Future[ObjectCode]] = {}  # by source, or by a routine's symbol
        self._compiled = 0

    def add_source(self, source: str) -> None:
        if not self._find(source, entry := Entry(source)):
            from irnb.codegen.library import compiler, machine

            if self._compiled:
                gc.collect(0)  # the front end's garbage is all young, so this need not walk the program again
            self._compiled += 1
            functions = _functions(source, str(entry.write_source(source)))
            self._assemble(source, entry, machine.listing(compiler.lower(functions)))

    def add_routines(self, symbols: Sequence[str]) -> None:
        for symbol in symbols:
            is_new = symbol not in _block_routines and symbol not in self._codes
            if is_new and not self._find(symbol, entry := Entry(symbol)):
                from irnb.codegen.library import blocks, machine

                self._assemble(symbol, entry, machine.listing(blocks.build(symbol)))

    def _find(self, text: str, entry: Entry) -> bool:
        if code := entry.read():
            self._codes[text] = code
            self.add_routines(code.needs)
        return code is not None

    def _assemble(self, text: str, entry: Entry, listing: Listing) -> None:
        self._codes[text] = self._back_end.submit(_assemble, listing, entry)
        self.add_routines(listing.needs)

    def wait(self) -> None:
        """Linking would wait for LLVM too, but deaf to interrupts."""
        if self._compiled:
            # Once LLVM has started, it does without the GIL, and the collection that is due by now costs no wait.
            wait([code for code in self._codes.values() if isinstance(code, Future)], 1e-3)
            gc.collect(0 if self._compiled == 1 else 1)
        for text in self._codes:
            self.object_code(text)

    def object_code(self, text: str) -> ObjectCode:
        code = self._codes[text]
        return code.result() if isinstance(code, Future) else code

    def link(self, code: ObjectCode) -> Code:
        from irnb.codegen.library.machine import Code

        self.link_routines(code.needs)
        return Code(code)

    def link_routines(self, symbols: Sequence[str]) -> None:
        for symbol in symbols:
            if symbol not in _block_routines:
                routine = self.link(self.object_code(symbol))
                routine.publish()
                _block_routines[symbol] = routine


@contextmanager
def _batch() -> Iterator[_Batch]:
    back_end, interval = ThreadPoolExecutor(1, "irnb-llvm"), sys.getswitchinterval()
    # The back end needs the GIL between its calls to LLVM, dozens of times a kernel, and would wait 5 ms for each.
    sys.setswitchinterval(1e-4)
    try:
        with collector_paused():
            yield _Batch(back_end)
        back_end.shutdown()
    finally:
        sys.setswitchinterval(interval)
        back_end.shutdown(wait=False, cancel_futures=True)


def _assemble(listing: Listing, entry: Entry) -> ObjectCode:
    from irnb.codegen.library import machine

    with _back_end_lock:
        code = machine.assemble(listing)
        entry.write(code)
    return code


_SAMPLE = """
from irnb.codegen.library import buffer, f32, first_lanes, kernel, load, store

@kernel
def sample(args, first, last, scratch, fault):
    x = buffer(args, 0, f32)
    for i in range(first, last, 4):
        store(x, i, load(x, i, 4) * f32(2.0), first_lanes(last - i, 4))
    return 0
"""


def _functions(source: str, filename: str) -> list[Function]:
    from irnb.codegen.library.functions import Function

    namespace: dict[str, object] = {}
    exec(compile(source, filename, "exec"), namespace)
    return [each for each in namespace.values() if isinstance(each, Function)]
