"""The views as plain text, for terminal IPython."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby

from irnb.dataflow import Graph, Node
from irnb.dataflow.measures import duration
from irnb.dataflow.picture import short_type
from irnb.trace import Step, Trace
from irnb.widgets.highlight import clip
from irnb.widgets.module_view import Listing
from irnb.widgets.static import fit
from irnb.widgets.step_text import counts, label, notes, opening_steps, stands_out, trace_summary

_BUDGET = 20_000  # characters; a notebook saves this text too


def module_text(listing: Listing) -> str:
    return _shortened(listing.lines, "print(module)")


def step_text(step: Step) -> str:
    text, whole = (step.diff, "print(step.diff)") if step.has_diff else (step.after.listing, "print(step.text)")
    return _shortened(
        [f"{label(step)}: {counts(step)}", *notes(step), *step.message.splitlines(), *text.splitlines()], whole
    )


def trace_text(trace: Trace) -> str:
    known = opening_steps(trace)
    changed = [(number, step) for number, step in enumerate(known) if stands_out(step)]
    width = max((len(label(step)) for _, step in changed), default=0)
    lines = [f"Trace: {trace_summary(trace, known)}"]
    for phase, members in groupby(changed, lambda member: member[1].phase):
        lines += [phase] if phase else []
        lines += [
            f"{number:5}  {label(step):{width}}  {counts(step):>13}  {duration(step.seconds):>8}".rstrip()
            for number, step in members
        ]
    lines += [f"... {len(trace) - len(known):,} more steps"] if len(known) < len(trace) else []
    lines += trace[-1].message.splitlines() if trace and trace[-1].failed else []
    return _shortened(lines, "list(trace)")


def graph_text(graph: Graph) -> str:
    names = {node: node.name for node in graph.nodes}
    names |= {
        node: f"#{number}" for number, node in enumerate(n for n in graph.nodes if n.kind in ("dispatch", "host"))
    }
    operands: dict[Node, list[str]] = defaultdict(list)
    for edge in graph.edges:
        operands[edge.target].append(
            f"{names[edge.source]}: {short_type(edge.type)}".removesuffix(": ") + " (inferred)" * edge.is_inferred
        )
    lines = [f"Dispatch graph: {graph.summary()}"]
    for function, nodes in groupby(graph.nodes, lambda node: node.function):
        lines.append("at load time" if function is None else f"@{function}")
        for node in nodes:
            if node.kind == "output":
                lines.append(f"  {node.name} = {', '.join(operands[node]) or short_type(node.type)}")
            elif node.kind in ("dispatch", "host"):
                lines.append(f"  {names[node]} = {node.name}({', '.join(operands[node])})")
    return _shortened(lines, "graph.dispatches")


def _shortened(lines: list[str], whole: str) -> str:
    kept = fit(map(clip, lines), _BUDGET)
    rest = [f"... {len(lines) - len(kept):,} more lines: {whole} gives them all"] if len(kept) < len(lines) else []
    return "\n".join(kept + rest)
