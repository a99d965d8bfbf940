"""Calls, branches, globals, the HAL ABI, dispatches, and what subclasses rely on."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from irnb.abi import Parameters, entry_point
from irnb.interp import Interpreter, interpret
from irnb.ir import Error, ErrorList
from tests.interp.running import assert_same, function, run
from tests.ir_text import parsed

T = "tensor<2xf32>"
FACTORIAL = """
func.func @main(%n: i64) -> i64 {
  %one = arith.constant 1 : i64
  %done = arith.cmpi eq, %n, %one : i64
  cf.cond_br %done, ^end(%one : i64), ^more
^more:
  %less = arith.subi %n, %one : i64
  %rest = call @main(%less) : (i64) -> i64
  %product = arith.muli %rest, %n : i64
  cf.br ^end(%product : i64)
^end(%r: i64):
  return %r : i64
}"""


def test_branches_and_recursion():
    assert interpret(parsed(FACTORIAL), 10) == 3628800
    with pytest.raises(Error, match="nest too deeply") as caught:
        interpret(parsed(FACTORIAL), 0)
    assert caught.value.line == 8


def test_threads_share_an_interpreter():
    module = function(
        "%n: index",
        "index",
        "%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %c0) -> index { %t = arith.addi %s, %i : index scf.yield %t : index }",
    )
    interpreter, counts = Interpreter(module, Parameters()), [20000, 20001]
    with ThreadPoolExecutor(2) as pool:
        sums = list(pool.map(lambda n: interpreter.call(entry_point(module), [np.int64(n)])[0], counts))
    assert sums == [sum(range(n)) for n in counts]


def test_everything_that_cannot_run_is_listed_first():
    module = parsed("""
      func.func private @external()
      func.func private @unreached() { "my.unreached"() : () -> ()  return }
      func.func private @inner() { "my.op"() : () -> ()  return }
      func.func @main() {
        call @external() : () -> ()
        call @inner() : () -> ()
        %t = tensor.empty() : tensor<2xi128>
        return
      }""")
    with pytest.raises(ErrorList) as caught:
        interpret(module)
    assert [(error.line, error.message) for error in caught.value.errors] == [
        (4, "my.op: irnb cannot run this op"),
        (6, "func.call: @external has no body in this module"),
        (8, "tensor.empty: NumPy has no dtype for i128"),
    ]


def test_an_elided_constant_is_reported_at_its_op():
    with pytest.raises(Error, match="elided") as caught:
        run("", T, f"%r = arith.constant dense_resource<__elided__> : {T}")
    assert caught.value.line == 2


def test_globals_keep_their_own_state():
    module = parsed(f"""
      util.global private mutable @state : {T}
      util.initializer {{ %c = arith.constant dense<[1.0, 2.0]> : {T}  util.global.store %c, @state : {T}  util.return }}
      util.func @swap(%x: {T}) -> {T} {{
        %old = util.global.load @state : {T}  util.global.store %x, @state : {T}  util.return %old : {T} }}""")
    interpreter, x = Interpreter(module, Parameters()), np.float32([3, 4])
    assert_same(interpreter.call(entry_point(module), [x])[0], [1, 2])
    x[:] = 0
    assert_same(interpreter.call(entry_point(module), [x])[0], [3, 4])


def test_alias_writes_the_storage_and_spares_older_tensors():
    view = "!hal.buffer_view"
    body = f"""%old = hal.tensor.import %x : {view} -> {T}  %new = arith.negf %old : {T}
      %stored = hal.tensor.alias %new : {T} to %x : {view}
      %a = hal.tensor.export %old : {T} -> {view}  %b = hal.tensor.export %stored : {T} -> {view}
      %r:2 = util.optimization_barrier %a, %b : {view}, {view}"""
    x = np.float32([1, 2])
    old, stored = run(f"%x: {view}", f"{view}, {view}", body, x)
    assert (old.tolist(), x.tolist()) == ([1, 2], [-1, -2])
    assert np.shares_memory(stored, x)


def test_a_writable_buffer_is_written_through():
    body = f"%b = bufferization.to_buffer %x : {T} to memref<2xf32>  memref.store %v, %b[%c1] : memref<2xf32>"
    x = np.float32([1, 2])
    run(f"%x: {T}, %v: f32", "", body, x, 5)
    assert_same(x, [1, 5])


def test_materializing_spares_older_tensors():
    body = f"""%r = bufferization.to_tensor %x : memref<2xf32> to {T}  %new = arith.negf %r : {T}
      bufferization.materialize_in_destination %new in writable %x : ({T}, memref<2xf32>) -> ()"""
    x = np.float32([1, 2])
    assert_same(run("%x: memref<2xf32>", T, body, x), [1, 2])
    assert_same(x, [-1, -2])


def test_a_dispatch_leaves_its_tied_operand():
    binding = f"!iree_tensor_ext.dispatch.tensor<readwrite:{T}>"
    module = parsed(f"""
      flow.executable private @e {{
        flow.executable.export public @f
        builtin.module {{ func.func @f(%b: {binding}) {{
          %t = iree_tensor_ext.dispatch.tensor.load %b, offsets = [0], sizes = [1], strides = [1] : {binding} -> tensor<1xf32>
          iree_tensor_ext.dispatch.tensor.store %t, %b, offsets = [1], sizes = [1], strides = [1] : tensor<1xf32> -> {binding}
          return }} }} }}
      func.func @main(%x: {T}) -> ({T}, {T}) {{
        %n = flow.dispatch.region -> ({T}) {{ %y = arith.negf %x : {T}  flow.return %y : {T} }}
        %r = flow.dispatch @e::@f(%n) : ({T}) -> %n
        return %n, %r : {T}, {T} }}""")
    assert [result.tolist() for result in interpret(module, [1, 2])] == [[-1, -2], [-1, -1]]


def test_memory_follows_the_live_values():
    type, x = "tensor<?xf32>", np.ones(1 << 18, np.float32)
    body = " ".join(f"%v{i + 1} = arith.negf %v{i} : {type}" for i in range(40))
    module = function(f"%v0: {type}", type, f"{body} %r = arith.negf %v40 : {type}")
    tracemalloc.start()
    interpret(module, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * x.nbytes


def test_subclasses_see_each_op_and_can_evaluate_a_few():
    class Recording(Interpreter):
        def execute(self, op, operands):
            seen.append(op.name)
            return super().execute(op, operands)

    body = "%q = arith.divsi %n, %c0 : index  %s = arith.addi %n, %c2 : index  %r = arith.muli %s, %s : index"
    module, seen = function("%n: index", "index", body), []
    block = entry_point(module).body
    assert Recording(module, Parameters()).evaluate(block.terminator.operands, {block.arguments[0]: np.int64(3)}) == [
        25
    ]
    assert seen == ["arith.constant", "arith.addi", "arith.muli"]
