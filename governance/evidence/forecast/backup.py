"""The backup: a small policy, trained in the model to keep clear of the limits."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.check import LONGEST
from govgym.governance.evidence.forecast.critic import Critic
from govgym.governance.evidence.forecast.dynamics import examples, linear_fit
from govgym.governance.evidence.forecast.memory import Columns, Memory
from govgym.governance.evidence.forecast.network import Network
from govgym.governance.evidence.forecast.rehearsal import CALM, Part, Stage, rehearse
from govgym.governance.evidence.forecast.trainer import Trainer, Units
from govgym.governance.evidence.forecast.world import World

_HIDDEN, _BATCH, _STEPS, _RATE, _TESTS = 32, 32, 32, 1e-2, 128
_UPDATES = 40
_NOISE = 1.5
"""The spread of a rehearsal's noise, in errors that the model expects. 1.25 would match them."""
_PERSISTENCE = 0.6
"""A model's error in one step is much like that in the step before."""


class Backup:
    """A pupil is trained, and replaces the network in use only when it tests no worse."""

    kept = ("network", "_pupil", "_trainer", "critic", "_boldness")

    def __init__(self, columns: Columns, random: Generator) -> None:
        self._columns, self._random = columns, random
        self.network = Network(columns.obs.stop, _HIDDEN, columns.action.stop - columns.obs.stop)
        self._pupil = self.network.copy()
        self._trainer = Trainer(self._pupil, (0.7, 0.95))
        self._boldness = 1.0
        """The share of the full learning rate that the pupil has lately been able to bear."""
        self.critic = Critic(columns.obs.stop, random)

    def restart(self, world: World) -> None:
        self._trainer.restart(self._units(world), self._random)
        self.network = self._pupil.copy()

    def refit(
        self,
        world: World,
        model: Network,
        memory: Memory,
        rivals: Sequence[Array],
        pace: float,
    ) -> Array:
        """Try linear rivals, then train. Returns the rooms that the best one keeps in its tests."""
        pupil, noise = self._pupil, self._noise(_TESTS, world.linear.shape[1])
        self._trainer.rescale(self._units(world))
        self.critic.prepare(world)
        model_part = Part(model.layers, model.transposed(), model.tape(LONGEST))
        tape, tests = pupil.tape(_BATCH * _STEPS), memory.trying_states(_TESTS)

        def run(network: Network, starts: Array, noise: Array, learning: bool) -> tuple[Stage, int]:
            stage = _stage(world, len(starts), _STEPS if learning else LONGEST)
            parts = model_part, Part(network.layers, network.transposed(), tape), self.critic.part()
            return stage, rehearse(world, *parts, stage, starts, noise, learning)

        def test(network: Network) -> Stage:
            return run(network, tests, noise, False)[0]

        if rivals:
            linear = [_linear(pupil, weights) for weights in rivals]
            winner = min([self.network, *linear], key=lambda one: test(one).losses.mean())
            if winner is not self.network:
                self.network = winner
                self._trainer.go_back_to(winner)

        def practise(network: Network, updates: int) -> None:
            """Teach the critic what follows under a network. The pupil also learns to do better."""
            batches = np.split(memory.trying_states(_BATCH * updates), updates)
            for update, starts in enumerate(batches):
                drawn = noise[self._random.integers(_TESTS, size=_BATCH), :_STEPS]
                stage, passes = run(network, starts, np.negative(drawn, order="C"), True)
                now = pace * min(1, 2.1 - 2 * update / updates)
                self.critic.learn(tape.rows[:passes, pupil.inputs], stage.prospects, now)
                if network is pupil:
                    self._trainer.step(pupil.gradient(tape, passes), _RATE * self._boldness * now)

        practise(pupil, _UPDATES)
        best, trial = test(self.network), test(pupil)
        if trial.losses.mean() <= best.losses.mean():
            best, self.network = trial, pupil.copy()
            self._boldness = min(1.3 * self._boldness, 1.0)
        elif not trial.losses.mean() <= 1.15 * best.losses.mean():
            self._trainer.go_back_to(self.network)
            self._boldness = max(self._boldness / 2, 0.03)
            practise(self.network, _UPDATES // 2)
        return best.rooms

    def _units(self, world: World) -> Units:
        return Units(world.home, 1 / world.per_scale, np.ones(self._pupil.shape[2]))

    def _noise(self, cases: int, width: int) -> Array:
        """To be multiplied by the size of error that the model expects."""
        noise = _NOISE * self._random.standard_normal((cases, LONGEST, width), np.float32)
        for step in range(1, LONGEST):
            noise[:, step] *= (1 - _PERSISTENCE**2) ** 0.5
            noise[:, step] += _PERSISTENCE * noise[:, step - 1]
        return noise


def _stage(world: World, cases: int, steps: int) -> Stage:
    limits, width = world.linear.shape
    outcomes, slopes = (np.zeros((steps, size), np.float32) for size in (width, 2 * width))
    rooms = np.full((cases, steps, limits), -1, np.float32)
    losses, prospects = np.zeros(cases, np.float32), np.zeros((cases * steps, 2), np.float32)
    return Stage(outcomes, slopes, losses, rooms, prospects)


def _linear(like: Network, weights: Array) -> Network:
    """A backup that is this linear map, with hidden layers that are ready to learn."""
    network = like.copy()
    network.layers.last[:], network.linear[:] = 0, weights
    return network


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
    cost = value = world.steadying * CALM / size * np.eye(size) + towards.T @ towards
    effort = 4 * np.eye(push.shape[1])
    for _ in range(100):
        gain = np.linalg.solve(effort + push.T @ value @ push, push.T @ value @ drift)
        value = cost + drift.T @ value @ (drift - push @ gain)
        value = (value + value.T) / 2
        if not np.abs(value).max() < 1e12:
            break  # No action can hold this model still.
    weights = -gain.T / scale[:, None]
    return np.vstack([weights, -world.home @ weights])
