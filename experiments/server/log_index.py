"""Follows the audit logs as they grow, so that no request has to read one from its start."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from govgym.experiments.server.bodies import LoggedRecord, PastDecision
from govgym.experiments.server.runs import RunIndex
from govgym.governance.audit import chain

_DECISIONS = ("boardroom", "dojo", "promotion")


class LogIndex:
    """The runs and the decisions in one log. It does not check the chain."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.runs: dict[str, RunIndex] = {}
        self.decisions: list[PastDecision] = []
        self._read_to, self._last_line = 0, b""

    def catch_up(self) -> None:
        if not self.path.is_file():
            self._start_over()
            return
        with self.path.open("rb") as file:
            file.seek(self._read_to - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:
                self._start_over()  # The file was cut short or replaced.
                file.seek(0)
            while (line := file.readline(chain.MAX_LINE_BYTES)).endswith(b"\n"):
                if (record := chain.parse(line) or chain.parse(chain.bare(line))) is not None:
                    self._add(record)
                self._read_to += len(line)
                self._last_line = line

    def records_at(self, offsets: Iterable[int]) -> Iterator[LoggedRecord]:
        with self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                line = chain.bare(file.readline(chain.MAX_LINE_BYTES))
                with suppress(ValidationError):
                    fields = (chain.parse(line) or {}) | {"altered": not chain.is_sealed(line)}
                    yield LoggedRecord.model_validate(fields)

    def _start_over(self) -> None:
        self.runs, self.decisions, self._read_to, self._last_line = {}, [], 0, b""

    def _add(self, record: dict[str, Any]) -> None:
        run, step, lane = record.get("run"), record.get("step"), record.get("lane") or 0
        # Users write records of their own too, with fields of any type.
        try:
            if record["kind"] in _DECISIONS:
                fields = {"id": record["hash"][:16]} | record
                self.decisions.append(PastDecision.model_validate(fields))
            elif type(run) is str and _is_count(step) and _is_count(lane):
                if run not in self.runs:
                    self.runs[run] = RunIndex(record["time"])
                self.runs[run].add(record, self._read_to)
        except (ValidationError, TypeError):
            return


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**53


class Logs:
    """An index of each log that `paths` names at the time of asking."""

    def __init__(self, paths: Callable[[], Iterable[Path]]) -> None:
        self._paths = paths
        self._indexes: dict[Path, LogIndex] = {}
        self._lock = threading.Lock()

    @contextmanager
    def current(self) -> Iterator[list[LogIndex]]:
        """The indexes, up to date, and still for the length of the block."""
        with self._lock:
            for path in {path.resolve() for path in self._paths()} - self._indexes.keys():
                self._indexes[path] = LogIndex(path)
            for index in self._indexes.values():
                with suppress(PermissionError):  # The sweep reports it.
                    index.catch_up()
            yield list(self._indexes.values())
