import weakref

import pytest

import irnb
from irnb.ir import Builder, Location, Source
from irnb.ir.collector import collector_paused

TEXT = """
func.func @f(%x: f32, %n: index) -> f32 {
  %square = arith.mulf %x, %x : f32
  %sum = scf.for %i = %n to %n step %n iter_args(%a = %x) -> (f32) {
    %next = arith.addf %a, %square : f32
    scf.yield %next : f32
  }
  return %sum : f32
}
"""


@pytest.fixture
def module():
    return irnb.parse(TEXT)


def assert_uses_are_exact(module):
    ops = module.walk()
    blocks = [block for op in ops for region in op.regions for block in region.blocks]
    values = [result for op in ops for result in op.results] + [value for block in blocks for value in block.arguments]
    for value in values:
        assert value.uses == {op: op.operands.count(value) for op in ops if value in op.operands}
    assert {operand for op in ops for operand in op.operands} <= set(values)


def test_walk_follows_the_text(module):
    assert [op.line for op in module.walk()[1:]] == [2, 3, 4, 5, 6, 8]
    assert_uses_are_exact(module)


def test_replacing_hands_over_uses_and_the_name(module):
    square = module.walk()[2]
    square.replace([Builder.before(square).value("arith.negf", square.lhs)])
    assert_uses_are_exact(module)
    assert "%square = arith.negf %x : f32" in str(module)
    assert module.walk()[2].line == 3


def test_erasing_drops_the_uses_inside(module):
    square, loop = module.walk()[2:4]
    assert [value.name for value in loop.used_values()] == ["n", "x", "square"]
    loop.replace([square.lhs])
    assert not square.result.uses
    assert_uses_are_exact(module)


def test_groups_by_name(module):
    square, loop = module.walk()[2:4]
    loop.set_groups(inits=[square.result])
    assert (loop.step.name, loop.inits) == ("n", (square.result,))
    assert_uses_are_exact(module)
    assert not hasattr(square, "inits")


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "%a = my.op %b\n%b = my.op %a",
        "func.func @f() {\ncf.br ^b\n^a:\nmy.op %v\nreturn\n^b:\n%v = my.op\ncf.br ^a\n}",
    ],
)
def test_a_clone_shares_no_values(text):
    module = irnb.parse(text)
    copy = module.clone()
    assert str(copy) == str(module)
    assert_uses_are_exact(module)
    assert_uses_are_exact(copy)


def test_a_long_line_is_cut_around_the_caret():
    line, caret = Location(Source("s", "a" * 500 + "X" + "b" * 500), 500).excerpt().split("\n")
    assert len(line) < 130
    assert line[caret.index("^")] == "X"


def test_an_erased_op_is_freed_without_the_collector(module):
    loop = module.walk()[3]
    loop.attributes["mark"] = mark = Source("mark", "")
    loop.body.first.attributes["mark"], mark = mark, weakref.ref(mark)
    with collector_paused():
        loop.replace(loop.inits)
        del loop
        assert mark() is None
