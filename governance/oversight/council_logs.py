"""Keeps a council and its audit logs in agreement.

An event is logged before it is committed, so a crash can leave the record of an event that never
happened. Each record therefore carries an id that is committed with the event. The database also
keeps each log's head, which shows if the log loses its end.
"""

import secrets
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from govgym.governance.audit import AuditLog, BrokenChain, Head, require_head
from govgym.governance.audit.seeking import records_with


@dataclass(frozen=True)
class CouncilLogs:
    """The logs of the council in the file `council`, within one of its transactions."""

    council: Path
    database: Connection

    def name_of(self, log: Path) -> str:
        """A log in the council's folder is named from there, so that the folder can move."""
        log, folder = log.expanduser().resolve(), self.council.parent
        return str(log.relative_to(folder) if log.is_relative_to(folder) else log)

    def known(self) -> list[Path]:
        """Every log that the council has written to."""
        return self._paths("UNION SELECT name FROM heads UNION SELECT audit FROM proposals")

    def record(
        self, own: AuditLog | None, proposal: int | None, kind: str, why: str, **fields: object
    ) -> None:
        """Writes an event to the founding log, its proposal's log and the caller's `own`."""
        logs = self._paths(
            "UNION SELECT ? UNION SELECT audit FROM proposals WHERE id = ?",
            own and self.name_of(own.path),
            proposal,
        )
        if not logs:
            return
        for log in logs:
            self.settle(log)
        event = f"{self._identity()}-{secrets.token_hex(8)}"
        self.database.execute("INSERT INTO events VALUES (?)", [event])
        if proposal is not None:
            fields = {"proposal": proposal, **fields}
        for log in logs:
            self._append(log, kind, **fields, event=event, explanation=why)

    def settle(self, log: Path) -> None:
        """Declares void the records of events that never took effect."""
        if void := self.uncounted(log):
            why = (
                f"The council never committed what record {', '.join(map(str, void))} describes, "
                "so it does not count."
            )
            self._append(log, "void", records=void, explanation=why)

    def uncounted(self, log: Path) -> list[int]:
        """The records that did not take effect and are not yet declared void. It writes nothing."""
        records = list(records_with(log, b'"council":', self.check(log)))
        ours = f"{self._identity()}-"
        void = set(self._uncounted_in_format_1(one for one in records if "event" not in one))
        for record in records:
            if record["kind"] == "void":
                void -= set(record["records"])
            elif str(record.get("event")).startswith(ours):
                query = "SELECT 1 FROM events WHERE id = ?"
                if self.database.execute(query, [record["event"]]).fetchone() is None:
                    void.add(record["seq"])
        return sorted(void)

    def head(self, log: Path) -> Head:
        """Where the log ended when the council last wrote to it or checked it."""
        query = "SELECT seq, hash FROM heads WHERE name = ?"
        return Head(*self.database.execute(query, [self.name_of(log)]).fetchone() or ())

    def check(self, log: Path) -> int:
        """Raises `BrokenChain` if the log has lost its head; else gives the offset after it."""
        try:
            return require_head(log, self.head(log), f"the council {self.council.name}")
        except BrokenChain as loss:
            command = ["govgym", "council", "accept-loss", log, "--council", self.council]
            way_out = f"Put it back, or record its loss with: {shlex.join(map(str, command))}"
            raise BrokenChain(f"{loss} {way_out}", loss.fault, loss.seq) from None

    def keep_head(self, log: Path) -> None:
        replace = "INSERT OR REPLACE INTO heads VALUES (?, ?, ?)"
        self.database.execute(replace, [self.name_of(log), *AuditLog(log).head()])

    def forget_head(self, log: Path) -> None:
        self.database.execute("DELETE FROM heads WHERE name = ?", [self.name_of(log)])

    def _append(self, log: Path, kind: str, **fields: object) -> None:
        AuditLog(log).append(kind, council=self.council.name, **fields)
        self.keep_head(log)

    def _paths(self, others: str, *values: object) -> list[Path]:
        rows = self.database.execute(f"SELECT audit FROM council {others}", values)
        return sorted({(self.council.parent / name).resolve() for (name,) in rows if name})

    def _identity(self) -> str:
        """Tells this council's records from those of another with the same file name."""
        return str(self.database.execute("SELECT id FROM identity").fetchone()[0])

    def _uncounted_in_format_1(self, records: Iterable[dict[str, Any]]) -> Iterable[int]:
        """Its votes carry no id. Of a member's tries only the last can count, if it is stored."""
        ours: dict[Any, bool] = {}
        last_try: dict[tuple[Any, Any], dict[str, Any]] = {}
        for record in records:
            if record.get("council") != self.council.name:
                continue
            if record["kind"] == "proposal":
                ours[record["proposal"]] = self._opened(record)
            elif record["kind"] == "vote" and ours.get(record["proposal"]):
                seat = record["proposal"], record["voter"]
                if seat in last_try:
                    yield last_try[seat]["seq"]
                last_try[seat] = record
        query = "SELECT 1 FROM votes WHERE proposal = ? AND voter = ? AND approve = ?"
        for seat, record in last_try.items():
            if self.database.execute(query, [*seat, record["approve"]]).fetchone() is None:
                yield record["seq"]

    def _opened(self, record: dict[str, Any]) -> bool:
        """Whether a proposal's record is this council's, and not that of one that it replaced."""
        logged_at = datetime.fromisoformat(record["time"]).timestamp()
        row = self.database.execute(
            # The record follows the proposal by no more than the wait for the log's lock.
            "SELECT 1 FROM proposals WHERE id = ? AND description = ? "
            "AND ? - created_at BETWEEN 0 AND 61",
            [record["proposal"], record["description"], logged_at],
        )
        return row.fetchone() is not None
