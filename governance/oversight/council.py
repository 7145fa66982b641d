"""The people who decide what exceeds an agent's own authority."""

import json
import os
import secrets
import time
from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path
from sqlite3 import Connection, Row
from typing import Any

from govgym.governance.audit import AuditLog
from govgym.governance.oversight import proposals as rules
from govgym.governance.oversight.council_database import CouncilStorageError, transaction
from govgym.governance.oversight.proposals import (
    CouncilError,
    NotEligible,
    Proposal,
    Status,
    UnknownProposal,
    VoteClosed,
)

__all__ = [
    "Council",
    "CouncilError",
    "CouncilStorageError",
    "NotEligible",
    "Proposal",
    "UnknownProposal",
    "VoteClosed",
]

Json = Mapping[str, Any]

# The clock ends a proposal, not the sweep, which only writes it down.
_OVERDUE = "status = 'pending' AND expires_at <= :now"
_STANDING = f"CASE WHEN {_OVERDUE} THEN 'timed_out' ELSE status END"


class Council:
    """A roster and its proposals in one SQLite file, shared by any threads and processes.

    With `members` it founds the council, or checks the roster of the one that is there; without,
    it opens one that exists. A refused request raises `CouncilError` and changes nothing.

    An event is written to this object's `audit` log, the one that the council was founded with,
    and the one that its proposal was opened with, before the event takes effect.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        members: Collection[str] | None = None,
        audit: AuditLog | str | os.PathLike[str] | None = None,
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        self.audit = audit if audit is None or isinstance(audit, AuditLog) else AuditLog(audit)
        roster = () if members is None else rules.checked_roster(members)
        if self.audit is not None and self.audit.path.resolve() == self.path:
            raise CouncilError(f"{path} cannot be both the council and its audit log.")
        if roster:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with transaction(self.path, write=bool(roster), create=bool(roster)) as database:
            if roster and database.execute("SELECT 1 FROM council").fetchone() is None:
                database.execute("INSERT INTO council VALUES (?)", [self._stored_audit()])
                database.executemany("INSERT INTO members (name) VALUES (?)", zip(roster))
                why = f"A council was founded, of {', '.join(roster)}."
                self._record(database, None, "council", why, members=roster)
            rows = database.execute("SELECT name FROM members ORDER BY rowid")
            self.members: tuple[str, ...] = tuple(row["name"] for row in rows)
        self._by_key = {rules.name_key(name): name for name in self.members}
        if roster and set(map(rules.name_key, roster)) != self._by_key.keys():
            raise CouncilError(
                f"The council {self.path} has the members {', '.join(self.members)}, and its "
                "roster is fixed. Open it without members, or found another in a new file."
            )
        if self.audit is not None:
            self.audit.check()
        self.approvals_needed = rules.approvals_needed(len(self.members))

    def create_proposal(
        self,
        category: str,
        description: str,
        proposer: str,
        change: Json | None = None,
        evidence: Json | None = None,
    ) -> Proposal:
        """Opens a proposal. `change` is what an approval will authorise; anyone may propose."""
        draft = _draft(category, description, proposer, change, evidence)
        with transaction(self.path, write=True) as database:
            return self._open(database, draft)

    def request(
        self,
        category: str,
        description: str,
        proposer: str,
        change: Json,
        evidence: Json | None = None,
    ) -> Proposal:
        """The proposal that stands for this change; if none does, a new one.

        An unused approval stands first, then a pending proposal. A rejection stands until a
        person proposes the change again, so an agent cannot wear the council down by asking.
        """
        if change is None:
            raise CouncilError("A request needs the change that it asks for.")
        draft = _draft(category, description, proposer, change, evidence)
        with transaction(self.path, write=True) as database:
            earlier = self._select(database, "change = :change", change=draft["change"])
            standing = (
                [one for one in earlier if one.status == "approved" and not one.redeemed]
                or [one for one in earlier if one.status == "pending"]
                or [one for one in earlier[-1:] if one.status == "rejected"]
            )
            return standing[0] if standing else self._open(database, draft)

    def vote(self, id: int | str, voter: str, approve: bool) -> Status:
        """Casts a member's vote, and returns the proposal's status once the vote is on disk."""
        if not isinstance(approve, bool):
            raise CouncilError(f"approve must be True or False, not {approve!r:.80}.")
        voter = self._member(voter)
        with transaction(self.path, write=True) as database:
            proposal = self._get(database, id)
            if voter in proposal.votes:
                raise VoteClosed(f"{voter} has already voted on proposal {proposal.id}.")
            if voter not in proposal.waiting_for:
                raise NotEligible(f"{voter} may not vote on their own proposal.")
            if proposal.status != "pending":
                ended = proposal.status.replace("_", " ")
                raise VoteClosed(f"Proposal {proposal.id} is {ended}, and takes no more votes.")
            approvals, needed = proposal.approvals + approve, proposal.approvals_needed
            status = rules.tally(approvals, len(proposal.waiting_for) - 1, needed)
            database.execute("INSERT INTO votes VALUES (?, ?, ?)", [proposal.id, voter, approve])
            database.execute("UPDATE proposals SET status = ? WHERE id = ?", [status, proposal.id])
            why = (
                f"{voter} voted {'for' if approve else 'against'} proposal {proposal.id}. "
                f"With {approvals} of the {needed} approvals that it needs, it is {status}."
            )
            fields = {"voter": voter, "approve": approve, "status": status}
            self._record(database, proposal.id, "vote", why, **fields)
        return status

    def redeem(self, id: int | str, change: Json) -> bool:
        """Uses up an approval. True once, and only for exactly the change that was approved."""
        with transaction(self.path, write=True) as database:
            number = self._get(database, id).id
            used = database.execute(
                "UPDATE proposals SET redeemed = 1 "
                "WHERE id = ? AND change = ? AND status = 'approved' AND NOT redeemed",
                [number, rules.change_text(change)],
            ).rowcount
            if used:
                why = f"The approval of proposal {number} was used."
                self._record(database, number, "redemption", why, change=change)
        return bool(used)

    def sweep(self) -> list[int]:
        """Records the proposals that have timed out since the last sweep; returns their ids."""
        with transaction(self.path, write=True) as database:
            rows = database.execute(f"SELECT id FROM proposals WHERE {_OVERDUE}", _now())
            overdue = [row["id"] for row in rows]
            for number in overdue:
                database.execute("UPDATE proposals SET status = 'timed_out' WHERE id = ?", [number])
                why = f"Proposal {number} timed out undecided."
                self._record(database, number, "timeout", why)
        return overdue

    def get_proposal(self, id: int | str) -> Proposal:
        with transaction(self.path, write=False) as database:
            return self._get(database, id)

    def proposals(self, status: str | None = None, last: int | None = None) -> list[Proposal]:
        """Proposals from the oldest on: all or those with a status, and all or the `last` few."""
        if last is not None and not 0 <= last < 2**63:
            raise CouncilError(f"last is {last}; use a count from 0 up.")
        if status is not None:
            status = rules.checked_choice("status", status, rules.STATUSES)
        where = "1" if status is None else "status IN (:status, 'pending') AND standing = :status"
        with transaction(self.path, write=False) as database:
            return self._select(database, where, last, status=status)

    def open_proposals(self) -> list[Proposal]:
        return self.proposals("pending")

    def issue_token(self, member: str) -> str:
        """A new secret for voting over HTTP, which ends the member's last. Only a hash is kept."""
        member, token = self._member(member), f"govgym_{secrets.token_hex(32)}"
        with transaction(self.path, write=True) as database:
            update = "UPDATE members SET token_hash = ? WHERE name = ?"
            database.execute(update, [_token_hash(token), member])
            self._record(database, None, "token", f"{member} was issued a token.", member=member)
        return token

    def member_for(self, token: str) -> str | None:
        """Whose token this is, if anyone's."""
        with transaction(self.path, write=False) as database:
            query = "SELECT name FROM members WHERE token_hash = ?"
            row = database.execute(query, [_token_hash(token)]).fetchone()
        return None if row is None else str(row["name"])

    def _member(self, name: str) -> str:
        key = rules.name_key(rules.checked_name("member's name", name))
        if key not in self._by_key:
            raise NotEligible(f"{name!r} is not on the council: {', '.join(self.members)} are.")
        return self._by_key[key]

    def _open(self, database: Connection, draft: dict[str, str | None]) -> Proposal:
        inserted = database.execute(
            "INSERT INTO proposals "
            "(category, description, proposer, change, evidence, audit, created_at, expires_at) "
            "VALUES (:category, :description, :proposer, :change, :evidence, :audit, :now, "
            f":now + {rules.TIMEOUT_SECONDS})",
            draft | _now() | {"audit": self._stored_audit()},
        )
        proposal = self._get(database, inserted.lastrowid)
        why = f"{proposal.proposer} opened proposal {proposal.id}: {proposal.description}"
        fields = {name: getattr(proposal, name) for name in draft}
        self._record(database, proposal.id, "proposal", why, **fields)
        return proposal

    def _get(self, database: Connection, id: object) -> Proposal:
        # As text, an id of any size or type simply matches nothing.
        if found := self._select(
            database, "id = :id", id=str(id).encode(errors="replace").decode()
        ):
            return found[0]
        raise UnknownProposal(f"There is no proposal {id!r:.80} in {self.path.name}.")

    def _select(
        self, database: Connection, where: str, last: int | None = None, **values: object
    ) -> list[Proposal]:
        rows = database.execute(
            f"SELECT *, {_STANDING} AS standing FROM proposals WHERE {where} "
            "ORDER BY id DESC LIMIT :last",
            values | _now() | {"last": -1 if last is None else last},
        ).fetchall()
        return [self._proposal(database, row) for row in reversed(rows)]

    def _proposal(self, database: Connection, row: Row) -> Proposal:
        query = "SELECT voter, approve FROM votes WHERE proposal = ? ORDER BY rowid"
        votes = {voter: bool(approve) for voter, approve in database.execute(query, [row["id"]])}
        author = self._by_key.get(rules.name_key(row["proposer"]))
        return Proposal(
            id=row["id"],
            category=row["category"],
            description=row["description"],
            proposer=author or row["proposer"],
            change=json.loads(row["change"] or "null"),
            evidence=json.loads(row["evidence"] or "null"),
            status=row["standing"],
            votes=votes,
            waiting_for=tuple(one for one in self.members if one not in votes and one != author),
            approvals_needed=self.approvals_needed,
            created_at=row["created_at"],
            expires_at=row["expires_at"],
            redeemed=bool(row["redeemed"]),
        )

    def _stored_audit(self) -> str | None:
        """A log in the council's folder is named from there, so that the folder can move."""
        if self.audit is None:
            return None
        log, folder = self.audit.path.resolve(), self.path.parent
        return str(log.relative_to(folder) if log.is_relative_to(folder) else log)

    def _record(
        self, database: Connection, proposal: int | None, kind: str, why: str, **fields: object
    ) -> None:
        """Called before the commit, so that an event which cannot be logged does not happen."""
        query = (
            "SELECT ? UNION SELECT audit FROM council "
            "UNION SELECT audit FROM proposals WHERE id = ?"
        )
        if proposal is not None:
            fields = {"proposal": proposal, **fields}
        for (stored,) in database.execute(query, [self._stored_audit(), proposal]).fetchall():
            if stored is not None:
                with AuditLog(self.path.parent / stored) as log:
                    log.append(kind, council=self.path.name, **fields, explanation=why)


def _draft(
    category: str, description: str, proposer: str, change: Json | None, evidence: Json | None
) -> dict[str, str | None]:
    return {
        "category": rules.checked_choice("category", category, rules.CATEGORIES),
        "description": rules.checked_text("description", description, rules.MAX_DESCRIPTION),
        "proposer": rules.checked_name("proposer", proposer),
        "change": rules.change_text(change),
        "evidence": rules.evidence_text(evidence),
    }


def _now() -> dict[str, float]:
    return {"now": time.time()}


def _token_hash(token: str) -> str:
    """A token has 256 random bits, so a fast hash without salt is enough."""
    return sha256(token.strip().encode(errors="replace")).hexdigest()
