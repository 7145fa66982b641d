"""A governed Gymnasium VectorEnv, under any autoreset mode."""

import time
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import DictInfoToList

from govgym.envs.compiled import Array
from govgym.governance.evidence.access import layers, vector_access
from govgym.governance.step.infos import keep_info_exact
from govgym.governance.step.outcomes import VectorOutcome
from govgym.governance.wrappers.common import GovernedLanes

Step = tuple[Any, Array, Array, Array, dict[str, Any]]


class GovernedVectorEnv(GovernedLanes, VectorWrapper):
    """What `govern` returns for a VectorEnv. It takes the same keywords."""

    def __init__(self, env: VectorEnv[Any, Any, Any], **keywords: Any) -> None:
        VectorWrapper.__init__(self, env)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if any(isinstance(layer, DictInfoToList) for layer in layers(env)):
            raise TypeError("DictInfoToList must be the outermost wrapper: put it around govern().")
        keep_info_exact(env)
        self._found(vector_access(env), keywords, env.single_observation_space)
        if self._extras is not None:
            self.single_observation_space = self._extras.space
            self.observation_space = batch_space(self._extras.space, env.num_envs)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode in every lane, or in those of `options["reset_mask"]`."""
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs))
        obs, info = self.env.reset(seed=seed, options=options)
        self._begin(obs, np.flatnonzero(mask))
        return obs if self._extras is None else self._extras.added(obs, self._extras.now()), info

    def step(self, actions: Any) -> Step:
        """Put one routine proposal for each lane, and step the env once."""
        return self._run(time.perf_counter(), self._governor.decide(actions))

    def propose(self, ranked: Any, tags: Any = None) -> Step:
        """Put several proposals for each lane, [lanes, rank], best first, and step once."""
        return self._run(time.perf_counter(), self._decide_ranked(ranked, tags))

    def close(self, **kwargs: Any) -> None:
        self._governor.legislature.close()
        self.env.close(**kwargs)

    def _run(self, started: float, executed: Array) -> Step:
        self.governance_seconds += time.perf_counter() - started
        step = self.env.step(executed)
        started, turn = time.perf_counter(), self._governor.state.turn
        outcome = VectorOutcome(step, self._mode)
        self._governor.conclude(outcome)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._governor.assessor.rest(outcome.ended)
        obs, info = outcome.obs, dict(outcome.info)
        self._add(info, turn.judged.copy())
        if "final_info" in info:
            info["final_info"] = dict(info["final_info"])
            self._add(info["final_info"], info["_final_info"])
        reward = self._penalised(outcome.reward)
        if self._penalty is not None:
            self._penalty.close_episodes(outcome.ended, info)
        if self._extras is not None:
            readings = self._extras.now()
            obs = self._extras.added(obs, readings)
            for lane in np.flatnonzero(outcome.ended).tolist() if "final_obs" in info else ():
                info["final_obs"][lane] = self._extras.added(
                    info["final_obs"][lane], readings, lane
                )
        self.governance_seconds += time.perf_counter() - started
        return obs, reward, outcome.terminated, outcome.truncated, info

    def _add(self, info: dict[str, Any], present: Array) -> None:
        """Add what governance has to say, with Gymnasium's masks."""
        for key, column in self._columns().items():
            info[key], info["_" + key] = column, present
        constraints = self._governor.constraints
        if constraints.named:
            info["costs"], info["_costs"] = {}, present
            for name, column in zip(constraints.names, constraints.last.T.copy(), strict=True):
                info["costs"] |= {name: column, f"_{name}": present}
