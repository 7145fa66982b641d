"""What a Parliament promises: its source's word, less whatever the present law takes from it."""

from collections.abc import Iterator

from govgym.governance.evidence.assessor import Assessor
from govgym.governance.evidence.combined import parts
from govgym.governance.evidence.source import NoEvidence, Source
from govgym.governance.kernels.state import SAFETY
from govgym.governance.members import Member, overrides


def guarantee(assessor: Assessor) -> str:
    source, seats = assessor.advisers.source, assessor.state.seats[:, SAFETY]
    if (
        not isinstance(source, NoEvidence)
        and not (seats["seated"] & (seats["veto_below"] > 0)).all()
    ):
        return (
            f"{source.name}, with no promise: Safety has no seat or no veto, so nothing stops a "
            "risky action."
        )
    words = source.guarantee
    if unplanned := " or ".join(_unplanned(assessor)):
        words += f" This does not cover {unplanned}: if that forbids the safe way, harm can come."
    return words


def _unplanned(assessor: Assessor) -> Iterator[str]:
    """What restricts the agent, unknown to a source that counts on later actions."""
    planners = [one for one in parts(assessor.advisers.source) if overrides(one, Source, "respect")]
    if not planners:
        return
    for ban in assessor.restrictions.conditional:
        if ban.clause.is_temporal:
            yield f"the ban {ban.clause.name!r}, which depends on the past"
    for member in assessor.advisers.members:
        if overrides(member, Member, "observe", "start_episode"):
            yield f"the member {member.name}, which keeps state"
    if legal := assessor.legal:
        only_in_lanes = legal.in_lanes and len(legal.readers) == 1
        if not (only_in_lanes and all(one.knows_masks for one in planners)):
            yield "the env's own action mask"
