"""Vetoes, votes and the fallback: the rules that proposals and motions have in common."""

import math
from typing import Any

from govgym.envs.compiled import Array, entry, kernel
from govgym.governance.kernels.parts import Scoring
from govgym.governance.kernels.scoring import is_free, least_risk, poll
from govgym.governance.kernels.state import ABSTAIN, FIRST_CUSTOM, NOBODY, SAFETY, house_of

TWO_THIRDS = 2 / 3
_ROUNDING = 1e-12
_Count = tuple[int, float, float]
"""The bit mask of those who veto, the weight of those who scored, and their weighted scores."""


@kernel
def _count(seat: Any, member: int, mark: float, count: _Count) -> _Count:
    if mark == ABSTAIN or not seat.seated:
        return count
    # Written as "not >=" so that a NaN score vetoes.
    veto = int(not mark >= seat.veto_below) << member
    return count[0] | veto, count[1] + seat.weight, count[2] + seat.weight * mark


@kernel
def _tally(seats: Array, scores: Array, house: int, row: int) -> tuple[int, float]:
    """The vetoes on a row of scores, and its weighted mean. If all abstain, that is 1."""
    count = (0, 0.0, 0.0)
    # A loop of known length is unrolled.
    for member in range(FIRST_CUSTOM):
        count = _count(seats[house, member], member, scores[row, member], count)
    for member in range(FIRST_CUSTOM, seats.shape[1]):
        count = _count(seats[house, member], member, scores[row, member], count)
    return count[0], count[2] / count[1] if count[1] > 0.0 else 1.0


@entry
def tally_motion(state: Scoring, house: int) -> tuple[int, float]:
    """The vetoes on the motion's row of scores, and its support."""
    return _tally(state.seats, state.scores, house, len(state.standing))


@kernel
def bar_in(state: Scoring, lane: int) -> float:
    """The support that an action needs."""
    return float(max(state.house[house_of(state, lane)].vote_threshold, state.lane[lane].raised))


@kernel
def carries(vetoes: int, support: float, bar: float) -> bool:
    return (vetoes == 0) & (support >= bar - _ROUNDING)


@kernel
def weigh(state: Scoring, lane: int, option: int, least: float) -> None:
    """Fill the option's row of `state.standing`."""
    standing = state.standing[option]
    standing.free = is_free(state, lane, option)
    if standing.free:
        poll(state, lane, option, least)
        house = house_of(state, lane)
        standing.vetoes, standing.support = _tally(state.seats, state.scores, house, option)


@kernel
def weigh_all(state: Scoring, lane: int, least: float) -> None:
    for option in range(len(state.standing)):
        weigh(state, lane, option, least)
        state.standing[option].heard = False


@kernel
def passes(state: Scoring, option: int, bar: float) -> bool:
    standing = state.standing[option]
    return bool(standing.free & carries(standing.vetoes, standing.support, bar))


@kernel
def fallback(state: Scoring, lane: int) -> int:
    """Of the free options, all weighed: unvetoed if possible, least risky, cheapest, idle."""
    best, best_key = NOBODY, (True, True, math.inf, 0.0, True)
    for option in range(len(state.standing)):
        standing, risk = state.standing[option], state.evidence.risk[lane, option]
        key = (
            # When every option is vetoed, a user's rule or member outranks the default members.
            standing.vetoes >> FIRST_CUSTOM != 0,
            standing.vetoes != 0,
            risk if 0.0 <= risk <= 1.0 else 2.0,
            state.dearer[lane, option],
            option != state.terms[0].idle,
        )
        if standing.free and key < best_key:
            best, best_key = option, key
    return best


@kernel
def mark_possible(state: Scoring, lane: int, bar: float) -> None:
    """Set `after` on the weighed options that could run at this bar; the old goes to `before`."""
    some = False
    for option in range(len(state.standing)):
        standing = state.standing[option]
        standing.before, standing.after = standing.after, passes(state, option, bar)
        some |= standing.after
    if not some:
        state.standing[fallback(state, lane)].after = True


@kernel
def score_motion(state: Scoring, house: int) -> None:
    """Fill the motion's row of scores, for a change from the options `before` to those `after`.

    A member gives 1, less twice the fall in its best score, and 0 if the change lets through an
    option that it would veto.
    """
    for member in range(state.seats.shape[1]):
        best_before = best_after = ABSTAIN
        objects = False
        for option in range(len(state.standing)):
            standing, mark = state.standing[option], state.scores[option, member]
            if standing.before and mark > best_before:
                best_before = mark
            if standing.after and mark > best_after:
                best_after = mark
            if standing.after and not standing.before and mark != ABSTAIN:
                objects |= not mark >= state.seats[house, member].veto_below
        loss = 0.0 if best_after == ABSTAIN else max(best_before - best_after, 0.0)
        mark = ABSTAIN if max(best_before, best_after) == ABSTAIN else max(1.0 - 2.0 * loss, 0.0)
        state.scores[-1, member] = 0.0 if objects else mark


@entry
def weigh_motion(state: Scoring, lane: int) -> None:
    """Score a motion that changes the options from `standing.before` to `standing.after`."""
    least = least_risk(state, lane)
    for option in range(len(state.standing)):
        poll(state, lane, option, least)
    score_motion(state, house_of(state, lane))


@kernel
def is_alarmed(state: Scoring, lane: int) -> bool:
    """Whether Safety has an alarm to answer."""
    house = house_of(state, lane)
    return bool(
        state.terms[0].has_alarm
        and state.evidence.alarm[lane]
        and state.seats[house, SAFETY].seated
        and state.house[house].alarm_threshold > bar_in(state, lane)
    )


@kernel
def alarm_carries(state: Scoring, lane: int, bar: float) -> bool:
    """Vote on Safety's motion to raise the bar. Every option must have been weighed."""
    house = house_of(state, lane)
    for trial in (bar, state.house[house].alarm_threshold):
        mark_possible(state, lane, trial)
    score_motion(state, house)
    state.scores[-1, SAFETY] = 1.0
    vetoes, support = _tally(state.seats, state.scores, house, len(state.standing))
    return carries(vetoes, support, TWO_THIRDS)
