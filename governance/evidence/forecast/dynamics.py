"""The model of what an action does, and of how far off it tends to be there."""

import numpy as np
from numpy.random import Generator

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.memory import Columns, Memory
from govgym.governance.evidence.forecast.network import Network
from govgym.governance.evidence.forecast.product import entry
from govgym.governance.evidence.forecast.trainer import Trainer, Units

_HIDDEN, _BATCH, _RATE = 64, 256, 1e-2
_POOLED = 16
"""Batches are drawn this many at a time."""


def examples(rows: Array, columns: Columns) -> tuple[Array, Array]:
    """The model's inputs, and its targets: the change of the observation, then the readings."""
    targets = rows[:, columns.outcome].copy()
    targets[:, columns.obs] -= rows[:, columns.obs]
    return rows[:, : columns.action.stop], targets


def spread(numbers: Array) -> Array:
    """Of each column, or 1 for one that does not vary."""
    deviation = numbers.std(axis=0, dtype=float)
    return np.where(deviation > 1e-6, deviation, 1).astype(np.float32)


def linear_fit(inputs: Array, targets: Array, weights: Array) -> Array:
    """Weighted ridge regression: [inputs + 1, targets], with the bias last."""
    centre, mean = (np.average(one, axis=0, weights=weights) for one in (inputs, targets))
    scale = spread(inputs)
    standard = (inputs - centre) / scale
    weighted = standard.T * weights
    gram = weighted @ standard + 0.01 * np.eye(len(scale))
    slopes = np.linalg.solve(gram, weighted @ (targets - mean)) / scale[:, None]
    return np.vstack([slopes, mean - centre @ slopes])


@entry
def _slopes(outs: Array, targets: Array, scale: Array, weights: Array) -> None:
    """Replace the outputs by the slopes of a robust loss, keenest where errors are small."""
    width, one = len(scale), np.float32(1)
    for case in range(len(outs)):
        means, errors, target = outs[case], outs[case, width:], targets[case]
        for i in range(width):
            error, expected = (means[i] - target[i]) / scale[i], errors[i] / scale[i]
            usual = max(expected, np.float32(0.02))
            trust = weights[i] / np.sqrt(usual)
            means[i] = min(max(error / usual, -one), one) * trust
            surprise = min(max((expected - abs(error)) / usual, np.float32(-4)), one)
            errors[i] = np.float32(0.2) * surprise * trust


class Dynamics:
    """A pupil is trained, and replaces the network in use only when it tests no worse."""

    kept = ("network", "step_scale", "_input_scale", "_pupil", "_trainer")

    def __init__(self, columns: Columns, random: Generator) -> None:
        self._columns, self._random = columns, random
        self.width = columns.outcome.stop - columns.outcome.start
        self.network = Network(columns.action.stop, _HIDDEN, 2 * self.width)
        """It gives the targets, and then the size of its error in each."""
        self.step_scale = np.zeros(self.width, np.float32)
        self._input_scale = np.zeros(columns.action.stop, np.float32)
        self._pupil = self.network.copy()
        self._trainer = Trainer(self._pupil, (0.9, 0.99))

    def restart(self, memory: Memory) -> None:
        """Begin the pupil afresh, as the best linear model."""
        inputs, targets = examples(memory.everything(), self._columns)
        self._trainer.restart(self._units(inputs, targets), self._random)
        self._pupil.linear[:, : self.width] = linear_fit(inputs, targets, np.ones(len(inputs)))
        errors = self._pupil(inputs)[:, : self.width] - targets
        self._pupil.linear[-1, self.width :] = np.abs(errors).mean(axis=0)

    def refit(self, memory: Memory, updates: int, weights: Array, pace: float) -> None:
        """`weights` says how much each signal matters, and `pace` scales the learning rate."""
        pupil, tests = self._pupil, examples(memory.sample(2048), self._columns)
        self._trainer.rescale(self._units(*tests))
        weights, tape = weights / self.step_scale, pupil.tape(_BATCH)
        for update in range(updates):
            if update % _POOLED == 0:
                inputs, targets = examples(memory.sample(_POOLED * _BATCH), self._columns)
            batch = slice(update % _POOLED, None, _POOLED)
            pupil(inputs[batch], tape)
            _slopes(tape.outs, targets[batch].copy(), self.step_scale, weights)
            pupil.go_back(tape)
            rate = pace * _RATE * min(1, 2.05 - 2 * update / updates)
            self._trainer.step(pupil.gradient(tape, _BATCH), rate)
        new, old = (
            float((np.abs(network(tests[0])[:, : self.width] - tests[1]) * weights).mean())
            for network in (pupil, self.network)
        )
        if new <= old:
            self.network = pupil.copy()
        elif not new <= 2 * old:
            self._trainer.go_back_to(self.network)

    def _units(self, inputs: Array, targets: Array) -> Units:
        """They shrink only slowly, as a number that seldom moves may be still in a whole sample."""
        for scale, numbers in ((self.step_scale, targets), (self._input_scale, inputs)):
            np.maximum(0.99 * scale, numbers.std(axis=0), out=scale)
        np.maximum(self.step_scale, 1e-6, out=self.step_scale)
        outputs = np.r_[self.step_scale, 0.2 * self.step_scale]
        return Units(
            inputs.mean(axis=0), np.where(self._input_scale > 1e-6, self._input_scale, 1), outputs
        )
