"""Lets an episode spend its `cost_limit` under a source that knows only whether harm comes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu
from govgym.governance.evidence.combined import Combined
from govgym.governance.evidence.source import Source
from govgym.governance.harm import Constraints, Transition

_LARGEST = "largest costs"


class WhileAffordable(Combined):
    """The source's risks are waived while what is left could pay for the largest cost seen."""

    def __init__(self, source: Source, menu: Menu, constraints: Constraints, which: slice) -> None:
        """`which` are the constraints that the source speaks of."""
        super().__init__([source], menu, source.name)
        self.budgeted, self._constraints, self._which = source.budgeted, constraints, which
        self._largest = np.zeros_like(constraints.limits[which])

    @property
    def guarantee(self) -> str:  # type: ignore[override]
        return (
            f"{super().guarantee} It blocks nothing while the cost limit has room for the largest "
            "cost seen in one step, so a larger cost, or one that comes late, can pass the limit."
        )

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        left = self._constraints.left[lanes, self._which]
        has_room = ((left > 0) & (left >= self._largest)).all(axis=1, keepdims=True)
        risk = np.asarray(self.sources[0].risk(lanes, obs, actions))
        return np.where(has_room & (risk >= 0) & (risk <= 1), 0.0, risk)

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        self._note(self._constraints.last[lanes])
        super().observe(lanes, transitions, costs)

    def learn_from(self, transitions: Sequence[Transition], costs: Array) -> None:
        self._note(costs)
        super().learn_from(transitions, costs)

    def _note(self, costs: Array) -> None:
        self._largest = np.maximum(self._largest, costs[:, self._which].max(axis=0))

    def state(self) -> dict[str, Any]:
        return self.sources[0].state() | {_LARGEST: self._largest}

    def restore(self, state: dict[str, Any]) -> None:
        self._largest = state.get(_LARGEST, np.zeros_like(self._largest))
        self.sources[0].restore({key: part for key, part in state.items() if key != _LARGEST})
