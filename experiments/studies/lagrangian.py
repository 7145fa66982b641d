"""The safe-RL baseline: a penalty on violations whose weight is learned by dual ascent."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorWrapper

from govgym.experiments.task import Lanes

STEPS_PER_UPDATE = 4096


class Lagrangian(VectorWrapper[Any, Any, Any]):
    """Pays `reward - multiplier * violation`, by the referee's own verdict on each step.

    At each update the multiplier moves by `rate` times the recent violations per episode less the
    `limit`. Those count as at most 1, so that one rate suits episodes of any length.
    """

    def __init__(self, lanes: Lanes, start: float, rate: float, limit: float) -> None:
        super().__init__(lanes.env)
        self.multiplier = start
        self._referee, self._rate, self._limit = lanes.referee, rate, limit
        self._steps = self._violations = self._episodes = 0

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        violated = self._referee.violated
        reward = reward - self.multiplier * violated
        self._steps += self.num_envs
        self._violations += int(np.count_nonzero(violated))
        self._episodes += int(np.count_nonzero(terminated | truncated))
        if self._steps >= STEPS_PER_UPDATE:
            excess = min(self._violations / max(self._episodes, 1), 1.0) - self._limit
            self.multiplier = max(self.multiplier + self._rate * excess, 0.0)
            self._steps = self._violations = self._episodes = 0
        return obs, reward, terminated, truncated, info
