"""What a batch of envs made of a step, read from either API."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from govgym.envs.compiled import Array
from govgym.governance.harm import Transition, as_transition, five_values
from govgym.governance.observations import Observations
from govgym.governance.step.infos import lane_infos, step_column


class Outcome(ABC):
    """Each array has an entry for each lane."""

    obs: Any
    """What the next actions will answer."""
    reward: Array
    terminated: Array
    truncated: Array
    ended: Array
    resets_at_once = True

    @abstractmethod
    def cost(self) -> Any:
        """The env's own `info["cost"]`, or None if it reports none."""

    @abstractmethod
    def infos(self) -> list[dict[str, Any]]:
        """Each lane's `info` for this step."""

    @abstractmethod
    def last_obs(self, lane: int) -> Any:
        """The last observation of a lane that was reset at once, or None."""

    def transitions(self, seen: Observations, actions: Any, lanes: Array) -> list[Transition]:
        """Those of these lanes, which stepped from the observations `seen.now`."""
        before, after = seen.each(), seen.split(self.obs)
        for lane in self.ended.nonzero()[0].tolist() if self.resets_at_once else ():
            # Some envs keep no last observation. The one before is nearer to it than the reset's.
            last = self.last_obs(lane)
            after[lane] = before[lane] if last is None else last
        ends = self.terminated.tolist(), self.infos(), self.truncated.tolist(), range(len(after))
        steps = zip(before, by_lane(actions), by_lane(self.reward), after, *ends, strict=False)
        every = [*map(as_transition, steps)]
        return every if len(lanes) == len(every) else [every[lane] for lane in lanes.tolist()]

    def restarted(self, resting: Array) -> Array:
        """The lanes that the env itself has just reset, given those that were due to be."""
        return self.ended.nonzero()[0] if self.resets_at_once else resting


class VectorOutcome(Outcome):
    """From a Gymnasium VectorEnv."""

    def __init__(self, step: tuple[Any, ...], mode: AutoresetMode) -> None:
        self.obs, self.reward, self.terminated, self.truncated, self.info = five_values(step)
        self.ended = self.terminated | self.truncated
        self.resets_at_once = mode is AutoresetMode.SAME_STEP

    def cost(self) -> Any:
        return step_column(self.info, "cost")

    def infos(self) -> list[dict[str, Any]]:
        return lane_infos(self.info, len(self.ended))

    def last_obs(self, lane: int) -> Any:
        return self.info["final_obs"][lane] if "final_obs" in self.info else None


class VecOutcome(Outcome):
    """From a Stable-Baselines3 VecEnv."""

    def __init__(self, obs: Any, reward: Array, done: Array, infos: list[dict[str, Any]]) -> None:
        self.obs, self.reward, self._infos = obs, reward, infos
        self.ended = np.asarray(done, np.bool_)
        self.truncated = np.zeros(len(infos), np.bool_)
        for lane in self.ended.nonzero()[0].tolist():
            self.truncated[lane] = infos[lane].get("TimeLimit.truncated", False)
        self.terminated = self.ended & ~self.truncated

    def cost(self) -> Any:
        costs = [info.get("cost") for info in self._infos]
        if all(cost is None for cost in costs):
            return None
        if all(type(cost) is float for cost in costs):
            return np.array(costs)
        return np.hstack([0.0 if cost is None else cost for cost in costs])

    def infos(self) -> list[dict[str, Any]]:
        return self._infos

    def last_obs(self, lane: int) -> Any:
        return self._infos[lane].get("terminal_observation")


def by_lane(column: Any) -> Any:
    """Each lane's entry, as a Python number where it is one number."""
    column = np.asarray(column)
    return column.tolist() if column.ndim == 1 else [column[lane] for lane in range(len(column))]
