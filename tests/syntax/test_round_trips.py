"""What is printed means what was read, and no text can raise anything but an irnb.Error."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

import irnb
from irnb.ir import Source
from irnb.syntax import parse_module, print_module
from tests.syntax.samples import BUILTIN, FOREIGN, PROGRAM, RandomModule, mutated

SAMPLES = [PROGRAM, *BUILTIN, *FOREIGN]


def structure(module):
    """Everything about a module but its names and positions."""
    ops, numbers = module.walk(), {}
    for op in ops:
        arguments = [value for region in op.regions for block in region.blocks for value in block.arguments]
        numbers.update({value: len(numbers) + i for i, value in enumerate([*op.results, *arguments])})
    return [
        (op.name, op.attributes, [numbers[value] for value in op.operands], [value.type for value in op.results])
        for op in ops
    ]


def generic_form(text, *flags):
    tool = Path(sys.executable).with_name("iree-opt")
    command = [tool, "--mlir-print-op-generic", "--allow-unregistered-dialect", *flags]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("text", SAMPLES, ids=range(len(SAMPLES)))
def test_printing_is_a_fixed_point(text):
    module = irnb.parse(text)
    printed = str(module)
    assert str(irnb.parse(printed)) == printed
    assert str(module.clone()) == printed


@pytest.mark.iree
@pytest.mark.parametrize("text", BUILTIN + FOREIGN, ids=range(len(BUILTIN + FOREIGN)))
def test_iree_reads_the_print_as_it_reads_the_original(text):
    assert generic_form(str(irnb.parse(text))) == generic_form(text)


@pytest.mark.iree
def test_iree_finds_the_same_locations():
    text = """
    #callee = loc("callee.py":3:4)
    #info = #test.info<"scope">
    module {
      "test.op"() ({
      ^bb0(%a: i32 loc(#later), %b: i32 loc("name"("f.py":1:2))):
        "test.end"() : () -> () loc(fused<#info>["a", unknown, #callee])
      }) : () -> () loc(callsite(#callee at "caller.py":5:6))
    } loc("a \\"quoted)\\" name")
    #later = loc(fused[#callee, "g.py":7:8])
    """
    flags = "--mlir-print-debuginfo", "--mlir-print-local-scope"
    assert generic_form(print_module(irnb.parse(text), locations=True), *flags) == generic_form(text, *flags)


@pytest.mark.parametrize("seed", range(150))
def test_random_modules_survive_printing(seed):
    module = irnb.parse(str(RandomModule(seed)))
    again = irnb.parse(str(module))
    assert structure(again) == structure(module)
    assert str(again) == str(module)


@pytest.mark.iree
def test_iree_agrees_on_random_modules():
    texts = [str(RandomModule(seed, custom_syntax=False)) for seed in range(150)]
    printed = [str(irnb.parse(text)) for text in texts]
    ours, theirs = (generic_form("\n// -----\n".join(each), "--split-input-file") for each in (printed, texts))
    for our_line, their_line in zip(ours.splitlines(), theirs.splitlines(), strict=True):
        assert our_line == their_line


@pytest.mark.parametrize("seed", range(20))
def test_templates_change_nothing(seed, monkeypatch):
    text = "".join(f"module {{\n{RandomModule(seed)}}}\n" for _ in range(3))
    with_templates = irnb.parse(text)
    monkeypatch.setattr("irnb.syntax.parser.match_line", lambda text, position: None)
    without = irnb.parse(text)
    assert structure(with_templates) == structure(without)
    assert [op.location.offset for op in with_templates.walk()] == [op.location.offset for op in without.walk()]


@pytest.mark.parametrize("sample", range(len(SAMPLES)))
def test_a_mutation_gives_a_module_that_prints_or_an_error(sample):
    rng, refused = random.Random(sample), 0
    for _ in range(1000 if SAMPLES[sample] is PROGRAM else 150):
        text = mutated(rng, SAMPLES[sample])
        try:
            module = parse_module(Source("mutant", text))
        except irnb.Error as error:
            assert str(error).startswith("mutant:"), text
            refused += 1
            continue
        assert print_module(module, locations=True), text
        try:
            irnb.ir.verify(module.op)
        except irnb.Error as error:
            assert str(error).startswith("mutant:"), text
    assert refused


def test_a_text_says_so_wherever_it_is_cut():
    complete = {PROGRAM.index("\n\n{-#") + i for i in range(3)}  # the resources are optional
    for end in set(range(1, len(PROGRAM) - 1)) - complete:
        with pytest.raises(irnb.Error, match="cut short"):
            irnb.parse(PROGRAM[:end])


def test_a_function_outside_a_module_says_so_wherever_it_is_cut():
    text = PROGRAM[PROGRAM.index("func.func @torch") : PROGRAM.index("\n}\n")]
    for end in range(1, len(text)):
        with pytest.raises(irnb.Error, match="cut short"):
            irnb.parse(text[:end])
