"""What was blocked in one run, and where each step's records lie in the log."""

import json
import re
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_GROUPS = 1000
"""Distinct pairs of an action and its blockers; the further actions of a run count as one."""
# Logs of release 0.1.0 name the action, and a blocker that is no member, only in words.
_ACTION = re.compile(r"Step [^:]*: (.*?) (?:was blocked|ran as)")
_RESTRICTION = re.compile(r"The agent proposed .*?: struck out by (.*)\.")


@dataclass
class Blocked:
    """How often an action was blocked by the same members or rules, and where it last was."""

    action: str
    by: tuple[str, ...]
    count: int = 0
    step: int = 0
    lane: int | None = None


class RunIndex:
    """Takes about 24 bytes for each record, so that a million fit easily."""

    def __init__(self, started: str) -> None:
        self.started = self.updated = started
        self.env: str | None = None
        self._steps, self._lanes, self._offsets = array("q"), array("q"), array("q")
        self._blocked: dict[tuple[str, tuple[str, ...]], Blocked] = {}

    def add(self, record: dict[str, Any], offset: int) -> None:
        step, lane = record["step"], record.get("lane")
        self._steps.append(step)
        self._lanes.append(-1 if lane is None else lane)
        self._offsets.append(offset)
        self.updated, self.env = record["time"], record.get("env", self.env)
        if record["kind"] == "intervention":
            blocked = self._group(record)
            blocked.count += 1
            blocked.step, blocked.lane = step, lane

    def blocked(self) -> list[Blocked]:
        """The most frequent first."""
        return sorted(self._blocked.values(), key=lambda one: -one.count)

    def last_step(self) -> int:
        return self._steps[-1]

    def find(self, step: int, lane: int | None) -> tuple[list[int], int | None, int | None]:
        """The offsets of a step's records, and the nearest steps on each side that have any."""
        steps, offsets = np.array(self._steps), np.array(self._offsets)
        if lane is not None:
            in_lane = np.isin(self._lanes, (lane, -1))
            steps, offsets = steps[in_lane], offsets[in_lane]
        earlier, later = steps[steps < step], steps[steps > step]
        return (
            offsets[steps == step].tolist(),
            int(earlier.max()) if earlier.size else None,
            int(later.min()) if later.size else None,
        )

    def _group(self, record: dict[str, Any]) -> Blocked:
        proposed, by = record.get("proposed"), _blockers(record)
        key, name = str(proposed), None
        if "." in key:
            key = name = "a continuous action"
        if (key, by) not in self._blocked:
            if len(self._blocked) >= MAX_GROUPS:
                key = name = "other actions"
            self._blocked.setdefault((key, by), Blocked(name or _action_name(record), by))
        return self._blocked[key, by]


def _blockers(record: dict[str, Any]) -> tuple[str, ...]:
    if named := record.get("blocked_by") or record.get("vetoed_by"):
        return tuple(map(str, named))
    return tuple(_RESTRICTION.findall(record.get("explanation", ""))[:1]) or ("the vote",)


def _action_name(record: dict[str, Any]) -> str:
    if "action" in record:
        return str(record["action"])
    named = _ACTION.match(record.get("explanation", ""))
    return named[1] if named else json.dumps(record.get("proposed"))
