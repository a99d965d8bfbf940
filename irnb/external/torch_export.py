"""Captures a PyTorch model as a functional `ExportedProgram`. Importing this module imports PyTorch."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from irnb.aten import has_rule
from irnb.ir import Error, Op

_RESULTS = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


class _Function(torch.nn.Module):
    """torch.export takes only modules. It reads the inputs' names from `forward`, which is the function itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = (lambda *args, **kwargs: function(*args, **kwargs)) if inspect.isbuiltin(function) else function


def exported(model: Any, inputs: Sequence[Any], named: Mapping[str, Any], dynamic_shapes: Any) -> ExportedProgram:
    """The model's graph, with no mutation inside it. Ops that irnb has a rule for stay whole."""
    if not isinstance(model, ExportedProgram):
        program = _captured(model, inputs, named, dynamic_shapes)
    elif inputs or named or dynamic_shapes is not None:
        raise Error("an ExportedProgram already has its inputs and shapes; pass it alone")
    else:
        program = model
    _refuse_dropout(program)
    table = {**torch.export.default_decompositions().materialize(), **get_decomposition_table()}
    with explained("PyTorch cannot decompose the model"):
        return program.run_decompositions({op: how for op, how in table.items() if not has_rule(Op(f"torch.{op}"))})


def _captured(model: Any, inputs: Sequence[Any], named: Mapping[str, Any], dynamic_shapes: Any) -> ExportedProgram:
    if isinstance(model, type) or not callable(model):
        given = f"the class {model.__name__}" if isinstance(model, type) else f"a value of type {type(model).__name__}"
        raise Error(f"irnb.from_torch takes a torch.nn.Module, a function or an ExportedProgram, not {given}")
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise Error("torch.export cannot read TorchScript; pass the model as it was before torch.jit")
    module = model if isinstance(model, torch.nn.Module) else _Function(model)
    with explained("PyTorch cannot export the model"), module.register_forward_hook(_flat_results), torch.no_grad():
        arguments, keywords = pytree.tree_map_only((torch.Tensor, np.ndarray), _example, (tuple(inputs), dict(named)))
        return torch.export.export(
            module,
            arguments,
            keywords,
            dynamic_shapes=dynamic_shapes,
            prefer_deferred_runtime_asserts_over_guards=True,  # what tracing assumed about sizes stays in the graph
        )


def _example(value: torch.Tensor | np.ndarray) -> torch.Tensor:
    """A copy. Given one tensor twice, torch.export would read only one of the two arguments."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    return value.detach().clone(memory_format=torch.contiguous_format)


def _flat_results(module: torch.nn.Module, inputs: Any, results: Any) -> tuple[Any, ...]:
    leaves = tuple(_leaves(results))
    if not leaves and results is not None:
        raise Error(f"the model returns a {type(results).__name__}, in which irnb finds no tensor")
    return leaves


def _leaves(results: Any) -> Iterator[Any]:
    for leaf in pytree.tree_leaves(results):
        if isinstance(leaf, _RESULTS):
            yield leaf
        elif isinstance(leaf, Mapping | tuple):  # of a class that PyTorch has not been told about
            yield from _leaves(list(leaf.values() if isinstance(leaf, Mapping) else leaf))
        elif hasattr(leaf, "__dataclass_fields__"):
            yield from _leaves([getattr(leaf, name) for name in leaf.__dataclass_fields__])


def _refuse_dropout(program: ExportedProgram) -> None:
    for node in program.graph.nodes:
        if schema := getattr(node.target, "_schema", None):
            given = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False)) | node.kwargs
            if given.get("dropout_p") or (given.get("train") and (given.get("p") or given.get("dropout"))):
                raise Error(f"the model is in training mode, where {node.target} is random; call model.eval() first")


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Tracing runs the user's code, which may raise anything. The original stays as the cause."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch's own use of what it has deprecated
            yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"{failure}: {type(error).__name__}: {str(error).strip()}") from error
