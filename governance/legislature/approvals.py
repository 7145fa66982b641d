"""A running Parliament's requests to the council."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from govgym.governance.actions import Menu
from govgym.governance.law.constitution import Oversight
from govgym.governance.law.motions import Motion, MotionRefused, motion_from
from govgym.governance.legislature.records import Records

if TYPE_CHECKING:
    from govgym.governance.oversight import Council

Json = dict[str, Any]
_TIME_BETWEEN_POLLS = 20  # As a multiple of the time that a poll takes.


class Approvals:
    """Opens proposals with the council, if there is one, and takes its answers.

    `terms` say what a change would do here and now. With the env, they are bound to the change.
    """

    def __init__(self, oversight: Oversight, records: Records, menu: Menu) -> None:
        self._records = records
        self.env = " and ".join(sorted(map(str, records.envs)))
        self._place = {"env": self.env, "action space": str(menu.space)}
        self._next_poll = 0.0
        self.council: Council | None = None
        if oversight.council is not None:
            from govgym.governance.oversight import council

            self.council = council.Council(oversight.council, audit=records.log)

    def ask(self, change: Json, terms: Json, description: str, evidence: Json) -> int:
        """The id of the one proposal that stands for this change on these terms."""
        from govgym.governance.oversight.changes import BOUND_TO
        from govgym.governance.oversight.proposals import MAX_DESCRIPTION

        assert self.council is not None
        category = "access_control" if change["kind"] == "allow" else "policy_change"
        description = f"In {self.env}: {description}"
        if len(description) > MAX_DESCRIPTION:
            description = f"{description[: MAX_DESCRIPTION - 1]}…"
        bound = change | {BOUND_TO: self._place | terms}
        evidence = {"run": self._records.run, **evidence}
        return self.council.request(category, description, "parliament", bound, evidence).id

    def answer(self, proposal_id: int, change: Json, terms: Callable[[], Json]) -> str:
        """`pending`, `approved` (which uses the approval up), or why it never will be."""
        from govgym.governance.oversight.changes import mismatch

        assert self.council is not None
        proposal = self.council.get_proposal(proposal_id)
        if proposal.status != "approved":
            return proposal.status
        approved = proposal.change or {}
        if difference := mismatch(approved, change, self._place | terms()):
            return difference
        return "approved" if self.council.redeem(proposal_id, approved) else "already used"

    def motion_in(self, proposal_id: int) -> tuple[Motion, int]:
        """The motion of a proposal that was opened elsewhere, and the proposal's number."""
        from govgym.governance.oversight import changes

        if self.council is None:
            raise MotionRefused("This constitution names no council under [oversight].")
        proposal = self.council.get_proposal(proposal_id)
        motion = motion_from(proposal.change and changes.unbound(proposal.change))
        bound_to = changes.tidied(proposal.change or {}).get(changes.BOUND_TO, {})
        seen = bound_to.get("env", self.env)
        if (measured := proposal.measured_in) is not None:
            # An env that is made from its class has no id, only the class's name.
            spellings = {measured, measured.rpartition("-v")[0]}
            if not all(one.name in spellings for one in self._records.envs):
                seen = measured
        if seen != self.env:
            raise MotionRefused(f"Proposal {proposal.id} is about {seen}, and this is {self.env}.")
        return motion, proposal.id

    def count(self, proposal_id: int, requests: int) -> None:
        """Tell the members that the agent has asked so many more times."""
        assert self.council is not None
        self.council.count_requests(proposal_id, self._records.run, requests)

    def poll(self, look: Callable[[], None]) -> None:
        """Call `look`, unless that would spend over a twentieth of the run's time on waiting."""
        if (started := time.monotonic()) >= self._next_poll:
            look()
            self._next_poll = started + _TIME_BETWEEN_POLLS * (time.monotonic() - started)
