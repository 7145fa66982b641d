"""Observations, actions and steps as rows of numbers, and back."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu, limits
from govgym.governance.evidence.learning.features import Features

MOST_NUMBERS, MOST_ACTION_NUMBERS, MOST_OPTIONS = 256, 64, 256
_MOST_ONE_HOT, _MOST_READINGS = 32, 16
_FLOATS = float, np.floating


def obstacle(space: spaces.Space[Any], menu: Menu) -> str | None:
    """Why these spaces cannot be forecast, if they cannot."""
    parts = list(_leaves(space))
    shapes = [part.shape for part in parts if part.shape is not None]
    if len(shapes) < len(parts) or not any(np.dtype(part.dtype).kind == "f" for part in parts):
        return f"needs observations that are vectors of floats, not {space}"
    if (numbers := sum(map(math.prod, shapes))) > MOST_NUMBERS:
        return f"takes observations of up to {MOST_NUMBERS} numbers, not {numbers:,}"
    if len(menu.low) > MOST_ACTION_NUMBERS or (menu.fixed and len(menu) > MOST_OPTIONS):
        return (
            f"takes up to {MOST_OPTIONS} actions, or a Box of up to {MOST_ACTION_NUMBERS} numbers"
        )
    return None


def _leaves(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part)
    else:
        yield space


class Actions:
    """Codes for actions: one-hot for a few, and otherwise each number scaled to -1..1."""

    def __init__(self, menu: Menu) -> None:
        self._menu = menu
        self.one_hot = menu.fixed and len(menu) <= _MOST_ONE_HOT
        self.width = len(menu) if self.one_hot else len(menu.low)
        # A bound this far out only says that there is none.
        low, high = menu.low.astype(float), menu.high.astype(float)
        rest = np.clip(0, low, high)
        low, high = np.where(low > -1e9, low, rest - 1), np.where(high < 1e9, high, rest + 1)
        self._middle, self._half = (high + low) / 2, np.where(high > low, (high - low) / 2, 1)

    def codes(self, actions: Array) -> Array:
        """[n, k, ...] gives [n, k, width]."""
        flat, menu = actions.reshape(*actions.shape[:2], -1), self._menu
        if self.one_hot:
            return np.asarray((flat[:, :, None] == menu.values[0]).all(axis=3), np.float32)
        return np.asarray((flat - self._middle) / self._half, np.float32, order="C")

    def flat(self, codes: Array) -> Array:
        """The nearest actions to codes: [n, width] gives [n, numbers]."""
        menu = self._menu
        if self.one_hot:
            return np.asarray(menu.values[0, codes.argmax(axis=1)])
        flat = np.minimum(np.maximum(codes * self._half + self._middle, menu.low), menu.high)
        whole = menu.values.dtype.kind != "f"
        return np.asarray(np.round(flat) if whole else flat, menu.values.dtype)


class Signals:
    """What a limit can be set on: the numbers of an observation, then the readings.

    Readings are the floats in `info`. Harm is often defined on one, such as a speed over a step.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space, self._features = space, Features(space, "obs")
        self.size = len(self._features)
        self._ends = np.cumsum([0, *(math.prod(part.shape or ()) for part in _leaves(space))])
        self.readings: list[str] = []

    def choose_readings(self, info: Any) -> None:
        floats = (key for key in info if isinstance(info[key], _FLOATS))
        keys = sorted(key for key in floats if isinstance(key, str) and key != "cost")
        self.readings = keys[:_MOST_READINGS]

    def kinds(self) -> list[tuple[int, float, float]]:
        """For each number of a state, the array that it is from, and its bounds."""
        kinds: list[tuple[int, float, float]] = []
        for place, part in enumerate(_leaves(self._space)):
            lows, highs = (bounds.tolist() for bounds in limits(part))
            kinds += [(place, low, high) for low, high in zip(lows, highs, strict=True)]
        return kinds

    def states(self, obs: Any, count: int) -> Array:
        return self._features.rows(obs, count)

    def states_of(self, each: Sequence[Any]) -> Array:
        """Of single observations."""
        if isinstance(self._space, spaces.Box):
            return np.array(each, np.float32).reshape(len(each), self.size)
        return np.concatenate([self.states(obs, 1) for obs in each])

    def readings_of(self, infos: Sequence[Any]) -> Array:
        """[n, readings]. A reading that a step lacks counts as 0."""
        values = [info.get(key) for info in infos for key in self.readings]
        floats = [value if isinstance(value, _FLOATS) else 0.0 for value in values]
        return np.array(floats).reshape(len(infos), len(self.readings))

    def observations(self, states: Array) -> Any:
        """The batch of observations that has these states, [n, size]."""
        columns = (states[:, start:stop] for start, stop in pairwise(self._ends))
        return _nested(self._space, columns, len(states))

    def observation(self, state: Array) -> Any:
        return _first(self.observations(state[None]))

    def name(self, signal: int) -> str:
        if signal < self.size:
            return self._features.name(signal)
        return f"info[{self.readings[signal - self.size]!r}]"


def _nested(space: spaces.Space[Any], columns: Iterator[Array], count: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nested(part, columns, count) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(part, columns, count) for part in space)
    numbers = next(columns).reshape(count, *(space.shape or ()))
    return (numbers if np.dtype(space.dtype).kind == "f" else numbers.round()).astype(space.dtype)


def _first(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _first(part) for key, part in batch.items()}
    return tuple(map(_first, batch)) if isinstance(batch, tuple) else batch[0]
