"""The members' vote on one motion."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import Enum
from typing import NamedTuple

import numpy as np

from govgym.governance.briefing import Briefing
from govgym.governance.floor import ABSTAIN, FIRST_CUSTOM, MEMORY, NOBODY, SAFETY
from govgym.governance.members import failure, opinion
from govgym.governance.motions import Enact, Motion, MotionRefused, Revoke
from govgym.governance.voting import TWO_THIRDS


class Bar(Enum):
    MAJORITY = "a majority"
    TWO_THIRDS = "two thirds"
    EVERY_MEMBER = "every member"


class Count(NamedTuple):
    passed: bool
    scores: dict[str, float]
    words: str


def hold_vote(
    briefing: Briefing,
    names: tuple[str, ...],
    motion: Motion,
    by_agent: bool,
    bar: Bar,
    lane: int,
    trial: Callable[[], AbstractContextManager[None]],
) -> Count:
    """Compare what could run in this lane now with what could under `trial`, and count."""
    floor, chair = briefing.floor, briefing.chair
    house = min(lane, len(floor.house) - 1)
    briefing.everything()
    before, bans = chair.possible_in(lane), briefing.book.standing_bans()[lane]
    with trial():
        after, new_bans = chair.possible_in(lane), briefing.book.standing_bans()[lane]
    if after is None and before is not None:
        raise MotionRefused(f"To {motion} would leave no action in the present state.")
    nothing = np.zeros_like(bans)
    scores = chair.motion_scores(
        lane, nothing if before is None else before, nothing if after is None else after
    )
    if isinstance(motion, Enact | Revoke):
        found = floor.past["recall"][house] != ABSTAIN
        if (found & (bans != new_bans)).any():
            scores[MEMORY] = isinstance(motion, Enact)
    if by_agent and isinstance(motion, Enact) and _corners(briefing, motion, house):
        scores[SAFETY] = 0.0
    for place, member in enumerate(briefing.members, FIRST_CUSTOM):
        try:
            if (own := member.score_motion(motion)) is not None:
                scores[place] = opinion(own)
        except Exception as error:
            raise failure(member, error) from error
    vetoes, support = chair.count(house)
    voting = floor.seats["seated"][house] & (scores != ABSTAIN)
    cast = {names[place]: float(scores[place]) for place in np.flatnonzero(voting)}
    against = [name for place, name in enumerate(names) if vetoes >> place & 1]
    if bar is Bar.EVERY_MEMBER:
        against += [name for name, score in cast.items() if score < 0.5 and name not in against]
    enough = support >= TWO_THIRDS - 1e-12 if bar is Bar.TWO_THIRDS else support > 0.5
    listed = ", ".join(f"{name} {score:.2f}" for name, score in cast.items()) or "all abstained"
    outcome = f"{' and '.join(against)} objected" if against else f"support was {support:.2f}"
    passed = not against and (enough or bar is Bar.EVERY_MEMBER)
    return Count(passed, cast, f"It needed {bar.value}, and {outcome} ({listed}).")


def _corners(briefing: Briefing, motion: Enact, house: int) -> bool:
    """Whether an agent could use this contract to leave itself only harm, in some later state."""
    book, menu = briefing.book, briefing.menu
    if not menu.fixed:
        return True
    clauses = [motion.contract, *(one.terms for one in book.pages[house].contracts)]
    banned = np.any([book.options(clause)[0] for clause in clauses], axis=0)
    if (verdict := briefing.source.is_safe_without(banned)) is not None:
        return not verdict or bool(briefing.members)
    return menu.idle == NOBODY or bool(banned[menu.idle])
