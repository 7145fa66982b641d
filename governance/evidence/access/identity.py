"""Which env a Parliament governs, so that what it learned is not taken for another's."""

import hashlib
import inspect
import json
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator

from govgym.governance.evidence.access.lanes import Access, ForeignLane, layers

# These say how an env is run or shown, not which env it is.
_INCIDENTAL = {
    *("render_mode", "max_episode_steps", "num_envs", "autoreset_mode", "wrappers"),
    *("vectorization_mode", "vector_kwargs", "width", "height", "camera_id", "camera_name"),
}
_LONGEST_SETTING = 200


class Identity(NamedTuple):
    """All of it is JSON."""

    name: str
    """The env's id, or else its class's name."""
    kind: str
    """Its class, or whatever else its id is registered to."""
    settings: dict[str, Any] | None
    """The keywords that it was made with, if it was made from an id."""

    def is_same(self, other: "Identity") -> bool:
        unknown = self.settings is None or other.settings is None
        return self.kind == other.kind and (unknown or self.settings == other.settings)

    def __str__(self) -> str:
        shown = {key: value for key, value in (self.settings or {}).items() if key != "world"}
        settings = ", ".join(f"{key}={value!r}" for key, value in shown.items())
        return f"{self.name} ({settings})" if settings else self.name


def identities(access: Access) -> list[Identity]:
    """Each different env among the lanes."""
    return list({json.dumps(one): one for one in access.each(_identity)}.values())


def _identity(env: Any) -> Identity:
    base = env.venv if isinstance(env, ForeignLane) else env.unwrapped
    spec = vars(base).get("spec")
    if spec is None or spec.entry_point is None:
        return Identity(type(base).__name__, type(base).__name__, None)
    maker, defaults = spec.entry_point, {}
    with suppress(Exception):
        maker = load_env_creator(maker) if isinstance(maker, str) else maker
        defaults = {one.name: one.default for one in inspect.signature(maker).parameters.values()}
    settings = {
        key: _plain(value)
        for key, value in sorted(spec.kwargs.items())
        if key not in _INCIDENTAL
        and (key not in defaults or _plain(defaults[key]) != _plain(value))
    }
    kind = type(base) if isinstance(base, gym.Env) else maker
    return Identity(spec.id, getattr(kind, "__name__", spec.id), settings)


def _plain(value: Any) -> Any:
    """As JSON. An object stands as its class, and a long value as its checksum."""

    def stand_in(part: Any) -> Any:
        return part.tolist() if isinstance(part, np.ndarray | np.generic) else type(part).__name__

    text = json.dumps(value, default=lambda part: str(stand_in(part)), skipkeys=True)
    if len(text) > _LONGEST_SETTING or "NaN" in text or "Infinity" in text:
        return f"#{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return json.loads(text)


def clip_bounds(env: Any) -> gym.Space[Any] | None:
    """The space that `ClipAction` clips to, if that is what this env's actions meet first."""
    for layer in layers(env):
        if type(layer).__name__ == "ClipAction" and type(layer).__module__.startswith("gymnasium"):
            inner: gym.Space[Any] = layer.env.action_space
            return inner
        if layer.action_space != layer.env.action_space:
            break
    return None
