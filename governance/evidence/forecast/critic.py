"""What would follow a state under the backup, beyond the end of any one forecast."""

import numpy as np
from numpy.random import Generator

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.network import Network
from govgym.governance.evidence.forecast.rehearsal import Part
from govgym.governance.evidence.forecast.trainer import Trainer, Units
from govgym.governance.evidence.forecast.world import World

_HIDDEN, _BATCH, _RATE = 64, 256, 5e-3


class Critic:
    """Learns from rehearsals a state's loss to come, and the logit of its danger.

    Danger is 1 where a limit is reached, and falls off fast with room. Rehearsals bear the model's
    errors, so it is high wherever the backup would need luck.
    """

    kept = ("network", "_trainer")

    def __init__(self, size: int, random: Generator) -> None:
        self.network, self._random = Network(size, _HIDDEN, 2), random
        self._trainer = Trainer(self.network, (0.8, 0.99))

    def prepare(self, world: World) -> None:
        """Call this before a run of rehearsals."""
        units = Units(world.home, 1 / world.per_scale, np.array([1.0, 3.0]))
        if not self.network.weights.any():
            self._trainer.restart(units, self._random)
            self.network.linear[-1] = 1, -1
        self._trainer.rescale(units)

    def part(self) -> Part:
        return Part(self.network.layers, self.network.transposed(), self.network.tape(1))

    def learn(self, states: Array, prospects: Array, pace: float) -> None:
        """One update, on some of the states that rehearsals have just been through."""
        network, chosen = self.network, self._random.integers(len(states), size=_BATCH)
        tape = network.tape(_BATCH)
        slopes = network(states[chosen], tape)
        slopes[:, 1] = 0.5 + 0.5 * np.tanh(slopes[:, 1] / 2)
        slopes -= prospects[chosen]
        network.go_back(tape)
        self._trainer.step(network.gradient(tape, _BATCH), _RATE * pace)
