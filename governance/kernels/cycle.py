"""Calls the kernels on one Parliament's state, at the least cost per call."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array, Rebinding, specialise
from govgym.governance.kernels import aftermath, scoring, speaker
from govgym.governance.kernels.parts import Ledger, Papers, Rulings, Scoring, part
from govgym.governance.kernels.state import State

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
    def scoring(self) -> Scoring:
        return part(Scoring, self.state)

    @cached_property
    def decide(self) -> Callable[[int, bool], int]:
        return _bound(
            speaker.decide,
            (self.scoring, part(Papers, self._state), part(Rulings, self._state)),
            0,
            True,
        )

    @cached_property
    def conclude(self) -> Callable[[], int]:
        return _bound(aftermath.conclude, (part(Ledger, self._state),))

    @cached_property
    def conclude_one(self) -> Callable[[float, float, bool], int]:
        return _bound(aftermath.conclude_one, (part(Ledger, self._state),), 0.0, 0.0, False)

    @cached_property
    def _survey(self) -> Callable[[int, Array], bool]:
        return _bound(speaker.survey, (self.scoring, self._state.turn.resting), 0, _FLAGS)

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
        return _bound(scoring.mark_allowed, (self.scoring,), _FLAGS)


def _bound(entry: Any, arrays: tuple[Any, ...], *examples: Any) -> Callable[..., Any]:
    """The entry with these first arguments. The examples give the types of the others."""
    return partial(specialise(entry, *arrays, *examples), *arrays)
