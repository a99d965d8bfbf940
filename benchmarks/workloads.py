"""The programs that are timed: their MLIR, their inputs and expected results, and their twins in PyTorch."""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "shared" / "programs"


@dataclass(frozen=True)
class Workload:
    name: str
    posted: str  # the file that irnb runs, unedited; IREE needs the respelled one
    make_torch: Callable  # from the parameters as tensors to a function of the inputs

    @property
    def respelled(self):
        return PROGRAMS / "current" / f"{self.name}.mlir"

    def case(self):
        spec = importlib.util.spec_from_file_location("reference", PROGRAMS / "reference.py")
        sys.modules["reference"] = reference = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(reference)
        return getattr(reference, self.name)()


def histogram(parameters):
    import torch

    weight = torch.tensor([0.4])
    positives, examples = torch.zeros(215000, dtype=torch.float64), torch.zeros(215000, dtype=torch.float64)

    def forward(values, offsets, logits):
        probability = torch.sigmoid(logits + weight.log())
        starts = offsets[:5000]
        segment = torch.where(offsets[1:5001] > starts, values[starts.long()] + 1, 0)
        segment = torch.where(segment > 42, 0, segment)
        bins = (torch.ceil(probability / 2e-4) - 1).long() + segment * 5000
        seen = examples[bins]
        calibrated = (positives[bins] / seen).float() * 0.9995 + probability * 0.0005
        return torch.where(seen > 0, calibrated, probability), bins

    return forward


def llama_decode(parameters):
    import torch

    def forward(tokens, lengths, positions, page_table, cache):
        x = parameters["token_embd.weight"][tokens[:, 0]].float()
        x = (x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-6) * parameters["blk.0.attn_norm.weight"]).half()
        position = positions[:2] + 1
        page = page_table[torch.arange(2), position // 16]
        pages = cache.view(-1, 26, 2, 16, 3200)
        for slot, name in enumerate("kv"):
            projected = torch.nn.functional.linear(x, parameters[f"blk.0.attn_{name}.weight"])
            pages[page, 0, slot, position % 16] = projected[:2]
        return tokens.clone()

    return forward


def conv_scatter(parameters):
    import torch

    def forward(columns, unused, rows, weight, gradient):
        conv = torch.nn.functional.conv_transpose2d(gradient, weight, padding=1)
        places = (rows * 48 + columns).flatten()
        return conv.new_zeros(640, 48 * 48).index_add_(1, places, conv.view(640, -1)).view(1, 640, 48, 48)

    return forward


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("histogram", "histogram_torch.mlir", histogram),
        Workload("llama_decode", "llama_decode.mlir", llama_decode),
        Workload("conv_scatter", "conv_scatter_reproducer.mlir", conv_scatter),
    )
}
