"""Passes and rules that are written in a notebook's cell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from types import FunctionType
from typing import Any, TypeVar

from irnb.ir import Error, Op
from irnb.rewrite import PASSES, PIPELINES, Patterns, register_pass

F = TypeVar("F", bound=Callable[..., Any])

OWN_PASSES: set[str] = set()


def rewrite_pass(function: F) -> F:
    """Makes `function(root)`, which changes the op in place, a pass. `my_pass` is `my-pass` in a pipeline.

    Keyword-only parameters with defaults are its options. It may return counts of what it did, by name.
    """
    if not isinstance(function, FunctionType):
        raise Error("write @irnb.rewrite_pass, without parentheses, above a function that takes the root op")

    @wraps(function)
    def run(root: Op, **options: Any) -> Counter[str] | None:
        counts = function(root, **options)
        return Counter(counts) if isinstance(counts, Mapping) else None

    run.__kwdefaults__ = function.__kwdefaults__  # type: ignore[attr-defined]
    _register(run)
    return function


def rewrite_rule(*ops: str) -> Callable[[F], F]:
    """Makes `function(op, build)` a pass that applies it to the named ops until it no longer fits.

    It returns the op's replacement, or True if it changed the op in place, or None.
    """
    if not ops or not all(isinstance(name, str) for name in ops):
        raise Error('name the ops that the rule starts from, as in @irnb.rewrite_rule("arith.addi")')

    def decorate(function: F) -> F:
        patterns = Patterns()
        patterns.on(*ops)(function)
        _register(wraps(function)(lambda root: patterns.apply(root, tidy=False)))
        return function

    return decorate


def pass_name(function: Callable[..., Any]) -> str:
    return function.__name__.strip("_").replace("_", "-")


def _register(function: Callable[..., Any]) -> None:
    import_module("irnb.passes")
    name = pass_name(function)
    if (name in PASSES or name in PIPELINES) and name not in OWN_PASSES:
        raise Error(f"irnb has a pass '{name}' of its own, which compiling relies on; give yours another name")
    OWN_PASSES.add(name)
    register_pass(name)(function)
