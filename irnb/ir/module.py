"""The module that users hold, and symbol lookup."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from irnb.ir.attributes import SymbolRef
from irnb.ir.definitions import is_display_only
from irnb.ir.ops import Op


class Module:
    """A parsed or lowered program. `op` is its `builtin.module`; `metadata` is its `{-# ... #-}` section."""

    # Set by the layers that own printing and display, which this one may not import.
    print: ClassVar[Callable[[Module], str]]
    _repr_mimebundle_: ClassVar[Callable[..., Any]]

    def __init__(self, op: Op, metadata: dict[str, Any] | None = None) -> None:
        self.op = op
        self.metadata = metadata or {}

    def walk(self) -> list[Op]:
        """Every op, in the order of the text."""
        return self.op.walk()

    @property
    def opaque_ops(self) -> list[Op]:
        """The ops that irnb keeps without knowing what they are."""
        return [op for op in self.walk() if op.is_opaque]

    @property
    def unrunnable_ops(self) -> list[Op]:
        """The ops that irnb can show but not run: the opaque ones, and those that it only displays."""
        return [op for op in self.walk() if op.is_opaque or is_display_only(op)]

    def clone(self) -> Module:
        return Module(self.op.clone(), dict(self.metadata))

    def __str__(self) -> str:
        return Module.print(self)

    def __repr__(self) -> str:
        opaque = len(self.opaque_ops)
        return f"<irnb.Module of {len(self.walk())} ops{f', {opaque} of them opaque' if opaque else ''}>"


def symbols(table: Op) -> dict[str, Op]:
    """The symbols defined directly in `table`."""
    ops = (op for region in table.regions for block in region.blocks for op in block.ops)
    found: dict[str, Op] = {}
    for op in ops:
        # An opaque op that seems to define a symbol may only be naming it.
        if isinstance(name := op.attributes.get("sym_name"), str) and not (op.is_opaque and name in found):
            found[name] = op
    return found


class SymbolTable:
    """Resolves references in a module that no longer gains or loses symbols."""

    def __init__(self) -> None:
        self._tables: dict[Op, dict[str, Op]] = {}

    def _symbols(self, table: Op) -> dict[str, Op]:
        if table not in self._tables:
            self._tables[table] = symbols(table)
        return self._tables[table]

    def resolve(self, reference: SymbolRef, user: Op) -> Op:
        """Looks in the nearest module, or in a nearer op that has the symbol, such as a `gpu.module`."""
        first = reference.path[0]
        target = next(
            op
            for op in user.ancestors()
            if op.name == "builtin.module" or (op.is_opaque and first in self._symbols(op))
        )
        for name in reference.path:
            if name not in self._symbols(target):
                raise user.error(f"@{name} is not defined")
            target = self._tables[target][name]
        return target


def is_public(symbol: Op) -> bool:
    return symbol.attributes.get("sym_visibility", "public") == "public"
