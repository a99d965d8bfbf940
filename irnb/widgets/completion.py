"""Completes the options of `%%mlir` and `%mlir`, and their values, with Tab."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion

_LINE = re.compile(r"\s*+%%?mlir\s")
_VALUE = re.compile(r"\s(--[\w-]++)[\s=]++(?:\S*[,(]\s*+|['\"])?([\w-]*+)$")
_OPTION = re.compile(r"(?<=\s)-[\w-]*+$")
_TOOLS = ("iree-compile", "iree-opt", "mlir-opt", "torch-mlir-opt")


class OptionMatcher:
    """What it does not know, such as paths and variables, is left to IPython."""

    matcher_api_version = 2
    matcher_priority = 100
    matcher_identifier = "irnb.options"

    def __init__(self, options: Collection[str]) -> None:
        self._options, self.__qualname__ = options, self.matcher_identifier  # IPython takes it for a function

    def __call__(self, context: CompletionContext) -> dict[str, Any]:
        line = context.text_until_cursor
        start, choices = "", list[str]()
        if _LINE.match(line) and (option := _OPTION.search(line)):
            start, choices = option[0], list(self._options)
        elif _LINE.match(line) and (value := _VALUE.search(line)):
            start, choices = value[2], _values(value[1])
        found = [SimpleCompletion(choice, type="param") for choice in choices if choice.startswith(start)]
        return (
            {"completions": found, "matched_fragment": start, "suppress": bool(found)} if found else {"completions": []}
        )


def _values(option: str) -> list[str]:
    if option in ("--to", "--pipeline"):
        from irnb.passes.phases import PHASES
        from irnb.rewrite import PASSES, PIPELINES

        return list(PHASES) if option == "--to" else sorted([*PASSES, *PIPELINES])
    return list(_TOOLS) if option in ("--tool", "--read-with") else []
