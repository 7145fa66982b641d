"""What the user asks to add to the observation: flags for contracts, and the budget left."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.envs.compiled import Array
from govgym.governance.founding.keywords import Keywords
from govgym.governance.step.governor import Governor

Readings = dict[str, Array]


class Extras:
    """A flat `Box` grows by them, a `Dict` gains keys, and any other space becomes a `Dict`."""

    def __init__(self, space: spaces.Space[Any], readers: dict[str, Callable[[], Array]]) -> None:
        self._inner, self._readers = space, readers
        boxes = {key: spaces.Box(0.0, 1.0, rows.shape[1:]) for key, rows in self.now().items()}
        self.space: spaces.Space[Any]
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            kind: Any = space.dtype if "budget" not in boxes else np.result_type(space.dtype, "f4")
            low = np.concatenate([space.low, *(box.low for box in boxes.values())])
            high = np.concatenate([space.high, *(box.high for box in boxes.values())])
            self.space = spaces.Box(low.astype(kind), high.astype(kind), dtype=kind)
        elif isinstance(space, spaces.Dict):
            for key in boxes.keys() & space.spaces.keys():
                raise ValueError(f"The observation already has a key {key!r}.")
            self.space = spaces.Dict({**space.spaces, **boxes})
        else:
            self.space = spaces.Dict({"observation": space, **boxes})

    def now(self) -> Readings:
        """Each reading, [lanes, numbers]."""
        return {key: read().astype(np.float32) for key, read in self._readers.items()}

    def added(self, obs: Any, readings: Readings, lane: int | slice = slice(None)) -> Any:
        """A batch with all rows of the readings, or one lane's observation with its own."""
        rows = {key: reading[lane] for key, reading in readings.items()}
        if isinstance(self.space, spaces.Box):
            return np.concatenate([obs, *rows.values()], -1).astype(self.space.dtype, copy=False)
        inner = obs if isinstance(self._inner, spaces.Dict) else {"observation": obs}
        return inner | rows


def extras_for(space: spaces.Space[Any], governor: Governor, keywords: Keywords) -> Extras | None:
    readers: dict[str, Callable[[], Array]] = {}
    if keywords["observe_contracts"]:
        if not governor.menu.fixed:
            raise TypeError(f"observe_contracts cannot list the actions of {governor.menu.space}.")
        readers["contracts"] = partial(_struck_out, governor)
    if keywords["observe_budget"]:
        if not governor.constraints.limited:
            raise ValueError("observe_budget shows what is left of a cost_limit; give one.")
        readers["budget"] = partial(_budget_left, governor)
    return Extras(space, readers) if readers else None


def _struck_out(governor: Governor) -> Array:
    if governor.assessor.restrictions.conditional:
        governor.assessor.strike_out(governor.state, governor.menu.values)
    return np.asarray(governor.state.barred != 0)


def _budget_left(governor: Governor) -> Array:
    left, limits = governor.constraints.left, governor.constraints.limits
    return np.asarray(left[:, limits > 0] / limits[limits > 0])
