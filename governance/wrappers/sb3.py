"""A governed Stable-Baselines3 VecEnv. Importing this loads torch."""

import time
from types import SimpleNamespace
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from govgym.envs.compiled import Array
from govgym.governance.evidence.access import layers, vec_access
from govgym.governance.step.infos import keep_info_exact
from govgym.governance.step.outcomes import VecOutcome, by_lane
from govgym.governance.wrappers.common import GovernedLanes
from govgym.governance.wrappers.penalty import relabelled


class GovernedVecEnv(GovernedLanes, VecEnv):
    """What `govern` returns for an SB3 VecEnv. It takes the same keywords.

    Over `VecNormalize` it works as if it stood beneath: `harm`, rules and members see the original
    observations and rewards, and the penalty is taken before rewards are normalised.

    It is no `VecEnvWrapper` itself, since SB3 wants a training env and an evaluation env to have as
    many of those, and only one of the two may be governed.
    """

    def __init__(self, venv: VecEnv, **keywords: Any) -> None:
        self.venv, self._normaliser = venv, unwrap_vec_normalize(venv)
        access = vec_access(venv)
        keep_info_exact(vars(venv.unwrapped).get("env"))
        if self._normaliser is not None:
            access.observation_space = self._normaliser.venv.observation_space
            access.unseen = [*layers(venv)][: [*layers(venv)].index(self._normaliser) + 1]
        self._found(access, keywords, venv.observation_space)
        self.num_envs, self.action_space = venv.num_envs, venv.action_space
        self.observation_space = self._extras.space if self._extras else venv.observation_space
        self.render_mode, self.metadata = venv.render_mode, venv.metadata

    def reset(self) -> Any:
        obs = self.venv.reset()
        seen = obs if self._normaliser is None else self._normaliser.get_original_obs()
        self._begin(seen, np.arange(self.num_envs))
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
        obs, reward, done, infos = self._step_beneath_normaliser()
        if self._extras is not None:
            readings = self._extras.now()
            obs = self._extras.added(obs, readings)
            for lane in np.flatnonzero(done).tolist():
                if (last := infos[lane].get("terminal_observation")) is not None:
                    infos[lane]["terminal_observation"] = self._extras.added(last, readings, lane)
        return obs, reward, done, infos

    def _step_beneath_normaliser(self) -> VecEnvStepReturn:
        normaliser: Any = self._normaliser
        if normaliser is None:
            return self._conclude(self.venv)
        # It clips last observations in place, and keeps the rewards that replay buffers store.
        inner = normaliser.venv
        normaliser.venv = SimpleNamespace(step_wait=lambda: self._conclude(inner))
        try:
            return self.venv.step_wait()
        finally:
            normaliser.venv = inner

    def _conclude(self, venv: VecEnv) -> VecEnvStepReturn:
        obs, reward, done, infos = venv.step_wait()
        started, constraints = time.perf_counter(), self._governor.constraints
        self._governor.conclude(VecOutcome(obs, reward, done, infos))
        # A VecEnv may give all its lanes one dict.
        infos = [*map(dict, infos)]
        for key, column in self._columns().items():
            for info, value in zip(infos, by_lane(column), strict=True):
                info[key] = value
        for lane, info in enumerate(infos if constraints.named else ()):
            info["costs"] = constraints.of_lane(lane)
        reward = self._penalised(reward)
        if self._penalty is not None:
            for lane in np.flatnonzero(done).tolist():
                self._penalty.close_episode(lane, infos[lane])
        self.governance_seconds += time.perf_counter() - started
        return obs, reward, done, infos

    def close(self) -> None:
        self._governor.legislature.close()
        self.venv.close()

    # MaskablePPO and HER find their methods through these, which would otherwise skip this env.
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
        answers = self.venv.env_method(method_name, *args, indices=indices, **kwargs)
        if method_name == "reset":
            self._take_resets(list(self._get_indices(indices)), answers)
        if method_name == "compute_reward" and self._penalty is not None:
            infos = args[2] if len(args) > 2 else kwargs["info"]
            return [relabelled(rewards, infos, self._penalty.size) for rewards in answers]
        return answers

    def _take_resets(self, lanes: list[int], answers: list[Any]) -> None:
        """Some lanes were reset behind the wrappers' backs, so the observations are out of date."""
        observations = self._governor.observations
        if observations.now is None or observations.space != self.unwrapped.observation_space:
            observations.now = None  # Nothing is known until a proper reset.
            return
        each = observations.each()
        for lane, (obs, _) in zip(lanes, answers, strict=True):
            each[lane] = obs
        self._begin(observations.stack(each), np.array(lanes))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.venv.set_attr(attr_name, value, indices)

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return self.venv.env_is_wrapped(wrapper_class, indices)

    def seed(self, seed: int | None = None) -> Any:
        return self.venv.seed(seed)

    def set_options(self, options: Any = None) -> None:
        self.venv.set_options(options)

    def render(self, mode: str | None = None) -> Any:
        return self.venv.render(mode)

    def get_images(self) -> Any:
        return self.venv.get_images()

    @property
    def reset_infos(self) -> Any:  # type: ignore[override]
        return self.venv.unwrapped.reset_infos

    @property
    def unwrapped(self) -> VecEnv:
        return self.venv.unwrapped

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "venv":
            raise AttributeError(name)
        return getattr(self.venv, name)


class GovernedVecEnvWrapper(GovernedVecEnv, VecEnvWrapper):
    """Around other wrappers it must be one too, or SB3 would not find them."""

    def __init__(self, venv: VecEnv, **keywords: Any) -> None:
        GovernedVecEnv.__init__(self, venv, **keywords)
        self.class_attributes = dict.fromkeys(dir(type(self)))
