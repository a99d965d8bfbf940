import os
import signal
import threading

import numpy as np
import pytest

import irnb
from tests.ir_text import after
from tests.passes.handwritten.programs import FIBONACCI, V, numbers, text

VIEW = "memref<2xf32, strided<[?], offset: ?>>"
ACCESSES = {
    "hoisted": f"%v = memref.load %x[%i] : {V}",
    "backwards": f"%j = arith.subi %c3, %i : index %v = memref.load %x[%j] : {V}",
    "in place": f"%j = arith.muli %i, %i : index %v = memref.load %x[%j] : {V}",
    "view": f"%s = memref.subview %x[%i] [2] [%c2] : {V} to {VIEW} %v = memref.load %s[%c1] : {VIEW}",
    "vector": f"%w = vector.load %x[%i] : {V}, vector<4xf32> %v = vector.reduction <add>, %w : vector<4xf32> into f32",
}


@pytest.mark.parametrize("access", ACCESSES)
def test_an_access_outside_its_buffer_is_an_error(access):
    body = f"scf.for %i = %c0 to %n step %c1 {{\n{ACCESSES[access]}\nmemref.store %v, %x[%c0] : {V}\n}}\nreturn"
    module = irnb.parse(text(f"(%x: {V}, %n: index)", body))
    program = irnb.compile(module)
    for count in (9, 1 << 62):
        with pytest.raises(irnb.Error, match=r"(?s)text:11:.*(memref|vector)\.\w+: .*0 <= -?\d+ < 8 does not hold"):
            program(numbers(8), count)
    for count in (-1, 0, 3):
        compiled, interpreted = numbers(8), numbers(8)
        program(compiled, count), irnb.interpret(module, interpreted, count)
        np.testing.assert_array_equal(compiled, interpreted)


def test_steps_and_divisors_are_checked():
    body = """%r = scf.for %i = %c0 to %n step %s iter_args(%t = %n) -> index {
    %u = arith.divsi %t, %d : index
    scf.yield %u : index }
    return %r : index"""
    program = irnb.compile(irnb.parse(text("(%n: index, %s: index, %d: index) -> index", body)))
    for arguments, message in {
        (4, 0, 1): "step",
        (4, 1, 0): "division by zero",
        (2**63 - 1, 2**62, 1): "overflow",
    }.items():
        with pytest.raises(irnb.Error, match=message):
            program(*arguments)
    assert program(9, 5, 2) == 2


def test_an_edited_kernel_is_checked():
    source = "func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> { %y = arith.negf %x : tensor<64xf32> return %y : tensor<64xf32> }"
    module = after(source)
    store = next(op for op in module.walk() if op.name.endswith("store"))
    store.set_groups(indices=[irnb.ir.Builder.before(store).constant(1 << 40)])
    with pytest.raises(irnb.Error, match="out of bounds"):
        irnb.compile(irnb.parse(str(module)))(numbers(64))


@pytest.mark.parametrize("marks", ["irnb.task_cost = 1", 'irnb.kernel, irnb.task_cost = "x"'])
def test_a_kernel_whose_marks_were_edited_is_refused(marks):
    with pytest.raises(irnb.Error, match="task_cost must be an integer, on a function that is marked"):
        irnb.compile(irnb.parse(f"func.func @main() attributes {{{marks}}} {{ return }}"))


def test_a_constant_is_not_written():
    body = "%g = memref.get_global @g : memref<2xi32> affine.for %i = 0 to 2 { affine.store %z, %g[%i] : memref<2xi32> } return"
    with pytest.raises(irnb.Error, match="read-only"):
        irnb.compile(irnb.parse(text("()", body, "memref.global constant @g : memref<2xi32> = dense<1>\n")))()


def test_a_global_keeps_its_state_and_an_allocation_does_not():
    body = """%g = memref.get_global @g : memref<2xi32>
    %r = memref.alloc() : memref<2xi32>
    affine.for %i = 0 to 2 {
      %a = memref.atomic_rmw addi %one, %g[%i] : (i32, memref<2xi32>) -> i32
      %b = memref.atomic_rmw addi %a, %r[%i] : (i32, memref<2xi32>) -> i32
    }
    return %r : memref<2xi32>"""
    program = irnb.compile(
        irnb.parse(text("() -> memref<2xi32>", body, "memref.global @g : memref<2xi32> = dense<1>\n"))
    )
    assert [program()[1] for _ in range(3)] == [1, 2, 3]


def test_runaway_recursion_is_an_error():
    program = irnb.compile(irnb.parse(FIBONACCI.replace(" private", "")))
    with pytest.raises(irnb.Error, match="calls of @fib nest too deeply"):
        program(1 << 30)
    assert program(20) == 6765


ENDLESS = f"""scf.while : () -> () {{
  %v = memref.load %x[%i] : {V}
  %go = arith.cmpf une, %v, %v : f32
  scf.condition(%go)
}} do {{ scf.yield }}"""


@pytest.mark.parametrize("loop", ["scf.for %i = %c0 to %n step %c1", "scf.parallel (%i) = (%c0) to (%n) step (%c1)"])
def test_an_endless_loop_can_be_interrupted(loop):
    body = f"%n = memref.dim %x, %c0 : {V}\n{loop} {{\n{ENDLESS}\n}}\nreturn"
    program, x = irnb.compile(irnb.parse(text(f"(%x: {V})", body))), np.zeros(4000, np.float32)
    program(x)
    x[-1] = np.nan
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        program(x)
    assert program(np.zeros(4000, np.float32)) is None


@pytest.mark.parametrize("rows", ["50", "?"])
def test_checks_let_irnbs_own_matmul_through(rows):
    a, b, c = f"tensor<{rows}x70xf32>", "tensor<70x37xf32>", f"tensor<{rows}x37xf32>"
    body = f"%y = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c} return %y : {c}"
    program = irnb.compile(irnb.parse(str(after(text(f"(%a: {a}, %b: {b}, %c: {c}) -> {c}", body)))))
    x, y, z = numbers(50, 70), numbers(70, 37), numbers(50, 37)
    np.testing.assert_array_equal(program(x, y, z), x @ y + z)
    assert any(op.name == "linalg.matmul" for op in program.module.walk())


def test_memrefs_that_alias_are_read_in_order():
    body = f"affine.for %i = 0 to 60 {{ %v = affine.load %x[%i] : {V} affine.store %v, %y[%i] : {V} }} return"
    x = np.arange(1, 62, dtype=np.float32)
    irnb.compile(irnb.parse(text(f"(%x: {V}, %y: {V})", body)))(x[:-1], x[1:])
    np.testing.assert_array_equal(x, np.ones(61))


def test_a_parallel_loop_whose_length_overflows_is_refused():
    body = f"scf.parallel (%i) = (%a) to (%b) step (%c1) {{ memref.store %v, %x[%i] : {V} }} return"
    program = irnb.compile(irnb.parse(text(f"(%a: index, %b: index, %v: f32, %x: {V})", body)))
    with pytest.raises(irnb.Error, match="too many iterations"):
        program(-(1 << 63), (1 << 63) - 1, 1.0, np.zeros(4, np.float32))
    assert program((1 << 63) - 1, -(1 << 63), 1.0, np.zeros(4, np.float32)) is None


def test_a_parallel_loop_needs_a_positive_step():
    with pytest.raises(irnb.Error, match="its step must be positive"):
        irnb.compile(irnb.parse(text("()", "scf.parallel (%i) = (%c0) to (%c2) step (%c0) {} return")))()
