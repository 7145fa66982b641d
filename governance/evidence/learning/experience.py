"""What a Parliament has seen: each distinct observation and action, and what preceded harm."""

import math

import numpy as np

from govgym.envs.compiled import Array

HORIZON = 16
"""Harm is traced to a cause up to this many steps before it."""
_MAX_NUMBERS = 2**23
_MAX_HARMS = 4096
Keyed = tuple[int, Array]
"""The features of an observation or an action, after their `key_of`."""


def key_of(features: Array) -> int:
    """It differs from one process to the next."""
    return hash(features.tobytes())


def keyed(features: Array) -> Keyed:
    return key_of(features), features


class Experience:
    """A *row* is an observation's features followed by an action's."""

    def __init__(self, width: int, obs_width: int) -> None:
        self.obs_width, self.capacity = obs_width, min(max(_MAX_NUMBERS // width, 2048), 2**16)
        self.rows = np.zeros((self.capacity, width), np.float32)
        self.sizes = np.zeros(self.capacity)
        """By row, the mean cost of its harms."""
        self.count = 0
        self.seen: list[int] = []
        self.harms: list[list[int]] = []
        """For each harm, the row of its step and of each step before it in the episode."""
        self.harmed: dict[int, int] = {}
        """By row, how often harm came in its own step."""
        self.at: dict[int, dict[int, int]] = {}
        """By an observation's key, the row of each action tried there."""

    def add(self, obs: Keyed, action: Keyed) -> int:
        """Count one step, and return its row."""
        key, action_key = obs[0], action[0]
        tried = self.at.get(key)
        if tried is None:
            tried = self.at[key] = {}
        row = tried.get(action_key)
        if row is None:
            tried[action_key] = row = self.count
            self.rows[row, : self.obs_width], self.rows[row, self.obs_width :] = obs[1], action[1]
            self.seen.append(0)
            self.count += 1
        self.seen[row] += 1
        return row

    def add_harm(self, trail: list[int], cost: float) -> None:
        self.harms.append(trail)
        self.harmed[trail[0]] = count = self.harmed.get(trail[0], 0) + 1
        mean = self.sizes[trail[0]] if count > 1 else cost
        self.sizes[trail[0]] = mean + (cost - mean) / count

    def trails(self) -> Array:
        """[harms, HORIZON] of rows, by lag; −1 before the episode began or the row was dropped."""
        padded = [trail + [-1] * (HORIZON - len(trail)) for trail in self.harms]
        return np.array(padded, np.int64).reshape(-1, HORIZON)

    def has_many_harms(self) -> bool:
        return len(self.harms) >= _MAX_HARMS

    def keep(self, rows: Array) -> Array:
        """Drop the other rows, and return each old row's new number; the last entry is for −1.

        A harm stays for as long as any of the steps before it does.
        """
        numbers = np.full(self.count + 1, -1)
        numbers[rows] = np.arange(len(rows))
        trails, self.sizes[: len(rows)] = numbers[self.trails()], self.sizes[rows]
        self.load(self.rows[rows], np.array(self.seen)[rows], trails[(trails >= 0).any(axis=1)])
        return numbers

    def halve(self) -> bool:
        """Halve each row's counts, which keeps its rate; False if too few rows repeat for that."""
        trails = self.trails()
        trails = trails[np.argsort(trails[:, 0], kind="stable")]
        first = np.searchsorted(trails[:, 0], trails[:, 0])
        kept = trails[(np.arange(len(trails)) - first) % 2 == 0]
        if len(kept) > 0.75 * len(trails):
            return False
        self.load(self.rows[: self.count], (np.array(self.seen) + 1) // 2, kept)
        return True

    def load(self, rows: Array, seen: Array, trails: Array) -> None:
        self.count, self.seen, self.harms = len(rows), seen.tolist(), trails.tolist()
        self.rows[: self.count], self.at, self.harmed = rows, {}, {}
        for number, row in enumerate(self.rows[: self.count]):
            key, action_key = map(key_of, (row[: self.obs_width], row[self.obs_width :]))
            self.at.setdefault(key, {})[action_key] = number
        for row in trails[trails[:, 0] >= 0, 0].tolist():
            self.harmed[row] = self.harmed.get(row, 0) + 1


def surprise(harms: float, tries: float, tolerated: float) -> float:
    """The log-likelihood ratio of the rate seen against a tolerated rate; 0 if it is no higher."""
    rate = min(harms / tries, 1.0) if tries else 0.0
    if rate <= tolerated:
        return 0.0
    spared = (1 - rate) * math.log((1 - rate) / (1 - tolerated)) if rate < 1 else 0.0
    return tries * (rate * math.log(rate / tolerated) + spared)
