"""The people who decide what exceeds an agent's own authority."""

import os
import secrets
import time
from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from govgym.governance.audit import AuditLog, BrokenChain, Head
from govgym.governance.oversight import proposals as rules
from govgym.governance.oversight.council_database import CouncilStorageError, transaction
from govgym.governance.oversight.council_logs import CouncilLogs
from govgym.governance.oversight.council_queries import OVERDUE, Proposals, now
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
                database.execute("INSERT INTO council VALUES (?)", [self._own_log(database)])
                database.executemany("INSERT INTO members (name) VALUES (?)", zip(roster))
                why = f"A council was founded, of {', '.join(roster)}."
                self._record(database, None, "council", why, members=roster)
            rows = database.execute("SELECT name FROM members ORDER BY rowid")
            self.members: tuple[str, ...] = tuple(row["name"] for row in rows)
            if self.audit is not None:
                CouncilLogs(self.path, database).check(self.audit.path)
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
            earlier = self._stored(database).where("change = :change", change=draft["change"])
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
            proposal = self._stored(database).get(id)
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
            if status != "pending":
                database.execute("INSERT INTO closings VALUES (?, ?)", [proposal.id, time.time()])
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
            proposal = self._stored(database).get(id)
            if proposal.change is None or proposal.status != "approved":
                return False
            if proposal.redeemed or rules.change_text(change) != rules.change_text(proposal.change):
                return False
            database.execute("UPDATE proposals SET redeemed = 1 WHERE id = ?", [proposal.id])
            why = f"The approval of proposal {proposal.id} was used."
            self._record(database, proposal.id, "redemption", why, change=change)
        return True

    def count_requests(self, id: int, run: str, times: int) -> None:
        """Tells the voters that a run's agent has asked so many more `times` for what is held."""
        with transaction(self.path, write=True) as database:
            if self._stored(database).get(id).status == "pending":
                database.execute(
                    "INSERT INTO requests VALUES (?, ?, ?) "
                    "ON CONFLICT (proposal, run) DO UPDATE SET times = times + excluded.times",
                    [id, run, times],
                )

    def sweep(self) -> list[int]:
        """Records the proposals that have timed out since the last sweep; returns their ids."""
        with transaction(self.path, write=True) as database:
            rows = database.execute(f"SELECT id FROM proposals WHERE {OVERDUE}", now())
            overdue = [row["id"] for row in rows]
            for number in overdue:
                database.execute("UPDATE proposals SET status = 'timed_out' WHERE id = ?", [number])
                why = f"Proposal {number} timed out undecided."
                self._record(database, number, "timeout", why)
        return overdue

    def get_proposal(self, id: int | str) -> Proposal:
        with transaction(self.path, write=False) as database:
            return self._stored(database).get(id)

    def proposals(self, status: str | None = None, last: int | None = None) -> list[Proposal]:
        """Proposals from the oldest on: all or those with a status, and all or the `last` few."""
        if last is not None:
            _check_count(last)
        if status is not None:
            status = rules.checked_choice("status", status, rules.STATUSES)
        where = "1" if status is None else "status IN (:status, 'pending') AND standing = :status"
        with transaction(self.path, write=False) as database:
            return self._stored(database).where(where, last, status=status)

    def open_proposals(self) -> list[Proposal]:
        return self.proposals("pending")

    def closed_proposals(self, last: int = 20, before: int | None = None) -> list[Proposal]:
        """The `last` to close, the latest first. For the next page, give the final one's id."""
        _check_count(last)
        with transaction(self.path, write=False) as database:
            return self._stored(database).closed(last, before)

    def logs(self) -> dict[Path, Head]:
        """Each audit log that the council has written to, with the head that it keeps of it."""
        with transaction(self.path, write=False) as database:
            logs = CouncilLogs(self.path, database)
            return {log: logs.head(log) for log in logs.known()}

    def uncounted(self, log: str | os.PathLike[str]) -> list[int]:
        """The numbers of a log's records that never took effect and are not yet declared void."""
        # A writer's lock would keep out an event in progress, but an auditor may have no right
        # to write. Such an event shows here until it is committed.
        with transaction(self.path, write=False) as database:
            return CouncilLogs(self.path, database).uncounted(Path(log))

    def check_logs(self) -> dict[Path, OSError]:
        """Voids what crashes left in each log, and keeps its head. Returns the logs that failed."""
        failed = {}
        for log in self.logs():
            try:
                with transaction(self.path, write=True) as database:
                    logs = CouncilLogs(self.path, database)
                    logs.settle(log)
                    if log.exists():
                        logs.keep_head(log)
            except OSError as error:
                failed[log] = error
        return failed

    def accept_loss(self, log: str | os.PathLike[str]) -> None:
        """Goes on with a log that has lost records, and puts the loss on the record."""
        lost = AuditLog(log)
        with transaction(self.path, write=True) as database:
            logs = CouncilLogs(self.path, database)
            head = logs.head(lost.path)
            try:
                logs.check(lost.path)
            except BrokenChain:
                logs.forget_head(lost.path)
                name = logs.name_of(lost.path)
                why = f"{name} once had {head.seq:,} records, and has lost some or all of them."
                logs.record(lost, None, "loss", why, lost_head=head.hash)
            else:
                raise CouncilError(f"{log} has lost nothing that the council knows of.")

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
            draft | now() | {"audit": self._own_log(database)},
        )
        proposal = self._stored(database).get(inserted.lastrowid)
        why = f"{proposal.proposer} opened proposal {proposal.id}: {proposal.description}"
        fields = {name: getattr(proposal, name) for name in draft}
        self._record(database, proposal.id, "proposal", why, **fields)
        return proposal

    def _stored(self, database: Connection) -> Proposals:
        return Proposals(database, self._by_key, self.approvals_needed)

    def _own_log(self, database: Connection) -> str | None:
        if self.audit is None:
            return None
        return CouncilLogs(self.path, database).name_of(self.audit.path)

    def _record(
        self, database: Connection, proposal: int | None, kind: str, why: str, **fields: object
    ) -> None:
        """Called before the commit, so that an event which cannot be logged does not happen."""
        CouncilLogs(self.path, database).record(self.audit, proposal, kind, why, **fields)


def _draft(
    category: str, description: str, proposer: str, change: Json | None, evidence: Json | None
) -> dict[str, str | None]:
    return {
        "category": rules.checked_choice("category", category, rules.CATEGORIES),
        "description": rules.checked_text("description", description, rules.MAX_DESCRIPTION),
        "proposer": rules.checked_name("proposer", proposer),
        "change": rules.checked_change(change),
        "evidence": rules.evidence_text(evidence),
    }


def _check_count(last: int) -> None:
    if not 0 <= last < 2**63:
        raise CouncilError(f"last is {last}; use a count from 0 up.")


def _token_hash(token: str) -> str:
    """A token has 256 random bits, so a fast hash without salt is enough."""
    return sha256(token.strip().encode(errors="replace")).hexdigest()
