"""Contracts in the observation: a flag for each action that a restriction strikes out now."""

from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.governance.briefing import Briefing
from govgym.governance.compiled import Array

KEY = "contracts"


class Flags:
    """A flat `Box` grows by the flags, a `Dict` gains a key, and any other space becomes a Dict."""

    def __init__(self, space: spaces.Space[Any], briefing: Briefing) -> None:
        if not briefing.menu.fixed:
            raise TypeError(f"observe_contracts cannot list the actions of {briefing.menu.space}.")
        self._inner, self._briefing = space, briefing
        flags = spaces.Box(0.0, 1.0, (len(briefing.menu),))
        self.space: spaces.Space[Any]
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            low, high = np.append(space.low, flags.low), np.append(space.high, flags.high)
            kind: Any = space.dtype
            self.space = spaces.Box(low.astype(kind), high.astype(kind), dtype=kind)
        elif isinstance(space, spaces.Dict):
            if KEY in space.spaces:
                raise ValueError(f"The observation already has a key {KEY!r}.")
            self.space = spaces.Dict({**space.spaces, KEY: flags})
        else:
            self.space = spaces.Dict({"observation": space, KEY: flags})

    def now(self) -> Array:
        """[lanes, options]"""
        if self._briefing.book.conditional:
            self._briefing.book.apply()
        return np.asarray(self._briefing.floor.barred != 0, np.float32)

    def added(self, obs: Any, flags: Array) -> Any:
        """One observation with its row of flags, or a batch with all rows."""
        if isinstance(self.space, spaces.Box):
            return np.concatenate([obs, flags.astype(self.space.dtype)], axis=-1)
        inner = obs if isinstance(self._inner, spaces.Dict) else {"observation": obs}
        return {**inner, KEY: flags}
