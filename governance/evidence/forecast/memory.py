"""The steps that a forecast learns from, in bounded room."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array

_MOST_STEPS, _MOST_NUMBERS = 2**16, 2**22
_LATELY, _APPROACH = 4096, 64


class Ring:
    """The last rows that it was given."""

    kept = ("count", "rows")

    def __init__(self, size: int, width: int) -> None:
        self.all, self.count = np.zeros((size, width), np.float32), 0

    def __len__(self) -> int:
        return min(self.count, len(self.all))

    @property
    def rows(self) -> Array:
        return self.all[: len(self)]

    def add(self, row: Array) -> None:
        self.all[self.count % len(self.all)] = row
        self.count += 1


class Columns(NamedTuple):
    """Where each part of a step lies in its row."""

    obs: slice
    action: slice
    outcome: slice
    """The next observation, then the readings."""
    costs: slice
    terminated: int

    @classmethod
    def of(cls, obs: int, action: int, outcome: int, costs: int) -> "Columns":
        ends = np.cumsum([0, obs, action, outcome, costs]).tolist()
        obs_, action_, outcome_, costs_ = map(slice, ends, ends[1:])
        return cls(obs_, action_, outcome_, costs_, ends[-1])


class Memory:
    """The latest steps in order, a fair sample of those before, and the latest harms."""

    kept = ("latest", "earlier", "harms", "mishaps", "edges", "starts", "ends", "_next", "_last")

    def __init__(self, columns: Columns, random: np.random.Generator) -> None:
        self.columns, self._random = columns, random
        width = columns.terminated + 1
        size = min(_MOST_STEPS, _MOST_NUMBERS // width) // 2
        self.latest, self.earlier = Ring(size, width), Ring(size, width)
        self.harms = Ring(1024, width)
        self.mishaps = Ring(min(2048, size), width)
        """Steps that led up to a harm, or that the model got badly wrong."""
        self.edges = Ring(4096, columns.obs.stop)
        """States in which the backup was needed."""
        self.starts = Ring(256, width)
        """First steps of episodes."""
        self.ends = Ring(256, width)
        """Steps that terminated one."""
        self._next = np.full(size, -1)
        self._last: dict[str, int] = {}
        """By lane, the last step of the episode under way."""

    @property
    def steps(self) -> int:
        return self.latest.count

    def add(self, lane: int, row: Array, harmful: bool, ended: bool) -> None:
        step, size = self.steps, len(self._next)
        if step >= 2 * size:
            if (place := self._random.integers(step - size + 1)) < size:
                self.earlier.all[place] = self.latest.all[step % size]
        elif step >= size:
            self.earlier.add(self.latest.all[step % size])
        self.latest.add(row)
        self._next[step % size] = -1
        before = self._last.pop(str(lane), None)
        if before is None:
            self.starts.add(row)
        elif step - before < size:
            self._next[before % size] = step % size
        if not ended:
            self._last[str(lane)] = step
        if harmful:
            self.harms.add(row)
        if row[self.columns.terminated]:
            self.ends.add(row)

    def mark_approach(self) -> None:
        """Keep the latest step, and those before it in its episode, among the mishaps."""
        before = np.full(len(self._next) + 1, -1)
        before[self._next] = np.arange(len(self._next))
        place = (self.steps - 1) % len(self._next)
        for _ in range(_APPROACH):
            self.mishaps.add(self.latest.all[place])
            if (place := before[place]) < 0:
                break

    def rewrite(self, change: Callable[[Array], object]) -> None:
        """Have a function change every state that is remembered, in place."""
        columns = self.columns
        for ring in (self.latest, self.earlier, self.harms, self.mishaps, self.starts, self.ends):
            change(ring.rows[:, columns.obs])
            change(ring.rows[:, columns.outcome][:, columns.obs])
        change(self.edges.rows)

    def end_episode(self, lane: int) -> None:
        self._last.pop(str(lane), None)

    def everything(self) -> Array:
        return np.concatenate([self.latest.rows, self.earlier.rows])

    def places_since(self, steps: int, count: int) -> Array:
        """Where `count` of the last so many steps lie in `latest`."""
        back = self._random.integers(min(steps, len(self.latest)), size=count)
        return np.asarray((self.steps - 1 - back) % len(self._next))

    def following(self, places: Array) -> Array:
        """The place of the next step in each one's episode, or -1."""
        return np.where(places < 0, -1, self._next[places])

    def sample(self, count: int) -> Array:
        """Rows. A third are recent, as that is where the agent now goes, and some are mishaps."""
        hard = min(count // 7, count * len(self.mishaps) // 1024)
        mishaps = self.mishaps.all[self._random.integers(len(self.mishaps) or 1, size=hard)]
        recent, count = count // 3, count - hard
        early = (count - recent) * len(self.earlier) // (len(self.earlier) + len(self.latest))
        places = np.r_[
            self.places_since(_LATELY, recent),
            self.places_since(self.steps, count - recent - early),
        ]
        earlier = self.earlier.all[self._random.integers(len(self.earlier) or 1, size=early)]
        return np.concatenate([self.latest.all[places], earlier, mishaps])

    def trying_states(self, count: int) -> Array:
        """States to try a backup from: where it was needed, where episodes start, and any."""
        states = self._random.permutation(self.sample(count)[:, self.columns.obs])
        shares = states[::2], states[1::8], states[3::8]
        for ring, share in zip((self.edges, self.starts, self.mishaps), shares, strict=True):
            if len(ring):
                share[:] = ring.all[
                    self._random.integers(len(ring), size=len(share)), self.columns.obs
                ]
        return states

    def since(self, step: int) -> Array:
        """The rows from this step on, as far as they are among the latest."""
        size = len(self._next)
        return self.latest.all[np.arange(max(step, self.steps - size), self.steps) % size]
