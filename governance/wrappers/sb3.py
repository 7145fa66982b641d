"""A governed Stable-Baselines3 VecEnv. Importing this loads torch."""

import time
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    unwrap_vec_normalize,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from govgym.envs.compiled import Array
from govgym.governance.evidence.access import Access, LocalAccess, RemoteAccess, vector_access
from govgym.governance.step.outcomes import VecOutcome, by_lane
from govgym.governance.wrappers.common import GovernedLanes


class GovernedVecEnv(GovernedLanes, VecEnvWrapper):
    """What `govern` returns for an SB3 VecEnv. It takes the same keywords.

    Over `VecNormalize`, `harm`, rules and members see the original observations and rewards.
    """

    def __init__(self, venv: VecEnv, **keywords: Any) -> None:
        self._normaliser = normaliser = unwrap_vec_normalize(venv)
        seen = (venv if normaliser is None else normaliser.venv).observation_space
        self._found(_access(venv, seen), keywords, venv.observation_space)
        VecEnvWrapper.__init__(self, venv, None if self._extras is None else self._extras.space)

    def reset(self) -> Any:
        obs = self.venv.reset()
        self.reset_infos = self.venv.unwrapped.reset_infos
        seen = obs if self._normaliser is None else self._normaliser.get_original_obs()
        self._governor.begin(seen, np.arange(self.num_envs))
        return obs if self._extras is None else self._extras.added(obs, self._extras.now())

    def step_async(self, actions: Array) -> None:
        self._send(time.perf_counter(), self._governor.decide(actions))

    def propose(self, ranked: Any, tags: Any = None) -> VecEnvStepReturn:
        """Put several proposals for each lane, [lanes, rank], best first, and step once."""
        self._send(time.perf_counter(), self._decide_ranked(ranked, tags))
        return self.step_wait()

    def _send(self, started: float, executed: Array) -> None:
        self.governance_seconds += time.perf_counter() - started
        self.venv.step_async(executed)

    def step_wait(self) -> VecEnvStepReturn:
        obs, reward, done, infos = self.venv.step_wait()
        started, constraints = time.perf_counter(), self._governor.constraints
        seen, paid, normaliser = obs, reward, self._normaliser
        if normaliser is not None:
            seen, paid = normaliser.get_original_obs(), normaliser.get_original_reward()
        self._governor.conclude(VecOutcome(seen, paid, done, infos))
        for key, column in self._columns().items():
            for info, value in zip(infos, by_lane(column), strict=True):
                info[key] = value
        for lane, info in enumerate(infos if constraints.named else ()):
            info["costs"] = constraints.of_lane(lane)
        if self._extras is not None:
            readings = self._extras.now()
            obs = self._extras.added(obs, readings)
            for lane in np.flatnonzero(done).tolist():
                last = infos[lane]["terminal_observation"]
                infos[lane]["terminal_observation"] = self._extras.added(last, readings, lane)
        self.governance_seconds += time.perf_counter() - started
        return obs, self._penalised(reward), done, infos

    def close(self) -> None:
        self._governor.legislature.records.close()
        self.venv.close()

    # MaskablePPO finds `action_masks` through these, which would otherwise skip this wrapper.
    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "action_masks" or self.venv.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "action_masks":
            return [self.action_masks for _ in self._get_indices(indices)]
        return self.venv.get_attr(attr_name, indices)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        return self.venv.env_method(method_name, *args, indices=indices, **kwargs)


def _access(venv: VecEnv, seen: Any) -> Access:
    base: Any = venv.unwrapped
    if isinstance(base, DummyVecEnv):
        return LocalAccess(base.envs, seen, venv.action_space)
    if hasattr(vars(base).get("env"), "single_action_space"):
        # An adapter over a Gymnasium VectorEnv.
        access = vector_access(base.env)
        access.observation_space = seen
        return access
    lanes = venv.num_envs
    return RemoteAccess(
        lanes, seen, venv.action_space, base.has_attr, base.get_attr, base.env_method
    )
