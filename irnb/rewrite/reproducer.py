"""The pipeline that a crash reproducer carries, and which of irnb's passes can stand in for its own."""

from __future__ import annotations

import re
from collections.abc import Iterator

from irnb.ir import Error, Module
from irnb.rewrite.passes import PASSES, PIPELINES, ScheduledPass
from irnb.rewrite.pipeline import MAX_NESTING, Entry, parse_pipeline, read_pipeline

_CONFIGURATION = re.compile(r"""\s*+// configuration:[^\n]*?-pass-pipeline=(?:'([^\n]*)'|"([^\n]*)"|(\S*+))""")
# IREE's former names for passes that mean the same today.
_RENAMED = {
    "iree-tm-tensor-to-linalg-ext": "torch-iree-tm-tensor-to-linalg-ext",
    "iree-flow-generalize-linalg-named-ops": "iree-global-opt-generalize-linalg-named-ops",
    "iree-flow-fold-unit-extent-dims": "linalg-fold-unit-extent-dims",
    "iree-dispatch-creation-fold-unit-extent-dims": "linalg-fold-unit-extent-dims",
    "iree-flow-bubble-up-expand-shapes": "iree-dispatch-creation-bubble-up-expand-shapes",
    "iree-flow-fusion-of-tensor-ops": "iree-dispatch-creation-elementwise-op-fusion",
    "iree-flow-elementwise-op-fusion": "iree-dispatch-creation-elementwise-op-fusion",
    "iree-flow-form-dispatch-regions": "iree-dispatch-creation-form-dispatch-regions",
}


def adopt_configuration(module: Module, text: str) -> None:
    """Before 2022 the pipeline stood in a comment on the first line. This puts it where it stands today."""
    if found := _CONFIGURATION.match(text):
        pipeline = found[1] or found[2] or found[3] or ""
        module.metadata.setdefault("external_resources", {"mlir_reproducer": {"pipeline": pipeline}})


def embedded_pipeline(module: Module) -> str | None:
    found = module.metadata
    for key in ("external_resources", "mlir_reproducer", "pipeline"):
        found = found.get(key, {}) if isinstance(found, dict) else {}
    return found if isinstance(found, str) else None


def listed_passes(pipeline: str, anchors: tuple[str, ...] = (), depth: int = 0) -> Iterator[Entry]:
    """Every pass in order. One that runs a pipeline of its own is followed by that pipeline's passes."""
    for entry in read_pipeline(pipeline, anchors):
        if depth > MAX_NESTING:
            raise Error(f"a pipeline may be nested at most {MAX_NESTING} deep", entry.location)
        yield entry
        if inner := inner_pipeline(entry):
            yield from listed_passes(inner, entry.anchors, depth + 1)


def inner_pipeline(entry: Entry) -> str | None:
    return next((option.value for option in entry.options if option.key == "pipeline"), None)


def stand_ins(entry: Entry) -> list[ScheduledPass]:
    """irnb's passes of the same meaning, if it has any. They take no options, which are another compiler's tuning."""
    name = _RENAMED.get(entry.name, entry.name)
    if name not in PASSES and name not in PIPELINES:
        return []
    passes = parse_pipeline(name)
    if any(one.definition.whole_module for one in passes):
        return passes if entry.anchors in ((), ("func.func",), ("util.func",)) else []
    return [ScheduledPass(one.definition, one.options, entry.anchors) for one in passes]
