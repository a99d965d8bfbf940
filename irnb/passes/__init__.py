"""The pipeline's passes, and the phases that they make up."""

from irnb.passes.phases import PHASES, schedule

__all__ = ["PHASES", "schedule"]
