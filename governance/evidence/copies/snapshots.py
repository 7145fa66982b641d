"""Three ways to take an env's state, and to start from it again and again."""

import collections
import enum
import inspect
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.utils import EzPickle

from govgym.governance.evidence.copies.stand_ins import NONE, StandIns, per_class

Env = gym.Env[Any, Any]

_ATOMS = frozenset({type(None), bool, int, float, str, bytes, range, *np.sctypeDict.values()})
_ATOMS -= {np.void, np.object_}
# Gymnasium's notes on how an env was made. No step changes them.
_NOTES = frozenset(
    {"metadata", "_metadata", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "spec"}
)
_WATCHERS = (
    wrappers.HumanRendering,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
)


@per_class
def _only_watches(kind: type[Any]) -> bool:
    """Whether it steps as a known wrapper does, whose copy would write to real files or screens."""
    monitor = getattr(sys.modules.get("stable_baselines3.common.monitor"), "Monitor", None)
    known: tuple[Any, ...] = _WATCHERS if monitor is None else (*_WATCHERS, monitor)
    return any(kind.step is watcher.step for watcher in known)


def acting_layers(env: Any) -> list[Any]:
    """The wrappers that do more than watch, outermost first, and then the env itself."""
    layers = []
    while isinstance(env, gym.Wrapper):
        if not _only_watches(type(env)):
            layers.append(env)
        env = env.env
    return [*layers, env]


@per_class
def has_hook(kind: type[Any]) -> bool:
    """Whether the class has `save_state()` and `restore_state(state)`, with those arguments."""
    try:
        inspect.signature(kind.save_state).bind(None)
        inspect.signature(kind.restore_state).bind(None, None)
    except (AttributeError, TypeError, ValueError):
        return False
    return True


class Borrowed:
    """The real layers from one with the hook downwards, which are stepped and then put back."""

    def __init__(self, layers: list[Any], stand_ins: StandIns) -> None:
        self.env, self._layers, self._stand_ins = layers[0], layers, stand_ins
        self._saved = self.env.save_state()
        self._attributes = [vars(layer).copy() for layer in layers]

    def put_back(self) -> None:
        for layer, attributes in zip(self._layers, self._attributes, strict=True):
            layer.__dict__ = attributes.copy()
        self.env.restore_state(self._saved)

    def lend(self) -> None:
        """Go back to the saved state, with none of the real generators or watchers."""
        self.put_back()
        for layer, inner in zip(self._layers, [*self._layers[1:], None], strict=True):
            attributes = vars(layer)
            for name, part in attributes.items():
                if self._stand_ins.draws(part):
                    attributes[name] = self._stand_ins.find(part)
            attributes.update({} if inner is None else {"env": inner})
        unseen(self._layers[-1], self._stand_ins)


def unseen(base: Any, stand_ins: StandIns) -> None:
    """Keep a copy off the screen, and give it a generator if the real env has made none yet."""
    attributes = vars(base)
    attributes["_np_random"] = stand_ins.chance.generator
    if attributes.get("render_mode") == "human":
        attributes["render_mode"] = None


class Flat:
    """Layers that hold only numbers, arrays and plain lists: most envs, in a microsecond or two."""

    def __init__(self, layers: list[Any], stand_ins: StandIns) -> None:
        self._layers: list[tuple[type, dict[str, Any], list[tuple[str, Callable[[], Any]]]]] = []
        self.fits = all(_pickles_plainly(type(layer)) for layer in layers)
        seen: set[int] = set()
        for layer in reversed(layers):
            attributes, fresh = vars(layer).copy(), []
            for name, part in attributes.items():
                if type(part) in _ATOMS or name in _NOTES or not self.fits:
                    continue
                stand_in = stand_ins.table(part) if name == "P" else NONE
                stand_in = stand_ins.find(part) if stand_in is NONE else stand_in
                if stand_in is not NONE:
                    attributes[name] = stand_in
                elif _is_flat(part) and id(part) not in seen:
                    seen.add(id(part))
                    fresh.append((name, part.copy))
                elif not (name == "env" and isinstance(layer, gym.Wrapper)):
                    self.fits = _is_constant(part)
            self._layers.append((type(layer), attributes, fresh))

    def copy(self, inner: Any) -> tuple[Env, Any]:
        """The outermost and the innermost layer, around `inner` if that is borrowed."""
        innermost = None
        for kind, attributes, fresh in self._layers:
            layer: Any = object.__new__(kind)
            layer.__dict__ = attributes = attributes.copy()
            for name, make in fresh:
                attributes[name] = make()
            if inner is not None:
                attributes["env"] = inner
            inner, innermost = layer, layer if innermost is None else innermost
        return inner, innermost


def _is_constant(part: Any) -> bool:
    if type(part) in (tuple, frozenset):
        return all(map(_is_constant, part))
    return type(part) in _ATOMS or isinstance(part, enum.Enum | np.dtype)


def _is_flat(part: Any) -> bool:
    """Whether its method `copy` leaves nothing shared that could change."""
    if type(part) is np.ndarray:
        return not part.dtype.hasobject
    if type(part) not in (dict, list, set, collections.deque):
        return False
    items = part.values() if type(part) is dict else part
    return _ATOMS.issuperset(map(type, items)) or all(map(_is_constant, items))


def _own(kind: type, method: str) -> Any:
    """A class's own way to pickle. EzPickle's would build a new env, not one in this state."""
    found = getattr(kind, method, None)
    return (
        None if found in (getattr(object, method, None), getattr(EzPickle, method, None)) else found
    )


@per_class
def _reduces_plainly(kind: type) -> bool:
    slots = any(getattr(parent, "__slots__", ()) for parent in kind.__mro__)
    return not (slots or _own(kind, "__reduce__") or _own(kind, "__reduce_ex__"))


@per_class
def _pickles_plainly(kind: type) -> bool:
    return _reduces_plainly(kind) and not (_own(kind, "__getstate__") or _own(kind, "__setstate__"))


class Pickled(pickle.Pickler):
    """Any other env. Pickling once and loading many times is far cheaper than deepcopy."""

    def __init__(self, layers: list[Any], borrowed: list[Any], stand_ins: StandIns) -> None:
        buffer = io.BytesIO()
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self._stand_ins, self._borrowed = stand_ins, set(map(id, borrowed))
        self._kept: list[Any] = []
        self.dump((layers[0], layers[-1]))
        self._bytes = buffer.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        if any(obj is ours for ours in (_kept, _itself, _blank, _fill)):
            return NotImplemented
        if type(obj) is _Keep:
            return self._keep(obj.part)
        if id(obj) in self._borrowed:
            return self._keep(obj)
        if (stand_in := self._stand_ins.find(obj)) is not NONE:
            return self._keep(stand_in)
        kind = type(obj)
        if isinstance(obj, gym.Wrapper) and _only_watches(kind):
            return _itself, (obj.env,)
        if isinstance(obj, gym.Env | EzPickle) and _reduces_plainly(kind):
            return _blank, (kind,), self._state(obj), None, None, _fill
        return NotImplemented

    def _state(self, layer: Any) -> Any:
        state = (_own(type(layer), "__getstate__") or vars)(layer)
        if type(state) is not dict:
            return state
        kept = {name: _Keep(state[name]) for name in _NOTES & state.keys()}
        if (table := self._stand_ins.table(state.get("P"))) is not NONE:
            kept["P"] = _Keep(table)
        return state | kept

    def _keep(self, part: Any) -> Any:
        self._kept.append(part)
        return _kept, (len(self._kept) - 1,)

    def copy(self, _inner: Any) -> tuple[Env, Any]:
        """The outermost and the innermost layer."""
        layers: tuple[Env, Any] = _Loader(self._bytes, self._kept).load()
        return layers


class _Keep:
    """Marks a part that the copies share."""

    def __init__(self, part: Any) -> None:
        self.part = part


def _kept(index: int) -> Any:
    """A name in the pickle, which `_Loader` replaces."""


def _itself(part: Any) -> Any:
    return part


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _fill(layer: Any, state: Any) -> None:
    if set_state := _own(type(layer), "__setstate__"):
        set_state(layer, state)
    else:
        vars(layer).update(state)


class _Loader(pickle.Unpickler):
    """Loads a `Pickled`, with the parts that were kept out of it."""

    def __init__(self, content: bytes, kept: list[Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._kept = kept

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, "_kept"):
            return self._kept.__getitem__
        return super().find_class(module, name)
