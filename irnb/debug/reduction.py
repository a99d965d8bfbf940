"""Shrinks a program while a predicate holds for it. `shrinking` has the edits, and this chooses which to try."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from irnb.debug import shrinking
from irnb.debug.resizing import is_consistent, resize, static_sizes
from irnb.debug.shrinking import Edit
from irnb.ir import Error, Module, verify
from irnb.ir.progress import Progress, report
from irnb.syntax import print_module


def reduce(module: Module, predicate: Callable[[Module], Any]) -> Module:
    """A smaller module for which the predicate still holds. It must hold for the one given, which is left as it is.

    The predicate gets a valid module of its own, and an `irnb.Error` from it counts as False. On an interrupt, or any
    other exception, there is a warning, and the result is the smallest so far.
    """
    if not isinstance(module, Module):
        raise Error(f"irnb.reduce takes a Module, not a value of type {type(module).__name__}")
    if not callable(predicate):
        raise Error("irnb.reduce takes a predicate: a function of a module that tells whether it still has the fault")
    verify(module.op)
    if not predicate(module.clone()):
        raise Error("the predicate does not hold for the module as given, so there is nothing to keep")
    reducer = _Reducer(module.clone(), predicate)
    try:
        reducer.run()
    except (KeyboardInterrupt, _PredicateFailed) as stop:
        cause = "was interrupted" if isinstance(stop, KeyboardInterrupt) else f"stopped at {stop.__cause__!r}"
        warnings.warn(f"irnb.reduce {cause}; the result is the smallest module so far", stacklevel=2)
    finally:
        report(None)
    return reducer.best


class _PredicateFailed(Exception):
    pass


class _Reducer:
    def __init__(self, module: Module, predicate: Callable[[Module], Any]) -> None:
        self.best, self._predicate = module, predicate
        self._constants: dict[str, Any] = {}
        self._seen = {self._key(module)}
        self._calls, self._start = 0, len(module.walk())
        self._sweeps = True

    def run(self) -> None:
        # If the fault needs code that nothing uses, such code is dropped only as the predicate allows.
        self._sweeps = not shrinking.sweep(self.best.clone()) or self._attempt(lambda module: None)
        previous = None
        while self.best is not previous:
            previous = self.best
            self._in_chunks(shrinking.FUNCTIONS)
            self._in_chunks(shrinking.RESULTS)
            self._cut_tails()
            for edit in shrinking.EDITS:
                self._in_chunks(edit)
            self._shrink_sizes()

    def _key(self, module: Module) -> bytes:
        return hashlib.sha256(print_module(module, constants=self._constants).encode(errors="surrogatepass")).digest()

    def _attempt(self, change: Callable[[Module], Any], is_valid: Callable[[Module], bool] | None = None) -> bool:
        """Keeps a changed copy if it is new, valid and still has the fault."""
        module = self.best.clone()
        try:
            change(module)
            if self._sweeps:
                shrinking.sweep(module)
            verify(module.op)
        except Error:
            return False
        if (key := self._key(module)) in self._seen:
            return False
        self._seen.add(key)
        if is_valid and not is_valid(module):
            return False
        self._calls += 1
        report(Progress(f"Reducing: {len(self.best.walk()):,} ops left of {self._start:,}, in call {self._calls}"))
        try:
            holds = bool(self._predicate(module.clone()))
        except Error:
            return False
        except Exception as error:
            raise _PredicateFailed from error
        self.best = module if holds else self.best
        return holds

    def _in_chunks(self, edit: Edit) -> None:
        """Tries all of an edit's places at once, then halves, and so on, as delta debugging does."""

        def change(start: int, size: int, module: Module) -> None:
            edit.apply(edit.places(module)[start : start + size])

        size = count = len(edit.places(self.best))
        while size:
            start = 0
            while start < count:
                if self._attempt(partial(change, start, size)) and (left := len(edit.places(self.best))) < count:
                    count = left
                else:
                    start += size
            size = 0 if size == 1 else (min(size, count) + 1) // 2

    def _cut_tails(self) -> None:
        """Looks by bisection for the earliest value that a function can return in place of its results."""
        for number in range(len(shrinking.open_functions(self.best))):

            def cuts(module: Module, number: int = number) -> Sequence[Any]:
                return shrinking.cut_points(shrinking.open_functions(module)[number])

            def change(place: int, module: Module) -> None:
                shrinking.return_early(cuts(module)[place])

            low, high = 0, len(cuts(self.best)) - 1
            while low < high:
                middle = (low + high) // 2
                if self._attempt(partial(change, middle)):
                    low, high = 0, len(cuts(self.best)) - 1
                else:
                    low = middle + 1

    def _shrink_sizes(self) -> None:
        """Each size becomes the least that will do, wherever it stands."""
        sizes = static_sizes(self.best)
        is_valid = is_consistent if sizes and is_consistent(self.best) else None
        for size in sizes:
            for smaller in sorted({1, 2, 3, size // 8, size // 2}.intersection(range(1, size))):
                if self._attempt(partial(resize, old=size, new=smaller), is_valid):
                    break
