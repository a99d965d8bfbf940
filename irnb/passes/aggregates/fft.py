"""A stage of IREE's FFT, as one generic."""

from __future__ import annotations

import math

from irnb.dialects import arith, cf, linalg, sizes, tensor
from irnb.dialects.sizes import as_value
from irnb.ir import AffineMap, Builder, Op, Value
from irnb.ir.types import f64
from irnb.rewrite import Patterns

patterns = Patterns()


@patterns.on("iree_linalg_ext.fft")
def fft_to_generic(op: Op, build: Builder) -> Op:
    (stage, *factors), parts = op.inputs, op.outputs
    rank, element, one = parts[0].type.rank, parts[0].type.element, build.constant(1)
    shift = build.value("arith.subi", stage, one)
    cf.check(build, sizes.compare(build, "ult", shift, 62), f"{op.name}: there is no such stage")
    half, length = build.value("arith.shli", one, shift), sizes.size_of(build, parts[0], rank - 1)
    rest = sizes.modulo(build, length, sizes.multiply(build, half, 2))
    cf.check(build, sizes.compare(build, "eq", rest, 0), f"{op.name}: its length has no such stage")

    def butterfly(inner: Builder, _: list[Value]) -> list[Value]:
        *row, position = (linalg.loop_index(inner, loop) for loop in range(rank))
        step = inner.value("arith.andi", position, as_value(inner, sizes.subtract(inner, half, 1)))
        odd = inner.value("arith.ori", position, half)
        (a, b), (c, d) = (
            [inner.value("tensor.extract", x, [*row, at]) for x in parts]
            for at in (inner.value("arith.subi", odd, half), odd)
        )
        if factors:
            cosine, sine = (inner.value("tensor.extract", x, [step]) for x in factors)
        else:
            share = inner.value("arith.divf", arith.convert(inner, step, f64), arith.convert(inner, half, f64))
            angle = inner.value("arith.mulf", share, inner.constant(-math.pi, f64))
            cosine, sine = (
                arith.convert(inner, inner.value(name, angle), element) for name in ("math.cos", "math.sin")
            )
        real = inner.value("arith.subf", inner.value("arith.mulf", cosine, c), inner.value("arith.mulf", sine, d))
        imaginary = inner.value("arith.addf", inner.value("arith.mulf", cosine, d), inner.value("arith.mulf", sine, c))
        is_odd = sizes.compare(inner, "eq", position, odd)
        return [
            inner.value("arith.select", is_odd, inner.value("arith.subf", *pair), inner.value("arith.addf", *pair))
            for pair in ((a, real), (b, imaginary))
        ]

    return linalg.generic(
        build, [], [tensor.empty_like(build, x) for x in parts], [AffineMap.identity(rank)] * 2, butterfly
    )
