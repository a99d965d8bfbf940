import collections
import dataclasses
import sys
import tracemalloc

import numpy as np
import pytest

import irnb

needs_torch = pytest.mark.torch


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


def check(results, expected, tolerance=1e-5):
    results = results if isinstance(results, tuple) else (results,)
    for result, wanted in zip(results, expected if isinstance(expected, tuple) else (expected,), strict=True):
        assert (result.dtype.name, result.shape) == (str(wanted.dtype).removeprefix("torch."), wanted.shape)
        np.testing.assert_allclose(result.astype(float), wanted.detach().double(), rtol=tolerance, atol=tolerance)


def runners(module):
    """Compiled, interpreted, and interpreted from the module's own text."""
    reread = irnb.parse(str(module))
    return [irnb.compile(module), *(lambda *a, m=m, **k: irnb.interpret(m, *a, **k) for m in (module, reread))]


def test_a_missing_library_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_mlir", None)
    with pytest.raises(irnb.Error, match=r"pip install .*torch-mlir"):
        irnb.from_torch(abs, 1)


@needs_torch
def test_keywords_buffers_tied_weights_and_nested_results(torch):
    Pair = collections.namedtuple("Pair", "first second")

    @dataclasses.dataclass
    class Output:
        scores: object
        absent: object
        more: object

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = torch.nn.Embedding(7, 4), torch.nn.Linear(4, 7, bias=False)
            self.head.weight = self.embed.weight
            self.register_buffer("offset", torch.randn(3, 4).T.T, persistent=False)
            self.register_buffer("kept", torch.tensor([True, False, True]))
            self.plain = torch.randn(4, 3).T

        def forward(self, ids, *, scale=None, mask=None, doubled=False):
            hidden = (self.embed(ids) + self.offset * self.plain) * (2 if doubled else 1) * scale
            return Output(self.head(hidden), None, {"pair": Pair(mask & self.kept, ids), "cache": object()})

    model, ids = Model(), torch.tensor([1, 6, 0])
    named = {"mask": torch.tensor([True, True, False]), "scale": torch.tensor(0.5)}
    before = {name: value.clone() for name, value in model.state_dict().items()}
    module = irnb.from_torch(model, ids, doubled=True, **named)
    assert model.training and not model._forward_hooks and list(model.state_dict()) == list(before)
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert sum("7x4xf32" in str(op.attributes.get("value")) for op in module.walk()) == 1
    expected = model(ids, doubled=True, **named)
    with torch.no_grad():
        model.embed.weight += 1  # the module has its own copy
    for run in runners(module):
        check(run(ids, **dict(reversed(named.items()))), (expected.scores, *expected.more["pair"]))
        check(run(ids, *named.values()), (expected.scores, *expected.more["pair"]))


@needs_torch
def test_a_function_given_one_example_twice(torch):
    x, y = torch.randn(2, 3, 3)
    for run in runners(irnb.from_torch(lambda a, b: a - b.exp(), x, x)):
        check(run(b=y.T.requires_grad_(), a=x[:1].expand(3, 3)), x[:1] - y.T.exp())


@needs_torch
def test_a_builtin_on_a_numpy_example(torch):
    x = np.float32([-1, 2])
    assert irnb.interpret(irnb.from_torch(torch.relu, x), x).tolist() == [0, 2]


@needs_torch
def test_bf16(torch):
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 5), torch.nn.GELU()).bfloat16(), torch.randn(8, 3).bfloat16().T
    for run in runners(irnb.from_torch(model, x)):
        check(run(x), model(x), 2**-7)


@needs_torch
def test_dynamic_shapes(torch):
    def function(x, y):
        size = x.shape[0]
        return (x.sum(1) + y[1::2])[: max(size // 2, 2)] * (size % 3) / size**0.5

    rows = torch.export.Dim("rows", min=4, max=9)
    shapes = {"x": {0: rows}, "y": {0: 2 * rows + 1}}
    module = irnb.from_torch(function, torch.randn(7, 3), torch.randn(15), dynamic_shapes=shapes)
    for run in runners(module):
        for size in (4, 8):
            x, y = torch.randn(size, 3), torch.randn(2 * size + 1)
            check(run(x, y), function(x, y))
        with pytest.raises(irnb.Error, match="dim 0 of %x must be at most 9"):
            run(torch.randn(10, 3), torch.randn(21))


@needs_torch
def test_sizes_that_follow_from_several_others(torch):
    class Model(torch.nn.Module):
        def forward(self, mask, table, past, new):
            return torch.cat([past, new]) * mask, torch.outer(past, new).flatten() * table

    shapes = [{0: torch.export.Dim.AUTO}] * 4
    exported = torch.export.export(Model(), tuple(map(torch.ones, (7, 12, 3, 4))), dynamic_shapes=shapes)
    inputs = list(map(torch.randn, (8, 15, 5, 3)))
    for run in runners(irnb.from_torch(exported)):
        check(run(*inputs), Model()(*inputs))
        with pytest.raises(irnb.Error, match="dim 0 of %mask must have the size that the export assumed"):
            run(torch.ones(9), *inputs[1:])


@needs_torch
def test_what_tracing_assumed_is_checked(torch):
    def function(x):
        return x + 1 if x.shape[0] % 2 else x - 1

    for run in runners(irnb.from_torch(function, torch.ones(3), dynamic_shapes=[{0: torch.export.Dim.AUTO}])):
        check(run(torch.ones(5)), function(torch.ones(5)))
        with pytest.raises(irnb.Error, match="assert"):
            run(torch.ones(4))


@needs_torch
def test_arithmetic_on_sizes_is_pythons(torch):
    def function(x):
        n = x.shape[0]
        return tuple(x * number for number in (n & 6, n | 8, n / 4 % 1.5, torch.sym_max(n / 4, 1.3)))

    for run in runners(irnb.from_torch(function, torch.ones(7), dynamic_shapes=[{0: torch.export.Dim.AUTO}])):
        for x in (torch.ones(5), torch.ones(7)):
            check(run(x), function(x))


@needs_torch
def test_buffers_that_could_be_taken_for_something_else(torch):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("main", torch.zeros(2))
            self.register_buffer("z", torch.tensor([1 + 2j, 3j]))
            self.register_buffer("conjugate", self.z.conj())

        def forward(self, x):
            return self.main.add_(x) * 1, (self.z * x).imag, (self.conjugate * x).imag

    x = torch.ones(2)
    check(irnb.interpret(irnb.from_torch(Model(), x), x), Model()(x))


@needs_torch
def test_state_and_mutated_inputs(torch):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(3)
            self.register_buffer("last", torch.zeros(4, 3))

        def forward(self, x, cache, position):
            cache[position] = self.norm(x) + self.last
            self.last.copy_(x)
            return self.norm.running_var + cache.sum()

    model, cache = Model(), torch.zeros(6, 3)
    program = irnb.compile(irnb.from_torch(model, torch.randn(4, 3), cache, torch.arange(4)))
    assert not cache.any() and model.norm.num_batches_tracked == 0
    own = cache.clone()
    for step in range(3):
        x, position = torch.randn(4, 3), torch.arange(4) + step
        check(program(x, own, position), model(x, cache, position))
        check(own.numpy(), cache)


@needs_torch
def test_cond_and_while_loop(torch):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 3)

        def forward(self, x, count):
            x = torch.cond(x.sum() > 0, lambda x: self.layer(x), lambda x: x.cos(), (x,))
            return torch.while_loop(lambda i, x: i < count, lambda i, x: (i + 1, self.layer(x)), (count * 0, x))

    model, x = Model().requires_grad_(False), torch.rand(2, 3)
    for run in runners(irnb.from_torch(model, x, torch.tensor(1))):
        check(run(x, torch.tensor(3)), (torch.tensor(3), model.layer(model.layer(model.layer(model.layer(x))))))
        check(run(-x, torch.tensor(0)), (torch.tensor(0), x.cos()))


@needs_torch
def test_an_exported_program(torch):
    model, x = torch.nn.Conv1d(2, 3, 2), torch.randn(1, 2, 5)
    program = torch.export.export(model, (x,))
    before = str(program)
    check(irnb.compile(irnb.from_torch(program))(x), model(x))
    assert str(program) == before


@needs_torch
def test_weights_are_never_spelled(torch):
    model, x = torch.nn.Linear(2048, 2048), torch.randn(1, 2048)
    irnb.from_torch(model, x)
    tracemalloc.start()
    module = irnb.from_torch(model, x)
    irnb.lower(module, to="input")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.weight.nbytes


@needs_torch
def test_bad_models(torch):
    x = torch.ones(3)
    for arguments, cause in [
        ((torch.nn.Dropout(), x), r"training mode.*call model\.eval\(\)"),
        ((torch.nn.ReLU, x), "not the class ReLU"),
        (("resnet", x), "not a value of type str"),
        ((torch.nn.Linear(4, 4), x), "PyTorch cannot export the model"),
        ((lambda x: x if x.sum() > 0 else -x, x), "data-dependent"),
        ((lambda x: object(), x), "finds no tensor"),
        ((torch.nn.Linear(3, 3, device="meta"), x.to("meta")), "'weight' is not a tensor that holds values"),
    ]:
        with pytest.raises(irnb.Error, match=cause):
            irnb.from_torch(*arguments)
    check(irnb.interpret(irnb.from_torch(torch.nn.Dropout().eval(), x), x), x)
