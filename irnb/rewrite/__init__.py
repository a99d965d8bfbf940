"""The pattern driver and the pass manager."""

from irnb.rewrite.passes import PASSES, PIPELINES, Pass, ScheduledPass, register_pass
from irnb.rewrite.patterns import Patterns, erase_unused
from irnb.rewrite.pipeline import parse_pipeline

__all__ = [
    "PASSES",
    "PIPELINES",
    "Pass",
    "Patterns",
    "ScheduledPass",
    "erase_unused",
    "parse_pipeline",
    "register_pass",
]
