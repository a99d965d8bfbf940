import pytest

import irnb
from irnb.ir.types import UNKNOWN
from tests.syntax.samples import FOREIGN


def module_of(body):
    return irnb.parse(f"func.func @f(%x: f32, %t: tensor<4xf32>, %n: index) {{\n{body}\nreturn\n}}")


def first(body):
    return module_of(body).opaque_ops[0]


def named(name):
    return next(op for text in FOREIGN for op in irnb.parse(text).walk() if op.name == name)


def names(values):
    return [value.name for value in values]


def test_its_uses_are_tracked_and_printed():
    module = module_of('my.op<%x : f32>[%n] "%t" {size = 1} {%n} // %t')
    (op,) = module.opaque_ops
    assert names(op.operands) == ["x", "n", "n"]
    op.operands[1].name = "count"
    assert 'my.op<%x : f32>[%count] "%t" {size = 1} {%count}\n' in str(module)


@pytest.mark.parametrize(
    ("line", "types"),
    [
        ("%a = my.op %x : (f32) -> i8", "i8"),
        ("%a:2 = my.op %x : f32 -> i8, tensor<?xf32>", "i8 tensor<?xf32>"),
        ("%a = my.op %x : f32 to i8", "i8"),
        ("%a:2 = my.op(%t) -> (%t, tensor<?xi8>{%n})", "tensor<4xf32> tensor<?xi8>"),
        ("%a:2 = my.op -> %t as tensor<?xi8>{%n} => !my.time", "tensor<?xi8> !my.time"),
        ("%a = my.op affine_map<(i) -> (i)> : index", "index"),
        ("%a = my.length %t : index", "index"),
        ("%a = stablehlo.abs %t : tensor<4xf32>", "tensor<4xf32>"),
        ("%a = my.is_nan %x : f32", "<unknown>"),
        ("%a = my.op %x", "<unknown>"),
    ],
)
def test_result_types_are_told_where_they_can_be(line, types):
    assert " ".join(result.type.text for result in first(line).results) == types


def test_the_first_use_that_spells_a_type_settles_it():
    use = "%b = arith.extsi %a : i8 to i16"
    assert first(f"%a = my.op : i1\n{use}").type.text == "i8"
    with pytest.raises(irnb.Error, match="%a has type i8, but is used here as i1"):
        module_of(f"%a = my.op : i1\n{use}\n%c = arith.extsi %a : i1 to i16")


@pytest.mark.parametrize(
    ("header", "operands", "arguments"),
    [
        ("%i = %n to %n", ["n", "n"], ["i"]),
        ("(%i, %j) in (%n, 4)", ["n"], ["i", "j"]),
        ("with(%t as %x: f32)", ["t"], ["x"]),
        ("(%t) : (tensor<4xf32>) -> () =\n  (%i : i8, %j : i8)", ["t"], ["i", "j"]),
        ("@g(%x: i8, %y: i8) -> %x", [], ["x", "y"]),
        ("ins(%x: f32)", ["x"], []),
    ],
)
def test_its_text_may_declare_the_arguments_of_a_region(header, operands, arguments):
    module = module_of(f"my.op {header} {{\n  my.end\n}}")
    for op in (module.opaque_ops[0], irnb.parse(str(module)).opaque_ops[0]):
        assert names(op.operands) == operands
        assert [name.partition("_")[0] for name in names(op.body.arguments)] == arguments


def test_two_regions_may_share_one_declaration():
    loop = named("stablehlo.while")
    condition, body = (region.blocks[0] for region in loop.regions)
    assert names(loop.operands) == ["n", "sum"]
    assert names(condition.arguments) == names(body.arguments) == ["i", "carried"]
    assert body.terminator.operands[0] is body.arguments[0]


def test_blocks_and_argument_types_are_found():
    function = named("vm.func")
    assert [value.type.text for value in function.body.arguments] == ["i32"]
    assert [block.name for block in named("vm.cond_br").successors] == ["loop", "done"]
    assert named("llvm.icmp").type is UNKNOWN


def test_an_undefined_name_is_an_error():
    with pytest.raises(irnb.Error, match="%typo is not defined"):
        module_of("my.op %x, %typo : f32")


def test_a_function_in_another_dialect_can_be_called():
    text = "my.func private @g(%a: i8)\nfunc.func @f() {\ncall @g() : () -> ()\nreturn\n}"
    assert irnb.parse(text).opaque_ops[0].sym_name == "g"


def test_a_loop_that_ends_in_an_opaque_op_still_gets_its_terminator():
    assert first("scf.for %i = %n to %n step %n {\nmy.op %i\n}").next.name == "scf.yield"


def test_a_module_says_which_ops_are_opaque():
    module = module_of("%a = my.op %x : f32\n%b = arith.negf %a : f32")
    assert [op.name for op in module.opaque_ops] == [op.name for op in module.unrunnable_ops] == ["my.op"]
    assert repr(module) == "<irnb.Module of 5 ops, 1 of them opaque>"


def test_an_unknown_spelling_of_a_compilers_op_stays_opaque():
    line = "%a = flow.tensor.clone %t in_future(%n) : tensor<4xf32>"
    module = module_of(line)
    (op,) = module.opaque_ops
    assert (op.name, names(op.operands)) == ("flow.tensor.clone", ["t", "n"])
    assert line in str(module)
    with pytest.raises(irnb.Error, match=r"2:6: .*does not know this spelling of it: expected ':', found 'in_future'"):
        _ = op.source


def test_an_unknown_spelling_after_a_region_leaves_no_trace_of_the_first_reading():
    body = "{\n%b = arith.negf %t : tensor<4xf32>\nflow.return %b : tensor<4xf32>\n}"
    op = first(f"%a = flow.dispatch.region -> (tensor<4xf32>) {body} in_future(%n)")
    assert op.name == "flow.dispatch.region"
    assert list(op.parent.body.arguments[1].uses) == [op.body.first]


def test_nested_unknown_spellings_do_not_take_exponential_time():
    text = "flow.executable @e {\n" * 60 + "} in_future\n" * 60
    with pytest.raises(irnb.Error, match="found 'in_future'"):
        irnb.parse(text)


def test_a_mistake_inside_a_compilers_op_is_still_an_error():
    with pytest.raises(irnb.Error, match=r"3:20: error: arith\.addf: expected ','"):
        module_of("flow.dispatch.region -> () {\n%b = arith.addf %x %x : f32\n}")
