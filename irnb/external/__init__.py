"""Other compilers' pipelines: run by their own tools, or replayed from a reproducer by irnb's passes."""

from irnb.external.replay import replayed_steps
from irnb.external.tools import as_text, run_tool

__all__ = ["as_text", "replayed_steps", "run_tool"]
