"""The module that users hold, and symbol lookup."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from irnb.ir.attributes import SymbolRef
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

    def clone(self) -> Module:
        return Module(self.op.clone(), dict(self.metadata))

    def __str__(self) -> str:
        return Module.print(self)

    def __repr__(self) -> str:
        return f"<irnb.Module of {len(self.walk())} ops>"


def symbols(table: Op) -> dict[str, Op]:
    """The symbols defined directly in `table`."""
    ops = (op for region in table.regions for block in region.blocks for op in block.ops)
    return {op.sym_name: op for op in ops if "sym_name" in op.attributes}


class SymbolTable:
    """Resolves references in a module that no longer gains or loses symbols."""

    def __init__(self) -> None:
        self._tables: dict[Op, dict[str, Op]] = {}

    def resolve(self, reference: SymbolRef, user: Op) -> Op:
        target = next(op for op in user.ancestors() if op.name == "builtin.module")
        for name in reference.path:
            if target not in self._tables:
                self._tables[target] = symbols(target)
            if name not in self._tables[target]:
                raise user.error(f"@{name} is not defined")
            target = self._tables[target][name]
        return target


def is_public(symbol: Op) -> bool:
    return symbol.attributes.get("sym_visibility", "public") == "public"
