"""Trains a `Network` by SOAP (Vyas et al., 2024): Adam, on axes that decorrelate the gradient.

On networks this small it reaches in one update what plain Adam needs five or more for.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.network import Network

_TURN_EVERY, _FORGETTING = 40, 0.02
"""Updates between choices of the axes, and the weight of one gradient in that choice."""
_DAMPING = 0.01
"""Without it, weights would wander freely along axes that the data say nothing about."""


class Units(NamedTuple):
    """The usual value and spread of a network's inputs, and the spread of its outputs."""

    centre: Array
    inputs: Array
    outputs: Array


class Moments:
    """What is remembered of one matrix's gradients."""

    kept = ("_mean", "_square", "_rows", "_columns", "_left", "_right")

    def __init__(self, rows: int, columns: int) -> None:
        self._mean, self._square = np.zeros((2, rows, columns), np.float32)
        self._rows, self._columns = (np.zeros((size, size), np.float32) for size in (rows, columns))
        """How the rows of the gradients have varied together, and the columns."""
        self._left, self._right = (np.eye(size, dtype=np.float32) for size in (rows, columns))
        """The axes of each."""

    def direction(self, gradient: Array, memory: tuple[float, float], turn: bool) -> Array:
        self._rows += _FORGETTING * (gradient @ gradient.T - self._rows)
        self._columns += _FORGETTING * (gradient.T @ gradient - self._columns)
        if turn:
            self._turn()
        # The small term keeps a dead unit's averages from sinking into slow subnormal floats.
        turned = self._left.T @ gradient @ self._right + 1e-12
        self._mean += (1 - memory[0]) * (turned - self._mean)
        self._square += (1 - memory[1]) * (turned * turned - self._square)
        size = np.sqrt(self._square)
        step = self._mean / (size + (_DAMPING * size.mean() + 1e-7))
        return np.asarray(self._left @ step @ self._right.T)

    def _turn(self) -> None:
        left, right = (np.linalg.eigh(one)[1] for one in (self._rows, self._columns))
        before, after = left.T @ self._left, self._right.T @ right
        self._mean, self._square = before @ self._mean @ after, before**2 @ self._square @ after**2
        self._left, self._right = left, right


class Trainer:
    """It steps as if inputs and outputs were in standard units, which may change freely."""

    kept = ("_steps", "_first", "_second", "_last", "_scale")

    def __init__(self, network: Network, memory: tuple[float, float]) -> None:
        """`memory` is Adam's two decay rates."""
        self.network, self._memory = network, memory
        self._unit = np.zeros(len(network.weights), np.float32)
        self._scale = np.ones(network.shape[0], np.float32)
        self._forget()

    def restart(self, units: Units, random: Generator) -> None:
        """Begin with random hidden layers, and every output zero."""
        network = self.network
        self.go_back_to(Network(*network.shape))
        self.rescale(units)
        for layer, unit in zip(network.layers[:2], network.split(self._unit), strict=False):
            layer[:] = random.uniform(-1, 1, layer.shape) * unit * np.sqrt(2 / len(layer))
        network.layers.first[-1] -= units.centre @ network.layers.first[:-1]

    def go_back_to(self, network: Network) -> None:
        """Go on from another network's weights."""
        self.network.weights[:] = network.weights
        self._forget()

    def rescale(self, units: Units) -> None:
        """Call this before a run of steps."""
        # A number that had hardly varied has weights far too large for what it now does.
        excess = np.maximum(1 - 3 * self._scale / units.inputs, 0)[:, None]
        weights = self.network.layers.first
        weights[-1] += units.centre @ (excess * weights[:-1])
        weights[:-1] *= 1 - excess
        self._centre, self._scale = units.centre, units.inputs
        hidden = np.ones(self.network.shape[1])
        first, second, last = self.network.split(self._unit)
        first[:], second[:] = 1 / np.r_[units.inputs, 1][:, None], 1
        last[:, : len(units.outputs)] = units.outputs / np.r_[hidden, units.inputs, 1][:, None]

    def step(self, gradient: Array, rate: float) -> None:
        """A gradient that is not finite is left out."""
        if not np.isfinite(gradient @ gradient):
            return
        self._steps += 1
        (fast, slow), centre = self._memory, self._centre
        for part in self._on_inputs(gradient):
            part[:-1] -= centre[:, None] * part[-1]
        gradient *= self._unit
        turn = self._steps in (1, 8) or self._steps % _TURN_EVERY == 0
        each = self._first, self._second, self._last
        for moments, part in zip(each, self._used(gradient), strict=True):
            part[:] = moments.direction(part, self._memory, turn)
        size = rate * (1 - slow**self._steps) ** 0.5 / (1 - fast**self._steps)
        change = size * self._unit * gradient
        for part in self._on_inputs(change):
            part[-1] -= centre @ part[:-1]
        self.network.weights -= change

    def _forget(self) -> None:
        self._steps = 0
        self._first, self._second, self._last = (
            Moments(*part.shape) for part in self._used(self._unit)
        )

    def _used(self, flat: Array) -> tuple[Array, Array, Array]:
        """The three matrices, without their padding."""
        first, second, last = self.network.split(flat)
        return first, second, last[:, : self.network.shape[2]]

    def _on_inputs(self, flat: Array) -> tuple[Array, Array]:
        """The two blocks of weights that read the inputs, each with its bias last."""
        first, _, last = self.network.split(flat)
        return first, last[self.network.shape[1] :]
