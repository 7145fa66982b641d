"""The recent decisions of boards and dojos."""

import os
import threading
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import ValidationError

from govgym.experiments.server.bodies import PastDecision
from govgym.governance.audit import AuditLog, chain
from govgym.governance.oversight import Decision, Verdict

KEPT = 50
_KINDS = (b'"boardroom"', b'"dojo"', b'"promotion"')


class History:
    """With an audit log, the decisions in it, whoever wrote them; without, this server's own."""

    def __init__(self, audit: AuditLog | None) -> None:
        self._audit = audit
        self._recent: deque[PastDecision] = deque(maxlen=KEPT)
        self._read_to = 0
        self._lock = threading.Lock()

    def add(self, result: Decision | Verdict) -> None:
        record = result.audit_record()
        if self._audit is not None:
            with self._audit as log:
                log.extend([record])
        else:
            with self._lock:
                self._recent.append(PastDecision(time=datetime.now(UTC), **record))

    def recent(self) -> list[PastDecision]:
        with self._lock:
            if self._audit is not None:
                self._catch_up(self._audit)
            return list(self._recent)

    def _catch_up(self, audit: AuditLog) -> None:
        """Reads only what is new, since a log of training runs can be very long."""
        with suppress(FileNotFoundError), audit.path.open("rb") as file:
            if file.seek(0, os.SEEK_END) < self._read_to:
                self._read_to = 0
            file.seek(self._read_to)
            while (line := file.readline(chain.MAX_LINE_BYTES)).endswith(b"\n"):
                self._read_to += len(line)
                if any(kind in line for kind in _KINDS):
                    with suppress(ValidationError):
                        self._recent.append(PastDecision.model_validate_json(line))
