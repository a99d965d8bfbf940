"""What the drawer under the stepper's diff shows. A button in it leads to a step, or to a line of the one on show."""

from __future__ import annotations

import json
from collections import Counter
from html import escape
from typing import Any

from irnb import api
from irnb.ir import Dense, Error, Resource, plural
from irnb.trace import ModuleSnapshot, Snapshot, Step, Trace
from irnb.trace.lines import def_use, without_constants, without_locations
from irnb.trace.search import Matches
from irnb.widgets import static
from irnb.widgets.arrays import summarize
from irnb.widgets.highlight import clip, highlight, source_line
from irnb.widgets.running import timed_run
from irnb.widgets.step_text import label

_MOST_LISTED = 200
_MOST_NAMED = 8


def _item(left: str, right: str, **target: Any) -> str:
    tag = f'button data-target="{escape(json.dumps(target))}"' if target else "div"
    return f'<{tag} class="ir-item"><span>{left}</span><span>{right}</span></{tag.split()[0]}>'


def _code(line: str) -> str:
    return f'<span class="ir-mono">{highlight(clip(without_constants(without_locations(line.strip()))), "mlir")}</span>'


def _step_name(trace: Trace, index: int) -> str:
    return f'{escape(label(trace[index]))} <span class="ir-faint ir-whole">step {index}</span>'


def hits(matches: Matches) -> list[int]:
    """The steps that change how often it occurs."""
    return [n for n, (old, new) in enumerate(zip([0, *matches.counts], matches.counts, strict=False)) if old != new]


def search_html(trace: Trace, matches: Matches) -> str:
    title = f'<b class="ir-mono">{escape(clip(matches.text))}</b>'
    if not matches:
        return f"<div>{title} is in no step.</div>"
    items = [f'<div>{title} <span class="ir-faint">A dot marks each step that changes its count.</span></div>']
    for name, index in (("first in", matches.first), ("last in", matches.last), ("removed by", matches.removed_by)):
        if index is not None:
            count = f", {plural(matches.counts[index], 'time')}" * bool(matches.counts[index])
            items.append(_item(name, _step_name(trace, index) + count, index=index))
    return "".join(items)


def provenance_html(trace: Trace, index: int, line: int) -> str:
    found = trace.provenance(index, line)
    items = [f'<div><b class="ir-op ir-mono">{escape(found.op)}</b></div>']
    if source := found.source:
        place = f"{source.source.name.rpartition('/')[2]}:{source.line}"
        items.append(_item(f"from {escape(place)}", _code(source_line(source))))
    if found.location:
        items.append(_item("location", f'<span class="ir-mono">{escape(clip(found.location))}</span>'))
    for stage in found.stages:
        focus = {"origin": [index, line]} if source else {"line": stage.line or 0, "whole": True}
        items.append(_item(_step_name(trace, stage.step), _ops(stage.ops), index=stage.step, focus=focus))
    if not found.stages:
        items.append('<div class="ir-faint">A pass made this op, and gave it no source line.</div>')
    return "".join(items)


def _ops(ops: Counter[str]) -> str:
    names = [
        f'<span class="ir-op ir-mono">{escape(name)}</span>' + f" &times;{count}" * (count > 1)
        for name, count in ops.most_common(_MOST_NAMED)
    ]
    return (
        ", ".join(names) + ", …" * (len(ops) > _MOST_NAMED) if ops else '<i class="ir-faint">nothing is left of it</i>'
    )


def lines_from(trace: Trace, origin: list[int], state: Snapshot, lines: list[str]) -> list[int]:
    """The indices of those `lines` of a state whose ops share their source line with the op at a step and line."""
    whole, numbers = state.in_whole(lines) if lines else (state, ())
    start = trace[origin[0]].after
    if not (isinstance(whole, ModuleSnapshot) and isinstance(start, ModuleSnapshot)):
        return []
    wanted = start.sources[origin[1]].line
    sources = enumerate(map(whole.sources.get, numbers))
    return [index for index, source in sources if source and source.line == wanted]


def def_use_html(lines: list[str], line: int, name: str, is_new: bool) -> tuple[str, list[int]]:
    """With the numbers of the lines."""
    definition, uses = def_use(lines, line - 1, name)
    listed = [("defined", definition)] if definition is not None else []
    listed += [("used", use) for use in uses]
    facts = f"used on {plural(len(uses), 'line')}" + ", before this pass" * (not is_new)
    items = [f'<div><b class="ir-value ir-mono">{escape(name)}</b> <span class="ir-faint">{facts}</span></div>']
    items += [
        _item(f"{how} on line {at + 1}", _code(lines[at]), focus={"line": at + 1, "is_new": is_new})
        for how, at in listed[:_MOST_LISTED]
    ]
    return "".join(items), [at + 1 for _, at in listed]


def constant_html(step: Step, name: str) -> str:
    constant = step.after.constant(name) if isinstance(step.after, ModuleSnapshot) else None
    if not isinstance(constant, Dense):
        values = (value for op in step.module.walk() for value in op.attributes.values())
        constant = next((one for one in values if isinstance(one, Resource) and one.blob.name == name), None)
    if constant is None:
        raise Error(f"this step does not have the values of {name}")
    return summarize(**{name: constant.array}).body()


def graph_html(step: Step) -> str:
    graph = api.graph(step.module)
    return f'<div>{escape(graph.summary())}</div><div class="ir-drawing">{static.opening_svg(graph)}</div>'


def run_html(step: Step) -> str:
    _, summary = timed_run(step.module)
    return f"<div>{escape(summary.note)}</div>{summary.body()}"
