"""Ways to take an env's state, and to start from it again and again. `flat.py` has the fastest."""

import inspect
import io
import pickle
import sys
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.utils import EzPickle

from govgym.governance.evidence.copies.stand_ins import NONE, StandIns, per_class

Env = gym.Env[Any, Any]

# Gymnasium's notes on how an env was made. No step changes them.
NOTES = frozenset(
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
        unseen(vars(self._layers[-1]), self._stand_ins)


def unseen(attributes: dict[str, Any], stand_ins: StandIns) -> None:
    """Keep a copy off the screen, and give it a generator if the real env has made none yet."""
    attributes["_np_random"] = stand_ins.chance.generator
    if attributes.get("render_mode") == "human":
        attributes["render_mode"] = None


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
def is_plain(kind: type) -> bool:
    """Whether an instance is no more than its attributes, and may be made and dropped unnoticed."""
    methods = ("__getstate__", "__setstate__", "__del__")
    return _reduces_plainly(kind) and not any(_own(kind, method) for method in methods)


class Pickled(pickle.Pickler):
    """Any other env. Pickling once and loading many times is far cheaper than deepcopy."""

    def __init__(self, layers: list[Any], own: int, stand_ins: StandIns) -> None:
        buffer = io.BytesIO()
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self._stand_ins, self._borrowed = stand_ins, set(map(id, layers[own:]))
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
        kept = {name: _Keep(state[name]) for name in NOTES & state.keys()}
        if (table := self._stand_ins.find(state.get("P"), "P")) is not NONE:
            kept["P"] = _Keep(table)
        return state | kept

    def _keep(self, part: Any) -> Any:
        self._kept.append(part)
        return _kept, (len(self._kept) - 1,)

    def copy(self) -> Env:
        layers: tuple[Env, Any] = _Loader(self._bytes, self._kept).load()
        unseen(vars(layers[1]), self._stand_ins)
        return layers[0]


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
