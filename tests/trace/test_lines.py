import pytest

from irnb.trace.lines import def_use, dialect_counts, function_spans, without_constants, without_locations

TEXT = """\
module {
  func.func @f(%x: f32, %n: index) -> f32 {
    %a:2 = "my.pair"(%x) : (f32) -> (f32, f32)
    %r = scf.for %i = %n to %n step %n iter_args(%s = %a#0) -> (f32) {
      %t = arith.addf %s, %a#1 : f32
      scf.yield %t : f32
    }
    %q = scf.for %i = %n to %n step %n iter_args(%s = %r) -> (f32) {
      %t = my.op %s, %i {
      ^bb0(%in: f32):
        my.yield %in : f32
      }
      scf.yield %t : f32
    }
    cf.br ^next(%q : f32)
  ^next(%y: f32):
    %x_0 = arith.addf %y, %q : f32
    return %x_0 : f32
  }
  util.func public @"g h"(%x: f32) {
    util.return %x : f32
  }
}"""
LINES = TEXT.split("\n")


@pytest.mark.parametrize(
    ("name", "line", "definition", "uses"),
    [
        ("%x", 2, 1, [2]),
        ("%x", 20, 19, [20]),
        ("%a#1", 4, 2, [4]),
        ("%s", 4, 3, [4]),
        ("%i", 8, 7, [8]),
        ("%t", 12, 8, [12]),
        ("%t", 4, 4, [5]),
        ("%in", 10, 9, [10]),
        ("%q", 16, 7, [14, 16]),
        ("%y", 16, 15, [16]),
    ],
)
def test_a_value_is_followed_within_its_scope(name, line, definition, uses):
    assert def_use(LINES, line, name) == (definition, uses)


def test_ops_are_counted_by_dialect():
    assert dialect_counts(TEXT) == {"builtin": 1, "func": 2, "my": 3, "scf": 4, "arith": 2, "cf": 1, "util": 2}


def test_a_function_is_cut_out():
    assert (function_spans(LINES, "f"), function_spans(LINES, "g h")) == ([range(1, 19)], [range(19, 22)])


def test_details_are_hidden_but_not_inside_strings():
    nested = 'callsite("f(" at callsite("g"("a.py":1:2) at callsite("h" at callsite("i" at "j"("b.py":3:4)))))'
    assert (
        without_locations(f'a.b(%x: f32 loc(#loc1)) {{s = "x loc(y)"}} loc({nested})')
        == 'a.b(%x: f32) {s = "x loc(y)"}'
    )
    large = f'dense<"0x{"00" * 200}">'
    assert without_constants(f"{large} : t, dense<[1, 2]> : u") == "dense<…> : t, dense<[1, 2]> : u"
