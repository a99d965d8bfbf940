"""Every row of the tables in `spellings/`: what irnb prints, and what IREE makes of that."""

import re

import pytest

from tests.dialects.oracle import generic_form, with_an_attribute_on_each_op
from tests.dialects.snippets import expand, module_text, rows
from tests.ir_text import parsed

GENERIC_OP = re.compile(r'(?m)(?:^|=) *("[\w.]+")\(')
ROWS = rows()
CURRENT = [row for row in ROWS if not row.is_gone]


def for_each(chosen):
    return pytest.mark.parametrize("row", chosen, ids=lambda row: row.place)


def unspaced(text):
    return "".join(text.split())


@for_each(ROWS)
def test_prints_todays_spelling(row):
    module = parsed(module_text(row.written))
    assert [op.name for op in module.walk() if op.is_opaque] == []
    printed = str(module)
    assert unspaced(expand(row.printed)) in unspaced(printed), printed
    assert str(parsed(printed)) == printed


@pytest.mark.iree
@for_each(CURRENT)
def test_iree_reads_the_print_as_todays_spelling(row):
    assert generic_form(str(parsed(module_text(row.written)))) == generic_form(module_text(row.printed))


@pytest.mark.iree
@for_each([row for row in CURRENT if row.written == row.printed])
def test_reads_irees_generic_form(row):
    generic = generic_form(module_text(row.printed))
    printed = str(parsed(generic))
    assert GENERIC_OP.findall(printed) == GENERIC_OP.findall(row.printed)
    assert generic_form(printed) == generic


@pytest.mark.iree
@for_each([row for row in CURRENT if row.written == row.printed])
def test_other_attributes_stand_where_iree_puts_them(row):
    marked = with_an_attribute_on_each_op(module_text(row.printed)) or module_text(row.printed)
    module = parsed(marked)
    assert [op.name for op in module.walk() if op.is_opaque] == []
    assert generic_form(str(module)) == generic_form(marked)


def test_the_generic_form_of_another_version_stays_opaque():
    snippet = '%0 = "hal.allocator.allocate"(%allocator, %n) {buffer_usage = 2 : i32} : (!hal.allocator, index) -> !hal.buffer'
    module = parsed(module_text(snippet))
    assert [op.name for op in module.walk() if op.is_opaque] == ["hal.allocator.allocate"]
    assert snippet in str(module)


def test_an_old_expansion_computes_its_dynamic_size():
    text = str(parsed(module_text("%0 = tensor.expand_shape %td [[0, 1]] : tensor<?xf32> into tensor<?x4xf32>")))
    assert "arith.floordivsi %dim, %c4" in text
    assert "output_shape [%1, 4]" in text


def test_an_old_assumption_gains_a_result():
    assert "%0 = memref.assume_alignment" in str(parsed(module_text("memref.assume_alignment %md, 8 : memref<?xf32>")))


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("!torch.vtensor<[4, ?], f32>", "!torch.vtensor<[4,?],f32>"),
        ("!torch.vtensor<*,unk>", "!torch.vtensor"),
        ("!torch.tuple<!torch.int,!torch.vtensor<[4],f32>>", "!torch.tuple<int, vtensor<[4],f32>>"),
        ("!torch.vtensor<[4],!torch.qint8>", "!torch.vtensor<[4],!torch.qint8>"),
        ("!flow.dispatch.tensor<readonly:4xf32>", "!iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>"),
        (
            "!iree_tensor_ext.dispatch.tensor<readonly : tensor<4xf32>>",
            "!iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>",
        ),
        ('!torch.nn.Module<"a,b">', '!torch.nn.Module<"a,b">'),
        ("!util.byte_buffer", "!util.buffer"),
    ],
)
def test_a_type_has_one_spelling(written, printed):
    assert f"@f({printed})" in str(parsed(f"func.func private @f({written})"))
