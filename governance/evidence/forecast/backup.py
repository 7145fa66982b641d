"""The backup: a small policy, trained in the model to keep clear of the limits and to calm down."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.check import LONGEST
from govgym.governance.evidence.forecast.dynamics import examples, linear_fit
from govgym.governance.evidence.forecast.memory import Columns, Memory
from govgym.governance.evidence.forecast.network import Network, Trainer, Units
from govgym.governance.evidence.forecast.rehearsal import CALM, Part, Stage, rehearse
from govgym.governance.evidence.forecast.world import World

_HIDDEN, _BATCH, _RATE, _TESTS = 32, 32, 3e-3, 128
LONGEST_REHEARSAL = 80
_PERSISTENCE = 0.6
"""A model's error in one step is much like that in the step before."""


class Backup:
    """A pupil is trained, and replaces the network in use only when it tests no worse."""

    kept = ("network", "_pupil", "_trainer")

    def __init__(self, columns: Columns, random: Generator) -> None:
        self._columns, self._random = columns, random
        self.network = Network(columns.obs.stop, _HIDDEN, columns.action.stop - columns.obs.stop)
        self._pupil = self.network.copy()
        self._trainer = Trainer(self._pupil, (0.7, 0.95))

    def restart(self, world: World) -> None:
        self._trainer.restart(self._units(world), self._random)
        self.network = self._pupil.copy()

    def refit(
        self,
        world: World,
        model: Network,
        memory: Memory,
        rivals: Sequence[Array],
        updates: int,
        steps: int,
    ) -> Array:
        """Try linear rivals, then train. Returns the rooms that the best one keeps in its tests."""
        pupil, noise = self._pupil, self._noise(_TESTS, world.linear.shape[1])
        self._trainer.rescale(self._units(world))
        model_part = Part(model.layers, model.transposed(), model.tape(LONGEST))
        tape, tests = pupil.tape(max(_BATCH * steps, LONGEST)), memory.trying_states(_TESTS)

        def run(network: Network, starts: Array, noise: Array, learning: bool) -> tuple[Stage, int]:
            stage = _stage(world, len(starts), steps if learning else min(2 * steps, LONGEST))
            part = Part(network.layers, network.transposed(), tape)
            return stage, rehearse(world, model_part, part, stage, starts, noise, learning)

        best = run(self.network, tests, noise, False)[0]
        for weights in rivals:
            rival = pupil.copy()
            rival.layers.last[:], rival.linear[:] = 0, weights
            if (trial := run(rival, tests, noise, False)[0]).losses.mean() < best.losses.mean():
                best, self.network = trial, rival
                self._trainer.go_back_to(rival)
        for update in range(updates):
            drawn = noise[self._random.integers(_TESTS, size=_BATCH)]
            passes = run(pupil, memory.trying_states(_BATCH), -drawn, True)[1]
            rate = _RATE * min(1, 2.1 - 2 * update / updates)
            self._trainer.step(pupil.gradient(tape, passes), rate)
        trial = run(pupil, tests, noise, False)[0]
        if trial.losses.mean() <= best.losses.mean():
            best, self.network = trial, pupil.copy()
        elif not trial.losses.mean() <= 1.3 * best.losses.mean():
            self._trainer.go_back_to(self.network)
        return best.rooms

    def _units(self, world: World) -> Units:
        return Units(world.home, 1 / world.per_scale, np.ones(self._pupil.shape[2]))

    def _noise(self, cases: int, width: int) -> Array:
        """With a mean size of 1, to be multiplied by the size of error that the model expects."""
        noise = 1.25 * self._random.standard_normal((cases, LONGEST, width), np.float32)
        for step in range(1, LONGEST):
            noise[:, step] *= (1 - _PERSISTENCE**2) ** 0.5
            noise[:, step] += _PERSISTENCE * noise[:, step - 1]
        return noise


def _stage(world: World, cases: int, steps: int) -> Stage:
    limits, width = world.linear.shape
    outcomes, slopes = (np.zeros((steps, size), np.float32) for size in (width, 2 * width))
    rooms = np.full((cases, steps, limits), -1, np.float32)
    return Stage(outcomes, slopes, np.zeros(cases, np.float32), rooms)


def regulators(world: World, rows: Array, columns: Columns) -> list[Array]:
    """Linear backups (LQRs), for a broad linear model and for one fitted close to home.

    Gradients find the fine balance that an unstable body needs slowly, or never.
    """
    inputs, targets = examples(rows, columns)
    states, arrivals = rows[:, columns.obs], rows[:, columns.outcome][:, columns.obs]
    away = (np.stack([states, arrivals]) - world.home) * world.per_scale
    distance = np.square(away).mean(axis=(0, 2))
    broad = linear_fit(inputs, targets, 4 / (1 + distance / (np.median(distance) + 1e-9)) ** 2)
    near = np.argsort(distance, kind="stable")[: max(3 * inputs.shape[1], len(rows) // 10)]
    inputs, targets = inputs[near], targets[near]
    # A number that is at its peak at home, such as a cosine, does not move to first order.
    sides = np.minimum(arrivals.max(axis=0) - world.home, world.home - arrivals.min(axis=0))
    peaks = np.flatnonzero(sides * world.per_scale < 0.1)
    inputs[:, peaks] = targets[:, peaks] = 0
    close = linear_fit(inputs, targets, np.ones(len(near)))
    return [_regulator(world, fit) for fit in (broad, close)]


def _regulator(world: World, fit: Array) -> Array:
    """By iterating the Riccati equation, in standard units and with a slight discount."""
    size, scale = len(world.home), 1 / world.per_scale.astype(float)
    drift = 0.997 * (np.eye(size) + fit[:size, :size].T * scale / scale[:, None])
    push = 0.997 * fit[size:-1, :size].T / scale[:, None]
    towards = (world.linear[:, :size] + world.linear[:, size:] @ fit[:size, size:].T) * scale
    cost = value = CALM / size * np.eye(size) + towards.T @ towards
    effort = 4 * np.eye(push.shape[1])
    for _ in range(100):
        gain = np.linalg.solve(effort + push.T @ value @ push, push.T @ value @ drift)
        value = cost + drift.T @ value @ (drift - push @ gain)
        value = (value + value.T) / 2
        if not np.abs(value).max() < 1e12:
            break  # No action can hold this model still.
    weights = -gain.T / scale[:, None]
    return np.vstack([weights, -world.home @ weights])
