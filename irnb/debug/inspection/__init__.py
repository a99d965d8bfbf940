"""One watched run of a program: where its numbers went bad, its tensors, breaks, and its precision."""

from irnb.debug.inspection.run import DispatchRun, Run, inspect

__all__ = ["DispatchRun", "Run", "inspect"]
