import ml_dtypes
import numpy as np
import pytest

from irnb.abi import Signature, entry_point, entry_points
from irnb.ir import Error
from tests.ir_text import parsed


def signature(arguments, body=""):
    return Signature.of(entry_point(parsed(f"\nfunc.func @f({arguments}) {{ {body}\n return }}")))


def functions(*names):
    return parsed("".join(f"func.func {name}() {{ return }}\n" for name in names))


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["@a", "private @b"], "a"),
        (["@a$async", "@a"], "a"),
        (["@a", "@forward"], "forward"),
        (["@a$async"], "a$async"),
    ],
)
def test_default_entry_point(names, chosen):
    assert entry_point(functions(*names)).sym_name == chosen


def test_entry_point_errors_list_the_choices():
    module = functions("@a", "@b", "@b$async")
    assert list(entry_points(module)) == ["a", "b"]
    for name in (None, "c"):
        with pytest.raises(Error, match="@a, @b\n"):
            entry_point(module, name)
    with pytest.raises(Error, match="no public function"):
        entry_point(functions("private @a"))


@pytest.mark.parametrize(
    ("type", "value", "held"),
    [
        ("tensor<?xi8>", np.uint8([255]), np.int8([-1])),
        ("tensor<2xi8>", [255, 1], np.int8([-1, 1])),
        ("tensor<1xi8> {iree.abi.encoding = tensor<1xui8>}", np.uint8([255]), np.int8([-1])),
        ("!torch.vtensor<[1],ui8>", [255], np.int8([-1])),
        ("!torch.vtensor<[?],si64>", [2.0], np.int64([2])),
        ("tensor<2xf32>", np.float32([1, 2, 3])[::2], np.float32([1, 3])),
        ("tensor<1xf32>", np.frombuffer(bytes(5), np.float32, offset=1), np.float32([0])),
        ("tensor<1xbf16>", [0.5], np.array([0.5], ml_dtypes.bfloat16)),
        ("tensor<f32>", 2, np.array(2, np.float32)),
        ("index", 3, np.int64(3)),
        ("i1", True, np.True_),
        ("!torch.float", 1, np.float64(1)),
    ],
)
def test_bind(type, value, held):
    (bound,) = signature(f"%x: {type}").bind([value])
    assert repr(bound) == repr(held)
    assert bound.flags.c_contiguous and bound.flags.aligned


@pytest.mark.parametrize(
    ("type", "values", "message"),
    [
        ("tensor<?x2xf32>", [], r"@f\(%x: float32\[\?, 2\]\) takes 1 argument, but was given 0"),
        ("tensor<?x2xf32>", [np.zeros((1, 2))], r"argument 1 \(%x\) must have dtype float32, not float64; convert"),
        ("tensor<?x2xf32>", [np.zeros((1, 3), "f4")], r"must have shape \[\?, 2\], but has shape \[1, 3\]"),
        ("!torch.vtensor<[1],si8>", [np.uint8([1])], "must have dtype int8"),
        ("tensor<1xi8>", [[300]], "cannot represent"),
        ("tensor<1xi32>", [[0.5]], "cannot represent"),
        ("i1", [2], "cannot represent"),
        ("f32", [[1, 2]], "must be a single number"),
        ("tensor<1xf32>", [None], "must be numeric"),
        ("tensor<2x2xf32>", [[[1], [2, 3]]], "cannot be read as an array"),
        ("tensor<2xf80>", [[1, 2]], "no dtype for f80"),
    ],
)
def test_bad_arguments(type, values, message):
    with pytest.raises(Error, match=message) as caught:
        signature(f"%x: {type}").bind(values)
    assert caught.value.line == 2


@pytest.mark.torch
def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x, y = torch.ones(2, requires_grad=True), torch.full((2,), 1.5, dtype=torch.bfloat16)
    a, b = signature("%x: tensor<2xf32>, %y: tensor<2xbf16>").bind([x, y])
    assert (a.ctypes.data, b.astype(float).tolist()) == (x.data_ptr(), [1.5, 1.5])


def test_mutated_arguments():
    type = "memref<2xf32>"
    body = f"""%v = memref.reinterpret_cast %y to offset: [0], sizes: [2], strides: [1] : {type} to {type}
      linalg.copy ins(%x : {type}) outs(%v : {type})  memref.copy %x, %z : {type} to {type}"""
    copying = signature(f"%x: {type}, %y: {type}, %z: {type}", body)
    assert [slot.is_mutated for slot in copying.arguments] == [False, True, True]
    y, z = np.zeros((2, 2), np.float32)
    assert all(array is y for array in copying.bind([y, y, y]))  # memrefs may alias
    assert copying.has_aliases([y, y, z]) and not copying.has_aliases([y.copy(), y, z])
    for unwritable in ([0, 0], np.broadcast_to(y, 2), np.zeros(4, np.float32)[::2]):
        with pytest.raises(Error, match="written in place"):
            copying.bind([y, unwritable, z])


def test_tensors_that_overlap_a_written_one():
    type = "!torch.tensor<[2],f32>"
    body = "\n".join(f"%{name}1 = torch.aten.neg_ %{name} : {type} -> {type}" for name in "yz")
    negating, (y, z) = signature(f"%x: {type}, %y: {type}, %z: {type}", body), np.zeros((2, 2), np.float32)
    source, target, _ = negating.bind([y, y, z])
    assert target is y and not np.shares_memory(source, y)
    with pytest.raises(Error, match="overlaps %y"):
        negating.bind([z, y, y])


def test_arguments_by_name():
    three = signature("%x: f32, %y: f32, %z: f32", "")
    assert three.in_order([1], {"z": 3, "y": 2}) == (1, 2, 3)
    for named, cause in [("x", "%x was given twice"), ("w", "%w is not one of them"), ("y", "%z was not given")]:
        with pytest.raises(Error, match=cause):
            three.in_order([1], {named: 0})


def test_integers_narrower_than_their_dtype():
    narrow = signature("%x: tensor<2xi12>, %y: tensor<2xi4>", "")
    assert [array.tolist() for array in narrow.bind([np.int16([4095, -2048]), [-8, 7]])] == [[-1, -2048], [-8, 7]]
    for values, cause in [([[5000, 0], [0, 0]], "holds 5000, which i12"), ([[0, 0], [16, 0]], "cannot represent")]:
        with pytest.raises(Error, match=cause):
            narrow.bind(values)


WRAPPED = """
util.func @f$async(%x: !hal.buffer_view, %unused: !hal.buffer_view, %cache: !hal.buffer_view, %wait: !hal.fence) -> !hal.buffer_view {
  %n = hal.buffer_view.dim<%x : !hal.buffer_view>[0] : index
  %t = hal.tensor.import wait(%wait) => %x : !hal.buffer_view -> tensor<?xui8> as tensor<?xi8>{%n}
  %c = hal.tensor.import %cache : !hal.buffer_view -> tensor<70000xf16>
  %a = hal.tensor.alias %c : tensor<70000xf16> to %cache : !hal.buffer_view
  %r = hal.tensor.export %t : tensor<?xui8> as tensor<?xi8>{%n} -> !hal.buffer_view
  util.return %r : !hal.buffer_view
}
util.func @f(%x: !hal.buffer_view, %unused: !hal.buffer_view, %cache: !hal.buffer_view) -> !hal.buffer_view {
  %none = util.null : !hal.fence
  %r = util.call @f$async(%x, %unused, %cache, %none) : (!hal.buffer_view, !hal.buffer_view, !hal.buffer_view, !hal.fence) -> !hal.buffer_view
  util.return %r : !hal.buffer_view
}"""


@pytest.mark.parametrize(("name", "fences"), [("f", []), ("f$async", [None])])
def test_buffer_views(name, fences):
    wrapped = Signature.of(entry_point(parsed(WRAPPED), name))
    assert str(wrapped) == f"@{name}(%x: uint8[?], %unused: any array, %cache: float16[70000])"
    assert [slot.is_mutated for slot in wrapped.arguments] == [False, False, True]
    assert repr(wrapped.wrap([np.int8([-1])])) == repr(np.uint8([255]))
    x, _, cache, *rest = wrapped.bind(wrapped.random_arguments(1))
    assert rest == fences and x.dtype == np.int8 and set(x) <= {0, 1}
    assert abs(cache.astype(float).std() - 1) < 0.05
    np.testing.assert_array_equal(cache, wrapped.random_arguments(1)[2])
