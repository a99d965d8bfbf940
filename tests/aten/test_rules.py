"""The op table against PyTorch: interpreted as torch IR, lowered and then interpreted, and compiled."""

import random

import pytest

import irnb
from irnb.interp import interpret
from tests.aten.cases import FULL, case_of
from tests.aten.rows import ROWS
from tests.ir_text import after, iree_opt, parsed

pytestmark = pytest.mark.torch
forms = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


@forms
@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_matches_pytorch(row, dynamic):
    case = case_of(row, dynamic)
    case.check(interpret(parsed(case.text), *case.inputs))
    case.check(interpret(after(case.text, "convert-torch-to-linalg"), *case.inputs))


@forms
@pytest.mark.iree
def test_iree_accepts_every_lowering(dynamic):
    functions = (case_of(row, dynamic).text.replace("@main", f"@row{i}") for i, row in enumerate(ROWS))
    iree_opt(str(after("".join(functions), "convert-torch-to-linalg")))


@forms
@pytest.mark.parametrize("row", ROWS if FULL else random.Random(0).sample(ROWS, 100), ids=repr)
def test_compiled_matches_pytorch(row, dynamic):
    case = case_of(row, dynamic)
    case.check(irnb.compile(parsed(case.text))(*case.inputs))
