import numpy as np
import pytest

from irnb.ir import FunctionType, IntegerType, MemRefType, Number, TensorType, byte_width, make_constant, type_of
from irnb.ir.types import IndefiniteType, dtype_of, element_of, f16, f32, i1, i8, i64, integer, like


def test_equal_types_are_one_object():
    assert TensorType([2, None], f32) is TensorType((2, None), f32)
    assert TensorType([2], f32) is not MemRefType([2], f32)
    assert integer(8) is i8


def test_spelling():
    assert str(MemRefType([None, 4], f16, "1")) == "memref<?x4xf16, 1>"
    assert str(FunctionType([i1], [FunctionType([], [i8])])) == "(i1) -> (() -> i8)"


def test_shapes():
    type = TensorType([2, None, 3], f32)
    assert (type.rank, type.size, type.dynamic_dims) == (3, None, [1])
    assert type.with_shape([2, 3]).size == 6
    assert type.admits([None, 5, 3])
    assert not type.admits([3, 5, 3])
    assert not type.admits([2, 5])


def test_a_scalable_vector_has_an_element_type():
    type = IndefiniteType("vector<[4]x", f32)
    assert element_of(type) is f32
    assert str(like(type, i1)) == "vector<[4]xi1>"


@pytest.mark.parametrize(("name", "dtype"), [("i8", np.int8), ("si8", np.int8), ("ui8", np.uint8)])
def test_integers_wrap_as_numpy_does(name, dtype):
    type, values = IntegerType(name, 8), np.arange(-600, 600)
    assert dtype_of(type) == dtype
    assert [type.wrap(value) for value in values.tolist()] == values.astype(dtype).tolist()


def test_constants_round_to_their_type():
    assert make_constant(0.1, f32).value == float(np.float32(0.1))
    assert make_constant(1e39, f32).value == make_constant(1e5, f16).value == np.inf
    assert make_constant(300, TensorType([2], i8)).array.tolist() == [44, 44]
    assert [type_of(make_constant(1, type)) for type in (i1, i8, i64)] == [i1, i8, i64]
    assert [byte_width(type) for type in (i1, TensorType([2], f16))] == [1, 2]


def test_numbers_compare_by_their_bits():
    assert len({Number(value, f32) for value in (0.0, -0.0, np.nan, float("nan"))}) == 3
