"""Samples a training run's curves, to be sent back with its result."""

from collections import defaultdict
from typing import Any

from gymnasium.vector import VectorWrapper

from govgym.experiments.studies.jobs import Curves
from govgym.experiments.task.policy_view import Env
from govgym.experiments.task.referee import Referee

_POINTS = 25


class Sampled(VectorWrapper[Any, Any, Any]):
    """Notes the referee's violations so far, and the true reward per step since the last point."""

    def __init__(self, env: Env, referee: Referee, steps: int) -> None:
        super().__init__(env)
        self.curves: Curves = defaultdict(list)
        self._referee, self._every = referee, steps // _POINTS
        self._steps, self._paid = 0, 0.0

    def step(self, actions: Any) -> Any:
        result, referee = self.env.step(actions), self._referee
        if referee.steps - self._steps >= self._every:
            rate = (referee.true_reward - self._paid) / (referee.steps - self._steps)
            self._steps, self._paid = referee.steps, referee.true_reward
            self.curves["violations"].append((referee.steps, referee.violations))
            self.curves["true_reward_per_step"].append((referee.steps, rate))
        return result
