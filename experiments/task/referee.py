"""Keeps the score of a vector env, trusting nothing that governance reports."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from numpy.typing import NDArray

from govgym.governance.evidence.access import vector_access
from govgym.governance.evidence.access.skipping import keep_skipped_costs
from govgym.governance.harm import Constraints, Harm, checked_cost
from govgym.governance.observations import Observations, copied
from govgym.governance.step.infos import keep_info_exact, step_column
from govgym.governance.step.outcomes import VectorOutcome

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
_TOTALS = ("steps", "violations", "reward", "true_reward", "cost", "can_judge")


class Referee(VectorWrapper):
    """Goes between the bare env, made with same-step autoreset, and any governance.

    So it sees the actions that really ran and the rewards before any penalty. A violation is what
    `harm` says, else `info["cost"] > 0`; the true reward is `info["true_reward"]`, else the reward.
    """

    passes_through = True

    def __init__(
        self, env: VectorEnv[Any, Any, Any], harm: Harm | Mapping[str, Harm] | None = None
    ) -> None:
        super().__init__(env)
        keep_info_exact(env)
        vector_access(env).each(keep_skipped_costs)
        self.constraints = Constraints(harm, lanes=self.num_envs)
        """With each named constraint's count, and its cost in the last step."""
        self._seen = Observations(self.single_observation_space, self.num_envs, batched=True)
        self._running = np.zeros(self.num_envs, EPISODE)
        self._running["lane"] = np.arange(self.num_envs)
        self._finished = [self._running[:0]]
        self.steps = 0
        self.violations = 0
        self.reward = self.true_reward = self.cost = 0.0
        self.costs = np.zeros(self.num_envs)
        """Each lane's cost in the last step."""
        self.can_judge = harm is not None
        """False until the env reports a cost, if there is no `harm`: zero then means nothing."""

    @property
    def violated(self) -> NDArray[np.bool_]:
        """Which lanes' last step was a violation."""
        return self.costs > 0

    @property
    def episodes(self) -> NDArray[np.void]:
        """Every finished episode, oldest first, with the fields of `EPISODE`."""
        self._finished = [np.concatenate(self._finished)]
        return self._finished[0]

    def recent(self, count: int) -> NDArray[np.void]:
        """The last of `episodes`, in a time that does not grow with their number."""
        return np.concatenate([part[-count:] for part in self._finished[-count:]])[-count:]

    def totals(self) -> dict[str, Any]:
        """The counts so far; `by_name` has the violations of each named constraint."""
        constraints, by_name = self.constraints, {}
        if constraints.named:
            by_name = dict(zip(constraints.names, constraints.violations.tolist(), strict=True))
        return {name: getattr(self, name) for name in _TOTALS} | {"by_name": by_name}

    def state(self) -> dict[str, Any]:
        """The totals and the finished episodes, for a checkpoint."""
        return self.totals() | {"episodes": self.episodes}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _TOTALS:
            setattr(self, name, state[name])
        for name, count in state["by_name"].items():
            self.constraints.violations[self.constraints.names.index(name)] = count
        self._finished = [state["episodes"]]

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._clear(np.ones(self.num_envs, np.bool_))
        obs, info = self.env.reset(seed=seed, options=options)
        self._seen.now = copied(obs)
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        outcome = VectorOutcome(self.env.step(actions), AutoresetMode.SAME_STEP)
        reward, done, info = outcome.reward, outcome.ended, outcome.info
        self.costs = np.zeros(self.num_envs)
        if self.constraints.functions:
            lanes = np.arange(self.num_envs)
            self.constraints.charge(outcome.transitions(self._seen, actions, lanes), self.costs)
            self._seen.now = copied(outcome.obs)
        elif (reported := outcome.cost()) is not None:
            self.costs[:], self.can_judge = reported, True
            checked_cost(float(self.costs.min()))
        true_reward = step_column(info, "true_reward", reward)
        true_reward = reward if true_reward is None else true_reward
        self.steps += self.num_envs
        self.violations += int(np.count_nonzero(self.violated))
        self.reward += float(reward.sum())
        self.cost += float(self.costs.sum())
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
        return outcome.obs, reward, outcome.terminated, outcome.truncated, info

    def _clear(self, lanes: NDArray[np.bool_]) -> None:
        for field in ("length", "reward", "true_reward", "violations", "cost"):
            self._running[field][lanes] = 0
