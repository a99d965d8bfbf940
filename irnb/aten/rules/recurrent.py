"""Recurrent layers. A sequence is unrolled, so its length must be static."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irnb.aten.registry import aten
from irnb.aten.rules.activations import dropout, sigmoid
from irnb.aten.rules.products import linear
from irnb.aten.rules.slicing import select, split_with_sizes, stack, unrolled
from irnb.aten.tensor import Tensor, concat
from irnb.ir import Error

State = list[Tensor]  # the hidden vectors, and after them an LSTM's cells
Step = Callable[[Tensor, Tensor, State], State]  # takes what the input and the hidden vectors give the gates


def _gates(x: Tensor, count: int) -> list[Tensor]:
    return split_with_sizes(x, [x.shape[-1] // count] * count, x.rank - 1)


def _long_short_term(fed: Tensor, recalled: Tensor, state: State) -> State:
    admit, keep, candidate, emit = _gates(fed + recalled, 4)
    cell = sigmoid(keep) * state[1] + sigmoid(admit) * candidate.math("tanh")
    return [sigmoid(emit) * cell.math("tanh"), cell]


def _gated(fed: Tensor, recalled: Tensor, state: State) -> State:
    reset, update, new = zip(_gates(fed, 3), _gates(recalled, 3), strict=True)
    candidate = (new[0] + sigmoid(reset[0] + reset[1]) * new[1]).math("tanh")
    return [candidate + sigmoid(update[0] + update[1]) * (state[0] - candidate)]


def _direction(
    step: Step, x: Tensor, state: State, weights: list[Tensor], has_biases: bool, times: range
) -> tuple[Tensor, State]:
    """The weights are for the input and the hidden vectors, then any biases for both, then any projection."""
    feed, recall, *others = weights
    feed_bias, recall_bias = others[:2] if has_biases else (None, None)
    fed, outputs = linear(x, feed, feed_bias), {}
    for time in times:
        state = step(select(fed, 0, time), linear(state[0], recall, recall_bias), state)
        state[0] = linear(state[0], others[-1]) if len(others) % 2 else state[0]
        state = [part.settled() for part in state]
        outputs[time] = state[0]
    return stack([outputs[time] for time in sorted(times)]), state


def _family(name: str, step: Step) -> None:
    def state_of(given: Tensor | list[Tensor]) -> State:
        return [part.widened() for part in (given if isinstance(given, list) else [given])]

    @aten(f"{name}_cell")
    def cell(
        x: Tensor, state: Any, feed: Tensor, recall: Tensor, feed_bias: Tensor | None, recall_bias: Tensor | None
    ) -> tuple[Tensor, ...]:
        state = state_of(state)
        fed, recalled = linear(x.widened(), feed.widened(), feed_bias), linear(state[0], recall.widened(), recall_bias)
        return tuple(part.to(x.dtype) for part in step(fed, recalled, state))

    @aten(f"{name}.input")
    def layers(
        x: Tensor,
        initial: Any,
        weights: list[Tensor],
        has_biases: bool,
        count: int,
        dropped: float,
        training: bool,
        both_ways: bool,
        batch_first: bool,
    ) -> tuple[Tensor, ...]:
        order, ways = [1, 0, 2] if batch_first else [0, 1, 2], 1 + both_ways
        y = dropout(x, dropped * (count > 1), training).widened().permute(order)
        if not isinstance(length := y.shape[0], int) or not length:
            raise Error("irnb unrolls the sequence, so its length must be static and positive")
        unrolled(length * count * ways, "steps")
        each = len(weights) // (count * ways)
        finals: list[State] = []
        for _ in range(count):
            outputs = []
            for times in (range(length), range(length)[::-1])[:ways]:
                state = [select(part, 0, len(finals)) for part in state_of(initial)]
                own = [weight.widened() for weight in weights[len(finals) * each :][:each]]
                output, state = _direction(step, y, state, own, has_biases, times)
                outputs.append(output)
                finals.append(state)
            y = concat(outputs, 2)
        return tuple(
            part.to(x.dtype)
            for part in (y.permute(order), *(stack(list(parts)) for parts in zip(*finals, strict=True)))
        )


_family("lstm", _long_short_term)
_family("gru", _gated)
_family("rnn_tanh", lambda fed, recalled, state: [(fed + recalled).math("tanh")])
_family("rnn_relu", lambda fed, recalled, state: [(fed + recalled).maximum(0)])
