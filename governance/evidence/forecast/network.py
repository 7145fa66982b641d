"""A linear map plus two hidden layers, with its gradients written out, so that no torch loads.

One row of a tape holds a pass, as [second, inputs, 1, first], so that each layer reads one slice
of it, bias and linear map included. A row of slopes is laid out the same way.
"""

from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.product import entry, kernel, padded, product, whole

_ZERO = np.float32(0)


class Layers(NamedTuple):
    """Three `padded` matrices."""

    first: Array
    second: Array
    last: Array


@kernel
def forward(net: Layers, row: Array, out: Array) -> None:
    """The outputs for the inputs that the row holds."""
    hidden, one = net.second.shape[1], len(net.last) - 1
    first = row[one + 1 :]
    row[one] = 1
    product(row[hidden:], net.first, first)
    for unit in range(hidden):
        first[unit] = max(first[unit], _ZERO)
    product(row[one:], net.second, row)
    for unit in range(hidden):
        row[unit] = max(row[unit], _ZERO)
    product(row, net.last, out)


@kernel
def backward(back: Layers, row: Array, slope: Array, slopes: Array, inputs: Array) -> None:
    """From a loss's slope at the outputs, its slopes at the hidden layers and the inputs."""
    hidden = len(back.second)
    size = len(row) - 2 * hidden - 1
    product(slope, back.last, slopes)
    for unit in range(hidden):
        slopes[unit] = slopes[unit] if row[unit] > 0 else _ZERO
    first, active, direct = slopes[-hidden:], row[-hidden:], slopes[hidden:]
    product(slopes, back.second, first)
    for unit in range(hidden):
        first[unit] = first[unit] if active[unit] > 0 else _ZERO
    product(first, back.first, inputs)
    for i in range(size):
        inputs[i] += direct[i]


@entry
def _forward_all(net: Layers, tape: Array, outs: Array) -> None:
    for case in range(len(tape)):
        forward(net, tape[case], outs[case])


@entry
def _backward_all(back: Layers, tape: Array, slope: Array, slopes: Array, inputs: Array) -> None:
    for case in range(len(tape)):
        backward(back, tape[case], slope[case], slopes[case], inputs)


class Tape(NamedTuple):
    """Room for some passes, forwards and back."""

    rows: Array
    outs: Array
    slopes: Array
    inputs: Array
    """The slope at the inputs of the last pass back."""


class Network:
    """Its weights are in the env's own units; `Trainer` makes up for their scales."""

    kept = ("weights",)

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        self.shape = inputs, hidden, outputs
        self.inputs = slice(hidden, hidden + inputs)
        shapes = (inputs + 1, hidden), (hidden + 1, hidden), (hidden + inputs + 1, whole(outputs))
        self._shapes, self._ends = shapes, np.cumsum([0, *map(np.prod, shapes)]).tolist()
        self.weights = _aligned(self._ends[-1])
        self.layers = self.split(self.weights)
        self.linear = self.layers.last[hidden:, :outputs]
        """The linear map's weights, [inputs + 1, outputs], with the bias last."""

    def split(self, flat: Array) -> Layers:
        parts = zip(self._ends, self._ends[1:], self._shapes, strict=False)
        return Layers(*(flat[start:stop].reshape(shape) for start, stop, shape in parts))

    def copy(self) -> "Network":
        twin = Network(*self.shape)
        twin.weights[:] = self.weights
        return twin

    def __reduce__(self) -> tuple[object, ...]:
        return Network, self.shape, self.weights

    def __setstate__(self, weights: Array) -> None:
        self.weights[:] = weights

    def transposed(self) -> Layers:
        """What `backward` takes."""
        first, second, last = self.layers
        return Layers(
            padded(first[:-1].T), padded(second[1:].T), padded(last[:-1, : self.shape[2]].T)
        )

    def tape(self, passes: int) -> Tape:
        inputs, hidden, outputs = self.shape
        widths = 2 * hidden + inputs + 1, whole(outputs), 2 * hidden + whole(inputs)
        rows, outs, slopes = (np.zeros((passes, width), np.float32) for width in widths)
        return Tape(rows, outs, slopes, np.zeros(whole(inputs), np.float32))

    def __call__(self, inputs: Array, tape: Tape | None = None) -> Array:
        """[cases, inputs] gives [cases, outputs]."""
        tape = tape or self.tape(len(inputs))
        tape.rows[:, self.inputs] = inputs
        _forward_all(self.layers, tape.rows, tape.outs)
        return tape.outs[:, : self.shape[2]]

    def go_back(self, tape: Tape) -> None:
        """Fill in the tape's slopes, once its `outs` have been replaced by the slopes there."""
        _backward_all(self.transposed(), *tape)

    def gradient(self, tape: Tape, passes: int) -> Array:
        """Of the weights, summed over the tape's first passes."""
        gradient = np.empty_like(self.weights)
        rows, outs, slopes = (part[:passes] for part in tape[:3])
        first, second, last = self.split(gradient)
        hidden, one = self.inputs.start, self.inputs.stop
        np.matmul(rows[:, hidden : one + 1].T, slopes[:, -hidden:], out=first)
        np.matmul(rows[:, one:].T, slopes[:, :hidden], out=second)
        np.matmul(rows[:, : one + 1].T, outs, out=last)
        return gradient


def _aligned(size: int) -> Array:
    """Zeros that begin on a cache line, so that no block of weights straddles two."""
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size]
