"""Reaches the envs behind any of the three APIs, in this process or in workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorActionWrapper, VectorEnv

Space = spaces.Space[Any]


class Access(ABC):
    """Spaces are one lane's, as the Parliament sees them."""

    batched = True
    envs: Sequence[gym.Env[Any, Any]] = ()
    """Each lane's env, with its wrappers, if it is in this process."""
    outer: Sequence[Any] = ()
    """The vector wrappers between the lanes and the Parliament, outermost first."""

    def __init__(self, lanes: int, observation_space: Space, action_space: Space) -> None:
        self.lanes = lanes
        self.observation_space, self.action_space = observation_space, action_space

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether every lane's env has this attribute."""

    @abstractmethod
    def get(self, name: str) -> Sequence[Any]:
        """The attribute of each lane, or of the one object that holds them all."""

    def call(self, name: str) -> Sequence[Any]:
        return [method() for method in self.get(name)]

    def changes_actions(self, name: str) -> str | None:
        """A wrapper that alters actions on their way to the env that has this attribute."""
        for layer in (*self.outer, *(layer for env in self.envs for layer in _above(env, name))):
            spaces_differ = layer.action_space != layer.env.action_space
            if isinstance(layer, gym.ActionWrapper | VectorActionWrapper) or spaces_differ:
                return type(layer).__name__
        return None


class LocalAccess(Access):
    def __init__(
        self,
        envs: Sequence[gym.Env[Any, Any]],
        observation_space: Space,
        action_space: Space,
        batched: bool = True,
    ) -> None:
        super().__init__(len(envs), observation_space, action_space)
        self.envs, self.batched = envs, batched

    def has(self, name: str) -> bool:
        return all(env.has_wrapper_attr(name) for env in self.envs)

    def get(self, name: str) -> Sequence[Any]:
        return [env.get_wrapper_attr(name) for env in self.envs]


class RemoteAccess(Access):
    def __init__(
        self,
        lanes: int,
        observation_space: Space,
        action_space: Space,
        has: Callable[[str], bool],
        get: Callable[[str], Sequence[Any]],
        call: Callable[[str], Sequence[Any]],
    ) -> None:
        super().__init__(lanes, observation_space, action_space)
        self._has, self._get, self._call = has, get, call

    def has(self, name: str) -> bool:
        return self._has(name)

    def get(self, name: str) -> Sequence[Any]:
        return self._get(name)

    def call(self, name: str) -> Sequence[Any]:
        return self._call(name)


class NativeAccess(Access):
    """A vector env that is one object for all its lanes."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self._env = env.unwrapped

    def has(self, name: str) -> bool:
        return hasattr(self._env, name)

    def get(self, name: str) -> Sequence[Any]:
        return [getattr(self._env, name)]


def layers(env: Any) -> Iterator[Any]:
    """The wrappers around an env or a vector env, outermost first."""
    while env is not env.unwrapped:
        yield env
        env = env.env


def _above(env: gym.Env[Any, Any], name: str) -> Iterator[Any]:
    for layer in layers(env):
        if hasattr(layer, name):
            return
        yield layer


def _all_workers_have(env: AsyncVectorEnv, name: str) -> bool:
    # Asking a worker for an attribute that it lacks would kill it.
    return all(env.call("has_wrapper_attr", name))


def vector_access(env: VectorEnv[Any, Any, Any]) -> Access:
    base, seen, taken = env.unwrapped, env.single_observation_space, env.single_action_space
    access: Access
    if isinstance(base, SyncVectorEnv):
        access = LocalAccess(base.envs, seen, taken)
    elif isinstance(base, AsyncVectorEnv):
        has = partial(_all_workers_have, base)
        access = RemoteAccess(env.num_envs, seen, taken, has, base.get_attr, base.call)
    else:
        access = NativeAccess(env)
    access.outer = list(layers(env))
    return access
