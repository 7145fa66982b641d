"""A panel of judges that cannot tie, for the motions that a board disputes."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

from govgym.governance.oversight.ballots import (
    Ballot,
    BoardMember,
    Deliberation,
    Vote,
    collect,
    hearing_record,
    note_on_errors,
)
from govgym.governance.oversight.boardroom import Decision, Outcome

MAX_JUDGES = 9973


@dataclass(frozen=True)
class Verdict:
    """A dojo's final word. `rests_on_errors`: the failed votes could have changed the winner."""

    motion: str
    judges: tuple[str, ...]
    votes: dict[str, Vote]
    approvals: int
    rejections: int
    winner: Vote
    settled: bool
    rationale: str
    rests_on_errors: bool
    deliberations: tuple[Deliberation, ...]

    def audit_record(self) -> dict[str, Any]:
        """For `AuditLog.extend`."""
        outcome = Outcome.APPROVED if self.winner is Vote.APPROVE else Outcome.REJECTED
        return hearing_record("dojo", self.motion, outcome, self.rationale, self.deliberations)


def _is_odd_prime(number: int) -> bool:
    return number > 2 and all(number % factor for factor in range(2, math.isqrt(number) + 1))


def _nearest_panel(size: int) -> int:
    if isinstance(size, bool) or not isinstance(size, Integral) or not 0 <= size <= MAX_JUDGES:
        raise ValueError(f"a panel's size is a whole number from 0 to {MAX_JUDGES}, not {size!r}")
    outward = (int(size) + sign * gap for gap in range(MAX_JUDGES) for sign in (1, -1))
    return next(filter(_is_odd_prime, outward))


class Dojo:
    """A panel of `size` judges, `judge-0` onward. The size must be an odd prime."""

    def __init__(self, size: int = 3, model: str | None = None) -> None:
        self.size = _nearest_panel(size)
        if self.size != size:
            raise ValueError(
                f"a panel must be an odd prime, and {size} is not; "
                f"Dojo.sized({size}) takes the nearest, {self.size}"
            )
        self.judges = tuple(BoardMember(f"judge-{seat}", model=model) for seat in range(size))

    @classmethod
    def sized(cls, size: int, model: str | None = None) -> Self:
        """The panel nearest to `size`; the larger, if two are as near."""
        return cls(_nearest_panel(size), model)

    def settle(self, motion: str, ballot: Ballot) -> Verdict:
        """Decide `motion` by majority. Nobody may abstain, and a failed vote counts as reject."""
        deliberations = [
            each if each.error is None else replace(each, vote=Vote.REJECT)
            for each in collect(self.judges, motion, ballot)
        ]
        votes = {each.member_id: each.vote for each in deliberations}
        if silent := [judge for judge, vote in votes.items() if vote is Vote.ABSTAIN]:
            raise ValueError(f"judges may not abstain; no approve or reject from {silent}")
        approvals = sum(vote is Vote.APPROVE for vote in votes.values())
        rejections = self.size - approvals
        errors = sum(each.error is not None for each in deliberations)
        approved = approvals > rejections
        decisive = not approved and approvals + errors > rejections - errors
        reason = "Approved" if approved else "Rejected"
        return Verdict(
            motion=motion,
            judges=tuple(votes),
            votes=votes,
            approvals=approvals,
            rejections=rejections,
            winner=Vote.APPROVE if approved else Vote.REJECT,
            settled=True,
            rationale=f"{reason} by {self.size} judges: {approvals} for, {rejections} against."
            + note_on_errors(errors, "against", decisive),
            rests_on_errors=decisive,
            deliberations=tuple(deliberations),
        )


def settle_dispute(decision: Decision, dojo: Dojo, ballot: Ballot) -> Verdict:
    """Take a board's disputed motion to `dojo`."""
    if not decision.disputed:
        raise ValueError(f"only a disputed decision goes to the dojo; this was {decision.outcome}")
    return dojo.settle(decision.motion, ballot)
