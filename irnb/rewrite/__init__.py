"""The pattern driver and the pass manager."""

from irnb.rewrite.passes import PASSES, PIPELINES, Pass, ScheduledPass, register_pass
from irnb.rewrite.patterns import Patterns
from irnb.rewrite.pipeline import parse_pipeline

__all__ = ["PASSES", "PIPELINES", "Pass", "Patterns", "ScheduledPass", "parse_pipeline", "register_pass"]
