"""The names that generated kernels use. Importing them does not load numba; compiling a kernel does.

Each scalar op has a function of its name, and each element type a constant.
"""

from math import inf, nan
from typing import Any

from irnb.codegen.library import arith, complexes, maths
from irnb.codegen.library.blocks import matmul, transpose
from irnb.codegen.library.functions import kernel
from irnb.codegen.library.lanes import first_lanes, iota, reduce, splat, violated
from irnb.codegen.library.memory import (
    buffer,
    gather,
    gather_near,
    load,
    load_every,
    local,
    prefetch,
    scalar,
    scatter,
    store,
    store_every,
    stream,
)
from irnb.codegen.library.values import ELEMENTS

_ARITH = """
    addf addi andi bitcast ceildivsi ceildivui cmpf cmpi convertf divf divsi divui extf extsi extui floordivsi
    flush_denormals fptosi fptoui index_cast index_castui maximumf maximumnumf maxnumf maxsi maxui minimumf minimumnumf
    minnumf minsi minui mulf muli negf ori remf remsi remui scaling_extf scaling_truncf select shli shrsi shrui sitofp
    subf subi truncf trunci uitofp xori
"""
_MATH = """
    absf absi acos acosh asin asinh atan atan2 atanh cbrt ceil clampf copysign cos cosh ctlz ctpop cttz erf erfc exp
    exp2 expm1 floor fma fpowi ipowi isfinite isinf isnan isnormal log log10 log1p log2 powf round roundeven rsqrt sin
    sinh sqrt tan tanh trunc
"""
_SCALAR_NAMES = {
    **ELEMENTS,
    **{name: getattr(arith, name) for name in _ARITH.split()},
    **{name: getattr(maths, name) for name in _MATH.split()},
    **{name: function for name, function in vars(complexes).items() if name.startswith("complex_")},
}

__all__ = ["buffer", "first_lanes", "gather", "inf", "iota", "kernel", "load", "local", "matmul", "nan", "prefetch"]
__all__ += ["load_every", "reduce", "scalar", "scatter", "splat", "store", "stream", "transpose", "violated"]
__all__ += ["gather_near", "store_every"]
__all__ += list(_SCALAR_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _SCALAR_NAMES:
        raise AttributeError(f"the kernel library has no '{name}'")
    return _SCALAR_NAMES[name]
