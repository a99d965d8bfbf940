import random

import numpy as np
import pytest

import irnb
from irnb.ir import byte_width
from irnb.passes.arena import ALIGNMENT, Lifetime, pack
from tests.passes.checking import check_pass

FLOW = "canonicalize,iree-dispatch-creation-form-dispatch-regions,iree-flow-outline-dispatch-regions,iree-flow-deduplicate-executables"
COPIES = f"{FLOW},iree-stream-materialize-copy-on-write"
T = "tensor<8x8xf32>"
INSERT = f"[0, 0] [2, 2] [1, 1] : tensor<2x2xf32> into {T}"


def layers(count):
    lines = (f"%{i + 1} = linalg.matmul ins(%{i}, %w : {T}, {T}) outs(%w : {T}) -> {T}" for i in range(count))
    return f"func.func @main(%0: {T}, %w: {T}) -> {T} {{\n{' '.join(lines)}\nreturn %{count} : {T}\n}}"


def test_equal_dispatches_share_one_executable_named_as_iree_would():
    checks = """
    // CHECK: flow.executable.export public @main_dispatch_0_matmul_8x8x8_f32
    // CHECK-NOT: flow.executable private
    // CHECK-COUNT-3: flow.dispatch @main_dispatch_0::@main_dispatch_0_matmul_8x8x8_f32
    """
    check_pass(FLOW, checks + layers(3))


def test_dead_buffers_are_reused():
    checks = "// CHECK: %arena = memref.alloc() : memref<512xi8>\n// CHECK-COUNT-3: memref.view %arena\n"
    check_pass(f"{COPIES},irnb-bufferize,irnb-pack-arena", checks + layers(4))


def test_large_temporaries_borrow_the_result_s_buffer():
    text = layers(5).replace("8x8", "512x512")
    lowered = irnb.lower(irnb.parse(text), to="stream")[-1].module
    sizes = [op.type.size * byte_width(op.type) for op in lowered.walk() if op.name == "memref.alloc"]
    assert sizes == [1 << 20] * 2
    x, w = np.random.default_rng(0).standard_normal((2, 512, 512), np.float32) / 32
    expected, program = x, irnb.compile(irnb.parse(text))
    for _ in range(5):
        expected = expected @ w + w
    for result in [irnb.interpret(lowered, x, w), program(x, w), program(x, w), program(x, w)]:
        np.testing.assert_allclose(result, expected, atol=1e-5)


def test_a_small_buffer_does_not_keep_a_large_one_from_a_gap():
    assert pack([Lifetime(0, 1, 64), Lifetime(1, 2, 640), Lifetime(2, 3, 128)])[1] == 768


def test_an_argument_is_copied_once_before_a_chain_of_updates():
    check_pass(
        COPIES,
        f"""
        // CHECK: func.func @main(
        // CHECK: flow.tensor.clone %x
        // CHECK-NOT: flow.tensor.clone
        func.func @main(%x: {T}, %p: tensor<2x2xf32>) -> {T} {{
          %0 = tensor.insert_slice %p into %x{INSERT}
          %1 = tensor.insert_slice %p into %0[4, 4] [2, 2] [1, 1] : tensor<2x2xf32> into {T}
          return %1 : {T}
        }}""",
    )


def test_a_tensor_that_is_still_needed_is_copied():
    check_pass(
        COPIES,
        f"""
        // CHECK: flow.tensor.clone %0
        func.func @main(%x: {T}, %p: tensor<2x2xf32>) -> ({T}, {T}) {{
          %0 = linalg.matmul ins(%x, %x : {T}, {T}) outs(%x : {T}) -> {T}
          %1 = tensor.insert_slice %p into %0{INSERT}
          return %0, %1 : {T}, {T}
        }}""",
    )


def test_an_aliased_argument_is_updated_in_place():
    check_pass(
        COPIES,
        f"""
        // CHECK-NOT: flow.tensor.clone
        util.func public @main(%state: !hal.buffer_view, %p: tensor<2x2xf32>) -> {T} {{
          %0 = hal.tensor.import %state : !hal.buffer_view -> {T}
          %1 = tensor.insert_slice %p into %0{INSERT}
          %2 = hal.tensor.alias %1 : {T} to %state : !hal.buffer_view
          util.return %2 : {T}
        }}""",
    )


def test_a_buffer_is_read_and_written_in_the_order_of_the_program():
    view, type = "!hal.buffer_view", "tensor<2xf32>"
    module = irnb.parse(f"""util.func public @main(%state: {view}) -> ({type}, {type}) {{
      %old = hal.tensor.import %state : {view} -> {type}
      %sum = arith.addf %old, %old : {type}
      %first = hal.tensor.alias %sum : {type} to %state : {view}
      %new = hal.tensor.import %state : {view} -> {type}
      %product = arith.mulf %new, %old : {type}
      %second = hal.tensor.alias %product : {type} to %state : {view}
      util.return %first, %second : {type}, {type}
    }}""")
    program = irnb.compile(module)
    for run in (lambda state: irnb.interpret(module, state), program, program):
        state = np.array([3, 5], np.float32)
        assert [array.tolist() for array in (*run(state), state)] == [[6, 10], [18, 50], [18, 50]]


@pytest.mark.parametrize("seed", range(5))
def test_buffers_that_live_together_never_overlap(seed):
    draw = random.Random(seed).randrange
    lifetimes = [Lifetime(first := draw(50), first + draw(10), draw(1000)) for _ in range(80)]
    offsets, total = pack(lifetimes)
    placed = list(zip(lifetimes, offsets, strict=True))
    for i, (a, start) in enumerate(placed):
        assert start % ALIGNMENT == 0
        assert start + a.size <= total < sum(lifetime.size for lifetime in lifetimes) / 2
        for b, other in placed[:i]:
            assert a.last < b.first or b.last < a.first or start + a.size <= other or other + b.size <= start


def test_a_loop_updates_its_own_tensor_in_place():
    module = irnb.parse("""func.func @main(%x: tensor<6x4xf32>) -> tensor<6x4xf32> {
      %c1 = arith.constant 1 : index
      %c6 = arith.constant 6 : index
      %y = scf.for %i = %c1 to %c6 step %c1 iter_args(%rows = %x) -> tensor<6x4xf32> {
        %row = tensor.extract_slice %x[%i, 0] [1, 4] [1, 1] : tensor<6x4xf32> to tensor<4xf32>
        %square = arith.mulf %row, %row : tensor<4xf32>
        %next = tensor.insert_slice %square into %rows[%i, 0] [1, 4] [1, 1] : tensor<4xf32> into tensor<6x4xf32>
        scf.yield %next : tensor<6x4xf32>
      }
      return %y : tensor<6x4xf32>
    }""")
    x, trace = np.arange(24, dtype=np.float32).reshape(6, 4), irnb.lower(module, to="stream")
    assert trace["iree-stream-materialize-copy-on-write"].rules["in place"] == 1
    for result in (irnb.compile(module)(x), irnb.interpret(trace[-1].module, x)):
        np.testing.assert_array_equal(result, np.vstack([x[:1], x[1:] ** 2]))
    assert x[5, 3] == 23


SHARED_OFFSETS = f"{FLOW},irnb-pass-offsets-as-operands"
STACK = "tensor<3x8x8xf32>"


def test_dispatches_that_differ_in_their_offsets_share_one_executable():
    lines = "\n".join(
        f"%w{i} = tensor.extract_slice %stack[{i}, 0, 0] [1, 8, 8] [1, 1, 1] : {STACK} to {T}\n"
        f"%{i + 1} = linalg.matmul ins(%{i}, %w{i} : {T}, {T}) outs(%{i} : {T}) -> {T}\n"
        f"%all{i + 1} = tensor.insert_slice %0 into %all{i}[{2 - i}, 0, 0] [1, 8, 8] [1, 1, 1] : {T} into {STACK}"
        for i in range(3)
    )
    text = f"""
    // CHECK: tensor.extract_slice %{{{{.*}}}}[%offset, 0, 0]
    // CHECK: offsets = [%offset, 0, 0]
    // CHECK-NOT: flow.executable private
    // CHECK: func.func @main(
    func.func @main(%0: {T}, %stack: {STACK}, %all0: {STACK}) -> ({T}, {STACK}) {{
      {lines}
      return %3, %all3 : {T}, {STACK}
    }}"""
    check_pass(SHARED_OFFSETS, text)
    program = irnb.compile(irnb.parse(text))
    x, stack, _ = arguments = program["main"].random_arguments()
    expected = x
    for layer in stack:
        expected = expected @ layer + expected
    for product, copies in (program(*arguments), program(*arguments)):
        np.testing.assert_allclose(product, expected, rtol=1e-4, atol=1e-4)
        assert (copies == x).all()
    run = irnb.inspect(irnb.parse(text), *arguments)
    np.testing.assert_allclose(run.results[0], expected, rtol=1e-4, atol=1e-4)


def test_an_offset_into_padding_stays_in_its_executable():
    lines = "\n".join(
        f"%s{i} = tensor.extract_slice %padded[{i}] [4] [1] : tensor<6xf32> to tensor<4xf32>\n"
        f"%r{i} = linalg.exp ins(%s{i} : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>"
        for i in (0, 2)
    )
    check_pass(
        SHARED_OFFSETS,
        f"""
        // CHECK-COUNT-2: flow.executable private
        func.func @main(%x: tensor<4xf32>, %fill: f32) -> (tensor<4xf32>, tensor<4xf32>) {{
          %padded = tensor.pad %x low[1] high[1] {{ ^bb0(%i: index): tensor.yield %fill : f32 }} : tensor<4xf32> to tensor<6xf32>
          {lines}
          return %r0, %r2 : tensor<4xf32>, tensor<4xf32>
        }}""",
    )
