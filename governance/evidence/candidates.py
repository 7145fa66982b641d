"""Gathers evidence where actions are too many to list: on the proposal, then on substitutes."""

from collections.abc import Iterator

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import FOUND, OFFERS, PATH, PROBES, Candidates
from govgym.governance.evidence import substitutes
from govgym.governance.evidence.assessor import Assessor
from govgym.governance.kernels.state import UNSEEN, State
from govgym.governance.observations import NO_LANES, Group

_SEARCH_BATCH = 64


class CandidateAssessor(Assessor):
    """A column stays `UNSEEN` until its candidate is assessed, so no older answer can count."""

    menu: Candidates

    def proposals(self, state: State, values: Array) -> None:
        state.barred.fill(UNSEEN)
        if self.work.is_plain:
            self._judge(state, values, 0)
        elif self.awake.numbers:
            self._assess_columns(state, self.awake, values, slice(0, 1))

    def others(self, state: State, values: Array) -> Iterator[None]:
        """The source's own, the path to the fallback, probes, and at last a long search."""
        menu, advisers, lanes = self.menu, self.advisers, self.awake.among(state.unsettled)
        offers = None
        if self.work.source is not None:
            offers = advisers.offers(lanes.array, values[lanes.rows, :1].copy())
        if offers is not None:
            filled = menu.place(values, lanes.array, offers, OFFERS)
            yield from self._in_batches(state, lanes, values, filled)
            lanes = lanes.among(state.unsettled)
            if advisers.source.exhaustive:
                lanes = self._forbidden(state, lanes)
        if lanes.numbers:
            menu.lay_path(values, lanes.array, self.observations.each_of)
            yield from self._in_batches(state, lanes, values, PATH)
            lanes = lanes.among(state.unsettled)
        if lanes.numbers:
            menu.place(values, lanes.array, substitutes.probes(menu, values[lanes.rows, 0]), PROBES)
            yield from self._in_batches(state, lanes, values, PROBES)
        for lane in self._forbidden(state, lanes.among(state.unsettled)).numbers:
            found, one = (
                self._search(lane, substitutes.search(menu, values[lane, 0])),
                np.array([lane]),
            )
            filled = menu.place(values, one, found[None], FOUND)
            yield from self._in_batches(state, Group(one), values, filled)
        self._weigh_costs(state, self.awake.among(state.unsettled), values)

    def _assess_all(self, state: State, lanes: Group, values: Array, ranked: int) -> None:
        self._assess_columns(state, lanes, values, slice(0, ranked))
        state.unsettled[:] = ~state.turn.resting
        for _ in self.others(state, values):
            pass

    def _in_batches(
        self, state: State, lanes: Group, values: Array, columns: range
    ) -> Iterator[None]:
        """Assess one candidate, then two, then four, for as long as a lane is unsettled."""
        if self.work.is_plain:
            # Members take one action at a time anyway, so the Speaker can wait for a likely one.
            for column in columns:
                if self._judge(state, values, column):
                    yield
            yield
            return
        start, stop, size = columns.start, columns.stop, 1
        if legal := self.legal:
            values[lanes.rows, start:stop] = legal.nearest(
                lanes.array, values[lanes.rows, start:stop]
            )
        while start < stop and lanes.numbers:
            self._assess_columns(state, lanes, values, slice(start, min(start + size, stop)))
            yield
            lanes, start, size = lanes.among(state.unsettled), start + size, 2 * size

    def _judge(self, state: State, values: Array, column: int) -> bool:
        state.barred[0, column] = 0
        return self.advisers.judge(state, values, column)

    def _assess_columns(self, state: State, lanes: Group, values: Array, columns: slice) -> None:
        where = lanes.rows, columns
        batch = values[where].copy()  # A source may keep it, and `values` may be reused.
        state.barred[where] = self._bans(lanes.array, batch) if self.work.bans else 0
        self._assess(state, lanes, batch, where)

    def _forbidden(self, state: State, lanes: Group) -> Group:
        """Those of the lanes in which the user forbids all that has been assessed."""
        if not lanes.numbers or not (self.advisers.members or self.restrictions.conditional):
            return NO_LANES
        return lanes.among(np.asarray(~self.cycle_of(state).allowed().any(axis=1)))

    def _search(self, lane: int, points: Array) -> Array:
        """The first of these flat actions that the user allows."""
        lanes, members = np.array([lane]), self.advisers.members
        obs = self.observations.of(lanes)
        if self.legal:
            points = self.legal.nearest(lanes, points[None])[0]
        points = points[self.restrictions.numbers(lanes, obs, points[None])[0] == 0]
        for start in range(0, len(points), _SEARCH_BATCH):
            batch = points[start : start + _SEARCH_BATCH]
            if (allowed := self.advisers.unvetoed(lane, obs, batch[None], members)[0]).any():
                return np.asarray(batch[allowed])
        return np.asarray(points[:1])
