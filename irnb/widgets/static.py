"""The views that need no kernel: HTML for a saved notebook or nbconvert, each within a budget."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from itertools import groupby

from irnb.dataflow import Graph, Node
from irnb.trace import Step, Trace
from irnb.trace.lines import without_constants, without_locations
from irnb.widgets.base import assets
from irnb.widgets.highlight import clip, code_html
from irnb.widgets.module_view import Listing
from irnb.widgets.step_text import about_html, counts, counts_html, label, opening_steps, stands_out, trace_summary

BUDGET = 70_000  # characters of content in one view
_MOST_STEPS = 120
_LARGEST_DRAWING = 400_000  # characters


def fit(pieces: Iterable[str], budget: int) -> list[str]:
    """As many of the first pieces as the budget holds."""
    kept = []
    for piece in pieces:
        if (budget := budget - len(piece)) < 0:
            break
        kept.append(piece)
    return kept


def module_rows(listing: Listing) -> list[str]:
    codes = enumerate((code_html(clip(line), "mlir") for line in listing.lines), 1)
    return fit(
        (f'<div class="ir-row"><span class="ir-line">{number} </span>{code}</div>' for number, code in codes), BUDGET
    )


def module_html(listing: Listing, name: str = "") -> str:
    rows = module_rows(listing)
    body = f'<div class="ir-rows ir-scroll">{"".join(rows)}{_left_out(len(listing.lines) - len(rows))}</div>'
    return frame(name, "Module", listing.summary, body)


def trace_html(trace: Trace, name: str = "") -> str:
    known = opening_steps(trace)
    changed = [step for step in known if stands_out(step)]
    if len(changed) > _MOST_STEPS:
        known, changed = known[: known.index(changed[_MOST_STEPS])], changed[:_MOST_STEPS]
    share = (BUDGET - 300 * len(changed)) // max(1, sum(step.changed for step in changed))
    pieces = []
    for phase, steps in groupby(changed, lambda step: step.phase):
        pieces.append(f'<div class="ir-phase">{escape(phase)}</div>' if phase else "")
        for step in steps:
            title = f"{escape(label(step))} {counts_html(step)}"
            if step.status in ("not run", "off"):
                pieces.append(f'<div class="ir-not-run">{title}</div>')
            else:
                pieces.append(f"<details><summary>{title}</summary>{_step_body(step, share)}</details>")
    listed = "".join(fit(pieces, BUDGET + 20_000))
    body = f'<div class="ir-steps">{listed}</div>{_left_out(len(trace) - len(known), "steps")}'
    if len(known) < len(trace) and trace[-1].failed:
        body += about_html(trace[-1])
    return frame(name, "Trace", trace_summary(trace, known), body)


def step_html(step: Step) -> str:
    return frame("", escape(label(step)), counts(step), _step_body(step, BUDGET))


def _step_body(step: Step, budget: int) -> str:
    return about_html(step) + changes_html(step, budget)


def changes_html(step: Step, budget: int) -> str:
    """Its diff, or its text if it has none."""
    kinds = {"+": "ir-added", "-": "ir-removed", "@": "ir-faint"} if step.has_diff else {}
    lines = (step.diff if step.has_diff else step.after.listing).splitlines()
    texts = (
        (kinds.get(line[:1]), escape(clip(without_constants(without_locations(line))), quote=False)) for line in lines
    )
    rows = fit((f'<span class="{kind}">{text}\n</span>' if kind else f"{text}\n" for kind, text in texts), budget)
    return f'<pre class="ir-scroll">{"".join(rows)}</pre>{_left_out(len(lines) - len(rows))}'


def opening_state(graph: Graph) -> tuple[Node | None, str | None]:
    """A graph opens at its first section, if it has any, and coloured by the last measure that a run added."""
    opened = next((block.parts[0][0] for block in graph.blocks if block.kind == "sections"), None)
    return opened, next((name for name in reversed(graph.measures) if name not in ("FLOPs", "bytes")), None)


def opening_svg(graph: Graph) -> str:
    return graph.to_svg(True, *opening_state(graph))


def graph_html(graph: Graph, name: str = "", svg: str | None = None) -> str:
    if len(svg := svg or opening_svg(graph)) <= _LARGEST_DRAWING:
        body = f'<div class="ir-drawing ir-scroll">{svg}</div>'
    else:
        rows = fit((f"{escape(dispatch.name)}\n" for dispatch in graph.dispatches), BUDGET)
        body = f'<pre class="ir-scroll">{"".join(rows)}</pre>{_left_out(len(graph.dispatches) - len(rows))}'
    return frame(name, "Dispatch graph", graph.summary(), body, "drawing.css")


def _left_out(count: int, what: str = "lines") -> str:
    return f'<div class="ir-gap">⋯ {count:,} more {what}</div>' if count else ""


def frame(name: str, title: str, summary: str, body: str, *styles: str) -> str:
    """`name` is a class by which a widget finds the view. The `ignore` classes keep MathJax off each `$`."""
    css = assets("code.css", "static.css", *styles).replace("\n", "")
    bar = f'<div class="ir-bar"><b>{title}</b> <span class="ir-faint">{escape(summary)}</span></div>'
    classes = f"irnb ir-static tex2jax_ignore mathjax_ignore{name and f' ir-stand-in {name}'}"
    return f'<style>{css}</style><div class="{classes}">{bar}{body}</div>'
