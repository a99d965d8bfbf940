"""What a pipeline did to a module: its steps, their snapshots, and the diffs between them."""

from irnb.trace.diff import Diff
from irnb.trace.snapshots import KernelSnapshot, ModuleSnapshot, Snapshot
from irnb.trace.steps import Step, Trace

__all__ = ["Diff", "KernelSnapshot", "ModuleSnapshot", "Snapshot", "Step", "Trace"]
