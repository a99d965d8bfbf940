"""IREE's own execution tests, each of which checks itself."""

import re
from contextlib import nullcontext
from functools import cache

import pytest

import irnb
from irnb.ir import symbols
from tests.conftest import SHARED

ROOT = SHARED / "public/iree_e2e"
FUNCTIONS = [
    f"{path.relative_to(ROOT)}@{name}"
    for path in sorted(ROOT.glob("*/*.mlir"))
    for name in re.findall(r"^\s*(?:func|util)\.func (?:public )?@(\w+)\(\)", path.read_text(), re.MULTILINE)
]
# These expect one of several results that the IR allows.
OTHERWISE = {
    "linalg_ext_ops/topk_v2.mlir@topk_1d_repeat_max": r"\[2\] is 4, not 6; 2 of 5",  # equal values, in the order of IREE's sort
    "regression/associative_reordering.mlir@check_reordering": r"is 79898\.[34]\d*, not 79898.34",  # a sum, added in order
}


@cache
def loaded(path):
    return irnb.load(ROOT / path)


def alone(case):
    """The module with no other public function."""
    path, name = case.split("@")
    module = loaded(path).clone()
    for other, op in symbols(module.op).items():
        if other != name:
            op.attributes["sym_visibility"] = "private"
    assert any(op.name.startswith("check.") for op in module.walk())
    return module


@pytest.mark.shared
@pytest.mark.parametrize(
    "run", [lambda module: irnb.compile(module)(), irnb.interpret], ids=["compiled", "interpreted"]
)
@pytest.mark.parametrize("case", FUNCTIONS)
def test_function(case, run):
    with pytest.raises(irnb.Error, match=OTHERWISE[case]) if case in OTHERWISE else nullcontext():
        run(alone(case))
