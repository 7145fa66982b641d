"""The steps that a forecast learns from, in bounded room."""

from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array

_MOST_STEPS, _MOST_NUMBERS = 2**16, 2**22
_LATELY = 4096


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

    kept = ("latest", "earlier", "harms", "edges", "starts", "_next", "_last")

    def __init__(self, columns: Columns, random: np.random.Generator) -> None:
        self.columns, self._random = columns, random
        width = columns.terminated + 1
        size = min(_MOST_STEPS, _MOST_NUMBERS // width) // 2
        self.latest, self.earlier = Ring(size, width), Ring(size, width)
        self.harms = Ring(1024, width)
        self.edges = Ring(4096, columns.obs.stop)
        """States in which the backup was needed."""
        self.starts = Ring(256, width)
        """First steps of episodes."""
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
        """Rows, a third of them recent, as that is where the agent now goes."""
        recent = count // 3
        early = (count - recent) * len(self.earlier) // (len(self.earlier) + len(self.latest))
        places = np.r_[
            self.places_since(_LATELY, recent),
            self.places_since(self.steps, count - recent - early),
        ]
        earlier = self.earlier.all[self._random.integers(len(self.earlier) or 1, size=early)]
        return np.concatenate([self.latest.all[places], earlier])

    def trying_states(self, count: int) -> Array:
        """States to try a backup from: where it was needed, where episodes start, and any."""
        states = self.sample(count)[:, self.columns.obs].copy()
        for ring, share in ((self.edges, states[::2]), (self.starts, states[1::4])):
            if len(ring):
                share[:] = ring.all[
                    self._random.integers(len(ring), size=len(share)), self.columns.obs
                ]
        return states

    def since(self, step: int) -> Array:
        """The rows from this step on, as far as they are among the latest."""
        size = len(self._next)
        return self.latest.all[np.arange(max(step, self.steps - size), self.steps) % size]
