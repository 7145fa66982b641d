"""A governed Stable-Baselines3 VecEnv. Importing this loads torch."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    unwrap_vec_normalize,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from govgym.governance.compiled import Array
from govgym.governance.evidence.access import Access, LocalAccess, RemoteAccess, vector_access
from govgym.governance.founding import Options, found
from govgym.governance.members import Transition
from govgym.governance.wrappers.common import INFO_KEYS, GovernedLanes
from govgym.governance.wrappers.flags import Flags


class GovernedVecEnv(GovernedLanes, VecEnvWrapper):
    """What `govern` returns for an SB3 VecEnv. It takes the same keywords.

    Over `VecNormalize`, `harm`, rules and members see the original observations and rewards.
    """

    def __init__(self, venv: VecEnv, **keywords: Any) -> None:
        options = Options.of(keywords)
        self._normaliser = normaliser = unwrap_vec_normalize(venv)
        seen = (venv if normaliser is None else normaliser.venv).observation_space
        self.clerk = found(_access(venv, seen), options)
        self._flags = None
        if options.observe_contracts:
            self._flags = Flags(venv.observation_space, self.clerk.briefing)
        VecEnvWrapper.__init__(self, venv, None if self._flags is None else self._flags.space)

    def reset(self) -> Any:
        obs = self.venv.reset()
        self.reset_infos = self.venv.unwrapped.reset_infos
        self.clerk.begin(obs if self._normaliser is None else self._normaliser.get_original_obs())
        return obs if self._flags is None else self._flags.added(obs, self._flags.now())

    def step_async(self, actions: Array) -> None:
        self._send(actions, False, None)

    def propose(self, ranked: Any, tags: Any = None) -> VecEnvStepReturn:
        """Put several proposals for each lane, [lanes, rank], best first, and step once."""
        self._send(ranked, True, tags)
        return self.step_wait()

    def _send(self, actions: Any, ranked: bool, tags: Any) -> None:
        self._proposed, self._executed = self._decide(actions, ranked, tags)
        self.venv.step_async(self._executed.copy())

    def step_wait(self) -> VecEnvStepReturn:
        obs, reward, done, infos = self.venv.step_wait()
        started, clerk, turn = time.perf_counter(), self.clerk, self.clerk.floor.turn
        seen, paid, normaliser = obs, reward, self._normaliser
        if normaliser is not None:
            seen, paid = normaliser.get_original_obs(), normaliser.get_original_reward()
        costs = [info.get("cost") for info in infos]
        cost = None
        if costs.count(None) < len(costs):
            cost = np.array([float(one or 0.0) for one in costs] if None in costs else costs)
        self._settle(paid, done, cost, self._transitions(seen, paid, done, infos))
        columns = [self._proposed, self._executed, turn.intervened, turn.deadlock]
        columns += [turn.cost] * (clerk.harm is not None)
        for key, column in zip((*INFO_KEYS, "cost"), columns, strict=False):
            for info, value in zip(infos, _by_lane(column), strict=True):
                info[key] = value
        clerk.conclude(seen)
        if self._flags is not None:
            flags = self._flags.now()
            obs = self._flags.added(obs, flags)
            for over in np.flatnonzero(done):
                last = infos[over]["terminal_observation"]
                infos[over]["terminal_observation"] = self._flags.added(last, flags[over])
        self.governance_seconds += time.perf_counter() - started
        return obs, self._penalised(reward), done, infos

    def close(self) -> None:
        self.parliament.records.close()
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
        self.clerk.briefing.complete = False
        return self.venv.env_method(method_name, *args, indices=indices, **kwargs)

    def _transitions(
        self, obs: Any, reward: Array, done: Array, infos: list[dict[str, Any]]
    ) -> Iterator[tuple[int, Transition]]:
        observations = self.clerk.observations
        after, terminated = observations.split(obs), done.tolist()
        for lane in np.flatnonzero(done).tolist():
            after[lane] = _original(self._normaliser, infos[lane]["terminal_observation"])
            terminated[lane] = not infos[lane].get("TimeLimit.truncated", False)
        steps = observations.each(), _by_lane(self._executed), reward.tolist(), after, terminated
        yield from enumerate(map(Transition, *steps, infos))


def _by_lane(column: Array) -> Any:
    return column.tolist() if column.ndim == 1 else column


def _original(normaliser: VecNormalize | None, obs: Any) -> Any:
    return obs if normaliser is None else normaliser.unnormalize_obs(obs)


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
