import pytest

from irnb import Error
from irnb.rewrite import Patterns
from tests.ir_text import filecheck, parsed

TEXT = """func.func @main(%x: i32) -> i32 {
  %unused = arith.muli %x, %x : i32
  %double = arith.addi %x, %x : i32
  %again = arith.addi %double, %double : i32
  return %again : i32
}"""


def test_a_replacement_takes_the_name_and_line_and_dead_code_goes():
    patterns, module = Patterns(), parsed(TEXT)

    @patterns.on("arith.addi")
    def shift_to_double(op, build):
        return build.value("arith.shli", op.lhs, build.constant(1, op.type)) if op.lhs is op.rhs else None

    assert patterns.apply(module.op) == {"shift_to_double": 2}
    filecheck(
        module,
        "// CHECK: func.func\n// CHECK-NEXT: %c1_i32 =\n// CHECK-NEXT: %double = arith.shli\n// CHECK-NEXT: %again = arith.shli %double, %c1_i32",
    )
    assert [op.line for op in module.walk() if op.name == "arith.shli"] == [3, 4]


def test_a_rule_that_gives_up_leaves_nothing_behind():
    patterns, module = Patterns(), parsed(TEXT)

    @patterns.on("arith.addi")
    def hesitate(op, build):
        build.value("arith.subi", op.lhs, build.constant(7, op.type))

    assert not patterns.apply(module.op, tidy=False)
    assert str(module) == str(parsed(TEXT))


def test_rules_that_never_settle_are_an_error():
    patterns = Patterns()

    @patterns.on("arith.addi")
    def swap(op, build):
        return build.value("arith.addi", op.rhs, op.lhs)

    with pytest.raises(Error, match="the rule 'swap' keeps firing"):
        patterns.apply(parsed(TEXT).op)
