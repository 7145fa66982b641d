"""Appends to an audit log, from any number of threads and processes."""

import os
import stat
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Any, Self

from filelock import lock_descriptor, unlock_descriptor

from govgym.governance.audit import chain
from govgym.governance.audit.chain import AuditError, Head

LOCK_TIMEOUT = 60.0
_LOCK_POLL = 0.0005


class AuditLog:
    """The writing end of a log. It holds no open file, so it can be pickled, forked and shared.

    A record survives the death of the process once `append` returns, and a power cut once
    `sync` or `close` returns.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._unsynced = False

    def check(self) -> None:
        """Creates the log if need be, and raises now if it could not take a record."""
        self._add([])

    def head(self) -> Head:
        """The log's present end, once it is on the disk. Keep it elsewhere, for `require_head`."""
        head = self._add([])
        # Other writers' records too: a power cut must not take the log back behind its head.
        self._unsynced = True
        self.sync()
        return head

    def append(self, kind: str, **fields: Any) -> None:
        self.extend([{"kind": kind, **fields}])

    def extend(self, records: Iterable[Mapping[str, Any]]) -> None:
        """Adds records, each with a `kind`, next to each other. On an error none is added."""
        if bodies := [chain.encode(record) for record in records]:
            self._add(bodies)
            self._unsynced = True

    def sync(self) -> None:
        """Waits until what this object appended is on the disk."""
        if self._unsynced:
            self._unsynced = False
            try:
                with FileIO(self.path, "r+") as file:
                    os.fsync(file.fileno())
            except OSError as error:
                raise self._unwritable(error) from error

    close = sync

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"AuditLog({str(self.path)!r})"

    def _add(self, bodies: list[bytes]) -> Head:
        """Returns the head that the records were added to."""
        try:
            with self._open() as file:
                self._lock(file)
                try:
                    return self._add_locked(file, bodies)
                finally:
                    unlock_descriptor(file.fileno())
        except AuditError:
            raise
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> AuditError:
        return AuditError(f"Cannot write the audit log {self.path}: {error.strerror or error}.")

    def _open(self) -> FileIO:
        try:
            return FileIO(self.path, "a+")
        except FileNotFoundError:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            return FileIO(self.path, "a+")

    def _lock(self, file: FileIO) -> None:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError("it is not a regular file, so it would keep no record")
        deadline = time.monotonic() + LOCK_TIMEOUT
        while not lock_descriptor(file.fileno(), blocking=False):
            if time.monotonic() > deadline:
                raise OSError(f"another process has kept it locked for {LOCK_TIMEOUT:g} s")
            time.sleep(_LOCK_POLL)

    def _add_locked(self, file: FileIO, bodies: list[bytes]) -> Head:
        size = file.seek(0, os.SEEK_END)
        last, unfinished = _tail(file, size)
        if chain.is_sealed(chain.bare(unfinished)):
            head, lead, torn = self._head(chain.bare(unfinished)), b"\n", b""
        else:
            head, lead, torn = self._head(last), b"", chain.bare(unfinished)
        if torn and not chain.is_torn(torn, head):
            raise self._damaged()
        if not bodies:
            return head
        if torn:
            size = file.truncate(size - len(unfinished))
            why = f"Dropped {len(torn)} bytes of a record that its writer never finished."
            bodies = [chain.encode({"kind": "recovery", "explanation": why}), *bodies]
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        unwritten = memoryview(lead + chain.seal(bodies, head, now))
        try:
            while unwritten:
                unwritten = unwritten[file.write(unwritten) :]
        except OSError:
            file.truncate(size)
            raise
        return head

    def _head(self, line: bytes) -> Head:
        if not line:
            return Head()
        if (record := chain.parse(line)) is None:
            raise self._damaged()
        chain.refuse_newer(record, self.path)
        if not chain.is_sealed(line):
            raise self._damaged()
        return Head(record["seq"], record["hash"])

    def _damaged(self) -> AuditError:
        return AuditError(
            f"Cannot append to {self.path}: it does not end in a sound audit record. "
            "Check it with `govgym audit verify`, or name a new file."
        )


def _tail(file: FileIO, size: int) -> tuple[bytes, bytes]:
    """The last whole line, bare, and whatever follows the last newline."""
    span = 2048
    while True:
        file.seek(max(0, size - span))
        whole, _, unfinished = file.read(span).rpartition(b"\n")
        _, newline, last = whole.rstrip().rpartition(b"\n")
        if newline or span >= size:
            return chain.bare(last), unfinished
        if span > 2 * chain.MAX_LINE_BYTES:
            raise OSError("its last line is too long to be an audit record")
        span *= 4
