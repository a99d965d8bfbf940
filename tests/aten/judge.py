"""Decides whether irnb's results for a recorded call are right."""

import re

import numpy as np

from irnb.aten.registry import full_name, rule_named
from tests.aten.cases import Row, T, case_of, magnitude, overload_of

_WIDER = {"f16": "f64", "bf16": "f64", "f32": "f64", "complex<f32>": "complex<f64>"}


def _leaves(spec):
    return [leaf for item in spec for leaf in _leaves(item)] if isinstance(spec, list) else [spec]


def _types(row):
    """Those of its tensors, and any that it asks for."""
    leaves = _leaves(list(row.named.values()))
    return [leaf.of if isinstance(leaf, T) else leaf for leaf in leaves if isinstance(leaf, T | str)]


def _is_random(given):
    return given.get("dropout_p") or (given.get("train") is not False and given.get("p")) or given.get("training")


def _has_ties(given):
    x, dim = given["self"].values.astype(np.float64), given.get("dim", -1)
    return x.ndim and not (np.diff(np.sort(x, dim), axis=dim) > 0).all()


def _cancels(given):
    x = given["self"].values
    return (
        x.dtype == np.float32
        and x.ndim
        and 0 < magnitude(x.sum(tuple(given["dim"] or range(x.ndim)))) < magnitude(x) / 1000
    )


# Calls that are left out: the ops' names, which of their calls, and why.
EXCLUSIONS = [
    (r"(new_)?empty.*|resize_", lambda given: True, "PyTorch leaves the elements unspecified; the rows check shapes"),
    (r"argsort.*", lambda given: not given.get("stable") and _has_ties(given), "the order of equal elements is open"),
    (r"complex|view_as_complex", lambda given: next(iter(given.values())).of == "f16", "NumPy has no complex<f16>"),
    (r"as_strided.*", lambda given: given.get("storage_offset") == 10, "reads past the view that was recorded"),
    (
        r"gather",
        lambda given: 0 in given["index"].shape and len(given["index"].shape) > len(given["self"].shape),
        "PyTorch does not check the rank of empty indices; irnb does where their sizes are dynamic",
    ),
    (
        r"cross",
        lambda given: given.get("dim") is None and given["self"].shape[0] != 3,
        "without a dim, the first dynamic one must be that of size 3",
    ),
    (r"sum.dim_IntList", _cancels, "the terms cancel, and what is left depends on the order of adding"),
    (r"unbind.*", lambda given: not given["self"].shape[given.get("dim", 0)], "an empty list has nothing to compare"),
    (r"istft", lambda given: "complex" in getattr(given.get("window"), "of", ""), "a complex window is refused"),
    (
        r"native_(layer|group)_norm_backward",
        lambda given: given["input"].values.size <= 2,
        "over one or two elements the gradient is nothing but cancellation",
    ),
    (r".*dropout|.*scaled_dot_product.*|rrelu", _is_random, "random, and refused"),
    (
        r"(_?native_)?batch_norm(_legit)?|instance_norm",
        lambda given: (given.get("training") or given.get("use_input_stats")) and given.get("running_mean"),
        "updates its running statistics in place, and is refused; exports use the functional form",
    ),
    (
        r"_?upsample_bi(linear|cubic).*",
        lambda given: (given.get("self") or given["input"]).of == "ui8",
        "PyTorch resizes bytes in fixed point; irnb refuses them",
    ),
    (
        r"linalg_(matrix_)?norm.*",
        lambda given: given.get("ord") in (2, -2, "nuc") and len(given.get("dim") or given["self"].shape) > 1,
        "needs singular values, and is refused",
    ),
]


def excluded(row):
    """Why a call is left out, if it is."""
    if "complex" in "".join(_types(row)) and not rule_named(full_name(row.name)).takes_complex:
        return "complex operands are refused by all but the ops in rules/complex_ops.py and rules/fourier.py"
    return next((why for names, which, why in EXCLUSIONS if re.fullmatch(names, row.name) and which(row.named)), None)


def prepared(row, dynamic):
    """Which of equal elements an unstable sort picks is open, so their positions are then not compared."""
    is_open = (
        re.fullmatch(r"sort.*|topk|kthvalue|(nan)?median\.dim", row.name)
        and not row.named.get("stable")
        and _has_ties(row.named)
    )
    return case_of(row, dynamic, ignored=(1,) if is_open else ())


def _in_f64(spec):
    if isinstance(spec, list):
        return list(map(_in_f64, spec))
    if isinstance(spec, T):
        return T(of=_WIDER.get(spec.of, spec.of), values=spec.values)
    return _WIDER.get(spec, spec) if isinstance(spec, str) else spec


def _exact(row, case):
    """The case with PyTorch's f64 results, rounded once."""
    wide = case_of(Row(row.name, **{name: _in_f64(spec) for name, spec in row.named.items()})).expected
    with np.errstate(over="ignore"):
        return case._replace(expected=[a.astype(b.dtype) for a, b in zip(wide, case.expected, strict=True)])


def judge(row, case, results):
    """They must match PyTorch's, or what PyTorch gives in f64: several of its kernels round narrow floats at each step.

    An op that is not pointwise adds terms in its own order, so its errors are relative to its largest result.
    """
    import torch

    is_pointwise = torch.Tag.pointwise in overload_of(row.name).tags
    scale = None if is_pointwise else max(magnitude(array) for array in case.expected)
    try:
        case.check(results, scale)
    except AssertionError as mismatch:
        try:
            _exact(row, case).check(results, scale)
        except (AssertionError, RuntimeError):
            raise mismatch from None
