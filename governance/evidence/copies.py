"""Copies of an env that share no state with it, and know none of its future random draws."""

import io
import pickle
import random
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from govgym.governance.harm import GovernanceError

# Wrappers that only watch. A copy of one would write to the real run's files or screen.
_WATCHERS = {
    "HumanRendering",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
}


@dataclass
class _Common:
    value: Any


_SHARED = (type, types.FunctionType, types.ModuleType, EnvSpec, _Common)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def _shared(index: int) -> Any:
    """A name in the pickle, which `_Copier` replaces; likewise `_fresh`."""


def _fresh(kind: int) -> Any: ...


def _itself(value: Any) -> Any:
    return value


def _set_state(env: Any, state: dict[str, Any]) -> None:
    vars(env).update(state)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


_OURS = (_shared, _fresh, _itself, _set_state, _blank)


class Snapshot(pickle.Pickler):
    """An env as it is now. Pickling once and loading many times is far cheaper than deepcopy."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        buffer = io.BytesIO()
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self.shared: list[Any] = []
        self._base = env.unwrapped
        self._spaces = {id(env.unwrapped.observation_space), id(env.observation_space)}
        try:
            self.dump(env)
        except Exception as error:
            raise uncopyable(env, error) from error
        self._bytes = buffer.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, _SHARED) or id(obj) in self._spaces:
            importable = (
                "<" not in getattr(obj, "__qualname__", "<") and obj.__module__ != "__main__"
            )
            if importable and (isinstance(obj, type) or obj in _OURS):
                return NotImplemented
            self.shared.append(obj.value if type(obj) is _Common else obj)
            return _shared, (len(self.shared) - 1,)
        if isinstance(obj, _GENERATORS):
            return _fresh, ([isinstance(obj, kind) for kind in _GENERATORS].index(True),)
        if isinstance(obj, gym.Wrapper) and type(obj).__name__ in _WATCHERS:
            return _itself, (obj.env,)
        if isinstance(obj, EzPickle):
            # EzPickle would build a new env from the constructor's arguments, not this state.
            return _blank, (type(obj),), vars(obj), None, None, _set_state
        if type(obj).__module__.startswith("pygame"):
            return _itself, (None,)
        if obj is self._base and "P" in vars(obj):
            return self._with_one_table(*obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL))
        return NotImplemented

    def _with_one_table(self, make: Any, arguments: Any, state: Any = None, *rest: Any) -> Any:
        """A transition table dwarfs the rest of an env, so the copies share one copy of it."""
        if type(state) is dict and type(state.get("P")) is dict:
            state = state | {"P": _Common(pickle.loads(pickle.dumps(state["P"])))}
        return make, arguments, state, *rest

    def copy(self, draws: np.random.Generator) -> tuple[gym.Env[Any, Any], "Chance"]:
        """A copy whose generators all draw afresh, and a way to tell whether any of them did."""
        chance = Chance(draws)
        env: gym.Env[Any, Any] = _Copier(self._bytes, self.shared, chance).load()
        base = env.unwrapped
        if base.render_mode == "human":
            base.render_mode = None
        if type(base).np_random is not gym.Env.np_random:
            # Such an env keeps a stream of its own, which assigning a generator reseeds.
            base.np_random, chance.hidden = draws, True
        return env, chance


class Chance:
    """The generators of one copy."""

    def __init__(self, draws: np.random.Generator) -> None:
        self._draws, self._before = draws, draws.bit_generator.state
        self._others: list[tuple[Any, Any]] = []
        self.hidden = False

    def fresh(self, kind: int) -> Any:
        if kind == 0:
            return self._draws
        make: Any = _GENERATORS[kind]
        generator = make(int(self._draws.integers(2**32)))
        self._others.append((generator, _position(generator)))
        self._before = self._draws.bit_generator.state
        return generator

    def was_drawn(self) -> bool:
        moved = any(_position(generator) != before for generator, before in self._others)
        return self.hidden or moved or self._draws.bit_generator.state != self._before


def _position(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    _, key, *rest = generator.get_state()
    return key.tobytes(), rest


class _Copier(pickle.Unpickler):
    def __init__(self, content: bytes, shared: list[Any], chance: Chance) -> None:
        super().__init__(io.BytesIO(content))
        self._stand_ins = {"_shared": shared.__getitem__, "_fresh": chance.fresh}

    def find_class(self, module: str, name: str) -> Any:
        stand_in = self._stand_ins.get(name) if module == __name__ else None
        return stand_in or super().find_class(module, name)


class GlobalChance:
    """The process's own generators, which some envs draw from."""

    def __init__(self, draws: np.random.Generator) -> None:
        self._draws = draws

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Inside the block they give other numbers; after it they go on as if it had not been."""
        torch = sys.modules.get("torch")
        self._torch = None if torch is None else torch.default_generator
        kept = random.getstate(), np.random.get_state()
        torch_state = self._torch.get_state() if self._torch else None
        seed = int(self._draws.integers(2**32))
        random.seed(seed)
        np.random.seed(seed)
        if self._torch:
            self._torch.manual_seed(seed)
        self._before = self._positions()
        try:
            yield
        finally:
            random.setstate(kept[0])
            np.random.set_state(kept[1])
            if self._torch:
                self._torch.set_state(torch_state)

    def _positions(self) -> Any:
        torch = self._torch.get_state().numpy().tobytes() if self._torch else None
        return _position(random), _position(np.random), torch

    def was_drawn(self) -> bool:
        return bool(self._positions() != self._before)


def uncopyable(env: object, error: Exception) -> GovernanceError:
    return GovernanceError(
        f'evidence="simulate" cannot copy {env}: {error}. Give the env __getstate__ and '
        '__setstate__ that leave that part out, or use evidence="learn".'
    )
