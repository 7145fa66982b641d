"""From the name that a user gives an env to its Gymnasium spec."""

import importlib
import inspect
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, _find_spec

from govgym.envs import WORLDS
from govgym.experiments.task.user_code import import_module


def env_spec(env_id: str) -> EnvSpec:
    """For a registered id, a scenario's name, `module:id` or `module:Class`."""
    module, _, name = env_id.strip().rpartition(":")
    creator = None
    if module:
        try:
            creator = getattr(import_module(module), name, None)
        except Exception as error:
            raise ValueError(
                f"Cannot find the env {env_id!r}: {type(error).__name__}: {error}"
            ) from error
    if callable(creator):
        return _spec_of(creator, module, name)
    try:
        return _registered(WORLDS.get(name, name))
    except gym.error.Error as error:
        hint = "An env of your own is named module:Class, or module:id if the module registers it."
        if name.startswith("ALE/") and find_spec("ale_py") is None:
            hint = "Atari needs `pip install ale-py`."
        raise ValueError(f"Cannot find the env {env_id!r}: {error} {hint}") from error


def _registered(name: str) -> EnvSpec:
    # Unlike gym.spec, _find_spec takes a name without its version, as gym.make does.
    try:
        return _find_spec(name)
    except gym.error.Error:
        if find_spec("ale_py") is None:
            raise
    importlib.import_module("ale_py")
    return _find_spec(name)


def _spec_of(creator: Any, module: str, name: str) -> EnvSpec:
    """The newest spec that registers this very class under its name, else a plain one."""
    if inspect.isclass(creator) and not issubclass(creator, gym.Env):
        raise ValueError(f"{name} is not a subclass of gymnasium.Env.")
    entries = (creator, f"{module}:{name}", f"{creator.__module__}:{name}")
    own = [one for one in gym.registry.values() if one.name == name and one.entry_point in entries]
    return max(own, key=lambda spec: spec.version or 0, default=EnvSpec(name, creator))
