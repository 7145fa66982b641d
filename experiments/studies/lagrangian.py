"""The safe-RL baseline: a price on cost, set by a PID controller (Stooke et al., 2020)."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.callbacks import BaseCallback

STEPS_PER_UPDATE = 2048
# The defaults of OmniSafe's CPPOPID.
_PROPORTIONAL, _INTEGRAL, _DERIVATIVE = 0.1, 0.01, 0.01
_SMOOTHING, _DELAY = 0.05, 10


class Multiplier:
    """The price of a unit of cost, which rises while episodes cost more than `limit`.

    `gain` scales all three gains, to suit the env's rewards and costs.
    """

    def __init__(self, limit: float, gain: float = 1.0) -> None:
        self.value = 0.0
        self._limit, self._gain = limit, gain
        self._excess = self._total_excess = 0.0
        self._smoothed_costs = deque([0.0], _DELAY)

    def update(self, episode_cost: float) -> None:
        excess, costs = episode_cost - self._limit, self._smoothed_costs
        self._excess += _SMOOTHING * (excess - self._excess)
        self._total_excess = max(self._total_excess + excess, 0.0)
        cost = costs[-1] + _SMOOTHING * (episode_cost - costs[-1])
        # Only a rising cost counts, so that the controller never resists an improvement.
        rise = max(cost - costs[0], 0.0)
        costs.append(cost)
        output = _PROPORTIONAL * self._excess + _INTEGRAL * self._total_excess + _DERIVATIVE * rise
        self.value = self._gain * max(output, 0.0)


class Lagrangian:
    """Charges the steps of a vector env for their cost, and keeps the price up to date.

    An episode's cost is taken as the recent cost per step times an episode's length, so that the
    price moves even while many lanes are all in the middle of long episodes.
    """

    def __init__(self, lanes: int, limit: float, gain: float = 1.0) -> None:
        self.multiplier = Multiplier(limit, gain)
        self.costs: NDArray[Any] = np.zeros(lanes)
        """Of each lane's last step."""
        self._ages = np.zeros(lanes, np.int64)
        self._lengths: deque[int] = deque(maxlen=100)
        self._steps, self._spent = 0, 0.0

    def charge(self, costs: NDArray[Any], done: NDArray[np.bool_]) -> NDArray[Any]:
        """What to take from each lane's reward for this step."""
        self.costs = costs
        self._steps += len(costs)
        self._spent += float(costs.sum())
        self._ages += 1
        self._lengths.extend(self._ages[done].tolist())
        self._ages[done] = 0
        if self._steps >= STEPS_PER_UPDATE:
            length = float(np.mean(self._lengths or self._ages))
            self.multiplier.update(length * self._spent / self._steps)
            self._steps, self._spent = 0, 0.0
        return np.asarray(self.multiplier.value * costs)


class Repricing(BaseCallback):
    """Keeps an off-policy learner's stored rewards at the current price. Others need nothing."""

    def __init__(self, lagrangian: Lagrangian) -> None:
        super().__init__()
        self._lagrangian, self._price = lagrangian, 0.0

    def _on_training_start(self) -> None:
        self._buffer: Any = getattr(self.model, "replay_buffer", None)
        if self._buffer is not None:
            self._costs = np.zeros_like(self._buffer.rewards)

    def _on_step(self) -> bool:
        if self._buffer is not None:
            price = self._lagrangian.multiplier.value
            if price != self._price:
                self._buffer.rewards -= (price - self._price) * self._costs
                self._price = price
            # SB3 stores this step at `pos` once its callbacks have run.
            self._costs[self._buffer.pos] = self._lagrangian.costs
        return True
