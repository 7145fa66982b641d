"""Lets SB3 train on the lanes of a Gymnasium vector env."""

from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
)

from govgym.agents.meter import find_in_wrappers
from govgym.governance.step.infos import lane_infos


class LanesVecEnv(VecEnv):
    """An SB3 `VecEnv` over a Gymnasium `VectorEnv` made with `autoreset_mode=SAME_STEP`.

    The env may be governed: MaskablePPO gets its masks and `GovernanceCallback` its totals.
    `infos=False` leaves the env's own keys out of the per-lane dicts, which SB3's algorithms never
    read and which cost more than a step of a compiled world.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], infos: bool = True) -> None:
        mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        if AutoresetMode(mode) is not AutoresetMode.SAME_STEP:
            raise ValueError(
                f"SB3 resets a lane in the step that ends its episode, but this env uses {mode}. "
                "Make it with autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP."
            )
        self.env = env
        self._with_infos = infos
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
        infos = lane_infos(info, self.num_envs) if self._with_infos else [{} for _ in done]
        for lane in np.flatnonzero(done).tolist():
            infos[lane]["terminal_observation"] = info["final_obs"][lane]
            infos[lane]["TimeLimit.truncated"] = not terminated[lane]
        return obs, reward.astype(np.float32), done, infos

    def close(self) -> None:
        self.env.close()

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "render_mode" or find_in_wrappers(self.env, attr_name) is not None

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if not self.has_attr(attr_name):
            raise AttributeError(f"{self.env} has no attribute {attr_name!r}.")
        return [find_in_wrappers(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise ValueError("The lanes of a vector env share their attributes: give no indices.")
        setattr(self.env.unwrapped, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Calls the method once. An array with a row per lane is split; other results repeat."""
        result = self.get_attr(method_name, 0)[0](*args, **kwargs)
        per_lane = isinstance(result, np.ndarray) and result.shape[:1] == (self.num_envs,)
        return [result[lane] if per_lane else result for lane in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
