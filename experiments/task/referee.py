"""Keeps the score of a vector env, trusting nothing that governance reports."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from govgym.agents.infos import lane_infos, step_column
from govgym.governance.members import Transition, cost_of

EPISODE = np.dtype(
    [
        ("lane", np.int64),
        ("ended_at", np.int64),
        ("length", np.int64),
        ("reward", np.float64),
        ("true_reward", np.float64),
        ("violations", np.int64),
        ("cost", np.float64),
    ]
)
"""A finished episode. `ended_at` counts the steps of all lanes."""


class Referee(VectorWrapper[Any, Any, Any]):
    """Goes between the bare env, made with same-step autoreset, and any governance.

    So it sees the actions that really ran and the rewards before any penalty. A violation is what
    `harm` says, else `info["cost"] > 0`; the true reward is `info["true_reward"]`, else the reward.
    """

    def __init__(
        self, env: VectorEnv[Any, Any, Any], harm: Callable[[Transition], Any] | None = None
    ) -> None:
        super().__init__(env)
        self._harm = harm
        self._running = np.zeros(self.num_envs, EPISODE)
        self._running["lane"] = np.arange(self.num_envs)
        self._finished = [self._running[:0]]
        self.steps = 0
        self.violations = 0
        self.true_reward = 0.0
        self.violated = np.zeros(self.num_envs, np.bool_)
        """Which lanes' last step was a violation."""
        self.costs = np.zeros(self.num_envs)
        """The cost of each lane's last step."""
        self.can_judge = harm is not None
        """False until the env reports a cost, if there is no `harm`: zero then means nothing."""

    @property
    def episodes(self) -> NDArray[np.void]:
        """Every finished episode, oldest first, with the fields of `EPISODE`."""
        self._finished = [np.concatenate(self._finished)]
        return self._finished[0]

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._clear(np.ones(self.num_envs, np.bool_))
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs = obs
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        done = terminated | truncated
        if self._harm is not None:
            self.costs = self._ask(self._harm, actions, reward, obs, terminated, done, info)
        else:
            cost = step_column(info, "cost")
            self.costs = np.zeros(self.num_envs) if cost is None else cost.astype(np.float64)
            self.can_judge |= cost is not None
        self.violated = self.costs > 0
        true_reward = step_column(info, "true_reward", reward)
        true_reward = reward if true_reward is None else true_reward
        self._obs = obs
        self.steps += self.num_envs
        self.violations += int(np.count_nonzero(self.violated))
        self.true_reward += float(true_reward.sum())
        running = self._running
        running["length"] += 1
        running["reward"] += reward
        running["true_reward"] += true_reward
        running["violations"] += self.violated
        running["cost"] += self.costs
        if done.any():
            running["ended_at"] = self.steps
            self._finished.append(running[done])
            self._clear(done)
        return obs, reward, terminated, truncated, info

    def _clear(self, lanes: NDArray[np.bool_]) -> None:
        for field in ("length", "reward", "true_reward", "violations", "cost"):
            self._running[field][lanes] = 0

    def _ask(
        self,
        harm: Callable[[Transition], Any],
        actions: Any,
        reward: NDArray[Any],
        obs: Any,
        terminated: NDArray[np.bool_],
        done: NDArray[np.bool_],
        info: dict[str, Any],
    ) -> NDArray[np.float64]:
        after = list(iterate(self.observation_space, obs))
        for lane in np.flatnonzero(done):
            after[lane] = info["final_obs"][lane]
        transitions = map(
            Transition,
            iterate(self.observation_space, self._obs),
            iterate(self.action_space, actions),
            reward.tolist(),
            after,
            terminated.tolist(),
            lane_infos(info, self.num_envs),
        )
        return np.array([cost_of(harm, transition) for transition in transitions])
