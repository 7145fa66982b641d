"""What the user knows of the env: their `dynamics` and their `fallback`, in a forecast's terms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Candidates, Menu
from govgym.governance.evidence.forecast.coding import Actions, Signals
from govgym.governance.harm import GovernanceError


class Knowledge:
    """States are [n, size] and codes [n, width]."""

    def __init__(
        self,
        signals: Signals,
        actions: Actions,
        menu: Menu,
        dynamics: Callable[[Any, Array], Any] | None,
        fallback: Any,
    ) -> None:
        self.signals, self.actions, self._menu, self._dynamics = signals, actions, menu, dynamics
        self.has_dynamics = dynamics is not None
        # For a finite space the fallback only breaks ties.
        self.has_fallback = fallback is not None and isinstance(menu, Candidates)
        self.fallback_varies = callable(fallback)
        self.reads_states = self.has_dynamics or (self.has_fallback and self.fallback_varies)
        """Whether a function of the user's is shown the states of a forecast."""

    def next_states(self, states: Array, codes: Array) -> Array:
        """By the user's `dynamics`."""
        assert self._dynamics is not None
        actions = self.actions.flat(codes).reshape(len(codes), *self._menu.shape)
        obs = self.signals.observations(states)
        try:
            answer = self._dynamics(obs, actions)
            if _shapes(answer) != _shapes(obs):
                raise ValueError(f"it gave the shape {_shapes(answer)}, not {_shapes(obs)}")
            return self.signals.states(answer, len(states))
        except Exception as error:
            raise GovernanceError(
                "dynamics(obs, action) gets a batch of observations and one of actions, and must "
                f"return the batch of next observations. It failed with {error!r}."
            ) from error

    def fallback_codes(self, states: Array) -> Array:
        """Of the user's `fallback`."""
        assert isinstance(self._menu, Candidates)
        each = (
            map(self.signals.observation, states) if self.fallback_varies else [None] * len(states)
        )
        return np.asarray(self.actions.codes(np.array([[*map(self._menu.fallback, each)]]))[0])


def _shapes(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _shapes(part) for key, part in batch.items()}
    return tuple(map(_shapes, batch)) if isinstance(batch, tuple) else np.shape(batch)
