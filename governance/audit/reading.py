"""Reads an audit log one record at a time, and names the first that cannot be trusted."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from govgym.governance.audit import chain
from govgym.governance.audit.chain import AuditError, BrokenChain, Fault, Head
from govgym.governance.audit.seeking import voided

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Verification:
    """A sound log."""

    records: int
    head: str
    """The last record's hash. Keep it elsewhere, and give it to a later `verify`."""
    torn_bytes: int
    """The size of an unfinished record at the end, left by a killed or a busy writer."""


def verify(path: str | os.PathLike[str], head: str | None = None) -> Verification:
    """Checks the whole chain, and that it contains `head`; raises `BrokenChain` if not."""
    wanted = Head().hash if head is None else head.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", wanted):
        raise ValueError(f"A head is 64 hexadecimal digits, as `verify` gave it; not {head!r:.80}.")
    walk = _Walk(path)
    found = wanted == Head().hash
    for record in walk.checked():
        found = found or record["hash"] == wanted
    if not found:
        raise BrokenChain(
            f"{path}: no record has the head {wanted}. Records after {walk.head.seq} were "
            "removed, or the log was rewritten.",
            "removed",
            walk.head.seq + 1,
        )
    return Verification(walk.head.seq, walk.head.hash, walk.torn_bytes)


def read(
    path: str | os.PathLike[str], *, verified: bool = True, **where: object
) -> Iterator[dict[str, Any]]:
    """The records whose fields equal `where`, in order, as in `read(path, step=12)`.

    It raises `BrokenChain` on reaching a fault. With `verified=False` it gives whatever can
    still be parsed. The record of a council's event that never took effect has `void` set.
    """
    walk = _Walk(path)
    void = voided(walk.path)
    for record in walk.checked() if verified else walk.unchecked():
        if record["seq"] in void:
            record["void"] = True
        if all(record.get(field) == value for field, value in where.items()):
            yield record


def to_frame(
    path: str | os.PathLike[str], *, verified: bool = True, **where: object
) -> "pd.DataFrame":
    """The records of `read` as a frame indexed by their number, without the hashes."""
    import pandas as pd

    rows = [
        {field: value for field, value in record.items() if field not in ("v", "prev", "hash")}
        for record in read(path, verified=verified, **where)
    ]
    # Going through objects keeps a column of integers exact when some records lack it.
    frame = pd.DataFrame(rows, columns=None if rows else ["seq", "time", "kind"], dtype=object)
    frame = frame.convert_dtypes().set_index("seq")
    return frame.assign(time=pd.to_datetime(frame["time"], format="ISO8601", utc=True))


class _Walk:
    """One pass over a log."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.head = Head()
        self.torn_bytes = 0
        self._line_number = 0
        self._lines = self._bare_lines()

    def unchecked(self) -> Iterator[dict[str, Any]]:
        for line, _ in self._lines:
            if (record := chain.parse(line)) is not None:
                chain.refuse_newer(record, self.path)
                yield record

    def checked(self) -> Iterator[dict[str, Any]]:
        for line, finished in self._lines:
            due = self.head.seq + 1
            if not finished and chain.is_torn(line, self.head):
                self.torn_bytes = len(line)
                return
            if (record := chain.parse(line)) is None:
                raise self._unreadable(due)
            chain.refuse_newer(record, self.path)
            if not chain.is_sealed(line):
                raise self._broken("edited", due, "it no longer matches its hash")
            if record["seq"] != due:
                raise self._out_of_place(record["seq"], due)
            if record["prev"] != self.head.hash:
                why = f"record {due} follows from another hash, so one of them was replaced"
                raise self._broken("edited", max(1, due - 1), why)
            self.head = Head(due, record["hash"])
            yield record

    def _bare_lines(self) -> Iterator[tuple[bytes, bool]]:
        """Each line that is not blank, and whether it was finished."""
        try:
            with self.path.open("rb") as file:
                while raw := file.readline(chain.MAX_LINE_BYTES):
                    self._line_number += 1
                    if len(raw) == chain.MAX_LINE_BYTES:
                        raise OSError(f"line {self._line_number} is too long to be a record")
                    if line := chain.bare(raw):
                        yield line, raw.endswith(b"\n")
        except OSError as error:
            cause = error.strerror or error
            raise AuditError(f"Cannot read the audit log {self.path}: {cause}.") from error

    def _unreadable(self, due: int) -> BrokenChain:
        why = "it is not a record" if due > 1 else "it is not a record, or this is no audit log"
        return self._broken("edited", due, why)

    def _out_of_place(self, found: int, due: int) -> BrokenChain:
        if found < due:
            return self._broken("inserted", due, f"a second record {found} stands in its place")
        line = self._line_number
        if any(later["seq"] == due for later in self.unchecked()):
            why = f"record {found} is in its place, and it is now on line {self._line_number}"
            return self._broken("reordered", due, why, line)
        return self._broken("removed", due, f"the next one left is record {found}", line)

    def _broken(self, fault: Fault, seq: int, why: str, line: int | None = None) -> BrokenChain:
        what = f"record {seq} was {'displaced' if fault == 'inserted' else fault}"
        return BrokenChain(
            f"{self.path}, line {line or self._line_number}: {what}: {why}.", fault, seq
        )
