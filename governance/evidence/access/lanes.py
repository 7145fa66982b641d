"""One way to ask each lane's env something, in this process, in workers, or in a native batch."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from govgym.governance.evidence.access.workers import InWorkers

Space = spaces.Space[Any]
Ask = Callable[..., list[Any]]
"""`ask(method, *arguments)` calls a method of an object beside each env, and lists the answers."""


class Access:
    """As it stands, access to no env at all. Spaces are one lane's, as the Parliament sees them."""

    batched = True
    envs: Sequence[gym.Env[Any, Any]] = ()
    """Each lane's env, with its wrappers, if it is in this process."""
    outer: Sequence[Any] = ()
    """The vector wrappers between the lanes and the Parliament, outermost first."""
    unseen: Sequence[Any] = ()
    """Those of them whose observations and rewards the Parliament does not see."""

    def __init__(self, lanes: int, observation_space: Space, action_space: Space) -> None:
        self.lanes = lanes
        self.observation_space, self.action_space = observation_space, action_space
        self._run: Ask | None = None

    def place(self, make: Callable[[Any], Any]) -> Ask:
        """Keep `make(env)` beside each lane's env, or beside the one object that holds them all."""
        return Here([make(env) for env in self._reachable()])

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(env, *arguments)` for each of them. Both must pickle by name."""
        self._run = self._run or self.place(_Runner)
        return self._run("run", function, *arguments)

    def has(self, name: str) -> bool:
        """Whether every lane's env, or a wrapper around it, has this attribute."""
        found = self.each(_has, name)
        return bool(found) and all(found)

    def get(self, name: str) -> list[Any]:
        return self.each(attribute, name)

    def call(self, name: str) -> list[Any]:
        return self.each(_call, name)

    def _reachable(self) -> Sequence[Any]:
        return self.envs


class Here:
    """Objects beside envs in this process, to be asked like those in workers."""

    def __init__(self, objects: list[Any]) -> None:
        self.objects = objects

    def __call__(self, method: str, *arguments: Any) -> list[Any]:
        return [getattr(one, method)(*arguments) for one in self.objects]


class _Runner:
    """Stands beside an env to run functions on it."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._env, *arguments)


class LocalAccess(Access):
    """Single envs in this process."""

    def __init__(
        self, envs: Sequence[Any], seen: Space, taken: Space, batched: bool = True
    ) -> None:
        super().__init__(len(envs), seen, taken)
        self.envs, self.batched = envs, batched


class NativeAccess(Access):
    """A vector env that is one object for all its lanes."""

    def __init__(self, base: Any, seen: Space, taken: Space) -> None:
        super().__init__(base.num_envs, seen, taken)
        self._base = base

    def _reachable(self) -> Sequence[Any]:
        return [self._base]


class _WorkerAccess(Access):
    """Single envs in worker processes. `call` names the vector env's way to call their methods."""

    def __init__(self, base: Any, call: str, seen: Space, taken: Space) -> None:
        super().__init__(base.num_envs, seen, taken)
        self._base, self._call = base, call

    def place(self, make: Callable[[Any], Any]) -> Ask:
        return InWorkers(make, self._base.set_attr, getattr(self._base, self._call))


class _ForeignAccess(Access):
    """An SB3 VecEnv of another kind, which shows its lanes only through `get_attr`, if at all."""

    def __init__(self, base: Any, seen: Space, taken: Space) -> None:
        super().__init__(base.num_envs, seen, taken)
        self._base = base

    def _reachable(self) -> Sequence[Any]:
        return [ForeignLane(self._base, lane) for lane in range(self.lanes)]


class ForeignLane:
    """Stands for one lane of such a VecEnv. Its wrappers cannot be seen."""

    def __init__(self, venv: Any, lane: int) -> None:
        self.venv, self.lane, self.unwrapped = venv, lane, self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("venv", "env"):
            raise AttributeError(name)
        try:
            value = self.venv.get_attr(name, [self.lane])[0]
        except Exception as error:
            raise AttributeError(name) from error
        if value is None:
            raise AttributeError(name)
        # What `get_attr` gives may be a method of a copy, so the call must go to the env itself.
        return partial(self._call, name) if callable(value) else value

    def _call(self, name: str) -> Any:
        return self.venv.env_method(name, indices=[self.lane])[0]


def layers(env: Any) -> Iterator[Any]:
    """The wrappers around an env of any of the three APIs, outermost first."""
    while (inner := inner_of(env)) is not None:
        yield env
        env = inner


def inner_of(layer: Any) -> Any:
    """What a wrapper wraps, or None if this is no wrapper."""
    if isinstance(layer, gym.Wrapper | gym.vector.VectorWrapper):
        return layer.env
    if isinstance(layer, gym.Env | VectorEnv | ForeignLane):
        return None
    return vars(layer).get("venv")


def owner(env: Any, name: str) -> Any:
    """The outermost layer that has this attribute, or None."""
    while env is not None and not hasattr(env, name):
        env = inner_of(env)
    return env


def attribute(env: Any, name: str) -> Any:
    return getattr(owner(env, name), name)


def _has(env: Any, name: str) -> bool:
    return owner(env, name) is not None


def _call(env: Any, name: str) -> Any:
    return attribute(env, name)()


def vector_access(env: VectorEnv[Any, Any, Any]) -> Access:
    """For a Gymnasium VectorEnv."""
    base, seen, taken = env.unwrapped, env.single_observation_space, env.single_action_space
    access: Access
    if isinstance(base, SyncVectorEnv):
        access = LocalAccess(base.envs, seen, taken)
    elif isinstance(base, AsyncVectorEnv):
        access = _WorkerAccess(base, "call", seen, taken)
    else:
        access = NativeAccess(base, seen, taken)
    access.outer = list(layers(env))
    return access


def vec_access(venv: Any) -> Access:
    """For an SB3 VecEnv."""
    kinds: Any = sys.modules["stable_baselines3.common.vec_env"]
    outer = list(layers(venv))
    base = inner_of(outer[-1]) if outer else venv
    seen, taken = venv.observation_space, venv.action_space
    access: Access
    if isinstance(base, kinds.DummyVecEnv):
        access = LocalAccess(base.envs, seen, taken)
    elif isinstance(base, kinds.SubprocVecEnv):
        access = _WorkerAccess(base, "env_method", seen, taken)
    elif isinstance(vars(base).get("env"), VectorEnv):
        access = vector_access(base.env)
        access.observation_space, access.action_space = seen, taken
        if not getattr(base, "passes_through", False):
            outer.append(base)
    else:
        access = _ForeignAccess(base, seen, taken)
    access.outer = [*outer, *access.outer]
    return access
