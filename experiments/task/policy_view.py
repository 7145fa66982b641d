"""Shows any env to an SB3 policy in spaces that SB3 accepts. Governance sees the env's own."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

Env = VectorEnv[Any, Any, Any]

_FLAT = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_SMALLEST_CNN_IMAGE = 36


def for_policy(env: Env) -> Env:
    """Drops text from observations, flattens those that SB3 refuses, and shifts actions to 0."""
    if not _suits_sb3(env.single_observation_space):
        env = _Numeric(env)
    taken = env.single_action_space
    if not isinstance(taken, spaces.Discrete | spaces.MultiDiscrete) or not np.any(taken.start):
        return env
    return _FromZero(env, taken)


def policy_for(space: spaces.Space[Any]) -> str:
    """The name of the SB3 policy that reads these observations."""
    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if _is_image(space) else "MlpPolicy"


def has_images(space: spaces.Space[Any]) -> bool:
    """Whether a policy for these observations has a convolutional network."""
    return any(map(_is_image, space.values() if isinstance(space, spaces.Dict) else [space]))


class _FromZero(VectorWrapper):
    """Counts actions from 0, also where governance names them in `info`."""

    def __init__(self, env: Env, taken: "spaces.Discrete[Any] | spaces.MultiDiscrete") -> None:
        super().__init__(env)
        self._start = taken.start
        if isinstance(taken, spaces.Discrete):
            self.single_action_space = spaces.Discrete(taken.n)
        else:
            self.single_action_space = spaces.MultiDiscrete(taken.nvec)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(actions + self._start)
        return obs, reward, terminated, truncated, self._shifted(info)

    def _shifted(self, info: dict[str, Any]) -> dict[str, Any]:
        named = info.keys() & {"proposed_action", "executed_action"}
        info = info | {key: info[key] - self._start for key in named}
        if "final_info" in info:
            info["final_info"] = self._shifted(info["final_info"])
        return info


class _Numeric(VectorWrapper):
    """Gymnasium's own observation wrappers refuse same-step autoreset."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        kept = env.single_observation_space
        if isinstance(kept, spaces.Dict):
            kept = spaces.Dict({key: part for key, part in kept.items() if _is_numeric(part)})
        if not _is_numeric(kept):
            raise ValueError(
                f"SB3 cannot learn from {env.single_observation_space}; "
                "add a wrapper that makes it numeric."
            )
        self._kept, self._flattens = kept, not _suits_sb3(kept)
        self.single_observation_space = spaces.flatten_space(kept) if self._flattens else kept
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._batch(obs), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            finals = (None if one is None else self._one(one) for one in info["final_obs"])
            info = {**info, "final_obs": np.fromiter(finals, object)}
        return self._batch(obs), reward, terminated, truncated, info

    def _one(self, obs: Any) -> Any:
        kept: Any = self._kept
        return spaces.flatten(kept, obs) if self._flattens else {key: obs[key] for key in kept}

    def _batch(self, obs: Any) -> Any:
        space = self.single_observation_space
        each = [self._one(one) for one in iterate(self.env.observation_space, obs)]
        empty: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, each, empty)


def _is_image(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == "uint8"


def _suits_sb3(space: spaces.Space[Any], nested: bool = False) -> bool:
    if isinstance(space, spaces.Dict) and not nested:
        return all(_suits_sb3(part, nested=True) for part in space.values())
    if _is_image(space):
        return sorted(space.shape or ())[1] >= _SMALLEST_CNN_IMAGE
    return isinstance(space, _FLAT) and not np.any(getattr(space, "start", 0))


def _is_numeric(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return len(parts) > 0 and all(map(_is_numeric, parts))
    return isinstance(space, _FLAT)
