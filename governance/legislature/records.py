"""What a Parliament tells its audit log and its own history."""

import uuid
from collections import deque
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from govgym.governance.evidence.access.identity import Identity

if TYPE_CHECKING:
    from govgym.governance.audit import AuditLog

_REMEMBERED = 1000


class Records:
    """Holds each record until the log has taken it."""

    def __init__(
        self, audit: "str | PathLike[str] | AuditLog | None", envs: Sequence[Identity]
    ) -> None:
        self.envs = tuple(envs)
        """Each different env among the lanes."""
        self._names = " and ".join(sorted({one.name for one in envs}))
        self.run = uuid.uuid4().hex[:8]
        self.history: deque[dict[str, Any]] = deque(maxlen=_REMEMBERED)
        self.unwritten: list[dict[str, Any]] = []
        """What the log failed to take. No step runs until it has."""
        self.log: AuditLog | None = None
        if audit is not None:
            from govgym.governance import audit as auditing

            if not isinstance(audit, str | PathLike | auditing.AuditLog):
                raise TypeError(f"audit is the path of a log, or an AuditLog, not {audit!r}.")
            self.log = audit if isinstance(audit, auditing.AuditLog) else auditing.AuditLog(audit)
            self.log.check()

    def event(self, kind: str, step: int, lane: int | None, explanation: str, **more: Any) -> None:
        """Note a motion or a change. The next `flush` writes it."""
        record = {"kind": kind, "step": step, "lane": lane, **more, "explanation": explanation}
        self.history.append(record)
        self.add(record)

    def add(self, record: dict[str, Any]) -> None:
        if self.log is not None:
            self.unwritten.append({"run": self.run, "env": self._names, **record})

    def flush(self) -> None:
        if self.log is not None and self.unwritten:
            self.log.extend(self.unwritten)
            self.unwritten = []

    def close(self) -> None:
        if self.log is not None:
            self.flush()
            self.log.close()
