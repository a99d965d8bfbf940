"""The op table. `cases.case_of` makes a runnable case of a row."""

from importlib import import_module
from math import fmod, inf, nan

from tests.aten.cases import Code, S, T
from tests.aten.cases import Row as R

# fmt: off
X, CUBE, IMAGE, EMPTY, POINT = T(3, 5), T(2, 3, 4), T(2, 4, 7, 6), T(0, 3), T()
HALF, BRAIN, DOUBLE = (T(3, 5, of=dtype) for dtype in ("f16", "bf16", "f64"))
INTS, LONGS, BYTES, BOOLS = (T(3, 5, of=dtype) for dtype in ("si32", "si64", "ui8", "i1"))
SPECIAL = T(values=[0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -7.0, 30.0, -30.0, inf, -inf, nan])
COLUMN = T(values=[[0.0], [-0.0], [0.1], [-2.0], [3.0], [inf], [-inf], [nan]])
DIVISORS = T(values=[1, -2, 3, -4, 7], of="si32")
TIES = T(values=[[1, 3, 3, 0], [nan, 5, nan, -inf], [-inf] * 4, [2, 2, 0, 0]])


def _torch():
    return import_module("torch")


def positions(*shape, below, start=0, of="si64"):
    return T(*shape, of=of, within=(start, below))


def each(names, *operands, **named):
    return [R(name, *operands, **named) for name in names.split()]


def over(names, tensors, *operands, **named):
    return [row for tensor in tensors for row in each(names, tensor, *operands, **named)]


def overloads(names, overload):
    return " ".join(f"{name}.{overload}" for name in names.split())


def primitives(names):
    return " ".join(f"prims.{name}" for name in names.split())


COMPARISONS = "eq ne lt le gt ge not_equal less less_equal greater greater_equal"
BITWISE = "bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__"

POINTWISE = [
    *each("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh arcsin arccos arctan arcsinh arccosh arctanh", SPECIAL),
    *each("exp exp2 expm1 log log2 log10 log1p sqrt rsqrt erf erfc special_erf special_erfc special_expm1 special_log1p", SPECIAL),
    *over("exp rsqrt sigmoid reciprocal", [HALF, BRAIN, DOUBLE, INTS, BOOLS, EMPTY, POINT]),
    *over("ceil floor trunc fix round neg negative abs absolute sign sgn signbit square positive", [SPECIAL, INTS, BYTES]),
    *over("isnan isinf isposinf isneginf isfinite logical_not nan_to_num", [SPECIAL, INTS, HALF]),
    *each("frac deg2rad rad2deg logit", SPECIAL), R("logit", SPECIAL, 0.1), R("nan_to_num", SPECIAL, 1.0, 2.0, 3.0),
    R("square", BOOLS), R("prims.sqrt", X), *each("sinc special_sinc", T(values=[0, 0.3, -2.5])), R("heaviside", SPECIAL, COLUMN), R("div.Tensor_mode", T(values=[2047], of="f16"), T(values=[1.001], of="f16"), "trunc"),
    R("round.decimals", X, decimals=2), R("round.decimals", SPECIAL, decimals=-1),
    *over("bitwise_not", [INTS, BYTES, BOOLS]),
    *each(overloads("add sub subtract rsub mul multiply div divide true_divide fmod copysign xlogy " + COMPARISONS, "Tensor"), SPECIAL, COLUMN),
    *each(overloads("add sub subtract rsub mul multiply div divide true_divide fmod remainder copysign floor_divide " + COMPARISONS, "Scalar"), SPECIAL, S(1.5)),
    *each("maximum minimum max.other min.other fmax fmin atan2 arctan2 logaddexp pow.Tensor_Tensor isclose floor_divide", SPECIAL, COLUMN),
    *each("logical_and logical_or logical_xor clamp_min.Tensor clamp_max.Tensor", SPECIAL, COLUMN),
    *each("remainder.Tensor", X, T(5)), R("remainder.Scalar_Tensor", 7, DIVISORS), R("floor_divide", T(values=[1.0]), T(values=[0.1])),
    *over("remainder.Tensor fmod.Tensor floor_divide div.Tensor maximum lt.Tensor pow.Tensor_Tensor", [INTS, BYTES], DIVISORS),
    *each("remainder.Tensor floor_divide minimum gt.Tensor pow.Tensor_Tensor", BYTES, T(5, of="ui8", within=(1, 256))),
    *(R("div.Tensor_mode", x, DIVISORS, mode) for x in (X, INTS) for mode in (None, "floor", "trunc")),
    *(R("div.Scalar_mode", LONGS, S(-3), mode) for mode in ("floor", "trunc")),
    *each(overloads(BITWISE, "Tensor"), INTS, DIVISORS), *each(overloads(BITWISE, "Scalar"), BYTES, 6),
    *each("__and__.Tensor add.Tensor mul.Tensor maximum lt.Tensor", BOOLS, T(5, of="i1")),
    *over("bitwise_left_shift.Tensor bitwise_right_shift.Tensor __lshift__.Tensor __rshift__.Tensor", [INTS, BYTES], positions(5, below=4, of="ui8")),
    *each("bitwise_left_shift.Tensor_Scalar bitwise_right_shift.Tensor_Scalar __lshift__.Scalar __rshift__.Scalar", LONGS, 2),
    *each("add.Tensor sub.Tensor add_.Tensor", X, T(5), S(2.5)), R("add.Scalar", INTS, 3, 2), R("rsub.Scalar", X, 1, 2),
    *(R("add.Tensor", x, y) for x, y in [
        (INTS, LONGS), (BYTES, T(5, of="si8")), (HALF, BRAIN), (HALF, T(of="f64")), (INTS, T(of="f64")), (BOOLS, T(of="si16")),
        (T(of="f16"), T(of="f64")), (INTS, T(of="si64")), (T(3, 1), T(2, 1, 5)), (EMPTY, T(3)), (LONGS, HALF),
    ]),
    *over("add.Scalar mul.Scalar div.Scalar gt.Scalar", [HALF, BRAIN, DOUBLE, INTS, BOOLS], 0.1),
    R("mul.Scalar", T(values=[1e-3], of="f16"), 1e6), R("eq.Scalar", T(values=[0.1], of="f16"), 0.1), R("add.Scalar", BYTES, 200),
    R("mul_.Tensor", X, DOUBLE), R("relu_", X),
    *(R("pow.Tensor_Scalar", SPECIAL, exponent) for exponent in (0, 1, 2, 3, 5, -1, -2, -3, 0.5, -0.5, 1.7, S(3.0))),
    *(R("pow.Tensor_Scalar", x, exponent) for x in (INTS, HALF) for exponent in (2, 4, 2.0)), R("pow.Scalar", 2, X),
    R("lerp.Tensor", X, X, X), R("lerp.Scalar", X, X, 0.7), *each("addcmul addcdiv", X, X, T(5), 0.5),
    *each("clamp clip", SPECIAL, -1, S(2.0)), R("clamp", INTS, None, 2), R("clamp", INTS, 0.5), R("clamp", X, 1, -1),
    *each("clamp.Tensor clip.Tensor", X, T(5), T(3, 1)), *each("clamp_min clamp_max", SPECIAL, 0.5),
    R("where.self", BOOLS, X, T(5, of="si64")), R("where.Scalar", BOOLS, 1, 2.5), R("where.ScalarSelf", BOOLS, 1, HALF), R("where.ScalarOther", BOOLS, INTS, S(7)),
    R("masked_fill.Scalar", HALF, T(5, of="i1"), -inf), R("masked_fill.Tensor", INTS, BOOLS, POINT),
    *over("tril triu", [CUBE, BOOLS], S(1)), *each("tril triu", X, -1),
]

ACTIVATIONS = [
    *over("relu relu6 hardtanh leaky_relu sigmoid special_expit log_sigmoid silu elu selu celu softplus mish hardsigmoid hardswish hardshrink softshrink", [SPECIAL, HALF]),
    *over("gelu", [X, HALF, DOUBLE]), R("gelu", X, "tanh"), R("relu", INTS), R("elu", X, 0.5, 2, 3), R("celu", X, 2.0), R("softplus", X, 2, 1),
    R("threshold", SPECIAL, 0.5, 9), R("prelu", CUBE, T(3)), R("prelu", X, T(1)), R("_prelu_kernel", X, T(1, 5)), R("glu", CUBE, -1),
    *each("dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout", CUBE, 0.5, False),
    *over("softmax.int log_softmax.int _safe_softmax", [CUBE, HALF, TIES, POINT, T(3, 0)], -1), R("softmax.int", INTS, 0, "f64"),
    *each("_softmax _log_softmax", CUBE, 1, False),
]

CREATION = [
    *each("zeros ones", [S(2), 3]), R("ones", [], "i1"), R("full", [2, S(3)], S(1.5)), R("full", [2], 7), R("full", [0, 2], True), R("full", [2], 3.9, "si32"),
    *each("zeros_like ones_like zero zero_", HALF), R("full_like", INTS, 2.5, "f64"), *each("fill.Scalar fill_.Scalar", X, S(2)), R("fill.Tensor", INTS, POINT),
    *each("new_zeros new_ones", BYTES, [S(4)]), R("new_full", X, [2], 3, "si16"),
    R("empty.memory_format", [0, 2]), R("empty_like", EMPTY), R("new_empty", X, [0]), *each("empty_strided empty_permuted", [0, 2], [1, 0]),
    R("scalar_tensor", S(2.5)), R("scalar_tensor", S(3), "f16"), R("tensor.int", S(3)), R("tensor.bool", S(True)), R("tensor.float", S(0.5)),
    R("prim.NumToTensor.Scalar", S(3)), R("_shape_as_tensor", CUBE),
    R("arange", S(5)), R("arange", 0), R("arange", 4, "f16"), R("arange.start", S(-2), 3), R("arange.start_step", S(9), 1, S(-3)), R("arange.start_step", 0.5, S(2.0), 0.4),
    R("arange.start_step", 0.1, -7.9, -4.0, "si64"), R("new_empty_strided", X, [0], [1]), R("view.dtype", X, "si32"), R("view.dtype", BYTES, "si8"),
    R("prims.iota", 4, 1, 2, "si32", "cpu", False), R("linspace", -1, S(2.0), S(7)), R("linspace", 3, 4, 1), R("eye", S(3)), R("eye.m", 2, 4, "si64"),
    *each("clone contiguous detach alias lift_fresh lift cpu resolve_conj resolve_neg prims.view_of", X),
    *(R("to.dtype", x, dtype) for x in (T(6, within=(0, 120)), DOUBLE, BRAIN, LONGS, BYTES, BOOLS) for dtype in ("i1", "si8", "si64", "f16", "f64")),
    R("to.dtype", T(6, within=(0, 255)), "ui8"), R("to.dtype", SPECIAL, "i1"), *each("_to_copy to.dtype_layout prims.convert_element_type", X, "bf16"),
    R("to.device", X, "cpu", "f16"), *each("to.other type_as", X, INTS), R("copy", X, T(5, of="si32")),
]

VIEWS = [
    *each("view reshape _unsafe_view view_copy", CUBE, [S(6), -1]), R("view", CUBE, [4, 3, 2]), R("view", T(1, 1), []), R("view", POINT, [1, -1]), R("view", EMPTY, [3, -1]),
    R("_reshape_alias", X, [15], [1]), *each("view_as reshape_as", CUBE, T(6, 4)), *each("flatten.using_ints prims.collapse", IMAGE, 1, 2), R("flatten.using_ints", POINT), R("ravel", CUBE),
    R("unflatten.int", CUBE, -1, [2, -1]), R("prims.split_dim", CUBE, 2, 2), *over("unsqueeze", [X, POINT], -1), R("unsqueeze", X, 1),
    R("squeeze", T(1, 3, 1)), R("squeeze.dim", T(1, 3, 1), -1), R("squeeze.dim", X, 0), *each("squeeze.dims prims.squeeze", T(1, 3, 1), [0, 2]),
    *each("permute prims.transpose", CUBE, [2, 0, 1]), *each("transpose.int swapaxes swapdims movedim.int", CUBE, 0, -1), *each("t numpy_T mT", X), R("t", T(1, 4)),
    *each("expand broadcast_to", T(3, 1), [S(2), 3, 4]), R("expand", T(3, 1), [-1, 0]), R("expand_as", T(5), X), R("broadcast_tensors", [T(3, 1), T(5)]), R("prims.broadcast_in_dim", T(3), [2, 3, 4], [1]),
    *each("repeat tile", X, [2, 1, S(3)]), R("tile", X, [2]), R("repeat_interleave.self_int", X, S(2), 0), R("repeat_interleave.self_int", X, 3),
    *each("movedim.intlist moveaxis.intlist", IMAGE, [0, -1], [2, 0]), R("moveaxis.int", CUBE, 2, 1), *each("hstack vstack", [T(3), T(3)]), R("hstack", [X, X]), R("cat", [T(0), X], 1), R("unsafe_chunk", X, 3, 1),
    R("diag_embed", X, 1, 0, 2), R("diag_embed", BOOLS, -2, -1, 1), R("diag", T(3), 1), R("diag", X, -1), R("channel_shuffle", IMAGE, 2), R("unfold", POINT, 0, 1, 1), R("pad", IMAGE, [-1, 1, -2, 1], "circular"),
    R("meshgrid", [T(2), T(3)]), R("meshgrid.indexing", [T(2), T(3), T(4)], "xy"),
    *(R("diagonal", CUBE, offset, 2, 1) for offset in (0, 1, -2, 5)), R("unfold", IMAGE, 2, 3, 2), R("pixel_shuffle", IMAGE, 2), R("pixel_unshuffle", T(2, 4, 6), 2),
    *(R("slice.Tensor", X, 1, *span) for span in [(None, None), (1, 2**63 - 1, 2), (S(-3), S(-1)), (-99, 99, S(3)), (4, 2), (5, 9), (0, 1)]),
    R("slice_scatter", X, T(3, 2), 1, S(1), None, 2), R("select.int", CUBE, 1, S(-1)), R("select.int", T(4), 0, 2), R("select_scatter", X, T(3), 1, -2), R("narrow", X, 1, S(-4), 2),
    *each("split_with_sizes split.sizes unsafe_split_with_sizes", X, [S(1), 0, 4], 1), *each("split.Tensor unsafe_split.Tensor chunk", X, 2, -1), R("unbind.int", X),
    *each("cat concat concatenate", [X, T(3, 2, of="si64"), T(3, 0)], -1), R("stack", [X, X], -1), R("stack", [POINT, POINT]),
    R("diff", X, 2), R("diff", BOOLS, 1, 0, BOOLS, BOOLS), *each("flip prims.rev", CUBE, [0, 2]), R("roll", CUBE, [S(1), -7], [1, 2]), R("roll", X, [4]),
    R("constant_pad_nd", CUBE, [1, S(2), -1, 1], 1.5), R("constant_pad_nd", BYTES, [1, 0], S(200)), *(R("pad", CUBE, [2, S(1)], mode) for mode in ("constant", "reflect", "replicate", "circular")),
    *(R(f"{kind}_pad{rank}d", IMAGE if rank > 1 else CUBE, [1, 2] * rank) for kind in ("reflection", "replication") for rank in (1, 2, 3)),
]

WRAPPING = positions(4, start=-3, below=3)
DISTINCT = T(values=[2, 0], of="si64")
SPREAD = T(values=[[4, 0, 1], [2, 3, 0]], of="si64")
INDEXING = [
    *each("index.Tensor index.Tensor_hacked_twin _unsafe_index.Tensor", X, [WRAPPING]), R("index.Tensor", IMAGE, [None, positions(2, 1, below=4, of="si32"), WRAPPING]),
    R("index.Tensor", IMAGE, [None, WRAPPING, None, WRAPPING]), R("index.Tensor", X, [None, positions(below=5)]), R("index.Tensor", X, [positions(0, below=3)]),
    R("index_select", CUBE, 1, positions(5, below=3)), R("index_select", X, 0, positions(below=3)), R("embedding", HALF, positions(2, 4, below=3)), R("take", X, WRAPPING),
    R("gather", X, 1, positions(2, 7, below=5)), R("gather", POINT, 0, positions(below=1)), R("one_hot", positions(2, 3, below=4), 4),
    *each("index_put index_put.hacked_twin _index_put_impl _unsafe_index_put index_put_", X, [DISTINCT], T(5)), *over("index_put", [X], [WRAPPING, WRAPPING], T(4), True),
    R("index_put", IMAGE, [None, WRAPPING, None, WRAPPING], T(4, 2, 7), True), R("index_put", CUBE, [None, DISTINCT], T(2, 1, 4)), R("index_put", CUBE, [T(2, 3, of="i1")], POINT),
    R("index_put", BOOLS, [WRAPPING], T(4, 5, of="i1"), True),
    R("index_add", X, 1, positions(4, below=5), T(3, 4), 2), R("index_copy", X, 0, DISTINCT, T(2, 5)), R("index_fill.int_Scalar", X, 1, WRAPPING, 9), R("index_fill.int_Tensor", X, 0, DISTINCT, POINT),
    R("take_along_dim", X, positions(1, 7, below=5), 1), R("take_along_dim", X, SPREAD), R("index_add", POINT, 0, positions(1, below=1), POINT),
    R("scatter.src", X, 1, SPREAD, X), R("scatter.value", BOOLS, 1, SPREAD, True), R("scatter.reduce", X, 1, SPREAD, X, "multiply"), R("scatter.value_reduce", X, 1, SPREAD, 2, "add"),
    R("scatter_add", INTS, 0, positions(3, 4, below=3), INTS),
    *(R("scatter_reduce.two", x, 0, positions(3, 5, below=2), x, how, own) for x in (X, INTS) for how in ("sum", "prod", "mean", "amax", "amin") for own in (True, False)),
]

LABELS = T(values=[4, 1, 0], of="si64")
REDUCTIONS = [
    *over("sum prod", [X, HALF, INTS, BOOLS, EMPTY, POINT]), R("sum", T(5000, of="f16", within=(0, 1))), R("sum", BYTES, "f32"), R("prod.dim_int", CUBE, 1, True), R("prims.sum", CUBE, [0, 2]),
    *(R(name, CUBE, dims, keep) for name in ("sum.dim_IntList", "mean.dim", "amax", "amin") for dims, keep in [([-1, 0], True), ([1], False), ([], False)]),
    *(R(name, x, dim) for name in ("cumsum", "cumprod") for x, dim in [(X, 0), (CUBE, 1), (HALF, -1), (INTS, -1), (BOOLS, 0), (EMPTY, 0), (EMPTY, -1), (POINT, 0)]),
    R("sum.dim_IntList", X, None), *over("mean", [X, BRAIN, EMPTY, POINT]), R("count_nonzero", INTS), R("count_nonzero.dim_IntList", BOOLS, [1]),
    *over("max min argmax argmin aminmax", [X, TIES, BYTES, POINT]), *over("max.dim min.dim argmax argmin", [TIES, INTS, HALF], -1), *each("max.dim argmin", CUBE, 1, True), R("argmax", X, None, True), R("amax", BOOLS, [0]),
    *over("any all", [BOOLS, X, BYTES, EMPTY]), *each("any.dim all.dim", BOOLS, 0, True), *each("any.dims all.dims", BOOLS, [1]), R("any.dims", BOOLS, []),
    *each("var std var_mean std_mean", CUBE), *each(overloads("var std var_mean std_mean", "dim"), CUBE, [1], False, True),
    *over(overloads("var std var_mean std_mean", "correction"), [CUBE, HALF], [-1], 2), R("var.correction", T(3, 1), [1]), R("var", T(50, of="f64", within=(1000, 1001))), R("prims.var", CUBE, [1], 1.0),
    *over("logsumexp", [CUBE, TIES, INTS], [1]), *(R("linalg_vector_norm", CUBE, order, [1], True) for order in (0, 1, 2, 3, -1, inf, -inf)),
    R("isin.Tensor_Tensor", INTS, DIVISORS), *(R("bucketize.Tensor", SPECIAL, T(values=[-1, 0.5, 2]), right=right) for right in (False, True)), R("cosine_similarity", X, T(5)),
    *each("huber_loss smooth_l1_loss", X, X, 0, 0.7), R("binary_cross_entropy", T(5, within=(0, 1)), T(5, within=(0, 1)), T(5)), R("binary_cross_entropy_with_logits", X, X, T(5), T(5), 2),
    R("norm.Scalar", X), R("norm.ScalarOpt_dim", HALF, 2, [0]), R("frobenius_norm.dim", X, [0, 1]),
    *(R(name, X, X, reduction) for name in ("mse_loss", "l1_loss") for reduction in (0, 1, 2)),
    *(R(name, X, LABELS, weight, reduction, 1) for name in ("nll_loss_forward", "cross_entropy_loss") for weight in (None, T(5, within=(1, 2))) for reduction in (0, 1, 2)),
    *each("nll_loss nll_loss_nd", X, LABELS), R("nll_loss2d_forward", IMAGE, positions(2, 7, 6, below=4), None, 1, -100),
]

CHANNELS, VARIANCES = T(4), T(4, within=(0.5, 2))
NORMS = [
    *each("layer_norm native_layer_norm", CUBE, [3, 4], T(3, 4), T(3, 4), 1e-5), R("native_layer_norm", HALF, [5], None, None, 1e-5), R("rms_norm", CUBE, [4], T(4), 1e-6), R("rms_norm", HALF, [5]),
    R("group_norm", IMAGE, 2, CHANNELS, CHANNELS), R("group_norm", T(2, 4, 5, of="f16"), 4), R("native_group_norm", IMAGE, CHANNELS, None, 2, 4, 42, 1, 1e-5),
    R("batch_norm", IMAGE, CHANNELS, CHANNELS, CHANNELS, VARIANCES, False, 0.1, 1e-5, False), *each("native_batch_norm _native_batch_norm_legit", IMAGE, None, CHANNELS, CHANNELS, VARIANCES, False, 0.1, 1e-5),
    R("_native_batch_norm_legit_no_training", T(3, 4), CHANNELS, CHANNELS, CHANNELS, VARIANCES, 0.1, 1e-5), R("_native_batch_norm_legit.no_stats", IMAGE, CHANNELS, None, True, 0.1, 1e-5),
    *(R("_weight_norm", CUBE, T(*shape), dim) for dim, shape in [(0, (2, 1, 1)), (2, (1, 1, 4)), (-1, ())]),
    R("instance_norm", IMAGE, CHANNELS, CHANNELS, None, None, True, 0.1, 1e-5, False),
]

QUERY, KEY = T(2, 4, 3, 8), T(2, 4, 5, 8)
PRODUCTS = [
    *(R("mm", T(3, 40, of=dtype), T(40, 2, of=dtype)) for dtype in ("f32", "f16", "bf16", "f64", "si32", "ui8")), R("mm", T(3, 0), T(0, 2)),
    R("bmm", CUBE, T(2, 4, 5)), R("mv", X, T(5)), *each("dot vdot", T(5), T(5)), *each("outer ger", T(3), T(4, of="si64")),
    R("addmm", T(2), X, T(5, 2), 0.5, 2), R("addmm", T(values=nan), X, T(5, 2), 0), *each("baddbmm addbmm", T(3, 1), CUBE, T(2, 4, 5)), R("addmv", T(3), X, T(5)),
    *(R("matmul", T(*a), T(*b)) for a, b in [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((2, 3, 4), (4, 5)), ((2, 1, 3, 4), (5, 4, 2)), ((1, 3, 4), (1, 4, 1))]),
    R("tensordot", CUBE, T(4, 5, 3), [1, 2], [-1, 0]), R("_scaled_dot_product_flash_attention_for_cpu", QUERY, KEY, KEY, 0.0, True),
    R("linear", CUBE, T(5, 4), T(5)), R("linear", T(4), T(5, 4)), R("linear", HALF, T(2, 5, of="f16"), T(2, of="f16")),
    *(R("einsum", equation, [T(*shape) for shape in shapes]) for equation, *shapes in [
        ("bij,bkj->bik", (2, 3, 4), (2, 5, 4)), ("ii", (3, 3)), ("ji", (2, 3)), ("i,j", (2,), (3,)), ("...ij, ...jk", (2, 1, 3, 4), (5, 4, 2)), ("ab,bc,cd->d", (2, 3), (3, 4), (4, 5)), ("iij,j->ji", (2, 2, 3), (1,)),
    ]),
    *(R("scaled_dot_product_attention", QUERY, KEY, KEY, **named) for named in [{}, {"is_causal": True, "scale": 0.3}, {"attn_mask": X}, {"attn_mask": T(values=[[0] * 5, [1, 0, 1, 0, 0], [1] * 5], of="i1")}]),
    R("scaled_dot_product_attention", *(T(values=[[[[each] * 2]]]) for each in (1e30, -1e30, 1.0))),
    R("scaled_dot_product_attention", QUERY, T(2, 2, 5, 8), T(2, 2, 5, 8), enable_gqa=True),
]

LINE, VOLUME = T(2, 4, 9), T(1, 2, 4, 5, 4)
WINDOWS = [
    R("conv1d", LINE, T(3, 4, 3), T(3), [2], [1], [2]), R("conv1d", LINE, T(4, 1, 3), None, [1], [0], [1], 4), R("conv2d", IMAGE, T(5, 4, 3, 2), T(5), [2, 1], [1, 0], [1, 2]), R("conv3d", VOLUME, T(3, 2, 2, 3, 1)),
    R("conv2d", IMAGE, T(6, 2, 3, 3), T(6), groups=2), R("conv2d", IMAGE, T(4, 1, 3, 3), None, [2, 2], [1, 1], groups=4), R("conv2d", IMAGE, T(8, 1, 1, 1), groups=4), R("conv2d", T(4, 5, 5), T(2, 4, 3, 3)),
    R("conv2d", T(1, 8, 5, 5, of="f16"), T(2, 8, 3, 3, of="f16"), T(2, of="f16"), [1, 1], [1, 1]),
    R("conv1d.padding", LINE, T(2, 4, 3), None, [1], "valid"), R("conv2d.padding", IMAGE, T(2, 4, 3, 5), None, [1, 1], "same"), R("conv3d.padding", VOLUME, T(2, 2, 3, 3, 3), None, [1, 1, 1], "same"),
    R("convolution", IMAGE, T(4, 3, 3, 2), T(6), [2, 3], [1, 2], [1, 2], True, [1, 0], 2), R("_convolution", IMAGE, T(2, 4, 3, 3), None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, False, False, True, True),
    *each("upsample_nearest2d.vec _upsample_nearest_exact2d.vec", IMAGE, None, [2.0, 4.0]), R("upsample_nearest2d", IMAGE, [7, 12]), R("upsample_nearest2d.vec", IMAGE, None, [3.0, 7.0]),
    R("im2col", IMAGE, [3, 2], [1, 2], [1, 0], [2, 1]),
    *(R(name, T(1, 2, 3, 5), None, *corners, [2.3, 1.1]) for name, *corners in [("_upsample_nearest_exact2d.vec",), ("upsample_bilinear2d.vec", False), ("upsample_bicubic2d.vec", False)]),
    *(R(name, T(1, 2, 3), None, *corners, [factor]) for factor in (2.3, 1.3) for name, *corners in [("upsample_nearest1d.vec",), ("upsample_linear1d.vec", False)]),
    R("conv_transpose1d", LINE, T(4, 2, 2), None, [2], [3]), R("conv_transpose2d.input", IMAGE, T(4, 2, 4, 4), T(2), [2, 2], [1, 1]), R("conv_transpose3d.input", VOLUME, T(2, 1, 2, 2, 2)),
    *(row for rank, x in enumerate([LINE, IMAGE, VOLUME], 1) for ceil in (False, True) for row in [
        *each(f"max_pool{rank}d max_pool{rank}d_with_indices", x, [3] * rank, [2] * rank, [1] * rank, [1] * rank, ceil),
        *(R(f"avg_pool{rank}d", x, [3] * rank, [2] * rank, [1] * rank, ceil, counted) for counted in (False, True)),
    ]),
    R("max_pool2d", T(2, 5, 7, of="f16"), [2, 2], [], [0, 0], [2, 1], True), R("max_pool2d_with_indices", T(values=[TIES.values]), [2, 3], [1, 1], [1, 1]), R("avg_pool2d", IMAGE, [2, 3], divisor_override=5),
    *(R("adaptive_avg_pool2d", IMAGE, sizes) for sizes in ([1, 1], [7, 3], [3, 4], [9, 1])), R("adaptive_avg_pool1d", LINE, [4]), R("_adaptive_avg_pool2d", IMAGE, [2, 2]), *each("adaptive_avg_pool3d _adaptive_avg_pool3d", VOLUME, [2, 3, 1]),
    *(row for rank, x in enumerate([LINE, IMAGE, VOLUME], 1) for name in ("upsample_nearest", "_upsample_nearest_exact") for row in [
        R(f"{name}{rank}d.vec", x, None, [1.7, 2.0, 0.6][:rank]), R(f"{name}{rank}d", x, [S(11), 4, 8][:rank]),
    ]),
    *(row for name, x in [("linear1d", LINE), ("bilinear2d", IMAGE), ("trilinear3d", VOLUME), ("bicubic2d", IMAGE)] for align in (False, True) for row in [
        R(f"upsample_{name}.vec", x, None, align, [1.7, 2.0, 0.6][: len(x.shape) - 2]), R(f"upsample_{name}", x, [S(11), 1, 8][: len(x.shape) - 2], align),
    ]),
]

SCALARS = [
    *each("size.int sym_size.int", CUBE, -1), *each("size sym_size numel sym_numel dim len.Tensor is_floating_point prim.dtype", CUBE),
    *over("item _local_scalar_dense", [T(1, 1, of="f16"), T(of="ui8"), T(of="i1")]), *each("Int.Tensor Float.Tensor Bool.Tensor ScalarImplicit FloatImplicit", T(values=2.5)), R("IntImplicit", T(of="si32")),
    *each(overloads("add sub mul div floordiv remainder eq ne lt le gt ge prim.max prim.min", "int") + " add sub mul div", S(-7), S(2)),
    *each(overloads("add sub mul div eq ne lt le gt ge", "float"), S(1.5), -2.0), *each(overloads("add sub mul eq ne lt le gt ge", "float_int"), S(1.5), S(2)), *each(overloads("add sub mul eq ne lt le gt ge", "int_float"), 2, S(2.0)),
    *each("__and__.bool __or__.bool eq.bool ne.bool", S(True), S(False)), *each("__not__ Int.bool Float.bool", S(True)),
    *each("neg.int Float.int Bool.int sqrt.int ceil.int floor.int log.int Float.Scalar", S(5)), *each("neg.float Int.float Bool.float sqrt.float ceil.float floor.float log.float Int.Scalar", S(2.5)),
    *each("__and__.int __or__.int", S(7), S(-10)), *(R("remainder.float", S(a), S(b)) for a in (5.25, -5.25, 3.0) for b in (1.5, -1.5)),
    *each("pow.float prim.max.float prim.min.float", S(1.5), -2.0), R("pow.int", S(3), 2), R("pow.int_float", S(3), 0.5), R("pow.float_int", S(1.5), 3),
    R("fmod.int", S(-7), S(2)).meaning(lambda a, b: int(fmod(a, b))), R("ne.int_list", [S(2), 3], [2, 4]), R("__contains__.int_list", [S(2), 3], S(3)), *each("any.bool all.bool", [S(True), False]),
    R("ne.str", "a", "b"), R("eq.str", "a", "b"), R("eq.int_list", [S(2), 3], [2, S(3)]), R("prim.abs.Scalar", S(-3)), *each("prim.max.self_int prim.min.self_int", [S(3), 9, -1]),
]

Z, ROW, TURNS = T(3, 5, of="complex<f32>"), T(5, of="complex<f32>"), T(2, 6, 9, of="complex<f64>")
COMPLEX = [
    *each("mul.Tensor div.Tensor add.Tensor matmul", Z, ROW), R("mul.Tensor", X, ROW), R("einsum", "ij,j,ik->k", [Z, ROW, Z]), R("polar", X, T(5)), R("complex", X, T(5)),
    *each("conj adjoint abs angle exp sqrt real imag", Z), R("to.dtype", X, "complex<f32>"), R("_to_copy", Z, "f64"), R("type_as", X, Z), R("cat", [Z, X]), R("zeros", [S(2)], "complex<f32>"),
    R("fft_rfft", T(2, 400, of="f64")), R("fft_fft", T(67 * 2, of="complex<f64>")), R("fft_irfft", T(2, 33, of="complex<f64>"), S(75)), R("fft_fftn", TURNS),
    R("stft.center", T(2, 50, of="f64"), 16, 4, 12, T(12, of="f64"), return_complex=True), R("stft", T(40, of="f64"), 16, 4, 12, T(12, of="f64"), return_complex=True, align_to_window=True),
    *(row for name in ("hann", "hamming", "blackman") for length in (0, 1, S(9)) for row in [R(f"{name}_window", length), R(f"{name}_window.periodic", length, False, "f64")]),
]

WIDE = T(values=[0, -0.0, 1e-9, 0.3, -0.3, 0.99999, 1, -1, 2, -2.5, 7.7, 11.9, 12.1, 19.9, 20.1, -20.1, 90, 300, -300.25, nan], of="f64")
FUNCTIONS = [
    *each("lgamma special_gammaln digamma special_digamma special_psi erfinv special_erfinv special_ndtri special_erfcx special_log_ndtr special_entr", WIDE),
    *each("i0 special_i0 special_i0e special_i1 special_i1e", WIDE), *each("lgamma digamma erfinv special_erfcx special_log_ndtr special_logit", SPECIAL),
    *each("hypot logaddexp2 special_xlogy", SPECIAL, COLUMN), R("hypot", T(values=[3e30, 3e-30]), T(values=[4e30, 4e-30])), R("xlogy.Scalar_Self", 2.0, X), R("xlogy.Scalar_Other", X, 2.0),
    R("float_power.Tensor_Scalar", INTS, S(2.0)), R("float_power.Scalar", 2, X), *(R(f"bitwise_{name}.Scalar_Tensor", 6, positions(5, below=4)) for name in ("and", "or", "xor", "left_shift", "right_shift")),
    R("__iand__.Tensor", BOOLS, BOOLS), R("row_stack", [T(3), T(3)]), R("special_logsumexp", X, [1]), R("norm.ScalarOpt_dim_dtype", X, 3, [1], False, "f64"),
    *each(primitives("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh exp exp2 expm1 log log2 log10 log1p rsqrt erf erfc ceil floor trunc round neg abs sign reciprocal clone"), X),
    *(row for x, y in [(X, X), (T(5, of="si32"), DIVISORS)] for row in each(primitives("add sub mul div fmod remainder maximum minimum eq ne lt le gt ge"), x, y)),
    R("prims.pow", X, X), R("prims.where", BOOLS, X, X), R("prims.cat", [X, X], 1), R("prims.reshape", X, [5, 3]), *each("prims.amax prims.amin", CUBE, [0, 2]),
    R("equal", X, X), R("equal", TIES, TIES), R("equal", DIVISORS, DIVISORS), R("equal", DIVISORS, T(values=[1, -2], of="si32")), *each("fft_fftfreq fft_rfftfreq", S(6), 0.1), R("fft_fftfreq", 5),
    R("rrelu_with_noise_functional", X, X), R("linalg_matmul", X, T(5)), R("_weight_int8pack_mm", T(2, 16), T(4, 16, of="si8"), T(4)),
    R("_scaled_mm", T(2, 16, of="f8E4M3FN"), T(16, 16, of="f8E4M3FN"), T(values=0.5), T(values=3.0), T(16), None, "f32"), R("_to_copy", X, "f8E4M3FN"),
    R("_scaled_mm", T(2, 16, of="f8E4M3FN"), T(16, 16, of="f8E4M3FN"), T(values=0.5), T(values=1.0), None, T(values=2.0), "f8E4M3FN"),
    R("prims.prod", X, [1]), R("linalg_norm.ord_str", X, "fro"), R("_euclidean_dist", X, T(2, 5)), R("tensor", [[S(1.5), 2.0], [3.0, 4.0]], None, None, False).meaning(lambda items, *_: _torch().tensor(items)),
    R("to.prim_Device", X, "cpu", "f16", False, False).meaning(lambda x, *_: x.half()),
]

ORDERED = T(values=[-1, 0.5, 0.5, 2, inf])
ORDERS = [
    *(R("sort.stable", x, True, -1, descending) for x in (TIES, SPECIAL, BYTES, BOOLS, HALF, EMPTY, T(300, of="si8")) for descending in (False, True)), R("sort", CUBE, 1),
    R("topk", T(2, 1001), 7), R("topk", T(90001, 2), 1, 0), R("topk", T(values=[*range(300), nan, *[-inf] * 9]), 3),
    *(R("topk", x, 9, -1, True, True).meaning(lambda x, k, *_: tuple(part[..., :k] for part in x.sort(stable=True, descending=True))) for x in (T(2, 700, of="si8"), T(values=[-inf] * 401, of="f16"))),
    *(R("topk", x, 3, -1, largest, True).meaning(lambda x, k, dim, largest, _: tuple(part[..., :k] for part in x.sort(stable=True, descending=largest))) for largest in (False, True)
      for x in (T(3, 40, of="ui8"), T(2, 5000, of="si8"), T(9, of="i1"), T(values=[nan] * 5 + [inf, 1]), T(values=[-inf] * 7, of="bf16"))), R("topk", T(2, 4000), 70),
    R("isin.Tensor_Tensor", SPECIAL, T(values=[*range(300), -0.5, *[nan] * 400])), R("isin.Tensor_Tensor", BYTES, T(300, of="ui8"), invert=True),
    R("topk", X, S(2)), R("topk", T(values=[1, nan, -inf, 4]), 2, 0, False), R("kthvalue", X, S(2), 0), *each("median nanmedian", SPECIAL),
    *over("cummax cummin", [TIES, BYTES, BOOLS], -1), *over("logcumsumexp _logcumsumexp", [TIES, T(values=[[-900, -901, 5, inf, inf, 0]])], 1),
    *(R("searchsorted.Tensor", ORDERED, SPECIAL, right=right) for right in (False, True)), R("bucketize.Scalar", S(0.5), ORDERED), R("isin.Tensor_Scalar", INTS, 3), R("isin.Scalar_Tensor", 3, DIVISORS),
    R("histc", T(40, within=(-1, 9)), 8, 0, 7), R("bincount", positions(9, below=4)), R("repeat_interleave.Tensor", T(values=[2, 0, 3], of="si64")),
    *each("nonzero where", BOOLS), R("masked_select", X, BOOLS), R("masked_scatter", X, BOOLS, CUBE), R("index.Tensor", CUBE, [T(2, 3, of="i1")]), R("index_put", X, [T(values=[1, 0, 1], of="i1")], T(2, 5)),
    R("_unsafe_index_put.hacked_twin", X, [DISTINCT], T(5), False).meaning(lambda x, *others: x.index_put(*others)),
    *(R(name, X, positions(7, below=3), T(values=[0, 2, 2], of="si64"), False, mode) for name in ("embedding_bag", "_embedding_bag_forward_only") for mode in (0, 1, 2)),
    *each("stride.int sym_stride.int", CUBE, 0), *each("storage_offset sym_storage_offset is_contiguous", X), R("sym_is_contiguous", X, Code(None, 0)).meaning(lambda x, _: x.is_contiguous()),
    R("resize_", X, [S(2), 3]), R("as_strided", CUBE, [S(2), 3], [S(5), 2], S(3)),
]


def _ends(*values):
    return T(values=values, of="si32", fixed=True)


def _attended(results, causal):
    """The first result is plain attention, and the others are not used."""
    def oracle(query, key, value, *others):
        mask = others[0] if results != 9 or causal == 3 else None
        attended = _torch().nn.functional.scaled_dot_product_attention(query, key, value, mask, 0, others[causal], scale=others[-1])
        return attended, *[None] * (results - 1)
    return oracle


def _recurrent(name, gates, layers, both_ways, has_biases, projected=0):
    ways, hidden = 1 + both_ways, projected or 4
    state = T(layers * ways, 2, hidden)
    weights = [
        T(*shape, within=(-0.5, 0.5)) for layer in range(layers) for _ in range(ways)
        for shape in [(gates * 4, hidden * ways if layer else 3), (gates * 4, hidden), *[(gates * 4,)] * (2 * has_biases), *[(projected, 4)] * bool(projected)]
    ]
    x = T(2, 5, 3, fixed=True) if both_ways else T(5, 2, 3, fixed=True)
    return R(f"{name}.input", x, [state, T(layers * ways, 2, 4)] if name == "lstm" else state, weights, has_biases, layers, 0.1, False, both_ways, both_ways)


GATES, SCALES, ZEROS = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}, T(3, within=(0.01, 0.1)), positions(3, below=9, of="si32")
SCALE, ZERO, LEVELS = T(values=0.02), T(values=3, of="si32"), T(3, 5, of="si8")
LAYERS = [
    *(_recurrent(name, gates, *form) for name, gates in GATES.items() for form in [(1, False, True), (2, True, False)]), _recurrent("lstm", 4, 2, True, True, 2),
    *(R(f"{name}_cell", T(2, 3), [T(2, 4)] * 2 if gates == 4 else T(2, 4), T(gates * 4, 3), T(gates * 4, 4), T(gates * 4), T(gates * 4)) for name, gates in GATES.items()),
    R("_grouped_mm", T(8, 4), T(3, 4, 8), _ends(3, 3, 8)), R("_grouped_mm", T(2, 3, 4), T(2, 4, 8)), R("_grouped_mm", T(2, 3, 4), T(4, 8), _ends(4, 8)), R("_grouped_mm", T(3, 8), T(8, 4), _ends(4, 8)),
    R("torch.transformers.grouped_mm_fallback", T(8, 4), T(2, 4, 8), _ends(3, 6)).meaning(lambda x, w, _: _torch().cat([x[:3] @ w[0], x[3:6] @ w[1], x.new_zeros(2, 8)])),
    *(R("_grouped_mm", T(rows, 128, within=(0, 1)), T(2, 128, 256, within=(0, 1), fixed=True), _ends(5, rows)) for rows in (9, 150)), R("_grouped_mm", T(8, 8, of="bf16"), T(3, 8, 8, of="bf16"), _ends(0, 3, 8)),
    R("torch.transformers.grouped_mm_fallback", T(200, 128, within=(0, 1)), T(2, 128, 256, within=(0, 1), fixed=True), _ends(0, 6)).meaning(lambda x, w, _: _torch().cat([x[:6] @ w[1], x.new_zeros(194, 256)])),
    R("_int_mm", T(3, 40, of="si8", within=(-128, 128)), T(40, 2, of="si8", within=(-128, 128))),
    R("_scaled_dot_product_flash_attention", KEY, KEY, KEY, 0.0, True, False, 0.3).meaning(_attended(9, 1)),
    R("_scaled_dot_product_efficient_attention", QUERY, KEY, KEY, X, False, 0.0, False, None).meaning(_attended(4, 3)),
    R("_scaled_dot_product_cudnn_attention", QUERY, KEY, KEY, None, False, 0.0, True, False, 0.3).meaning(_attended(9, 3)),
    R("_convolution.deprecated", LINE, T(2, 4, 3), None, [1], [0], [1], False, [0], 1, False, False, True), R("conv_tbc", T(9, 2, 4), T(3, 4, 5), T(5), 1),
    R("convolution_overrideable", LINE, T(2, 4, 3), None, [2], [1], [1], False, [0], 1).meaning(lambda *operands: _torch().convolution(*operands)),
    R("_batch_norm_no_update", IMAGE, CHANNELS, CHANNELS, CHANNELS, VARIANCES, 0.1, 1e-5), R("_weight_norm_interface", CUBE, T(2, 1, 1)),
    *(R("_native_batch_norm_legit_functional", IMAGE, CHANNELS, None, CHANNELS, VARIANCES, training, 0.1, 1e-5) for training in (False, True)),
    R("col2im", T(2, 12, 15), [S(7), 5], [3, 2], [1, 2], [0, 1], [2, 1]), R("col2im", T(4, 4, of="f16"), [4, 4], [2, 2], [1, 1], [0, 0], [2, 2]),
    *(R("affine_grid_generator", T(2, len(size) - 2, len(size) - 1), size, align) for size in ([2, 3, S(4), 5], [2, 1, 3, 1, 2]) for align in (False, True)),
    *(R(f"_upsample_{name}2d_aa", IMAGE, sizes, align) for name in ("bilinear", "bicubic") for sizes in ([S(3), 11], [7, 1], [2, 4]) for align in (False, True)),
    *each("_upsample_bilinear2d_aa.vec _upsample_bicubic2d_aa.vec", IMAGE, None, False, [0.6, 1.7]),
    R("torch.quantized_decomposed.quantize_per_tensor", X, 0.02, 3, -128, 127, "si8"), R("torch.quantized_decomposed.quantize_per_tensor.tensor", X, SCALE, ZERO, 0, 255, "ui8"),
    R("torch.quantized_decomposed.dequantize_per_tensor", LEVELS, 0.02, 3, -128, 127, "si8"), R("torch.quantized_decomposed.dequantize_per_tensor.tensor", BYTES, SCALE, ZERO, 0, 255, "ui8"),
    R("torch.quantized_decomposed.quantize_per_channel", X, SCALES, ZEROS, 0, -128, 127, "si8"), R("torch.quantized_decomposed.dequantize_per_channel", LEVELS, SCALES, ZEROS, 0, -128, 127, "si8"),
    R("fake_quantize_per_tensor_affine", X, 0.02, 3, 0, 255), R("fake_quantize_per_tensor_affine.tensor_qparams", X, SCALE, ZERO, 0, 255), R("fake_quantize_per_channel_affine", X, SCALES, ZEROS, 0, -128, 127),
]
POINTS = T(values=[0.0, -0.0, 1e-30, 1.0001, 1.25, 1.46, 2, 9.9, 10.2, 1e30, -1, -2.5, -9.7, -10.4, -11, -1e9, inf, -inf, nan])
EDGES = [
    R("lgamma", POINTS), R("lgamma", T(of="f64", values=POINTS.values)), R("median", EMPTY), R("nanmedian", EMPTY),
    R("upsample_bilinear2d", IMAGE, [9, 9], False, -1.0, 0.0), R("upsample_nearest2d", IMAGE, [9, 9], 0.0, -1.0),
    R("select_backward", POINT, [3, 4], -1, 1), R("div.int", S(-7), S(0)), R("remainder.float", S(1.5), S(0.0)),
    R("fake_quantize_per_tensor_affine", SPECIAL, 0.02, 3, 0, 255),
    # In stages, folded, as a convolution, and folded with a prime.
    *(R("fft_fft", T(2, length, of="complex<f64>")) for length in (1, 1024, 5120, 191, 2 * 211)), R("fft_irfft", T(3, 212, of="complex<f64>")), R("fft_fftn", T(3, 2, of="complex<f32>"), []),
    *(R(f"{name}_indices", 3, columns, offset) for name in ("tril", "triu") for columns in (2, 6) for offset in (-4, -1, 2, 7)),
]
# fmt: on

ROWS = [*POINTWISE, *ACTIVATIONS, *CREATION, *VIEWS, *INDEXING, *REDUCTIONS, *NORMS, *PRODUCTS, *WINDOWS, *SCALARS]
ROWS += [*COMPLEX, *FUNCTIONS, *ORDERS, *LAYERS, *EDGES]
