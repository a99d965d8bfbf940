import gc
import re

import pytest

import irnb
from irnb.ir import Source
from irnb.syntax import parse_module, print_module, print_op
from irnb.syntax.scanner import MAX_NESTING
from tests.syntax.samples import PROGRAM


def function(body):
    return f"func.func @f(%x: f32, %t: tensor<4xf32>) {{\n{body}\n  return\n}}\n"


def failure(text):
    with pytest.raises(irnb.Error) as raised:
        irnb.parse(text)
    return raised.value


def test_an_error_shows_the_line_with_a_caret():
    with pytest.raises(irnb.Error) as raised:
        irnb.parse(function("  %y = arith.addf %x %x : f32"), name="cell", first_line=10)
    assert str(raised.value) == (
        "cell:11:22: error: arith.addf: expected ',', found '%x'\n  %y = arith.addf %x %x : f32\n                     ^"
    )


@pytest.mark.parametrize(
    ("line", "place", "message"),
    [
        ("%y = arith.addf %x, %z : f32", "%z", "%z is not defined"),
        ("%y = arith.addf %x, %x : f33", "f33", "expected a type, found 'f33'"),
        ("%y = arith.addf %x, %x : f32, f32", ", f32", "expected the end of the op"),
        ("%x = arith.negf %x : f32", "%x", "%x is defined twice"),
        ("%a, %b = arith.negf %x : f32", "arith", "it has 1 result, but 2 names"),
        ("%y = arith.extf %x : f16 to f64", "f16", "%x has type f32, but is used here as f16"),
        ("%y = flow.tensor.clone %t : tensor<5xf32>", "tensor<5", "%t has type tensor<4xf32>"),
        ("%y = arith.constant 256 : i8", "256", "256 does not fit in i8"),
        ("%y = arith.constant -1 : ui8", "-1", "-1 does not fit in ui8"),
        ("%y = arith.constant dense<[1, 2]> : tensor<3xi8>", "dense", "has 2 elements, but tensor<3xi8> has 3"),
        ('%y = arith.constant dense<"0x0102"> : tensor<3xi8>', "dense", "has 2 bytes, but tensor<3xi8> needs 3"),
        ('"my.op"() {a = #nowhere} : () -> ()', "#nowhere", "#nowhere is not defined"),
        ('"my.op"() {a = 1, a = 2} : () -> ()', "a = 2", "'a' is given twice"),
        ('"my.op"() {a = tensor<[4]xf32>} : () -> ()', "[4]", "a tensor cannot have the shape [4]"),
        ('"my.op"() {a = affine_map<(i) -> (j)>} : () -> ()', "j)", "'j' is not a dimension or symbol"),
        ('"my.op"(%x) : () -> ()', "() ->", "1 operand, but 0 types"),
        ('my.op "unclosed', '"unclosed', "this string is never closed"),
        ("my.op (%x]", "]", "closes another kind of bracket"),
        ("cf.br ^nowhere", "^nowhere", "^nowhere is not defined"),
        ("my.key = 1", "my.key", "expected an op, found an entry for 'my.key'"),
        ("retrun", "retrun", "expected an op, found 'retrun'"),
    ],
)
def test_an_error_names_the_place_and_the_cause(line, place, message):
    error = failure(function(line))
    assert message in error.message
    assert "cut short" not in error.message
    assert (error.line, error.column) == (2, line.index(place) + 1)


def test_a_line_that_repeats_is_still_checked():
    lines = [f"%y{i} = arith.extf %x : f32 to f64" for i in range(3)]
    assert failure(function("\n".join([*lines, "%z = arith.extf %y0 : f32 to f64"]))).line == 5
    assert "defined twice" in failure(function("\n".join([*lines, lines[0]]))).message


def test_a_line_that_repeats_may_go_on_in_the_next():
    ops = irnb.parse(function("my.op %x\n" * 3 + "my.op %x\n  and %t")).opaque_ops
    assert [len(op.operands) for op in ops] == [1, 1, 1, 2]


def test_ops_from_one_template_share_nothing():
    ops = irnb.parse(function("".join(f"%c{i} = arith.constant 1 : i8 loc(#l{i})\n" for i in range(4)))).walk()[2:6]
    ops[2].attributes["extra"] = 1
    assert "extra" not in ops[3].attributes
    assert [op.location.debug for op in ops] == ["#l0", "#l1", "#l2", "#l3"]


def test_a_redefined_alias_takes_its_new_meaning():
    use = '"my.op"() {a = #a} : () -> ()\n' * 3
    assert [op.attributes["a"] for op in irnb.parse(f"#a = 1\n{use}#a = 2\n{use}").opaque_ops] == [1, 1, 1, 2, 2, 2]


def test_one_type_may_be_spelled_in_several_ways():
    for first, second in [
        ("!my.type<[3], f32>", "!my.type<[3],f32>"),
        ("memref<4xf32, offset: ?, strides: [2]>", "memref<4 x f32, strided<[2],offset: ?>>"),
        ("memref<4xf32, affine_map<(i) -> (i)>, 0>", "memref<4xf32>"),
        ("tensor<* x f32>", "tensor<*xf32>"),
    ]:
        type = irnb.parse(f"func.func private @f({first}) -> {second}").walk()[1].function_type
        assert type.inputs[0] is type.results[0]


def test_each_part_of_a_split_file_is_a_module_with_its_own_aliases():
    part = '!t = {0}\nfunc.func private @f(!t) loc(#loc)\n#loc = loc("{0}")\n'
    module = irnb.parse(f"// RUN: x\n// -----\n{part.format('i8')}// -----\n\n// -----\n{part.format('f32')}")
    first, second = (inner.body.first for inner in module.op.body.ops)
    assert [(op.line, str(op.function_type)) for op in (first, second)] == [(4, "(i8) -> ()"), (10, "(f32) -> ()")]
    assert print_module(module, locations=True).startswith('#loc0 = loc("i8")\n#loc1 = loc("f32")\n')
    assert "!t is not defined" in failure(f"{part.format('i8')}// -----\nfunc.func private @g(!t)\n").message


def test_parts_may_give_their_modules_and_resources_the_same_names():
    module = irnb.parse(PROGRAM + "// -----\n" + PROGRAM.replace("0100000002000000", "0300000004000000"))
    for each in (module, irnb.parse(str(module))):
        weights = [op.value.array.tolist() for op in each.walk() if op.results and op.results[0].name == "weights"]
        assert weights == [[1, 2], [3, 4]]


def test_a_rule_inside_a_function_splits_nothing():
    assert [op.name for op in irnb.parse(function("// -----")).walk()] == ["builtin.module", "func.func", "func.return"]


def test_chained_location_aliases_stay_small():
    aliases = "".join(f"#l{i + 1} = loc(callsite(#l{i} at #l{i}))\n" for i in range(3000))
    text = f'#l0 = loc("a.py":1:2)\n{aliases}my.op loc(#l3000)\n'
    printed = print_module(irnb.parse(text), locations=True)
    assert len(printed) < 2 * len(text)
    assert print_module(irnb.parse(printed), locations=True) == printed


def test_a_location_alias_that_is_undefined_or_circular_is_unknown():
    module = irnb.parse("#a = loc(callsite(#a at #b))\nmy.op loc(#a)\nmy.op loc(#loc0)\n")
    printed = print_module(module, locations=True)
    assert (
        printed == "#loc0 = loc(callsite(unknown at unknown))\nmodule {\n  my.op loc(#loc0)\n  my.op loc(unknown)\n}\n"
    )


def test_arguments_keep_their_locations():
    module = irnb.parse(
        'func.func @f(%a: i8 {my.note} loc("a"), %b: i8) {\nmy.op with(%c: i8 loc("c")) {\n}\n}'
    ).clone()
    assert [value.location and value.location.debug for value in module.walk()[1].body.arguments] == ['"a"', None]
    assert print_op(module.walk()[2], locations=True) == 'my.op with(%c: i8 loc("c")) {\n}'


def doubling(sigil, first, pair, links):
    return f"{sigil}a0 = {first}\n" + "".join(
        f"{sigil}a{i + 1} = {pair.format(f'{sigil}a{i}')}\n" for i in range(links)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my.op {\n" * 65 + "}\n" * 65, "regions are nested more than 64 deep"),
        ("#a = " + "[" * 100_000, "nested more than 64 deep"),
        ("#a = " + "{a = " * 100_000, "nested more than 64 deep"),
        ("!a = " + "tuple<" * 100_000, "nested more than 64 deep"),
        ("#a = affine_map<(i) -> (" + "(" * 100_000, "nested more than 64 deep"),
        ("#a = affine_map<(i) -> (" + "i + " * 200 + "i)>", "more than 128 operators"),
        ("{-# " + "a: {" * 100_000, "nested more than 64 deep"),
        (doubling("#", "1", "[{0}]", 100), "more than 64 aliases deep"),
        (doubling("#", "1", "[{0}, {0}]", 60), "is too large"),
        (doubling("!", "i8", "tuple<{0}, {0}>", 60), "is too large"),
        (doubling("#", "loc(unknown)", "loc(fused[{0}, {0}])", 60) + "#b = [#a60]", "4096 aliases at most"),
    ],
    ids=range(11),
)
def test_input_past_a_limit_is_refused(text, message):
    assert message in failure(text).message


@pytest.mark.parametrize("opening", ["my.op {\n", "scf.if %c {\n", '"my.op"() ({\n'])
def test_input_at_the_limits_is_read_and_printed(opening):
    closing, depth = "}) : () -> ()\n" if "(" in opening else "}\n", MAX_NESTING - 1
    innermost = f'"my.op"() {{a = {"[" * 60}{"]" * 60}}} : () -> ()\n'
    module = irnb.parse(f"func.func @f(%c: i1) {{\n{opening * depth}{innermost}{closing * depth}return\n}}")
    assert str(module.clone()).count("\n") > 2 * depth


def test_an_op_that_its_syntax_cannot_spell_prints_in_generic_form():
    text = '%0 = "arith.constant"() : () -> i8'
    assert text in str(parse_module(Source("text", text)))


def test_old_segment_sizes_are_read():
    line = '"cf.cond_br"(%c)[^a, ^a] {operand_segment_sizes = dense<[1, 0, 0]> : vector<3xi32>} : (i1) -> ()'
    assert re.search(r"cf.cond_br %c, \^\w+, \^\w+\n", str(irnb.parse(f"func @f(%c: i1) {{\n{line}\n^a:\nreturn\n}}")))


def test_the_collector_is_left_as_it_was():
    failure("}")
    assert gc.isenabled()
    gc.disable()
    try:
        irnb.parse(PROGRAM)
        assert not gc.isenabled()
    finally:
        gc.enable()
