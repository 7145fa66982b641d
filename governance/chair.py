"""Calls the Speaker's kernels on one floor, at the least cost per call."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from govgym.governance import aftermath, speaker
from govgym.governance.compiled import Array, Rebinding, bind
from govgym.governance.evidence.source import Source
from govgym.governance.floor import Floor


class Chair(Rebinding):
    def __init__(self, floor: Floor, source: Source) -> None:
        self._floor, self._source = floor, source
        self.doubtful = np.zeros(len(floor.lane), np.bool_)
        self._possible = np.zeros(floor.barred.shape, np.bool_)

    @cached_property
    def floor(self) -> Floor:
        """The floor, reading in place the arrays that the env keeps current."""
        live = self._source.live(self._floor)
        return self._floor._replace(evidence=self._floor.evidence._replace(**live))

    @cached_property
    def decide(self) -> Callable[[], int]:
        return bind(speaker.decide, self.floor)

    @cached_property
    def conclude(self) -> Callable[[], bool]:
        return bind(aftermath.conclude, self.floor)

    @cached_property
    def screen(self) -> Callable[[], None]:
        return bind(speaker.screen, self.floor, self.doubtful)

    @cached_property
    def _survey(self) -> Callable[[], bool]:
        return bind(speaker.survey, self.floor, 0, self._possible)

    def possible(self) -> Array | None:
        """What could run now, [lanes, options]; None if some lane has nothing left."""
        return self._possible.copy() if self._survey() else None

    def possible_in(self, lane: int) -> Array | None:
        """The same for one lane."""
        row = np.zeros_like(self._possible[:1])
        return row[0] if speaker.survey(self.floor, lane, row) else None

    def motion_scores(self, lane: int, before: Array, after: Array) -> Array:
        """Each member's score for a change in what can run; `count` reads this very array."""
        self.floor.standing["before"], self.floor.standing["after"] = before, after
        speaker.weigh_motion(self.floor, lane)
        return np.asarray(self.floor.scores[-1])

    def count(self, house: int) -> tuple[int, float]:
        """The vetoes on the motion, as a bit mask, and its support."""
        return speaker.count_votes(self.floor, house)
