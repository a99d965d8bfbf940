"""Explore, step through and run ML compiler IR. In a notebook, start with `%load_ext irnb`."""

from irnb.api import compile, interpret, load, lower, parse
from irnb.ir import Error, Module
from irnb.trace import Step, Trace

__all__ = ["Error", "Module", "Step", "Trace", "compile", "interpret", "load", "lower", "parse"]
