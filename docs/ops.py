"""Writes ops.md from irnb's registries."""

import re
import textwrap
from collections import defaultdict
from pathlib import Path

from irnb import aten, interp  # noqa: F401  (importing the interpreter registers its rules)
from irnb.dialects import elementwise, torch
from irnb.interp.rules import RULES
from irnb.ir import Op
from irnb.ir.definitions import DEFINITIONS

HEAD = """# Supported ops

These ops run. `make ops` writes this page from the registries. [dialects.md](dialects.md) covers those that are only
shown, and [pytorch.md](pytorch.md) the limits of torch programs.

## The torch dialect

There are {count} ops, listed without `torch.aten.`, or without `torch.` if they are not ATen's. Each also runs when it
is spelled `torch.operator "torch.aten…"`, and in its in-place (`add_`) and copying (`view_copy`) forms.
"""


def paragraph(names):
    return textwrap.fill(" ".join(f"`{name}`" for name in sorted(names)), 120, break_on_hyphens=False)


def runnable_by_dialect():
    dialects = defaultdict(set)
    for definition in list(DEFINITIONS.values()):
        dialect, _, short = definition.name.partition(".")
        has_rule = definition.name in RULES or elementwise.is_elementwise(Op(definition.name))
        if has_rule and definition.display_only is not True and not dialect.startswith("torch"):
            dialects[dialect].add(short)
    dialects["cf"] |= {name.removeprefix("cf.") for name in DEFINITIONS if is_branch(name)}
    return dict(sorted(dialects.items()))


def is_branch(name):
    return name.startswith("cf.") and DEFINITIONS[name].terminator and DEFINITIONS[name].display_only is not True


def page():
    families = aten.families() | {"control flow and state": torch.STATEMENTS}
    parts = [HEAD.format(count=sum(map(len, families.values()))).rstrip()]
    for family, names in sorted(families.items()):
        parts += [f"### {family.capitalize()}", paragraph(re.sub(r"^torch\.(aten\.)?", "", name) for name in names)]
    parts += ["## Other dialects", "Functions, globals and the terminators of these ops' regions are not listed."]
    for dialect, names in runnable_by_dialect().items():
        parts += [f"### {dialect}", paragraph(names)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
