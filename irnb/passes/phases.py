"""The default pipeline, phase by phase."""

from __future__ import annotations

from irnb.ir import Error
from irnb.passes import cse  # noqa: F401
from irnb.rewrite import ScheduledPass, parse_pipeline

PHASES = {
    "input": "cse",
    "global-optimization": "",
    "dispatch-creation": "",
    "flow": "",
    "stream": "",
    "codegen": "",
}


def schedule(pipeline: str | None = None, to: str | None = None) -> list[ScheduledPass]:
    """The passes of a textual pipeline, or those of the default one up to the end of a phase."""
    if pipeline is not None:
        if to is not None:
            raise Error("give either a pipeline or a phase to stop at, not both")
        return parse_pipeline(pipeline)
    if to is not None and to not in PHASES:
        raise Error(f"there is no phase '{to}'; the phases are: {', '.join(PHASES)}")
    scheduled = []
    for phase, text in PHASES.items():
        scheduled += [ScheduledPass(one.definition, one.options, one.anchors, phase) for one in parse_pipeline(text)]
        if phase == to:
            break
    return scheduled
