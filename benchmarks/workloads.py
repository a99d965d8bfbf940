"""Names every workload, and exports each to the cache once.

    case = workloads.load("resnet18")
    program = irnb.compile(irnb.load(case.mlir), case.parameters)
    case.check(program[case.entry](*case.arguments))  # against case.expected; see also case.flops and case.bytes

A single op's name ends in its size: `softmax.small`, `softmax.large`, or `softmax.seed7` for a fresh one.
"""

import hashlib
import pickle
import warnings
from functools import partial
from pathlib import Path

import models
import samples
import single_ops
import torch
from cases import CACHE, Arrays, Case
from single_ops import OPS

MODELS = {
    "vae_f16": partial(models.vae_block, torch.float16),
    "vae_f32": partial(models.vae_block, torch.float32),
    "resnet18": models.resnet18,
    "mobilenet_v2": models.mobilenet_v2,
    "bert": models.bert,
    "llama100m_prefill": partial(models.llama, tokens=128),
    "llama100m_decode": partial(models.llama, tokens=1, cached=255),
}
_PROBES = {
    "tiny": lambda: (single_ops.Function(torch.add), [torch.randn(4), torch.randn(4)]),
    **{f"layers{count}": partial(models.llama, 16, layers=count, width=192, vocabulary=256) for count in (4, 40)},
    **{f"{name}.edited": partial(models.edited, build) for name, build in MODELS.items()},
}
PROGRAMS = [*samples.SAMPLES, *MODELS]
SINGLE_OPS = [f"{name}.{size}" for name in OPS for size in ("small", "large")]

_TOLERANCES = {torch.float16: 5e-3, torch.bfloat16: 2e-2, torch.float32: 1e-4, torch.int32: 0}


def fresh_ops(seed):
    return [f"{name}.seed{seed}" for name in OPS]


def sizes(name):
    """Those of a single op, as its builder takes them."""
    kind, _, size = name.partition(".")
    return OPS[kind].fresh(name) if size.startswith("seed") else getattr(OPS[kind], size)


def build(name):
    """The PyTorch module and its inputs, which are the same in every process."""
    torch.manual_seed(0)
    builder = MODELS.get(name) or _PROBES.get(name) or partial(OPS[name.partition(".")[0]].build, *sizes(name))
    model, inputs = builder()
    return model.eval().requires_grad_(False), inputs


def load(name):
    """The workload's Case. It is exported again only when the file that defines it, or this one, has changed."""
    source = samples if name in samples.SAMPLES else models if name in MODELS | _PROBES else single_ops
    folder = CACHE / "workloads" / name
    version = hashlib.sha256(Path(source.__file__).read_bytes() + Path(__file__).read_bytes()).hexdigest()[:16]
    record = folder / f"{version}.case"
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        for outdated in folder.glob("*.case"):
            outdated.unlink()
        case, arrays = _sample(name) if source is samples else _export(name, folder / "model.mlir")
        (folder / "arrays.pickle").write_bytes(pickle.dumps(arrays))
        record.write_bytes(pickle.dumps(case))
    return pickle.loads(record.read_bytes())


def _digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _sample(name):
    sample, given = samples.SAMPLES[name], samples.reference(name)
    posted, respelled = samples.PROGRAMS / sample.posted, samples.PROGRAMS / "current" / f"{name}.mlir"
    measures = (sample.flops, sample.bytes, given.tolerance)
    has_convolution = "linalg.conv" in respelled.read_text()
    case = Case(name, posted, respelled, _digest(respelled), given.entry, *measures, True, has_convolution)
    return case, Arrays(given.inputs, given.outputs, given.parameters, given.mutated)


def _export(name, path):
    from torch_mlir.extras.fx_decomp_util import get_decomposition_table

    import irnb
    from irnb.abi.slots import as_array

    model, inputs = build(name)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        # Left alone, from_torch keeps whole some ops that irnb has a rule for and IREE cannot read.
        program = torch.export.export(model, tuple(inputs)).run_decompositions(get_decomposition_table())
    path.write_text(str(irnb.from_torch(program)))

    results = [node.meta["val"] for node in program.graph.output_node().args[0]]
    layers = [layer for layer in model.modules() if not isinstance(layer, torch.nn.Embedding)]  # few rows are read
    weights = [weight for layer in layers for weight in layer.parameters(recurse=False)]
    moved = sum(tensor.numel() * tensor.element_size() for tensor in (*inputs, *weights, *results))
    has_convolution = any(isinstance(layer, torch.nn.Conv2d) for layer in layers)
    expected, flops = _reference(model, inputs, torch.float64 if results[0].dtype == torch.float32 else torch.float32)
    tolerance = _TOLERANCES[results[0].dtype]
    case = Case(name, path, path, _digest(path), "main", flops, moved, tolerance, False, has_convolution)
    return case, Arrays([as_array(x).copy() for x in inputs], [x.contiguous().numpy() for x in expected])


def _reference(model, inputs, dtype):
    """PyTorch's results in a wider float type, and its count of FLOPs."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    uncounted = {torch.ops.aten._int_mm: lambda a, b, out_shape: 2 * a[0] * a[1] * b[1]}
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        results = model.to(dtype)(*(x.to(dtype) if x.is_floating_point() else x for x in inputs))
    results = results if isinstance(results, tuple) else [results]
    return [x.float() if x.is_floating_point() else x for x in results], counter.get_total_flops()
