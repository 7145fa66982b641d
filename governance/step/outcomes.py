"""What an env made of a step, read from each of the three APIs."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from govgym.envs.compiled import Array
from govgym.governance.harm import Transition, checked_cost, five_values
from govgym.governance.kernels.state import Turn
from govgym.governance.observations import Observations
from govgym.governance.step.infos import lane_infos, step_column


class Outcome(ABC):
    """Each of `reward`, `ended` and `cost()` is one value, or has one for each lane."""

    obs: Any
    """What the next action will answer."""
    reward: Any
    ended: Any

    @abstractmethod
    def cost(self) -> Any:
        """The env's own `info["cost"]`, or None if it reports none."""

    @abstractmethod
    def transitions(self, seen: Observations, actions: Any, lanes: Array) -> list[Transition]:
        """Those of these lanes, which stepped from the observations `seen.now`."""

    def restarted(self, resting: Array) -> Array:
        """The lanes that the env itself has just reset, given those that were due to be."""
        return resting

    def enter(self, turn: Turn, with_cost: bool) -> None:
        """Write the rewards, the ends and, if asked, the env's own costs."""
        turn.reward[:], turn.ended[:] = self.reward, self.ended
        if with_cost:
            cost = self.cost()
            turn.cost[:] = 0.0 if cost is None else cost


class EnvOutcome(Outcome):
    """From a Gymnasium Env."""

    def __init__(self, step: tuple[Any, ...]) -> None:
        self.obs, self.reward, self.terminated, self.truncated, self.info = step
        self.ended = self.terminated or self.truncated

    def enter(self, turn: Turn, with_cost: bool) -> None:
        turn.reward[0], turn.ended[0] = float(self.reward), self.ended
        if with_cost:
            cost = self.info.get("cost", 0.0)
            turn.cost[0] = cost if type(cost) is float else checked_cost(cost)

    def cost(self) -> Any:
        return self.info.get("cost")

    def transitions(self, seen: Observations, actions: Any, lanes: Array) -> list[Transition]:
        reward, info = float(self.reward), self.info
        step = Transition(
            seen.now, actions, reward, self.obs, self.terminated, info, self.truncated
        )
        return [step] if len(lanes) else []


class LanesOutcome(Outcome):
    """What the two batched APIs share."""

    terminated: Array
    truncated: Array
    resets_at_once = True

    @abstractmethod
    def infos(self) -> list[dict[str, Any]]:
        """Each lane's `info` for this step."""

    @abstractmethod
    def last_obs(self, lane: int) -> Any:
        """The last observation of a lane that was reset at once, or None."""

    def transitions(self, seen: Observations, actions: Any, lanes: Array) -> list[Transition]:
        after = seen.split(self.obs)
        for lane in np.flatnonzero(self.ended).tolist() if self.resets_at_once else ():
            # Some envs keep no last observation. The one before is nearer to it than the reset's.
            last = self.last_obs(lane)
            after[lane] = seen.each()[lane] if last is None else last
        ends = self.terminated.tolist(), self.infos(), self.truncated.tolist(), range(len(after))
        steps = seen.each(), by_lane(actions), by_lane(self.reward), after, *ends
        every = list(map(Transition, *steps))
        return every if len(lanes) == len(every) else [every[lane] for lane in lanes.tolist()]

    def restarted(self, resting: Array) -> Array:
        return self.ended.nonzero()[0] if self.resets_at_once else resting


class VectorOutcome(LanesOutcome):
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


class VecOutcome(LanesOutcome):
    """From a Stable-Baselines3 VecEnv."""

    def __init__(self, obs: Any, reward: Array, done: Array, infos: list[dict[str, Any]]) -> None:
        self.obs, self.reward, self._infos = obs, reward, infos
        self.ended = np.asarray(done, np.bool_)
        self.truncated = np.zeros_like(self.ended)
        for lane in np.flatnonzero(done).tolist():
            self.truncated[lane] = infos[lane].get("TimeLimit.truncated", False)
        self.terminated = self.ended & ~self.truncated

    def cost(self) -> Any:
        costs = [info.get("cost") for info in self._infos]
        if all(cost is None for cost in costs):
            return None
        return np.hstack([0.0 if cost is None else cost for cost in costs])

    def infos(self) -> list[dict[str, Any]]:
        return self._infos

    def last_obs(self, lane: int) -> Any:
        return self._infos[lane].get("terminal_observation")


def by_lane(column: Any) -> Any:
    """Each lane's entry, as a Python number where it is one number."""
    column = np.asarray(column)
    return column.tolist() if column.ndim == 1 else column
