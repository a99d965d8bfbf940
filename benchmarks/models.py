"""Whole models, as plain PyTorch modules. Each builder gives a model and its inputs, from PyTorch's global seed."""

import torch
from torch import nn
from torch.nn import functional


class Join(nn.Module):
    """A residual connection. Setting `subtracts` is the edit of one op whose wait is measured."""

    subtracts = False

    def forward(self, x, y):
        return x - y if self.subtracts else x + y


class Residual(nn.Module):
    def __init__(self, *layers, shortcut=None):
        super().__init__()
        self.body, self.shortcut, self.join = nn.Sequential(*layers), shortcut or nn.Identity(), Join()

    def forward(self, x):
        return self.join(self.shortcut(x), self.body(x))


def _as_if_trained(model):
    """Fresh norms are the identity, and PyTorch's default convolutions shrink the signal until only biases show."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        if isinstance(layer, nn.BatchNorm2d | nn.GroupNorm | nn.LayerNorm | RMSNorm):
            nn.init.uniform_(layer.weight, 0.8, 1.6)
        if isinstance(layer, nn.BatchNorm2d | nn.GroupNorm | nn.LayerNorm):
            nn.init.normal_(layer.bias, std=0.1)
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean.normal_(std=0.1)
            layer.running_var.uniform_(0.5, 1.5)
    return model


def vae_block(dtype):
    def half():
        return nn.GroupNorm(32, 128), nn.SiLU(), nn.Conv2d(128, 128, 3, padding=1)

    return _as_if_trained(Residual(*half(), *half())).to(dtype), [torch.randn(1, 128, 256, 256).to(dtype)]


def _conv_norm(inputs, outputs, size, stride=1, groups=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)


def _classifier(layers, width):
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))
    return _as_if_trained(model), [torch.randn(1, 3, 224, 224)]


def resnet18():
    layers, width = [*_conv_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // width
        shortcut = nn.Sequential(*_conv_norm(width, outputs, 1, stride)) if stride > 1 else None
        body = [*_conv_norm(width, outputs, 3, stride), nn.ReLU(), *_conv_norm(outputs, outputs, 3)]
        layers += [Residual(*body, shortcut=shortcut), nn.ReLU()]
        width = outputs
    return _classifier(layers, width)


def mobilenet_v2():
    layers, width = [*_conv_norm(3, 32, 3, 2), nn.ReLU6()], 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (outputs, blocks, first_stride) in enumerate(stages):
        for block in range(blocks):
            hidden = 6 * width if stage else width
            body = [*_conv_norm(width, hidden, 1), nn.ReLU6()] if stage else []
            body += [*_conv_norm(hidden, hidden, 3, 1 if block else first_stride, hidden), nn.ReLU6()]
            body += _conv_norm(hidden, outputs, 1)
            layers += [Residual(*body)] if block else body
            width = outputs
    return _classifier([*layers, *_conv_norm(width, 1280, 1), nn.ReLU6()], 1280)


def _split_heads(x, size):
    return x.view(*x.shape[:2], -1, size).transpose(1, 2)


def _merge_heads(x):
    return x.transpose(1, 2).flatten(2)


class BertLayer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.mlp = Residual(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width, 1e-12), nn.LayerNorm(width, 1e-12)

    def forward(self, x, bias):
        heads = (_split_heads(project(x), 32) for project in (self.query, self.key, self.value))
        x = self.attention_norm(x + self.output(_merge_heads(functional.scaled_dot_product_attention(*heads, bias))))
        return self.mlp_norm(self.mlp(x))


class Bert(nn.Module):
    def __init__(self, layers, width, vocabulary):
        super().__init__()
        self.words, self.positions, self.segments = (nn.Embedding(count, width) for count in (vocabulary, 512, 2))
        self.norm = nn.LayerNorm(width, 1e-12)
        self.layers = nn.ModuleList(BertLayer(width) for _ in range(layers))

    def forward(self, tokens, segments, mask):
        x = self.norm(self.words(tokens) + self.segments(segments) + self.positions(torch.arange(tokens.shape[1])))
        bias = ((1 - mask.to(x.dtype)) * -1e9)[:, None, None, :].expand(-1, 1, tokens.shape[1], -1)
        for layer in self.layers:
            x = layer(x, bias)
        return x


def bert():
    places = torch.arange(128)[None]
    inputs = [torch.randint(30522, (1, 128)), (places >= 50).long(), (places < 120).long()]
    return _as_if_trained(Bert(6, 384, 30522)), inputs


class RMSNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.weight


HEAD = 64
GROUP = 3  # query heads for each head of keys and values


class LlamaLayer(nn.Module):
    def __init__(self, width):
        super().__init__()
        hidden = width * 8 // 3
        self.query, self.output = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, width // GROUP, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)
        self.attention_norm, self.mlp_norm, self.join = RMSNorm(width), RMSNorm(width), Join()

    def forward(self, x, cos, sin, past):
        normed = self.attention_norm(x)
        query, key, value = (_split_heads(project(normed), HEAD) for project in (self.query, self.key, self.value))
        query, key = (y * cos + torch.cat([-y[..., HEAD // 2 :], y[..., : HEAD // 2]], -1) * sin for y in (query, key))
        seen = [torch.cat(pair, 2) for pair in zip(past, (key, value), strict=True)] if past else (key, value)
        shared = (y[:, :, None].expand(-1, -1, GROUP, -1, -1).flatten(1, 2) for y in seen)
        x = x + self.output(_merge_heads(functional.scaled_dot_product_attention(query, *shared, is_causal=not past)))
        normed = self.mlp_norm(x)
        return self.join(x, self.down(functional.silu(self.gate(normed)) * self.up(normed))), key, value


class Llama(nn.Module):
    """Gives the last token's logits, and the new keys and values of all layers. With a cache, it takes one token."""

    def __init__(self, layers, width, vocabulary):
        super().__init__()
        self.words = nn.Parameter(torch.randn(vocabulary, width) / width**0.5)  # also the output projection
        self.layers = nn.ModuleList(LlamaLayer(width) for _ in range(layers))
        self.norm = RMSNorm(width)
        angles = torch.outer(torch.arange(512.0), 10000 ** -(torch.arange(0, HEAD, 2) / HEAD)).repeat(1, 2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, tokens, keys=None, values=None):
        start = 0 if keys is None else keys.shape[3]
        cos, sin = (table[start : start + tokens.shape[1]] for table in (self.cos, self.sin))
        x, new_keys, new_values = functional.embedding(tokens, self.words), [], []
        for index, layer in enumerate(self.layers):
            x, key, value = layer(x, cos, sin, () if keys is None else (keys[index], values[index]))
            new_keys.append(key)
            new_values.append(value)
        return functional.linear(self.norm(x[:, -1]), self.words), torch.stack(new_keys), torch.stack(new_values)


def llama(tokens, cached=0, layers=12, width=768, vocabulary=32000):
    model = _as_if_trained(Llama(layers, width, vocabulary))
    cache = [torch.randn(layers, 1, width // HEAD // GROUP, cached, HEAD) for _ in "kv"] if cached else []
    return model, [torch.randint(vocabulary, (1, tokens)), *cache]


def edited(build):
    """The same model and inputs, but for one op in the middle."""
    model, inputs = build()
    joins = [layer for layer in model.modules() if isinstance(layer, Join)]
    joins[len(joins) // 2].subtracts = True
    return model, inputs
