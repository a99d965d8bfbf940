import random

import pytest

import irnb
from irnb.ir import Block, Op, Region
from irnb.ir.dominance import dominator_tree


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("%a = arith.addi %b, %b : i1\n%b = arith.addi %c, %c : i1\nreturn", 2, "%b is not defined on every path"),
        ("cf.cond_br %c, ^a, ^b\n^a:\n%v = my.op\ncf.br ^b\n^b:\nmy.op %v\nreturn", 7, "%v is not defined on every"),
        ("return\nreturn", 2, "it must be the last op of its block"),
        ('%a = "arith.addi"(%c) : (i1) -> i1\nreturn', 2, "it takes 2 operands, not 1"),
        ('"arith.addi"(%c, %c) : (i1, i1) -> ()\nreturn', 2, "it has 1 result, not 0"),
        ('%a = "arith.constant"() : () -> i1\nreturn', 2, "not of the kinds it takes"),
        ("call @g() : () -> ()\nreturn", 2, "@g is not defined"),
        ("return\n}\nfunc.func @f() {\nreturn", 4, "@f is defined twice"),
    ],
)
def test_a_malformed_op_is_named(body, line, message):
    with pytest.raises(irnb.Error, match=message) as raised:
        irnb.parse(f"func.func @f(%c: i1) {{\n{body}\n}}")
    assert raised.value.line == line


@pytest.mark.parametrize(
    ("sound", "unsound", "message"),
    [
        ("yield %x : f32", "yield %c : i1", "%c is i1"),
        ("[#m, #m]", "[#m]", "it takes 1 operand"),
        ("ins(%t", "ins(%u", "%u"),
    ],
)
def test_an_op_much_like_a_sound_one_is_still_checked(sound, unsound, message):
    op = """linalg.generic {indexing_maps = [#m, #m], iterator_types = ["parallel"]} ins(%t : T) outs(%t : T) {
    ^bb0(%x: f32, %y: f32):
      linalg.yield %x : f32
    } -> T
    """
    ops = (op + op.replace(sound, unsound)).replace("%u : T", "%u : tensor<3xf32>").replace("T", "tensor<2xf32>")
    function = f"func.func @f(%c: i1, %t: tensor<2xf32>, %u: tensor<3xf32>) {{\n{ops}return\n}}"
    with pytest.raises(irnb.Error, match=message) as raised:
        irnb.parse(f"#m = affine_map<(i) -> (i)>\n{function}")
    assert raised.value.line > 6


def reached(entry, avoiding):
    seen, pending = set(), [entry]
    while pending:
        if (block := pending.pop()) not in seen and block is not avoiding:
            seen.add(block)
            pending += block.last.successors
    return seen


@pytest.mark.parametrize("seed", range(100))
def test_a_block_dominates_what_cannot_be_reached_without_it(seed):
    rng = random.Random(seed)
    blocks = [Block() for _ in range(rng.randint(2, 12))]
    for block in blocks:
        block.insert(Op("my.branch", successors=rng.choices(blocks[1:], k=rng.randint(1, 3))))
    tree = dominator_tree(Region(*blocks))

    def below(block):
        return {block}.union(*map(below, tree[block]))

    assert tree.keys() == reached(blocks[0], None)
    for block in tree:
        assert below(block) == tree.keys() - reached(blocks[0], block)
