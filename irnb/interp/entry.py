"""Interpreting a module on a user's values."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.abi import Parameters, Signature, entry_point, with_weights
from irnb.interp.arrays import is_same_memory, read_only
from irnb.interp.interpreter import Interpreter
from irnb.interp.support import initializers, require_runnable
from irnb.interp.torch import released
from irnb.ir import Module


def interpret(
    module: Module,
    /,
    *arguments: Any,
    entry: str | None = None,
    parameters: Any = None,
    random_weights: bool | int = False,
    **named: Any,
) -> Any:
    """Runs a function in NumPy, at any stage of the pipeline. Gives an array, a tuple of them, or None."""
    parameters = Parameters(parameters)
    module = with_weights(module, parameters, random_weights)
    function = entry_point(module, entry)
    require_runnable([function, *initializers(module)])
    signature = Signature.of(function)
    bound = signature.bind(signature.in_order(arguments, named))
    slots, storage = iter(signature.arguments), []
    for position, value in enumerate(bound):
        if value is not None and next(slots).is_mutated:
            storage.append(value)
        elif isinstance(value, np.ndarray):
            bound[position] = read_only(value)
    results = Interpreter(module, parameters).call(function, bound)
    try:
        return signature.wrap([_fresh(released(result), storage) for result in results])
    except MemoryError as error:
        raise function.error(f"there is not enough memory for its results ({error})") from None


def _fresh(result: Any, storage: list[np.ndarray]) -> Any:
    if not isinstance(result, np.ndarray) or any(is_same_memory(result, array) for array in storage):
        return result
    return result.copy()
