"""Plants an overflow in a program's text: (|v| + 2) * max, for some float value v."""

import re

import ml_dtypes
import numpy as np

_DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
_TORCH = re.compile(r"\s*(%\w+) = torch\.aten\..* -> (!torch\.vtensor<\[[^\]]*\],(f16|bf16|f32)>)")
_SCALAR = re.compile(r"\s*(%\w+) = (?:arith\.(?:add|sub|mul|div)f|math\.\w+) .* : ((f16|bf16|f32))")


def _torch_lines(name, type, largest):
    scalar, binary = f": {type}, !torch.float", f": {type}, {type}, !torch.int -> {type}"
    return [
        f"%p_two = torch.constant.float 2.0 %p_max = torch.constant.float {largest} %p_one = torch.constant.int 1",
        f"%p_abs = torch.aten.abs %p_v : {type} -> {type}",
        f"%p_sum = torch.aten.add.Scalar %p_abs, %p_two, %p_one {scalar}, !torch.int -> {type}",
        f"%p_inf = torch.aten.mul.Scalar %p_sum, %p_max {scalar} -> {type}",
        f"%p_zero = torch.aten.rsqrt %p_inf : {type} -> {type}",
        f"{name} = torch.aten.add.Tensor %p_v, %p_last, %p_one {binary}",
    ]


def _scalar_lines(name, type, largest):
    return [
        f"%p_two = arith.constant 2.0 : {type} %p_max = arith.constant {largest} : {type}",
        f"%p_abs = math.absf %p_v : {type}",
        f"%p_sum = arith.addf %p_abs, %p_two : {type}",
        f"%p_inf = arith.mulf %p_sum, %p_max : {type}",
        f"%p_zero = math.rsqrt %p_inf : {type}",
        f"{name} = arith.addf %p_v, %p_last : {type}",
    ]


def planted(text, generator, is_hidden):
    """The new text and the line that overflows, or None if there is no float to plant it on.

    A hidden overflow turns into 0 on the next line, and so changes no result.
    """
    lines = text.split("\n")
    pattern, write = (_TORCH, _torch_lines) if "torch.aten" in text else (_SCALAR, _scalar_lines)
    matches = [(number, match) for number, line in enumerate(lines) if (match := pattern.fullmatch(line))]
    places = [(number, match) for number, match in matches if len(re.findall(rf"{match[1]}\b", text)) > 1]
    if not places:
        return None
    number, match = places[generator.integers(len(places))]
    added = write(match[1], match[2], f"{float(ml_dtypes.finfo(_DTYPES[match[3]]).max):.8e}")
    added[-1] = added[-1].replace("%p_last", "%p_zero" if is_hidden else "%p_inf")
    lines[number : number + 1] = [lines[number].replace(match[1], "%p_v", 1), *added]
    return "\n".join(lines), number + 5
