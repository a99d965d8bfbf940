import gc
import weakref

import numpy as np
import pytest

import irnb
from irnb.ir import ErrorList
from tests.ir_text import after, parsed

PASS = "convert-torch-to-linalg"
T = "!torch.vtensor<[2],f32>"


def function(body, *results):
    types = ", ".join([T] * len(results))
    return f"func.func @main(%x: {T}, %y: {T}) -> ({types}) {{\n{body}\nreturn {', '.join(results)} : {types}\n}}"


def test_each_copy_has_its_own_name_and_line():
    text = function(f"%a = torch.aten.exp %x : {T} -> {T}\n%b = torch.aten.exp %y : {T} -> {T}", "%a", "%b")
    module = after("\n" + text, PASS)
    generics = [op for op in module.walk() if op.name == "linalg.generic"]
    assert [(op.result.name, {inner.line for inner in op.walk()}) for op in generics] == [("a", {3}), ("b", {4})]


def test_an_operand_that_is_given_twice_is_another_signature():
    lines = [f"%{a}{b} = torch.aten.div.Tensor %{a}, %{b} : {T}, {T} -> {T}" for a, b in ("xx", "xy", "yx")]
    module = after(function("\n".join(lines), "%xx", "%xy", "%yx"), PASS)
    results = irnb.interpret(module, np.float32([1, 2]), np.float32([4, 8]))
    assert [result.tolist() for result in results] == [[1, 1], [0.25, 0.25], [4, 4]]


def test_the_two_zeros_are_different_operands():
    lines = [
        f"%{name}_zero = torch.constant.float {zero}\n%{name} = torch.aten.div.Scalar %x, %{name}_zero : {T}, !torch.float -> {T}"
        for name, zero in (("a", 0.0), ("b", -0.0))
    ]
    results = irnb.interpret(after(function("\n".join(lines), "%a", "%b"), PASS), *np.ones((2, 2), np.float32))
    assert [result[0] for result in results] == [np.inf, -np.inf]


def test_an_error_names_each_op_that_has_it():
    lines = [f"%{name} = torch.aten.mm %x, %y : {T}, {T} -> {T}" for name in "ab"]
    with pytest.raises(ErrorList) as raised:
        after(function("\n".join(lines), "%a", "%b"), PASS)
    assert [error.line for error in raised.value.errors] == [2, 3]


def test_a_template_keeps_nothing_of_the_program():
    module = parsed(function(f"%a = torch.aten.atan2 %x, %y : {T}, {T} -> {T}", "%a"))
    source = weakref.ref(module.op.body.last.location.source)
    irnb.lower(module, PASS)
    del module
    gc.collect()
    assert source() is None
