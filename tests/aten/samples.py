"""Turns PyTorch's OpInfo samples into rows, by recording the aten calls that each makes, forward and backward."""

import contextlib
import inspect
import warnings
from unittest.mock import patch

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from irnb.aten.registry import full_name, rule_named
from tests.aten.cases import DTYPES, ELEMENTS, Code, Row, S, T, to_numpy, to_torch

NAMES = {to_torch(np.zeros(1, dtype)).dtype: name for name, dtype in DTYPES.items() if not name.startswith("f8")}
FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d]
MOST_ELEMENTS = 50_000


class _Unwritable(Exception):
    """An operand that torch IR cannot spell, such as a sparse tensor, or one that would make the test slow."""


def _spec(value, varies):
    if isinstance(value, torch.Tensor):
        is_plain = value.layout == torch.strided and value.device.type == "cpu" and not value._is_zerotensor()
        if value.dtype not in NAMES or not is_plain or value.numel() > MOST_ELEMENTS:
            raise _Unwritable
        array = to_numpy(value).copy()
        return T(*array.shape, of=ELEMENTS[array.dtype], values=array)
    if isinstance(value, list | tuple):
        return [_spec(item, varies) for item in value]
    if isinstance(value, torch.dtype) and value in NAMES:
        return NAMES[value]
    if isinstance(value, torch.device):
        return "cpu"
    if value is torch.strided or isinstance(value, torch.memory_format):
        return Code(value, FORMATS.index(value) if value in FORMATS else 0)
    if value is not None and type(value) not in (bool, int, float, str):
        raise _Unwritable
    return S(value) if varies and type(value) is int and value > 1 else value


def _row(name, function, arguments, named):
    """A `SymInt` is an argument of the dynamic form wherever the rule says that it may be."""
    parameters = [*inspect.signature(rule_named(f"torch.aten.{name}").function).parameters.values()]
    specs = {}
    for position, formal in enumerate(function._schema.arguments):
        if position < len(arguments) or formal.name in named:
            takes_sizes = position < len(parameters) and parameters[position].annotation.startswith(("Size", "Shape"))
            value = arguments[position] if position < len(arguments) else named[formal.name]
            specs[formal.name] = _spec(value, takes_sizes and "SymInt" in str(formal.real_type))
    return Row(name, **specs)


class _Recorder(TorchDispatchMode):
    """Notes each composite, and then the calls that it is made of."""

    def __init__(self):
        super().__init__()
        self.rows = []

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        name, named = function.__name__.removesuffix(".default"), named or {}
        if function.namespace == "aten" and rule_named(f"torch.aten.{name}"):
            with contextlib.suppress(_Unwritable):
                self.rows.append(_row(name, function, arguments, named))
        if torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), "CompositeImplicitAutograd"):
            with self:
                return function._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments, **named)
        return function(*arguments, **named)


def _record(info, sample, recorder):
    with torch.inference_mode(), recorder:
        info(sample.input, *sample.args, **sample.kwargs)
    leaves = [x for x in tree_leaves([sample.input, sample.args]) if torch.is_tensor(x) and x.requires_grad]
    if leaves:
        outputs = tree_leaves(info(sample.input, *sample.args, **sample.kwargs))
        outputs = [y for y in outputs if torch.is_tensor(y) and y.requires_grad]
        gradients, before = [torch.randn_like(y) for y in outputs], len(recorder.rows)
        with recorder:
            torch.autograd.grad(outputs, leaves, gradients, allow_unused=True)
        recorder.rows[before:] = [row for row in recorder.rows[before:] if "backward" in row.name]


def _signature(spec):
    """What tells two rows apart, other than their tensors' elements."""
    if isinstance(spec, Row):
        return spec.name, tuple((name, _signature(value)) for name, value in spec.named.items())
    if isinstance(spec, list):
        return tuple(map(_signature, spec))
    return (spec.shape, spec.of) if isinstance(spec, T) else repr(spec)


def _rows(info, dtype, most):
    """Those for all of an OpInfo's samples, or for a seeded choice."""
    torch.manual_seed(0)
    backward = info.supports_autograd and dtype.is_floating_point and dtype in info.supported_backward_dtypes("cpu")
    # `sample_inputs` would read the source of the whole stack, twice, to find the test that is running.
    samples, rows = list(info.sample_inputs_func(info, "cpu", dtype, backward)), []
    for position in np.random.default_rng(list(NAMES).index(dtype)).permutation(len(samples))[:most]:
        recorder = _Recorder()
        with contextlib.suppress(RuntimeError):  # a few samples fail in PyTorch itself
            _record(info, samples[position], recorder)
            rows += recorder.rows
    return rows


def recorded(most):
    """For each rule, the distinct calls that reach it, from up to `most` samples of each OpInfo in each dtype."""
    rows = {}
    # Some OpInfos seed before each call, and torch.manual_seed formats the whole stack for each kind of GPU.
    with warnings.catch_warnings(action="ignore"), patch("torch.manual_seed", torch.default_generator.manual_seed):
        for info in op_db:
            for dtype in NAMES:
                if dtype in info.supported_dtypes("cpu") and not info.name.startswith("jiterator"):  # it needs a GPU
                    for row in _rows(info, dtype, most):
                        rows.setdefault(rule_named(full_name(row.name)), {}).setdefault(_signature(row), row)
    return {rule: list(distinct.values()) for rule, distinct in rows.items()}
