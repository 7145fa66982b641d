"""One view of the current observations, whether the env has one lane or many."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.governance.compiled import Array


def copied(obs: Any) -> Any:
    """A copy that stays as it is when the env or the agent reuses the original."""
    if isinstance(obs, np.ndarray):
        return obs.copy()
    if isinstance(obs, dict):
        return {key: copied(part) for key, part in obs.items()}
    return tuple(map(copied, obs)) if type(obs) is tuple else obs


class Observations:
    def __init__(self, space: spaces.Space[Any], lanes: int, batched: bool) -> None:
        self.space, self.lanes, self.batched = space, lanes, batched
        self.now: Any = None

    def split(self, obs: Any) -> list[Any]:
        """Each lane's own observation."""
        return _split(self.space, obs) if self.batched else [obs]

    def each(self) -> list[Any]:
        return self.split(self.now)

    def column(self, path: Sequence[int | str]) -> Array:
        """The number at this path, for each lane."""
        space, part, rest = self.space, self.now, list(path)
        while rest and isinstance(space, spaces.Dict | spaces.Tuple):
            key: Any = rest.pop(0)
            space, part = space[key], part[key]
        values = np.asarray(part).reshape(self.lanes, *(space.shape or ()))
        return np.asarray(values[(slice(None), *rest)]).reshape(self.lanes)  # type: ignore[arg-type]


def _split(space: spaces.Space[Any], obs: Any) -> list[Any]:
    if isinstance(space, spaces.Dict):
        columns = (_split(part, obs[key]) for key, part in space.items())
        return [dict(zip(space, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*map(_split, space, obs), strict=True))
    return list(obs.tolist() if isinstance(space, spaces.Discrete) else obs)


class LaneInfo(Mapping[str, Any]):
    """One lane of a vector env's `info`, read only when asked."""

    def __init__(self, info: Mapping[str, Any], lane: int) -> None:
        self._info, self._lane = info, lane

    def __getitem__(self, key: str) -> Any:
        column, present = self._info[key], self._info.get(f"_{key}")
        if present is not None and not present[self._lane]:
            raise KeyError(key)
        return LaneInfo(column, self._lane) if isinstance(column, dict) else column[self._lane]

    def __iter__(self) -> Iterator[str]:
        masks = {f"_{key}" for key in self._info}
        return (key for key in self._info if key not in masks and key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
