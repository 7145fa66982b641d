"""A running Parliament's requests to the council."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from govgym.governance.law.constitution import Oversight
from govgym.governance.legislature.records import Records

if TYPE_CHECKING:
    from govgym.governance.oversight import Council

_TIME_BETWEEN_POLLS = 20  # As a multiple of the time that a poll takes.


class Approvals:
    """Opens proposals with the council, if there is one, and takes its answers."""

    def __init__(self, oversight: Oversight, records: Records) -> None:
        self._records = records
        self._next_poll = 0.0
        self.council: Council | None = None
        if oversight.council is not None:
            from govgym.governance.oversight import council

            self.council = council.Council(oversight.council, audit=records.log)

    def ask(self, change: dict[str, Any], description: str, evidence: dict[str, Any]) -> int:
        """The id of the one proposal that stands for this change."""
        assert self.council is not None
        category = "access_control" if change["kind"] == "allow" else "policy_change"
        evidence = {"run": self._records.run, **evidence}
        return self.council.request(category, description, "parliament", change, evidence).id

    def answer(self, proposal_id: int, change: dict[str, Any]) -> str:
        """`pending`, `approved` (which uses the approval up), or why it never will be."""
        assert self.council is not None
        status = self.council.get_proposal(proposal_id).status
        used = status == "approved" and not self.council.redeem(proposal_id, change)
        return "already used" if used else status

    def poll(self, look: Callable[[], None]) -> None:
        """Call `look`, unless that would spend over a twentieth of the run's time on waiting."""
        if (started := time.monotonic()) >= self._next_poll:
            look()
            self._next_poll = started + _TIME_BETWEEN_POLLS * (time.monotonic() - started)
