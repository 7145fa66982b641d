"""Looks for a way on from an action that stays clear of harm."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.copies import same
from govgym.governance.evidence.simulation.backup import Backups
from govgym.governance.evidence.simulation.policies import Linear
from govgym.governance.evidence.simulation.trips import Policy, Present, Trip

SHORT = 16
"""Up to this lookahead, a finite space is searched through."""
_THOROUGH, _DEEPEST = 32_768, 256
_PATIENCE = 48
"""Once the best backup has failed an action, the others get this many steps between them."""
_RESCUE_TRIPS = 96
_HALVINGS = 7


class Search:
    """The best trip that begins with one action. Whatever it finds, it has seen on a copy."""

    def __init__(
        self, present: Present, backups: Backups, length: int, cheapest: bool, sample: int
    ) -> None:
        """With `cheapest`, a trip goes on through harm, so that costs can be compared."""
        self._present, self._backups, self._length = present, backups, length
        self._sample, self._cheapest = sample, cheapest
        self._bound = np.inf if cheapest else 0.0

    def after(self, first: Any, plan: Sequence[Any]) -> Trip:
        best = None
        for trip in self._trips(first, plan):
            if not trip.excess or not (trip.survived or self._cheapest):
                return trip
            if best is None or (
                trip.excess < best.excess if self._cheapest else _outlasts(trip, best)
            ):
                best = trip
                self._bound = min(self._bound, trip.excess)
        assert best is not None
        return best

    def _trips(self, first: Any, plan: Sequence[Any]) -> Iterator[Trip]:
        present, policies = self._present, self._backups.policies
        if plan and same(first, plan[0]):
            yield self._trip(plan, policies[0])
        yield self._trip([first], policies[0])
        until = present.effort + _PATIENCE
        for policy in policies[1:]:
            if present.effort < until:
                yield self._trip([first], policy)
        if present.moves.menu.fixed:
            until = present.effort + self._most_steps()
            ways = self._every_way(first)
            while present.effort < until and (trip := next(ways, None)):
                yield trip

    def _most_steps(self) -> int:
        """What a search through a finite space may spend. It backs up from the end, so the longer
        the look, the less it finds."""
        if self._length <= SHORT:
            return _THOROUGH // 8 if self._cheapest else _THOROUGH
        if self._length > _DEEPEST:
            return 0
        return 2 * self._length if self._backups.steers() else _THOROUGH // 16

    def _every_way(self, first: Any) -> Iterator[Trip]:
        """Depth first. A trip that fails at some step rules out all that share those steps."""
        spread, later = self._present.moves.spread, self._length - 1
        path: list[int] = []
        while True:
            path += [0] * (later - len(path))
            trip = self._trip([first, *(spread[option] for option in path)], None)
            yield trip
            forbidden = trip.excess == np.inf
            del path[len(trip.steps) if forbidden else len(trip.steps) - 1 :]
            while path and path[-1] == len(spread) - 1:
                path.pop()
            if not path:
                return
            path[-1] += 1

    def _trip(self, opening: Sequence[Any], policy: Policy | None) -> Trip:
        settled = None if policy is None else _settled(self._backups, self._length)
        return self._present.trip(opening, policy, self._length, self._sample, self._bound, settled)


def _settled(backups: Backups, length: int) -> Callable[[Any], bool] | None:
    """Only a long look with a backup that steers has a calm to wait for."""
    return backups.is_calm if length > SHORT and backups.steers() else None


def _outlasts(trip: Trip, other: Trip) -> bool:
    return trip.survived > other.survived


def towards(present: Present, start: Array, end: Array) -> Array:
    """Substitutes on the line from a proposal to the plan's next action, nearest first.

    The first only just avoids harm and the law's bans in its own step, which is cheap to find. The
    rest are coarse.
    """

    def at(share: float) -> Any:
        return present.moves.action(np.ravel(start * (1 - share) + end * share))

    def harms(share: float) -> bool:
        action = at(share)
        allowed = present.moves.permits(None, present.lane, present.obs, action)
        return not allowed or bool(present.trip([action], None, 1).excess)

    shares = np.array([1 / 3, 2 / 3, 1, 1])
    if harms(0.0):
        near, far = 0.0, 1.0
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            near, far = (middle, far) if harms(middle) else (near, middle)
        shares = np.linspace(far, 1, len(shares))
    return np.array([at(share) for share in shares])


def rescue(present: Present, backups: Backups, length: int, plan: Sequence[Any]) -> Trip:
    """Search hard for a safe trip from here: vary the one that lasts longest, again and again."""
    draws, moves = np.random.default_rng(present.key), present.moves
    tail = backups.policies[0]
    take = partial(present.trip, length=length, settled=_settled(backups, length))
    best = take(plan, tail)
    for policy in backups.policies:
        if not best.excess:
            break
        trip = take([], policy)
        if not trip.excess or _outlasts(trip, best):
            best, tail = trip, policy
    for attempt in range(_RESCUE_TRIPS):
        if not best.excess:
            break
        kept = best.actions[: int(draws.integers(best.survived + 1) * draws.random())]
        policy = tail
        if isinstance(tail, Linear) and attempt % 2:
            policy = tail.varied(draws)
        else:
            kept += [moves.random(draws)] * int(draws.geometric(0.3))
        trip = take(kept, policy)
        if not trip.excess or _outlasts(trip, best):
            best, tail = trip, policy
    return best
