"""Calls compiled programs: the host's side of a call, the command executor and its threads."""

from irnb.runtime.program import Function, Program

__all__ = ["Function", "Program"]
