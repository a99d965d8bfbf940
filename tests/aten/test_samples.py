"""Every rule against PyTorch on its OpInfo samples. Set IRNB_FULL_SWEEP=1 to run them all, not a seeded choice."""

import random

import pytest

import irnb
from irnb.aten import RULES
from irnb.aten.registry import full_name, rule_named
from irnb.interp import interpret
from tests.aten.cases import FULL
from tests.aten.judge import excluded, judge, prepared
from tests.aten.rows import ROWS
from tests.ir_text import after, parsed

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::UserWarning")]

WITH_TENSORS = sorted(name for name, rule in RULES.items() if rule.family != "scalar ops")
LITERALS = {"torch.vtensor.literal", "torch.tensor.literal"}  # not ops of PyTorch's; test_registry.py has them
TABLED = {rule_named(full_name(row.name)) for row in ROWS}


@pytest.fixture(scope="module")
def samples():
    from tests.aten.samples import recorded

    return {rule: [row for row in rows if not excluded(row)] for rule, rows in recorded(None if FULL else 3).items()}


def chosen(samples, name, most):
    rows = samples.get(RULES[name], [])
    return random.Random(name).sample(rows, min(len(rows), most or len(rows)))


def check(row, dynamic, *runs):
    case = prepared(row, dynamic)
    try:
        for run in runs:
            judge(row, case, run(case))
    except Exception as error:
        error.add_note(case.text)
        raise


def as_torch(case):
    return interpret(parsed(case.text), *case.inputs)


def lowered(case):
    return interpret(after(case.text, "convert-torch-to-linalg"), *case.inputs)


def compiled(case):
    return irnb.compile(parsed(case.text))(*case.inputs)


@pytest.mark.parametrize("name", sorted(set(WITH_TENSORS) - LITERALS))
def test_matches_pytorch(samples, name):
    rows = chosen(samples, name, None if FULL else 12)
    assert rows or RULES[name] in TABLED, "no sample and no row reaches this rule"
    for row in rows:
        for dynamic in (False, True):
            check(row, dynamic, as_torch, lowered)


def test_compiled_matches_pytorch(samples):
    names = [name for name in WITH_TENSORS if samples.get(RULES[name])]
    for name in names if FULL else random.Random(0).sample(names, 60):
        for position, row in enumerate(chosen(samples, name, 4 if FULL else 2)):
            check(row, position % 2 == 1, compiled)


def test_every_deterministic_core_op_has_a_rule():
    """An `out` overload only says where to put a result, and no exporter keeps one."""
    import torch

    from tests.aten.cases import overload_of

    names = [name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    tags = {name: set(overload_of(name).tags) for name in names}
    left_out = {torch.Tag.nondeterministic_seeded, torch.Tag.out}
    core = [name for name in names if torch.Tag.core in tags[name] and not tags[name] & left_out]
    assert len(core) > 150
    assert [name for name in core if not rule_named(full_name(name))] == []
