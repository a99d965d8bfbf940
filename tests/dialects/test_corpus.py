"""Every .mlir file in ../shared."""

from collections import Counter
from functools import cache

import pytest

from irnb.ir import verify
from irnb.syntax import parse_module, read_source, split_sources
from tests.conftest import SHARED
from tests.dialects.oracle import generic_form, generic_form_if_accepted
from tests.ir_text import parsed

pytestmark = pytest.mark.shared

FILES = sorted(SHARED.glob("**/*.mlir"))
OPAQUE_DIALECTS = {"vm"}
for_each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(SHARED)))


@cache
def parts_of(path):
    """For each part of the file: its text, its print, and how many of each op it has, by whether they are opaque."""
    parts = []
    for source in split_sources(read_source(path)):
        module = parse_module(source)
        verify(module.op)
        parts.append((source.text, str(module), Counter((op.name, op.is_opaque) for op in module.walk())))
    return parts


@for_each_file
def test_printing_is_a_fixed_point(path):
    for _, printed, _ in parts_of(path):
        assert str(parsed(printed)) == printed


@pytest.mark.iree
@for_each_file
def test_iree_reads_the_print_as_it_reads_the_original(path):
    for text, printed, _ in parts_of(path):
        if (expected := generic_form_if_accepted(text)) is not None:
            assert generic_form(printed) == expected


def test_each_dialect_is_structured():
    counts = sum((ops for path in FILES for _, _, ops in parts_of(path)), Counter())
    totals, opaque = Counter(), Counter()
    for (name, is_opaque), count in counts.items():
        dialect = name.partition(".")[0] if "." in name else "vm"  # only vm's ops go without a prefix
        totals[dialect] += count
        opaque[dialect] += count * is_opaque
    shares = {dialect: 1 - opaque[dialect] / total for dialect, total in totals.items()}
    assert {dialect for dialect, share in shares.items() if share < 0.99} <= OPAQUE_DIALECTS, shares
    held = totals.keys() - {"hal", "stream", "vm"}
    assert sum(opaque[dialect] for dialect in held) <= 0.01 * sum(totals[dialect] for dialect in held)
