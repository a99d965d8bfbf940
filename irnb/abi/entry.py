"""Which function of a module is run."""

from __future__ import annotations

from irnb.dialects.func import functions
from irnb.ir import Error, Module, Op, is_public


def _public(module: Module) -> dict[str, Op]:
    return {function.sym_name: function for function in functions(module) if is_public(function)}


def entry_points(module: Module) -> dict[str, Op]:
    """The public functions by name, without the `$async` twins that IREE gives them."""
    public = _public(module)
    twins = {f"{name}$async" for name in public}
    return {name: function for name, function in public.items() if name not in twins}


def entry_point(module: Module, name: str | None = None) -> Op:
    """The public function of that name. With no name: the only one, else `main` or `forward`."""
    if not isinstance(name, str | None):
        raise Error(f"entry must be a function's name, not a value of type {type(name).__name__}")
    entries = entry_points(module)
    if not entries:
        raise Error("there is nothing to run: the module has no public function with a body", module.op.location)
    listed = ", ".join(f"@{entry}" for entry in entries)
    if name is not None:
        if function := _public(module).get(name.removeprefix("@")):
            return function
        raise Error(f"there is no public function @{name.removeprefix('@')}; choose from {listed}", module.op.location)
    first, *others = entries.values()
    if function := (entries.get("main") or entries.get("forward") if others else first):
        return function
    raise Error(f"there are several public functions; name the one to run: {listed}", first.location)
