import pytest

import irnb
from irnb.ir import Builder, Op, define, definitions
from irnb.syntax import print_op

SPELLING = (
    " $name:symbol&flag(fast, $is_fast) %source{{ into %target?}}[%indices*]&attrs : &type(source){{ -> &results}}"
)


@pytest.fixture(autouse=True)
def sample_op(monkeypatch):
    monkeypatch.setitem(definitions.DEFINITIONS, "sample.op", None)
    monkeypatch.setitem(definitions.DEFINITIONS, "sample.old", None)
    define("sample.op", SPELLING, "(%source) as $name:symbol", formerly="sample.old")


def read(lines):
    return irnb.parse(f"func.func @f(%a: i8, %b: i8) {{\n{lines}\nreturn\n}}").walk()[2]


@pytest.mark.parametrize(
    "line",
    [
        "sample.op @n %a[] : i8",
        '%r = sample.op @"n m" fast %a into %b[%a, %b] {extra = [1]} : i8 -> f32',
        "%r:2 = sample.op @n %a[%b] : i8 -> (f32, i1)",
    ],
)
def test_one_format_reads_and_prints(line):
    op = read(line)
    assert not op.is_opaque
    assert print_op(op) == line


def test_groups_and_attributes_are_read_by_name():
    op = read("sample.op @n fast %a [ %b , %a ] : i8")
    assert (op.source.name, op.target, [value.name for value in op.indices]) == ("a", None, ["b", "a"])
    assert op.attributes["name"] == "n"
    assert "is_fast" in op.attributes


def test_every_name_and_spelling_prints_as_the_first():
    assert print_op(read("sample.old(%a) as @n")) == "sample.op @n %a[] : i8"


def test_names_are_kept_and_new_ones_follow_them():
    op = read("%7 = arith.addi %a, %b : i8\n%c1_i8 = arith.constant 1 : i8")
    build = Builder.before(op)
    build.value("arith.muli", op.operands[0], build.constant(2, op.type))
    build.constant(1, op.type)
    before = print_op(op.parent)
    assert [each.results[0].name for each in op.block.ops[:-1]] == ["c2_i8", "8", "c1_i8_0", "7", "c1_i8"]
    build.created[1].erase()
    assert set(print_op(op.parent).splitlines()) < set(before.splitlines())


def test_a_copy_is_renamed_and_the_original_is_not():
    op = read("%sum = arith.addi %a, %b : i8\n%pair:2 = my.op")
    for original in op.block.ops[:2]:
        op.block.insert(original.clone(), op.block.terminator)
    op.block.insert(Op("my.new", types=[op.type] * 2), op.block.terminator)
    lines = [line.split()[0] for line in print_op(op.parent).splitlines()[1:6]]
    assert lines == ["%sum", "%pair:2", "%sum_0", "%0:2", "%1:2"]


def test_segment_sizes_that_a_pass_left_behind_are_kept():
    copy = "memref.copy %a, %a {operandSegmentSizes = array<i32: 1, 1>} : memref<f32> to memref<f32>"
    assert copy in str(irnb.parse(f"func.func @f(%a: memref<f32>) {{\n{copy}\nreturn\n}}"))
