"""Helpers for tests that are written as MLIR text."""

import subprocess
import sys
from io import StringIO
from pathlib import Path

from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options
from filecheck.parser import Parser, pattern_for_opts

import irnb.dialects  # noqa: F401
from irnb.ir import Source, verify
from irnb.passes import schedule
from irnb.syntax import parse_module


def parsed(text):
    module = parse_module(Source("test", text))
    verify(module.op)
    return module


def after(text, pipeline=None, to=None):
    """The module that the passes leave, verified after each."""
    module = parsed(text)
    for scheduled in schedule(pipeline, to):
        scheduled.run(module)
        verify(module.op)
    return module


def filecheck(output, checks):
    """Matches the `// CHECK` lines in `checks` against the output."""
    options = parse_argv_options(["filecheck", "checks"])
    matcher = Matcher(
        options, FInput("output", str(output)), Parser(options, StringIO(checks), *pattern_for_opts(options))
    )
    assert matcher.run() == 0, output


def iree_opt(text):
    """IREE's generic form of the text, which it must accept."""
    tool = Path(sys.executable).with_name("iree-opt")
    done = subprocess.run([tool, "--mlir-print-op-generic"], input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
