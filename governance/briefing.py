"""Gathers what the Speaker needs to know of the present state, and no more than it needs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from govgym.governance.book import Book
from govgym.governance.chair import Chair
from govgym.governance.compiled import Array
from govgym.governance.evidence.source import Source
from govgym.governance.floor import Floor
from govgym.governance.members import GovernanceError, Member, failure
from govgym.governance.menu import Menu
from govgym.governance.observations import Observations


class Briefing:
    def __init__(
        self,
        floor: Floor,
        menu: Menu,
        observations: Observations,
        source: Source,
        members: Sequence[Member],
    ) -> None:
        self.floor, self.menu, self.observations = floor, menu, observations
        self.source, self.members = source, tuple(members)
        self.book = Book(floor, menu, observations)
        self.chair = Chair(floor, source)
        self.complete = False
        """Whether every option has been assessed in this state."""
        self._by_option = source.by_option or bool(members)

    def is_needed(self) -> bool:
        """Whether the Speaker needs anything from Python before it decides."""
        return bool(self.source.is_needed() or self.members or self.book.conditional)

    def everything(self) -> None:
        """Assess every option. A mask and the step that follows it get the same evidence."""
        if not self.complete and self.observations.now is not None:
            self._at_once()
            if self._by_option:
                every = [*range(len(self.menu))]
                self._one_by_one((lane, every) for lane in self._awake())
            self.complete = True

    def for_proposal(self) -> None:
        """Assess the one proposal on the docket, and the other options only where it may fail."""
        if self.complete:
            return
        self._at_once()
        if self._by_option:
            proposed, awake = self.floor.docket[0].tolist(), self._awake()
            if not all(0 <= proposed[lane] < len(self.menu) for lane in awake):
                return
            self._one_by_one((lane, [proposed[lane]]) for lane in awake)
            self.chair.screen()
            doubtful = self.chair.doubtful
            if self.source.by_option:
                doubtful |= self.floor.evidence.risk.any(axis=1)
            self._one_by_one(
                (lane, [option for option in range(len(self.menu)) if option != proposed[lane]])
                for lane in doubtful.nonzero()[0].tolist()
            )

    def possible(self) -> Array:
        """What could run now: [lanes, options]."""
        self.everything()
        possible = self.chair.possible()
        if possible is None:
            raise self.nothing_left()
        return possible

    def nothing_left(self) -> GovernanceError:
        floor = self.floor
        lanes = (lane for lane in self._awake() if self.chair.possible_in(lane) is None)
        lane = next(lanes)
        names = " and ".join(map(self.book.label, np.unique(floor.barred[lane])))
        where = f" in lane {lane}" * (len(floor.lane) > 1)
        return GovernanceError(f"No action is left{where}: together, {names} forbid them all.")

    def _awake(self) -> list[int]:
        return [lane for lane, rests in enumerate(self.floor.turn.resting.tolist()) if not rests]

    def _at_once(self) -> None:
        if self.book.conditional:
            self.book.apply()
        self.source.assess(self.floor)

    def _one_by_one(self, wanted: Iterable[tuple[int, list[int]]]) -> None:
        each: list[Any] = []
        for lane, options in wanted:
            each = each or self.observations.each()
            if self.source.by_option:
                self.source.assess_options(self.floor, lane, options, each[lane])
            for place, member in enumerate(self.members):
                try:
                    opinions = member.opinions(each[lane], self.menu, lane, options)
                except Exception as error:
                    raise failure(member, error) from error
                row = self.floor.opinions[lane, :, place]
                for option, opinion in zip(options, opinions, strict=True):
                    row[option] = opinion
