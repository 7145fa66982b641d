"""Lets SB3 train on the lanes of a Gymnasium vector env."""

from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
)

from govgym.agents.meter import find_in_wrappers, holder_of
from govgym.governance.step.infos import lane_infos


class LanesVecEnv(VecEnv):
    """An SB3 `VecEnv` over a Gymnasium `VectorEnv` made with `autoreset_mode=SAME_STEP`.

    The env may be governed: MaskablePPO gets its masks and `GovernanceCallback` its totals.
    `infos=False` leaves the env's own keys out of the per-lane dicts, which SB3's algorithms never
    read and which cost more than a step of a compiled world.
    """

    passes_through = True

    def __init__(self, env: VectorEnv[Any, Any, Any], infos: bool = True) -> None:
        mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        if AutoresetMode(mode) is not AutoresetMode.SAME_STEP:
            raise ValueError(
                f"SB3 resets a lane in the step that ends its episode, but this env uses {mode}. "
                "Make it with autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP."
            )
        self.env = env
        base = env.unwrapped
        self._parts = base if isinstance(base, SyncVectorEnv | AsyncVectorEnv) else None
        self.infos = infos
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> VecEnvObs:
        seed: Any = None if self._seeds[0] is None else self._seeds
        obs, info = self.env.reset(seed=seed, options=self._options[0] or None)
        self.reset_infos = lane_infos(info, self.num_envs)
        self._reset_seeds()
        self._reset_options()
        return cast(VecEnvObs, obs)

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        obs, reward, terminated, truncated, info = self.env.step(self._actions)
        done = terminated | truncated
        infos = lane_infos(info, self.num_envs) if self.infos else [{} for _ in done]
        for lane in np.flatnonzero(done).tolist():
            infos[lane]["terminal_observation"] = info["final_obs"][lane]
            infos[lane]["TimeLimit.truncated"] = not terminated[lane]
        return obs, reward.astype(np.float32), done, infos

    def close(self) -> None:
        self.env.close()

    def has_attr(self, attr_name: str) -> bool:
        if self._shares(attr_name):
            return True
        return self._parts is not None and all(self._parts.call("has_wrapper_attr", attr_name))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        self._require(attr_name)
        if self._parts is None or self._shares(attr_name):
            return [find_in_wrappers(self.env, attr_name) for _ in self._get_indices(indices)]
        # Gymnasium's own get_attr would call a method, where SB3's returns it.
        values = self._parts.call("get_wrapper_attr", attr_name)
        return [values[lane] for lane in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if self._parts is None or self._shares(attr_name):
            if indices is not None:
                raise ValueError(f"All lanes share {attr_name!r}: give no indices.")
            setattr(holder_of(self.env, attr_name) or self.env.unwrapped, attr_name, value)
            return
        chosen = {lane % self.num_envs for lane in self._get_indices(indices)}
        values = [value] * self.num_envs
        if len(chosen) < self.num_envs:
            values = self.get_attr(attr_name)
            for lane in chosen:
                values[lane] = value
        # Through the wrappers, so that governance hears of the change.
        find_in_wrappers(self.env, "set_attr")(attr_name, values)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """A method of the whole vector env is called once; a row for each lane is then split."""
        self._require(method_name)
        if self._parts is None or self._shares(method_name):
            result = find_in_wrappers(self.env, method_name)(*args, **kwargs)
            per_lane = isinstance(result, np.ndarray) and result.shape[:1] == (self.num_envs,)
            return [result[lane] if per_lane else result for lane in self._get_indices(indices)]
        if indices is None:
            return list(find_in_wrappers(self.env, "call")(method_name, *args, **kwargs))
        if isinstance(self._parts, AsyncVectorEnv):
            raise ValueError("An AsyncVectorEnv calls a method in every lane: give no indices.")
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        if not isinstance(self._parts, SyncVectorEnv):
            return [False for _ in self._get_indices(indices)]
        envs = self._parts.envs
        return [is_wrapped(envs[lane], wrapper_class) for lane in self._get_indices(indices)]

    def _shares(self, name: str) -> bool:
        """Whether the name belongs to the vector env or its wrappers, not to each sub-env."""
        holder = holder_of(self.env, name)
        return name == "render_mode" or (holder is not None and holder is not self._parts)

    def _require(self, name: str) -> None:
        if not self.has_attr(name):
            raise AttributeError(f"{self.env} has no attribute {name!r}.")
