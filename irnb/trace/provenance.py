"""Where an op came from, and what it becomes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from irnb.ir import Error, Location
from irnb.ir.progress import track
from irnb.trace.diff import Change
from irnb.trace.lines import location_in, op_name
from irnb.trace.snapshots import ModuleSnapshot

if TYPE_CHECKING:
    from irnb.trace.steps import Step


class Stage(NamedTuple):
    """The ops that stand for it after a step. `line` is that of the first, where it is known without parsing."""

    step: int
    ops: Counter[str]
    line: int | None = None


@dataclass
class Provenance:
    """`stages` are the steps that changed what stands for the op, from the one that made it.

    With a `source`, they cover all that came from that line. A log has none, so there the op is followed through the
    diffs, until a pass replaces it.
    """

    op: str
    source: Location | None = None
    location: str | None = None  # the op's `loc(...)`
    stages: list[Stage] = field(default_factory=list)


def provenance(steps: Sequence[Step], index: int, line: int) -> Provenance:
    """`line` counts from 1, in the step's `lines`."""
    snapshot = steps[index].after
    if not 0 < line <= len(snapshot.lines) or not (name := op_name(snapshot.lines[line - 1])):
        raise Error(f"no op begins on line {line} of step {index}")
    if not isinstance(snapshot, ModuleSnapshot):
        stages = _through_diffs(steps, index, line - 1, name)
        return Provenance(name, None, location_in(snapshot.lines[line - 1]), stages)
    source = snapshot.sources.get(line)
    found = Provenance(name, source, source and source.debug and f"loc({source.debug})")
    last = None
    for number, step in enumerate(track(steps, "Following the op") if source else ()):
        if source and isinstance(step.after, ModuleSnapshot) and step.after is not last:
            last, ops = step.after, step.after.ops_from(source)
            if ops != (found.stages[-1].ops if found.stages else Counter()):
                found.stages.append(Stage(number, ops))
    return found


def _through_diffs(steps: Sequence[Step], index: int, start: int, name: str) -> list[Stage]:
    earlier, at = [], start
    for number in track(range(index, -1, -1), "Following the op back"):
        stage = Stage(number, Counter([name]), at + 1)
        if not number:
            earlier.append(stage)
        elif steps[number].changed:
            diff = steps[number].after.since(steps[number - 1].after)
            flipped = [Change(change.new, change.old) for change in diff.changes]
            was, change = _counterpart(diff.new, diff.old, flipped, at)
            earlier += [stage] if change else []
            if was is None:
                break
            at = was
    later, at = [], start
    for number in track(range(index + 1, len(steps)), "Following the op"):
        if steps[number].changed and steps[number].status != "cut short":
            diff = steps[number].after.since(steps[number - 1].after)
            now, change = _counterpart(diff.old, diff.new, diff.changes, at)
            if now is None and change:
                ops = Counter(filter(None, (op_name(diff.new[n]) for n in change.new)))
                later.append(Stage(number, ops, change.new.start + 1 if ops else None))
            if now is None:
                break
            later += [Stage(number, Counter([name]), now + 1)] if change else []
            at = now
    return [*reversed(earlier), *later]


def _counterpart(old: list[str], new: list[str], changes: list[Change], at: int) -> tuple[int | None, Change | None]:
    """Where an op's line is afterwards, if anywhere, and the change that touched it."""
    shift = 0
    for change in changes:
        if at in change.old:
            name = op_name(old[at])
            rank = sum(op_name(old[n]) == name for n in range(change.old.start, at))
            alike = [n for n in change.new if op_name(new[n]) == name]
            moved = [n for other in changes for n in other.new if new[n].strip() == old[at].strip()]
            return next(iter(alike[rank:] or moved), None), change
        if change.old.start > at:
            break
        shift = change.new.stop - change.old.stop
    return (at + shift if at + shift < len(new) else None), None
