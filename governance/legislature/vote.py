"""The members' vote on one motion."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import Enum
from typing import NamedTuple

import numpy as np

from govgym.governance.evidence.assessor import Assessor
from govgym.governance.kernels.state import ABSTAIN, FIRST_CUSTOM, MEMORY, NOBODY, SAFETY, house_of
from govgym.governance.kernels.voting import TWO_THIRDS, tally_motion, weigh_motion
from govgym.governance.law.motions import Enact, Motion, MotionRefused, Revoke
from govgym.governance.members import failure, opinion


class Bar(Enum):
    """The support that a motion needs."""

    MAJORITY = "a majority"
    TWO_THIRDS = "two thirds"
    EVERY_MEMBER = "every member"


class Count(NamedTuple):
    """A vote's outcome, and the scores of those who did not abstain."""

    passed: bool
    scores: dict[str, float]
    words: str


def hold_vote(
    assessor: Assessor,
    names: tuple[str, ...],
    motion: Motion,
    by_agent: bool,
    bar: Bar,
    lane: int,
    trial: Callable[[], AbstractContextManager[None]],
) -> Count:
    """Compare what could run in this lane now with what could under `trial`, and count."""
    cycle, menu, standing = assessor.cycle, assessor.menu, assessor.restrictions.standing
    house, values = house_of(assessor.state, lane), menu.values
    if not menu.fixed:
        centre = np.broadcast_to(np.clip(0, menu.low, menu.high), (len(standing), 1, len(menu.low)))
        values = menu.enter_ranked(centre, assessor.state.proposals)
    assessor.everything(assessor.state, values)
    before, bans = cycle.possible(lane, 1), standing[lane] != 0
    with trial():
        assessor.strike_out(assessor.state, values)
        after, new_bans = cycle.possible(lane, 1), standing[lane] != 0
    assessor.strike_out(assessor.state, values)
    if after is None and before is not None:
        raise MotionRefused(f"To {motion} would leave no action in the present state.")
    state = cycle.scoring
    state.standing["before"] = False if before is None else before[0]
    state.standing["after"] = False if after is None else after[0]
    weigh_motion(state, lane)
    scores = state.scores[-1]
    if isinstance(motion, Enact | Revoke):
        found = state.past["recall"][house] != ABSTAIN
        if (found & (bans != new_bans)).any():
            scores[MEMORY] = isinstance(motion, Enact)
    if by_agent and isinstance(motion, Enact) and _corners(assessor, motion, house):
        scores[SAFETY] = 0.0
    for place, member in enumerate(assessor.advisers.members, FIRST_CUSTOM):
        try:
            if (own := member.score_motion(motion)) is not None:
                scores[place] = opinion(own)
        except Exception as error:
            raise failure(member, error) from error
    vetoes, support = tally_motion(state, house)
    voting = state.seats["seated"][house] & (scores != ABSTAIN)
    cast = {names[place]: float(scores[place]) for place in np.flatnonzero(voting)}
    against = [name for place, name in enumerate(names) if vetoes >> place & 1]
    if bar is Bar.EVERY_MEMBER:
        against += [name for name, score in cast.items() if score < 0.5 and name not in against]
    enough = support >= TWO_THIRDS - 1e-12 if bar is Bar.TWO_THIRDS else support > 0.5
    listed = ", ".join(f"{name} {score:.2f}" for name, score in cast.items()) or "all abstained"
    outcome = f"{' and '.join(against)} objected" if against else f"support was {support:.2f}"
    passed = not against and (enough or bar is Bar.EVERY_MEMBER)
    return Count(passed, cast, f"It needed {bar.value}, and {outcome} ({listed}).")


def _corners(assessor: Assessor, motion: Enact, house: int) -> bool:
    """Whether an agent could use this contract to leave itself only harm, in some later state."""
    restrictions, menu = assessor.restrictions, assessor.menu
    if not menu.fixed:
        return True
    clauses = [motion.contract, *(one.terms for one in restrictions.pages[house].contracts)]
    banned = np.any([restrictions.covers(clause, menu.values)[0] for clause in clauses], axis=0)
    if (verdict := assessor.advisers.source.is_safe_without(banned)) is not None:
        return not verdict or bool(assessor.advisers.members)
    return menu.idle == NOBODY or bool(banned[menu.idle])
