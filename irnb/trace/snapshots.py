"""The state of a program at one step, kept small and unpacked on request."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping

from irnb.ir import Attribute, Module, Source
from irnb.syntax import parse_module, print_module


class Snapshot(ABC):
    """One state of a program. Each way of storing one is a subclass, and steps and views see only this."""

    language = "mlir"

    @property
    @abstractmethod
    def listing(self) -> str:
        """The text that is shown and compared. It may name large constants without spelling them."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The complete text."""

    @property
    @abstractmethod
    def module(self) -> Module:
        """A new module, which the caller may change."""


class ModuleSnapshot(Snapshot):
    """A module as compressed text. Its large constants lie in a table that it shares with its successors."""

    def __init__(self, module: Module, listing: str, constants: dict[str, Attribute]) -> None:
        self._compressed = zlib.compress(listing.encode(errors="surrogatepass"), 1)
        self._constants = constants
        self._metadata = dict(module.metadata)
        self._locations = [op.location for op in module.walk()]

    @classmethod
    def of(cls, module: Module) -> ModuleSnapshot:
        constants: dict[str, Attribute] = {}
        return cls(module, print_module(module, constants=constants), constants)

    def successor(self, module: Module) -> ModuleSnapshot:
        """The snapshot of what a pass left: this one again, if the pass changed nothing."""
        listing = print_module(module, constants=self._constants)
        return self if listing == self.listing else ModuleSnapshot(module, listing, self._constants)

    @property
    def listing(self) -> str:
        return zlib.decompress(self._compressed).decode(errors="surrogatepass")

    @property
    def text(self) -> str:
        return str(self.module) if self._constants or self._metadata else self.listing

    @property
    def module(self) -> Module:
        module = Module(parse_module(Source("step", self.listing), self._constants).op, dict(self._metadata))
        for op, location in zip(module.walk(), self._locations, strict=True):
            op.location = location
        return module


class KernelSnapshot(Snapshot):
    """The numba source of each dispatch, with the loop-stage module that it was generated from."""

    language = "python"

    def __init__(self, sources: Mapping[str, str], loops: Snapshot) -> None:
        self._sources = sources
        self._loops = loops

    @property
    def listing(self) -> str:
        texts = [source.strip("\n") for source in self._sources.values()]
        return "\n\n\n".join(texts or ["# This program needs no kernels."]) + "\n"

    @property
    def text(self) -> str:
        return self.listing

    @property
    def module(self) -> Module:
        return self._loops.module
