"""Vetoes, votes and the fallback: the rules that proposals and motions have in common."""

import math

from govgym.governance.compiled import kernel
from govgym.governance.floor import ABSTAIN, FIRST_CUSTOM, NOBODY, SAFETY, Floor
from govgym.governance.scoring import Count, cast, house_of, is_free, poll

TWO_THIRDS = 2 / 3
_ROUNDING = 1e-12


@kernel
def _result(count: Count) -> tuple[int, float]:
    """The vetoes, and the weighted mean of the scores. If all abstain, that is full support."""
    return count[0], count[2] / count[1] if count[1] > 0.0 else 1.0


@kernel
def tally_motion(floor: Floor, house: int) -> tuple[int, float]:
    count, row = (0, 0.0, 0.0), len(floor.standing)
    for member in range(floor.seats.shape[1]):
        count = cast(floor, house, row, member, floor.scores[row, member], count)
    return _result(count)


@kernel
def carries(vetoes: int, support: float, bar: float) -> bool:
    return (vetoes == 0) & (support >= bar - _ROUNDING)


@kernel
def weigh(floor: Floor, lane: int, option: int, least: float) -> None:
    """Fill the option's row of `floor.standing`."""
    standing = floor.standing[option]
    standing.free = is_free(floor, lane, option)
    if standing.free:
        standing.vetoes, standing.support = _result(poll(floor, lane, option, least))


@kernel
def passes(floor: Floor, option: int, bar: float) -> bool:
    standing = floor.standing[option]
    return bool(standing.free & carries(standing.vetoes, standing.support, bar))


@kernel
def fallback(floor: Floor, lane: int) -> int:
    """Of the free options, all weighed: unvetoed if possible, then least risky, then idle."""
    best, best_key = NOBODY, (True, True, math.inf, True)
    for option in range(len(floor.standing)):
        standing, risk = floor.standing[option], floor.evidence.risk[lane, option]
        key = (
            # When every option is vetoed, a user's rule or member outranks the default members.
            standing.vetoes >> FIRST_CUSTOM != 0,
            standing.vetoes != 0,
            risk if 0.0 <= risk <= 1.0 else 2.0,
            option != floor.terms[0].idle,
        )
        if standing.free and key < best_key:
            best, best_key = option, key
    return best


@kernel
def mark_possible(floor: Floor, lane: int, bar: float) -> None:
    """Set `after` on the weighed options that could run at this bar; the old goes to `before`."""
    some = False
    for option in range(len(floor.standing)):
        standing = floor.standing[option]
        standing.before, standing.after = standing.after, passes(floor, option, bar)
        some |= standing.after
    if not some:
        floor.standing[fallback(floor, lane)].after = True


@kernel
def score_motion(floor: Floor, house: int) -> None:
    """Fill the motion's row of scores, for a change from the options `before` to those `after`.

    A member gives 1, less twice the fall in its best score, and 0 if the change lets through an
    option that it would veto.
    """
    for member in range(floor.seats.shape[1]):
        best_before = best_after = ABSTAIN
        objects = False
        for option in range(len(floor.standing)):
            standing, mark = floor.standing[option], floor.scores[option, member]
            if standing.before and mark > best_before:
                best_before = mark
            if standing.after and mark > best_after:
                best_after = mark
            if standing.after and not standing.before and mark != ABSTAIN:
                objects |= not mark >= floor.seats[house, member].veto_below
        loss = 0.0 if best_after == ABSTAIN else max(best_before - best_after, 0.0)
        mark = ABSTAIN if max(best_before, best_after) == ABSTAIN else max(1.0 - 2.0 * loss, 0.0)
        floor.scores[-1, member] = 0.0 if objects else mark


@kernel
def alarm_carries(floor: Floor, lane: int, bar: float) -> bool:
    """Vote on Safety's motion to raise the bar. Every option must have been weighed."""
    house = house_of(floor, lane)
    for trial in (bar, floor.house[house].alarm_threshold):
        mark_possible(floor, lane, trial)
    score_motion(floor, house)
    floor.scores[-1, SAFETY] = 1.0
    vetoes, support = tally_motion(floor, house)
    return carries(vetoes, support, TWO_THIRDS)
