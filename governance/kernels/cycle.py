"""Calls the kernels on one Parliament's state, at the least cost per call."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array, Rebinding, specialise
from govgym.governance.kernels import aftermath, scoring, speaker
from govgym.governance.kernels.state import State
from govgym.governance.waiting import announced

_FLAGS = np.zeros((1, 1), np.bool_)


class Cycle(Rebinding):
    """`live` gives the evidence arrays that the env keeps current, to be read in place."""

    def __init__(self, state: State, live: Callable[[State], dict[str, Array]] | None) -> None:
        self._state, self._live = state, live

    @cached_property
    def state(self) -> State:
        live = {} if self._live is None else self._live(self._state)
        return self._state._replace(evidence=self._state.evidence._replace(**live))

    @cached_property
    def decide(self) -> Callable[[int, bool], int]:
        return self._bound(speaker.decide, 0, True)

    @cached_property
    def conclude(self) -> Callable[[], int]:
        return self._bound(aftermath.conclude)

    @cached_property
    def _survey(self) -> Callable[[int, Array], bool]:
        return self._bound(speaker.survey, 0, _FLAGS)

    def possible(self, first: int, lanes: int) -> Array | None:
        """What could run now in these lanes, [lanes, options]; None if one has nothing left."""
        possible = np.empty((lanes, len(self.state.standing)), np.bool_)
        return possible if self._survey(first, possible) else None

    def allowed(self) -> Array:
        """[lanes, options]: what no restriction, rule or member of the user's forbids."""
        allowed = np.empty(self.state.barred.shape, np.bool_)
        self._mark_allowed(allowed)
        return allowed

    @cached_property
    def _mark_allowed(self) -> Callable[[Array], None]:
        return self._bound(scoring.mark_allowed, _FLAGS)

    def rebind(self) -> None:
        """Look for the env's live arrays again."""
        self.__dict__ = self.__getstate__()

    def _bound(self, entry: Any, *examples: Any) -> Callable[..., Any]:
        """The entry with the state as its first argument. The examples give the others' types."""
        with announced("Compiling the Parliament's kernels, which are then kept on disk"):
            return partial(specialise(entry, self.state, *examples), self.state)
