import numpy as np
import pytest

import irnb
from irnb.dialects.func import KERNEL
from irnb.passes.host import host_ops
from tests.ir_text import after, iree_opt
from tests.passes.handwritten.programs import PROGRAMS


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_means_the_same_at_each_stage(name):
    text, arguments, expected = PROGRAMS[name]
    module, lowered = irnb.parse(text), irnb.parse(str(after(text)))
    program = irnb.compile(module)
    runs = [lambda *x: irnb.interpret(module, *x), lambda *x: irnb.interpret(lowered, *x), program, program]
    for run in runs:
        np.testing.assert_array_equal(run(*(x.copy() for x in arguments)), expected(*arguments))
    main = next(op for op in lowered.op.body.ops if op.sym_name == "main")
    is_interpreted = any(op.regions or op.successors for op in host_ops(main))
    assert is_interpreted == (name == "shared outputs")
    assert any(KERNEL in op.attributes for op in lowered.op.body.ops)


@pytest.mark.parametrize("name", ["linalg on buffers", "tiled matmul", "fibonacci"])
def test_lowered_code_compiles_again(name):
    text, arguments, expected = PROGRAMS[name]
    np.testing.assert_array_equal(irnb.compile(irnb.parse(str(after(text))))(*arguments), expected(*arguments))


@pytest.mark.iree
@pytest.mark.parametrize("name", PROGRAMS)
def test_iree_accepts_what_the_passes_leave(name):
    assert "func.func" in iree_opt(str(after(PROGRAMS[name][0])))


@pytest.mark.iree
@pytest.mark.parametrize("name", ["collatz", "gcd"])
def test_iree_computes_the_same(name):
    """IREE takes no memrefs from its caller, so these are programs on scalars."""
    from iree import compiler, runtime

    text, arguments, _ = PROGRAMS[name]
    module = irnb.parse(text)
    given = text.replace("index.casts", "arith.index_cast")  # iree-compile lacks the index dialect
    binary = compiler.compile_str(given, target_backends=["vmvx"])
    expected = runtime.load_vm_flatbuffer(binary, driver="local-sync").main(*map(int, arguments))
    assert irnb.compile(module)(*arguments) == expected
