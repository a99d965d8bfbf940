"""The sample programs in ../shared, and their twins in PyTorch."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

PROGRAMS = Path(__file__).resolve().parents[2] / "shared" / "programs"


class Sample(NamedTuple):
    posted: str  # the file that irnb runs, unedited; IREE needs the respelled one
    twin: Callable  # from the parameters as tensors to a function of the inputs
    flops: int
    bytes: int


def reference(name):
    """A program's inputs and NumPy's results."""
    return runpy.run_path(str(PROGRAMS / "reference.py"))[name]()


def histogram(parameters):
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
    def forward(columns, unused, rows, weight, gradient):
        conv = torch.nn.functional.conv_transpose2d(gradient, weight, padding=1)
        places = (rows * 48 + columns).flatten()
        return conv.new_zeros(640, 48 * 48).index_add_(1, places, conv.view(640, -1)).view(1, 640, 48, 48)

    return forward


_PROJECTIONS = 2 * 3200 * 3200
_FILTER = 640 * 640 * 3 * 3
SAMPLES = {
    "histogram": Sample("histogram_torch.mlir", histogram, 0, 5000 * (3 * 4 + 2 * 8 + 4 + 8)),
    "llama_decode": Sample("llama_decode.mlir", llama_decode, 2 * 4 * _PROJECTIONS, 2 * _PROJECTIONS),
    "conv_scatter": Sample(
        "conv_scatter_reproducer.mlir", conv_scatter, 2 * 96 * 96 * _FILTER, 4 * (_FILTER + 640 * (96 * 96 + 48 * 48))
    ),
}
