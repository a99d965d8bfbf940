"""The pipeline's passes, and the phases that they make up."""

from irnb.passes.phases import PHASES, lowered, schedule

__all__ = ["PHASES", "lowered", "schedule"]
