"""Reads proposals out of the council's tables."""

import json
import time
from dataclasses import dataclass
from sqlite3 import Connection, Row

from govgym.governance.oversight.proposals import Proposal, UnknownProposal, name_key

# The clock ends a proposal, not the sweep, which only writes it down.
OVERDUE = "status = 'pending' AND expires_at <= :now"
_STANDING = f"CASE WHEN {OVERDUE} THEN 'timed_out' ELSE status END"
_CLOSED_AT = f"""CASE WHEN {_STANDING} = 'timed_out' THEN expires_at
    ELSE (SELECT time FROM closings WHERE proposal = id) END"""
# Format 1 did not note when a vote closed a proposal.
_CLOSING_ORDER = "coalesce(closed_at, created_at)"


def now() -> dict[str, float]:
    return {"now": time.time()}


@dataclass(frozen=True)
class Proposals:
    """The proposals of a council of `members`, within one of its transactions."""

    database: Connection
    members: dict[str, str]
    """Their names, by `name_key`."""
    approvals_needed: int

    def get(self, id: object) -> Proposal:
        # As text, an id of any size or type simply matches nothing.
        if found := self.where("id = :id", id=str(id).encode(errors="replace").decode()):
            return found[0]
        raise UnknownProposal(f"The council has no proposal {id!r:.80}.")

    def where(self, condition: str, last: int | None = None, **values: object) -> list[Proposal]:
        """All that meet an SQL condition, or the `last` few, from the oldest on."""
        return self._select(condition, "id", last, values)[::-1]

    def closed(self, last: int, before: object) -> list[Proposal]:
        """The `last` to close, or to close before the proposal `before` did; the latest first."""
        condition, values = "standing != 'pending'", {}
        if before is not None:
            mark = self.get(before)
            condition += f" AND ({_CLOSING_ORDER}, id) < (:time, :id)"
            values = {"time": mark.closed_at or mark.created_at, "id": mark.id}
        return self._select(condition, _CLOSING_ORDER, last, dict(values))

    def _select(
        self, condition: str, order: str, last: int | None, values: dict[str, object]
    ) -> list[Proposal]:
        rows = self.database.execute(
            f"SELECT *, {_STANDING} AS standing, {_CLOSED_AT} AS closed_at FROM proposals "
            f"WHERE {condition} ORDER BY {order} DESC, id DESC LIMIT :last",
            values | now() | {"last": -1 if last is None else last},
        )
        return [self._proposal(row) for row in rows.fetchall()]

    def _proposal(self, row: Row) -> Proposal:
        query = "SELECT voter, approve FROM votes WHERE proposal = ? ORDER BY rowid"
        votes = {voter: bool(yes) for voter, yes in self.database.execute(query, [row["id"]])}
        query = "SELECT run, times FROM requests WHERE proposal = ? ORDER BY rowid"
        asked = dict(map(tuple, self.database.execute(query, [row["id"]])))
        author = self.members.get(name_key(row["proposer"]))
        waiting = (one for one in self.members.values() if one not in votes and one != author)
        return Proposal(
            id=row["id"],
            category=row["category"],
            description=row["description"],
            proposer=author or row["proposer"],
            change=json.loads(row["change"] or "null"),
            evidence=json.loads(row["evidence"] or "null"),
            status=row["standing"],
            votes=votes,
            waiting_for=tuple(waiting),
            approvals_needed=self.approvals_needed,
            created_at=row["created_at"],
            expires_at=row["expires_at"],
            redeemed=bool(row["redeemed"]),
            closed_at=row["closed_at"],
            asked=asked,
        )
