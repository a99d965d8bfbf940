"""Replays a reproducer's pipeline with the passes that irnb has."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator

import irnb.passes  # noqa: F401  (registers them)
from irnb.ir import Error, Module, verify
from irnb.rewrite.reproducer import inner_pipeline, listed_passes, stand_ins
from irnb.trace import ModuleSnapshot, Step


def replayed_steps(module: Module, pipeline: str) -> Iterator[Step]:
    """The input, then one step for each pass that the pipeline names, whether or not it was run."""
    entries = list(listed_passes(pipeline))
    module = Module(
        module.op.clone(), {key: part for key, part in module.metadata.items() if key != "external_resources"}
    )
    snapshot = ModuleSnapshot.of(module)
    yield Step.input(snapshot)
    for entry in entries:
        options = " ".join(f"{option.key}={option.value}" for option in entry.options if option.key != "pipeline")
        step = Step(entry.name, snapshot, snapshot, scope=" > ".join(entry.anchors), options=options)
        if passes := stand_ins(entry):
            names = ", ".join(one.definition.name for one in passes)
            step.summary = passes[0].definition.summary if names == entry.name else f"Run as irnb's {names}."
            try:
                start = time.perf_counter()
                step.rules = sum((one.run(module) for one in passes), Counter[str]())
                step.seconds = time.perf_counter() - start
                if (after := snapshot.successor(module)) is not snapshot:
                    verify(module.op)
                step.after = snapshot = after
            except Error as error:
                module = snapshot.module
                step.status, step.message = "not run", f"irnb's pass cannot handle this IR:\n{error}"
                step.rules, step.seconds = {}, None
        else:
            step.status, step.message = "not run", "irnb does not have this pass."
            if inner_pipeline(entry):
                step.message += " The passes of its pipeline follow, once each."
        yield step
