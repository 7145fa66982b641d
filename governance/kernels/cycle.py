"""Calls the kernels on one Parliament's state, at the least cost per call."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from govgym.envs.compiled import Array, Rebinding, bind, specialise
from govgym.governance.kernels import aftermath, scoring, speaker
from govgym.governance.kernels.state import State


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
        return partial(specialise(speaker.decide, self.state, 0, True), self.state)

    @cached_property
    def conclude(self) -> Callable[[], int]:
        return bind(aftermath.conclude, self.state)

    @cached_property
    def _survey(self) -> Callable[[int, Array], bool]:
        example = np.zeros((1, 1), np.bool_)
        return partial(specialise(speaker.survey, self.state, 0, example), self.state)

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
        example = np.zeros((1, 1), np.bool_)
        return partial(specialise(scoring.mark_allowed, self.state, example), self.state)

    def rebind(self) -> None:
        """Look for the env's live arrays again."""
        self.__dict__ = self.__getstate__()
