"""A board of any size that approves, rejects or disputes a motion."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from numbers import Real
from typing import Any, Self

from govgym.governance.oversight.ballots import (
    Ballot,
    BoardMember,
    Deliberation,
    Role,
    Vote,
    collect,
    hearing_record,
    note_on_errors,
)

PRESETS: dict[str, tuple[Role, ...]] = {
    "classic_triad": (Role.ADVOCATE, Role.CRITIC, Role.ANALYST),
    "devils_court": (Role.ADVOCATE, Role.DEVILS_ADVOCATE, Role.CRITIC, Role.ANALYST),
    "full_board": tuple(Role),
    "peer_review": (Role.EXPERT, Role.EXPERT, Role.GENERALIST),
}


class Outcome(StrEnum):
    APPROVED = "approved"
    REJECTED = "rejected"
    DISPUTED = "disputed"


@dataclass(frozen=True)
class Decision:
    """What a board decided. `rests_on_errors`: the failed votes could have changed the outcome."""

    motion: str
    members: tuple[BoardMember, ...]
    votes: dict[str, Vote]
    approvals: int
    rejections: int
    abstentions: int
    outcome: Outcome
    rationale: str
    disputed: bool
    rests_on_errors: bool
    deliberations: tuple[Deliberation, ...]

    def audit_record(self) -> dict[str, Any]:
        """For `AuditLog.extend`."""
        return hearing_record(
            "boardroom", self.motion, self.outcome, self.rationale, self.deliberations
        )


class Boardroom:
    """`quorum` is the share of members who must not abstain. A bare id seats a generalist."""

    def __init__(self, members: Iterable[BoardMember | str], quorum: float = 0.5) -> None:
        if isinstance(members, str):
            raise ValueError(f"members must be a list; for a preset: Boardroom.preset({members!r})")
        self.members = tuple(m if isinstance(m, BoardMember) else BoardMember(m) for m in members)
        if not self.members:
            raise ValueError("a board needs at least one member")
        seats = Counter(member.id for member in self.members)
        if duplicates := [name for name, count in seats.items() if count > 1]:
            raise ValueError(f"duplicate member ids: {duplicates}")
        if isinstance(quorum, bool) or not isinstance(quorum, float | Real) or not 0 <= quorum <= 1:
            raise ValueError(f"quorum must be a number from 0 to 1, not {quorum!r}")
        self.quorum = quorum
        # In floats 0.28 * 25 is just over 7, so first recover the fraction that was meant.
        share = Fraction(float(quorum)).limit_denominator(10**7)
        self.votes_needed = math.ceil(share * len(self.members))

    @classmethod
    def preset(cls, name: str, quorum: float = 0.5, model: str | None = None) -> Self:
        """A board from `PRESETS`, with ids `<role>-<seat>` counted from 0."""
        if name not in PRESETS:
            raise ValueError(f"unknown preset {name!r}; use {', '.join(PRESETS)}")
        seats = enumerate(PRESETS[name])
        return cls([BoardMember(f"{role}-{seat}", role, model) for seat, role in seats], quorum)

    def convene(self, motion: str, ballot: Ballot) -> Decision:
        """Put `motion` to the board. A tie or a lack of quorum is disputed."""
        deliberations = collect(self.members, motion, ballot)
        votes = {each.member_id: each.vote for each in deliberations}
        tally = Counter(votes.values())
        approvals, rejections, abstentions = (tally[vote] for vote in Vote)
        cast, margin = approvals + rejections, approvals - rejections
        errors = sum(each.error is not None for each in deliberations)

        if cast < self.votes_needed:
            outcome = Outcome.DISPUTED
            reason = f"No quorum ({cast} voted, {self.votes_needed} needed)"
            decisive = cast + errors >= self.votes_needed
        else:
            if margin == 0:
                outcome, reason = Outcome.DISPUTED, "Tied"
            else:
                outcome = Outcome.APPROVED if margin > 0 else Outcome.REJECTED
                reason = outcome.capitalize()
            decisive = errors >= max(abs(margin), 1)

        return Decision(
            motion=motion,
            members=self.members,
            votes=votes,
            approvals=approvals,
            rejections=rejections,
            abstentions=abstentions,
            outcome=outcome,
            rationale=f"{reason}: {approvals} for, {rejections} against, {abstentions} abstaining."
            + note_on_errors(errors, "abstaining", decisive),
            disputed=outcome is Outcome.DISPUTED,
            rests_on_errors=decisive,
            deliberations=tuple(deliberations),
        )
