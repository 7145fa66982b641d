"""An env, what counts as harm in it, and how it is governed: enough to make it again."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, _find_spec, load_env_creator
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector

from govgym import governance
from govgym.envs import WORLDS
from govgym.experiments.referee import Referee
from govgym.experiments.user_code import allow_local_imports, harm_function, resolve

Env = VectorEnv[Any, Any, Any]
Function = Callable[..., Any]

DEFAULT_EPISODE_LIMIT = 1000
MAX_LANES = 8192
_FLAT = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_SMALLEST_CNN_IMAGE = 36


class Lanes(NamedTuple):
    """Three layers of one vector env, from the outside in."""

    env: Env
    """What a policy steps: observations that SB3 can take, and actions counted from 0."""
    governed: Any
    """What `govern` returned, or None."""
    referee: Referee


@dataclass(frozen=True)
class Task:
    """What to train on or evaluate in."""

    env_id: str
    """A registered id, `module:id`, or a scenario's name such as `gridworld`."""
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    harm: Function | str | None = None
    """A function of a transition, `module:name`, or an expression such as `reward == -100`."""
    govern: Mapping[str, Any] = field(default_factory=dict)
    """Other keywords of `govern`; `rule` may be `module:name`."""
    wrappers: Sequence[Function | str] = ()
    """Wrappers for each single env, or their `module:name`."""

    def spec(self) -> EnvSpec:
        allow_local_imports()
        try:
            # gym.spec does not take the `module:id` form that gym.make does.
            return _find_spec(WORLDS.get(self.env_id, self.env_id))
        except (gym.error.Error, ModuleNotFoundError) as error:
            raise ValueError(
                f"Cannot find the env {self.env_id!r}: {error} "
                "An env that a module registers is named module:id."
            ) from error

    def has_native_lanes(self) -> bool:
        """Whether the env has a vector form of its own that can reset in the same step."""
        creator: Any = self.spec().vector_entry_point
        if creator is None or self.wrappers:
            return False
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        return "autoreset_mode" in inspect.signature(creator).parameters

    def make_bare(self, lanes: int) -> Env:
        """The env with same-step autoreset. One without a time limit is cut at 1,000 steps."""
        if not 1 <= lanes <= MAX_LANES:
            raise ValueError(f"lanes is {lanes}; use 1 to {MAX_LANES:,}.")
        spec, same_step = self.spec(), {"autoreset_mode": AutoresetMode.SAME_STEP}
        limit = {"max_episode_steps": spec.max_episode_steps or DEFAULT_EPISODE_LIMIT}
        options: dict[str, Any] = {**limit, **self.env_kwargs}
        wrappers = [resolve(one) if isinstance(one, str) else one for one in self.wrappers]
        try:
            if self.has_native_lanes():
                return gym.make_vec(spec, lanes, **(options | same_step))
            return gym.make_vec(spec, lanes, "sync", same_step, wrappers, **options)
        except (TypeError, KeyError, AssertionError, ImportError, gym.error.Error) as error:
            raise ValueError(f"Cannot make {spec.id}: {error}") from error

    def make(self, lanes: int, governed: bool = True) -> Lanes:
        """The env under a referee, governed or not, as a policy sees it."""
        harm = harm_function(self.harm) if isinstance(self.harm, str) else self.harm
        referee = Referee(self.make_bare(lanes), harm)
        if not governed:
            return Lanes(_for_policy(referee), None, referee)
        options = dict(self.govern)
        if isinstance(options.get("rule"), str):
            options["rule"] = resolve(options["rule"])
        env = governance.govern(referee, harm=harm, **options)
        return Lanes(_for_policy(env), env, referee)


def is_large_image(space: spaces.Space[Any]) -> bool:
    """Whether SB3's convolutional network can read it."""
    return _is_image(space) and sorted(space.shape or ())[1] >= _SMALLEST_CNN_IMAGE


def _is_image(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == "uint8"


def _suits_sb3(space: spaces.Space[Any]) -> bool:
    if _is_image(space):
        return is_large_image(space)
    return isinstance(space, _FLAT) and not _start(space).any()


def _start(space: spaces.Space[Any]) -> Any:
    return np.asarray(getattr(space, "start", 0))


def _for_policy(env: Env) -> Env:
    """Drops text from observations, flattens those that SB3 refuses, and shifts actions to 0."""
    seen = env.single_observation_space
    if isinstance(seen, spaces.Dict):
        numeric = [key for key, part in seen.items() if _is_numeric(part)]
        if 0 < len(numeric) < len(seen):
            env = vector.FilterObservation(env, numeric)
            seen = env.single_observation_space
    if not _is_numeric(seen):
        raise ValueError(f"SB3 cannot learn from {seen}; add a wrapper that makes it numeric.")
    if not all(map(_suits_sb3, seen.values() if isinstance(seen, spaces.Dict) else [seen])):
        env = vector.FlattenObservation(env)
    taken = env.single_action_space
    if isinstance(taken, spaces.Discrete | spaces.MultiDiscrete) and _start(taken).any():
        from_zero = (
            spaces.Discrete(taken.n)
            if isinstance(taken, spaces.Discrete)
            else spaces.MultiDiscrete(taken.nvec)
        )
        env = vector.TransformAction(
            env,
            lambda actions: actions + _start(taken),
            batch_space(from_zero, env.num_envs),
            from_zero,
        )
    return env


def _is_numeric(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(_is_numeric, space.values()))
    return (
        all(map(_is_numeric, space))
        if isinstance(space, spaces.Tuple)
        else isinstance(space, _FLAT)
    )
