"""Whole models from `transformers`, through `irnb.from_torch`, against PyTorch."""

import numpy as np
import pytest

import irnb

pytestmark = [pytest.mark.torch, pytest.mark.transformers]

RANDOM = np.random.default_rng(0)
TEXT = {"input_ids": RANDOM.integers(3, 90, (2, 9)), "attention_mask": np.int64(np.arange(9) < [[9], [7]])}
IMAGE = {"pixel_values": RANDOM.standard_normal((2, 3, 32, 32), np.float32)}
SOUND = {"input_values": RANDOM.standard_normal((2, 400), np.float32)}
TARGET = {"decoder_input_ids": RANDOM.integers(3, 90, (2, 5))}

LAYERS = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "vocab_size": 99,
}
DECODER = LAYERS | {"num_key_value_heads": 2, "head_dim": 8, "sliding_window": 4}
ARCHITECTURES = {
    "ConvNextModel": ({"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}, IMAGE),
    "SwinModel": ({"image_size": 32, "patch_size": 2, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4}, IMAGE),
    "BeitModel": (LAYERS | {"image_size": 32, "patch_size": 8, "use_relative_position_bias": True}, IMAGE),
    "WavLMModel": (LAYERS | {"conv_dim": (16, 16), "conv_stride": (4, 3), "conv_kernel": (8, 3), "num_conv_pos_embeddings": 8}, SOUND),
    "DebertaV2Model": (LAYERS | {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}, TEXT),
    "T5ForConditionalGeneration": ({"vocab_size": 99, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1}, TEXT | TARGET),
    "Gemma2ForCausalLM": (DECODER, TEXT),
    "MambaForCausalLM": (LAYERS | {"state_size": 4}, TEXT),
    "MixtralForCausalLM": (DECODER | {"num_local_experts": 4}, TEXT),
    "GptOssForCausalLM": (DECODER | {"num_local_experts": 4, "num_experts_per_tok": 2}, TEXT),
}  # fmt: skip


def check(run, model, inputs):
    """Each result is within 1e-4 of its largest element."""
    import torch

    with torch.no_grad():
        outputs = model(**{name: torch.as_tensor(value) for name, value in inputs.items()})
    expected = [value.numpy() for value in outputs.values() if isinstance(value, torch.Tensor)]
    results = run(**inputs)
    for result, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
        np.testing.assert_allclose(
            result, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max(), equal_nan=False, strict=True
        )


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_tiny_configuration(name):
    import torch
    import transformers

    torch.manual_seed(0)
    (options, inputs), architecture = ARCHITECTURES[name], getattr(transformers, name)
    model = architecture(architecture.config_class(**options)).eval()
    module = irnb.from_torch(model, **inputs)
    check(irnb.compile(module), model, inputs)
    check(lambda **named: irnb.interpret(module, **named), model, inputs)


@pytest.mark.pretrained
def test_resnet_50():
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    inputs = {"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    check(irnb.compile(irnb.from_torch(model, **inputs)), model, inputs)


@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("name", "loader"),
    [("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"), ("distilbert/distilgpt2", "AutoModelForCausalLM")],
)
def test_one_program_serves_every_batch_and_length(name, loader):
    import torch
    import transformers

    model, tokenizer = (getattr(transformers, kind).from_pretrained(name) for kind in (loader, "AutoTokenizer"))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = [
        "A compiler turns a program into another.",
        "So does a pass.",
        "The quick brown fox jumps over the dog. " * 4,
    ]
    example, *others = (tokenizer(some, padding=True, return_tensors="pt") for some in (texts[:2], texts, texts[1:2]))
    shapes = {key: [torch.export.Dim.DYNAMIC] * 2 for key in example}
    program = irnb.compile(irnb.from_torch(model, **example, dynamic_shapes=shapes))
    for inputs in (example, *others):
        check(program, model, inputs)
