"""Keeps a verified plan in hand for each lane, and decides how far ahead to look."""

from typing import Any

import numpy as np
from tqdm import tqdm

from govgym.governance.evidence.simulation.backup import Backups
from govgym.governance.evidence.simulation.policies import Wander
from govgym.governance.evidence.simulation.search import rescue
from govgym.governance.evidence.simulation.trips import Present, Trip
from govgym.governance.harm import GovernanceError

LONG, LONGEST, EPISODE = 64, 256, 1000
_STEERS_FROM = 8
"""A shorter lookahead has little use for a tested backup."""
_REHEARSAL, _WALK, _WAYS_OUT = 1024, 128, 64
# Steps on copies for searching and improving: at most this many at once, and this many a real step.
_CREDIT, _INCOME = 50_000, 50


class Planner:
    """All that `simulate` learns. It changes only after a step or a reset, never in a question."""

    lookahead: int
    plans: list[list[Any]]
    """For each lane, the rest of the trip on which its last action was judged."""
    _credit: int
    _rehearsed: bool
    _late: bool
    """Whether harm has been seen to come later than its cause."""
    _troubled: bool
    """Whether the backups have lost the way since they were last improved."""

    def __init__(self, backups: Backups, lanes: int, lookahead: int | None) -> None:
        self.backups, self._lanes, self._asked = backups, lanes, lookahead
        self.restore({})

    def keep_to_one_step(self) -> None:
        """What is allowed on a copy's later steps cannot be known, so none may be counted on."""
        if (self._asked or 1) > 1:
            raise GovernanceError(
                "A mask or a rule reads the real env, so it cannot speak for a copy's later steps. "
                "Let it read the env or observation that it is given, or use lookahead=1."
            )
        self._asked = self.lookahead = 1

    def begin(self, present: Present) -> None:
        """An episode begins."""
        if self._asked is None and not self._rehearsed:
            self._late, self._rehearsed = _harm_comes_late(present, self.backups), True
        if self.has_work():
            self.plan(present, improve=self._troubled or not self.backups.tested)

    def wants_start(self) -> bool:
        return self.has_work() or (self._asked is None and not self._rehearsed)

    def has_work(self) -> bool:
        may_grow = self._late and self._asked is None
        return (self.lookahead > 1 or may_grow) and self._credit > 0

    def earn(self) -> None:
        """A real step has been taken."""
        self._credit = min(self._credit + _INCOME, _CREDIT)

    def near_harm(self) -> bool:
        """A `Box` action had to be replaced. True if that is a reason to look further from now."""
        news = self._asked is None and self.lookahead == 1 and not self._late
        self._late = self._late or news
        return news

    def lose_way(self, harmed: bool) -> None:
        """No safe way on was known from a step that has run, and it has `harmed` or soon will."""
        self._troubled = True
        if harmed and self._asked is None:
            self._late = True
            if LONG <= self.lookahead < LONGEST:
                self.lookahead *= 2

    def plan(self, present: Present, improve: bool = False) -> None:
        """Find a safe plan from here. The lookahead grows only if a plan that long exists."""
        length = LONG if self.lookahead == 1 else self.lookahead
        if length >= _STEERS_FROM and (improve or not self.backups.tested):
            words = "govgym is improving its backup on copies of the env"
            for _ in tqdm(
                self.backups.improve(present), words, delay=2, mininterval=2, leave=False
            ):
                pass
            self._troubled = False
        lane = present.lane
        trip = rescue(present, self.backups, length, self.plans[lane])
        if not trip.excess and self.lookahead == 1:
            self.lookahead = length
            if any(present.left):
                # If even the backup must spend, what is left has to last to the episode's end.
                whole = present.trip(trip.actions, self.backups.policies[0], EPISODE)
                if whole.spent and not whole.excess:
                    self.lookahead, trip = EPISODE, whole
        self.plans[lane] = trip.actions if self.lookahead > 1 else []
        self._credit -= present.effort

    def state(self) -> dict[str, Any]:
        progress = [self.lookahead, self._credit, self._rehearsed, self._late, self._troubled]
        plans = [np.asarray(plan).tolist() for plan in self.plans]
        return {"progress": progress, "plans": plans, **self.backups.state()}

    def restore(self, state: dict[str, Any]) -> None:
        fresh = 1, _CREDIT, False, False, False
        found, self._credit, self._rehearsed, self._late, self._troubled = state.get(
            "progress", fresh
        )
        self.lookahead = self._asked or found
        self.backups.restore(state)
        saved = state.get("plans", ())
        self.plans = [
            list(map(self.backups.moves.restored, saved[lane])) if len(saved) == self._lanes else []
            for lane in range(self._lanes)
        ]


def _is_trap(present: Present, walk: Trip) -> bool:
    """Whether the walk's harm may have been unavoidable by its last step."""
    *way_in, last = walk.actions
    if present.moves.menu.fixed:
        ways_out = ([*way_in, action] for action in present.moves.spread[:_WAYS_OUT])
        return all(present.trip(way, None, len(way)).excess for way in ways_out)
    # A Box's dead ends are too rare to meet. They exist where harm depends on the state.
    return not present.trip([last], None, 1).excess


def _harm_comes_late(present: Present, backups: Backups) -> bool:
    """Whether a random agent on copies shows that one step is too short a look."""
    left, present.left = present.left, [0.0] * len(present.left)
    wander = Wander(present.moves, np.random.default_rng(0))
    words = "govgym is rehearsing on copies of the env"
    try:
        with tqdm(desc=words, total=_REHEARSAL, delay=2, mininterval=2, leave=False) as bar:
            while present.effort < _REHEARSAL:
                walk = present.trip([], wander, _WALK)
                if present.drawn:
                    return False
                if walk.survived and walk.broken is not None and _is_trap(present, walk):
                    return True
                bar.update(present.effort - bar.n)
        # An agent that may spend must keep back what a later step cannot help costing.
        return any(left) and bool(rescue(present, backups, EPISODE, []).excess)
    finally:
        present.left = left
