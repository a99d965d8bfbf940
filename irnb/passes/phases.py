"""The default pipeline, phase by phase."""

from __future__ import annotations

from dataclasses import replace

from irnb.ir import Error, Module
from irnb.ir.collector import collector_paused
from irnb.ir.progress import track
from irnb.passes import (  # noqa: F401  (each registers its passes)
    abi,
    aggregates,
    arena,
    bufferize,
    canonicalize,
    complex_sums,
    concatenation,
    copy_on_write,
    cse,
    deduplication,
    dispatch_regions,
    early_insertion,
    expansion,
    foreign,
    fusion,
    generalize,
    handwritten,
    hoisting,
    inline,
    loops,
    outline,
    scattered_rows,
    shape_checks,
    splitting,
    torch_to_linalg,
    unit_dims,
    verify_input,
    weights,
)
from irnb.rewrite import ScheduledPass, parse_pipeline

PHASES = {
    "input": """
        irnb-verify-input,
        convert-torch-to-linalg,
        irnb-drop-fences,
        inline,
        symbol-dce,
        irnb-open-dispatches,
        torch-iree-tm-tensor-to-linalg-ext,
        irnb-decompose-aggregate-ops,
        lower-affine,
        irnb-normalize-loops,
        irnb-convert-linalg-on-buffers,
        convert-elementwise-to-linalg,
        irnb-insert-shape-checks,
        canonicalize,
        cse,
        canonicalize
    """,
    "global-optimization": """
        irnb-split-complex-sums,
        irnb-gather-scattered-rows,
        iree-global-opt-generalize-linalg-named-ops,
        irnb-select-concatenated-pieces,
        linalg-fold-unit-extent-dims,
        iree-global-opt-propagate-linalg-transpose,
        cse,
        iree-util-hoist-into-globals
    """,
    "dispatch-creation": """
        iree-dispatch-creation-bubble-up-expand-shapes,
        cse,
        iree-dispatch-creation-elementwise-op-fusion,
        iree-dispatch-creation-split-reduction-ops,
        irnb-decompose-concat-and-pad,
        cse,
        irnb-insert-into-results-early,
        irnb-use-winograd,
        irnb-pack-weights,
        iree-dispatch-creation-form-dispatch-regions,
        irnb-chain-contractions,
        irnb-form-remaining-dispatches,
        iree-dispatch-creation-fuse-multi-use-elementwise-producer
    """,
    "flow": """
        iree-flow-outline-dispatch-regions,
        inline,
        symbol-dce,
        iree-flow-deduplicate-executables,
        irnb-pass-offsets-as-operands
    """,
    "stream": """
        irnb-bufferize-loops,
        iree-stream-materialize-copy-on-write,
        irnb-bufferize,
        irnb-pack-arena
    """,
    "codegen": """
        irnb-outline-loops,
        irnb-lower-to-loops,
        irnb-drop-unread-arguments,
        generate-runtime-verification
    """,
}


def schedule(pipeline: str | None = None, to: str | None = None) -> list[ScheduledPass]:
    """The passes of a textual pipeline, or those of the default one up to the end of a phase."""
    if pipeline is not None:
        if to is not None:
            raise Error("give either a pipeline or a phase to stop at, not both")
        return [replace(one, verifies=True) for one in parse_pipeline(pipeline)]
    if to is not None and to not in PHASES:
        raise Error(f"there is no phase '{to}'; the phases are: {', '.join(PHASES)}")
    scheduled = []
    for phase, text in PHASES.items():
        scheduled += [replace(one, phase=phase) for one in parse_pipeline(text)]
        # Sizes that become static during input may show that the program contradicts itself.
        scheduled[-1].verifies = phase in ("input", to or "codegen")
        if phase == to:
            break
    return scheduled


def lowered(module: Module, to: str | None = None) -> Module:
    """A copy of the module after the default pipeline, with no trace kept."""
    with collector_paused():
        module = module.clone()
        for scheduled in track(schedule(to=to), "Running passes"):
            scheduled.run(module, names=scheduled.phase == "input")  # whose checks name values as the trace shows them
    return module
