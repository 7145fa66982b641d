"""One view of the current observations, whether the env has one lane or many."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from govgym.envs.compiled import Array


def copied(obs: Any) -> Any:
    """A copy that stays as it is when the env or the agent reuses the original."""
    if type(obs) is int:
        return obs
    if isinstance(obs, np.ndarray):
        return obs.copy()
    if isinstance(obs, dict):
        return {key: copied(part) for key, part in obs.items()}
    return type(obs)(map(copied, obs)) if type(obs) in (tuple, list) else obs


class Group:
    """Some lanes, in rising order, in the three forms that a step needs them in."""

    __slots__ = ("array", "numbers", "rows")

    def __init__(self, array: Array) -> None:
        self.array = array
        self.numbers: list[int] = array.tolist()
        self.rows: Array | slice = array
        """Their index in an array over all lanes. A slice is several times quicker to use."""
        if self.numbers and self.numbers[-1] - self.numbers[0] < len(self.numbers):
            self.rows = slice(self.numbers[0], self.numbers[-1] + 1)

    def among(self, flags: Array) -> "Group":
        """Those that are flagged, in an array over all lanes."""
        if len(self.numbers) == 1:
            return self if flags.item(self.numbers[0]) else NO_LANES
        return Group(self.array[flags[self.rows]])


NO_LANES = Group(np.arange(0))


class Observations:
    """`now` is as the env gave it. A *batch* has a first axis, in a vector env's form."""

    def __init__(self, space: spaces.Space[Any], lanes: int, batched: bool) -> None:
        self.space, self.lanes, self.batched = space, lanes, batched
        self._is_array = space.shape is not None
        self._is_number = isinstance(space, spaces.Discrete)
        self.now: Any = None

    def of(self, lanes: Array) -> Any:
        """The batch of these lanes' present observations."""
        if not self.batched:
            return np.asarray(self.now)[None] if self._is_array else self.stack([self.now])
        if len(lanes) == self.lanes:
            return self.now
        if self._is_array:
            return np.asarray(self.now).take(lanes, axis=0)
        return _map_leaves(self.space, self.now, lambda part: _take(part, lanes))

    def each(self) -> list[Any]:
        """Each lane's own present observation."""
        return self.split(self.now) if self.batched else [self.now]

    def each_of(self, lanes: Array) -> list[Any]:
        """`split(of(lanes))`, without making a batch of a single env's observation."""
        return self.split(self.of(lanes)) if self.batched else [self.only()]

    def only(self) -> Any:
        """A single env's present observation, as its user's functions get it."""
        if self._is_number:
            return int(self.now)
        return np.asarray(self.now) if self._is_array else copied(self.now)

    def split(self, batch: Any) -> list[Any]:
        if self._is_number:
            return list(np.asarray(batch).tolist())
        if self._is_array:
            return [batch[row] for row in range(len(batch))]
        return list(iterate(self._batch_space, batch))

    def stack(self, each: Sequence[Any]) -> Any:
        if self._is_array:
            return np.asarray(each)
        empty: Any = create_empty_array(self.space, len(each))
        return concatenate(self.space, each, empty)

    def column(self, batch: Any, path: Sequence[int | str]) -> Array:
        """The one number at this path in each observation of a batch."""
        space, rest = self.space, list(path)
        while rest and isinstance(space, spaces.Dict | spaces.Tuple):
            key: Any = rest.pop(0)
            space, batch = space[key], batch[key]
        values = np.asarray(batch).reshape(-1, *(space.shape or ()))
        return np.asarray(values[(slice(None), *rest)]).reshape(len(values))  # type: ignore[arg-type]

    @cached_property
    def _batch_space(self) -> spaces.Space[Any]:
        return batch_space(self.space, 1)


def _map_leaves(space: spaces.Space[Any], batch: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _map_leaves(part, batch[key], change) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_map_leaves(*pair, change) for pair in zip(space, batch, strict=True))
    return change(batch)


def _take(part: Any, lanes: Array) -> Any:
    return part[lanes] if isinstance(part, np.ndarray) else tuple(part[lane] for lane in lanes)
