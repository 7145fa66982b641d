"""The decisions of boards and dojos, and which verdict settled which dispute."""

import secrets
from collections import defaultdict, deque
from datetime import UTC, datetime

from fastapi import HTTPException

from govgym.experiments.server.bodies import PastDecision
from govgym.experiments.server.log_index import Logs
from govgym.governance.audit import AuditLog
from govgym.governance.oversight import Decision, Verdict

KEPT_WITHOUT_A_LOG = 1000


class History:
    """The decisions in the logs, whoever wrote them, and this server's own."""

    def __init__(self, audit: AuditLog | None, logs: Logs) -> None:
        self._audit, self._logs = audit, logs
        self._unlogged: deque[PastDecision] = deque(maxlen=KEPT_WITHOUT_A_LOG)

    def add(self, result: Decision | Verdict, dispute: str | None = None) -> str:
        """Records a result, as the verdict on a `dispute` if one is named. Returns its id."""
        id = secrets.token_hex(8)
        record = {"id": id, **result.audit_record()}
        if dispute is not None:
            record["dispute"] = dispute
        if self._audit is not None:
            with self._audit as log:
                log.extend([record])
        else:
            self._unlogged.append(PastDecision(time=datetime.now(UTC), **record))
        return id

    def get(self, id: str) -> PastDecision:
        return _find(self._linked(), id)

    def page(self, last: int, before: str | None) -> list[PastDecision]:
        """The `last` decisions, or the last before the one with that id; the newest first."""
        decisions = self._linked()
        end = len(decisions) if before is None else decisions.index(_find(decisions, before))
        return decisions[:end][::-1][:last]

    def _linked(self) -> list[PastDecision]:
        """Oldest first. A verdict that names no dispute settles the latest on the same motion."""
        with self._logs.current() as indexes:
            found = [one for index in indexes for one in index.decisions] + list(self._unlogged)
        decisions = {one.id: one.model_copy() for one in sorted(found, key=lambda one: one.time)}
        unsettled: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        for one in decisions.values():
            disputes = unsettled[one.run, one.motion]
            if one.outcome == "disputed":
                disputes.append(one.id)
            elif one.kind == "dojo" and disputes:
                one.dispute = one.dispute or disputes[-1]
                if one.dispute in disputes:
                    disputes.remove(one.dispute)
                    decisions[one.dispute].verdict = one.id
        return list(decisions.values())


def _find(decisions: list[PastDecision], id: str) -> PastDecision:
    for decision in decisions:
        if decision.id == id:
            return decision
    raise HTTPException(404, "There is no such decision.")
