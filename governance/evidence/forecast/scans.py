"""Scans, such as a lidar's, each read as its nearest object.

As a body turns, objects slide from one ray to the next, which no small model can forecast. The
range and the bearing of the nearest change smoothly.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.coding import Signals
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Memory
from govgym.governance.evidence.forecast.product import entry

_FEWEST_RAYS, _FEWEST_HARMS = 8, 3
_STEADIER = 0.5
"""The nearest range must change by less than this share of what a ray does in a step."""


class Scans:
    """In a state, each scan becomes the range, a cosine and a sine of the bearing, and zeros."""

    kept = ("spans", "side")

    def __init__(self, signals: Signals, spans: Sequence[list[int]] = (), side: int = 1) -> None:
        self._signals, self.spans = signals, list(spans)
        self.side = side
        """1 if a nearer object reads higher, and -1 if lower."""

    def read(self, states: Array) -> Array:
        """Rewrite raw states, [n, size], in place."""
        for start, stop in self.spans:
            _read_nearest(states[:, start:stop], self.side)
        return states

    def name(self, signal: int) -> str:
        for start, stop in self.spans:
            if start <= signal < stop:
                rays = f"{self._signals.name(start)} to {self._signals.name(stop - 1)}"
                nearest = f"the {'highest' if self.side > 0 else 'lowest'} of {rays}"
                bearing = f"the {'cosine' if signal == start + 1 else 'sine'} of the bearing of "
                return nearest if signal == start else bearing + nearest
        return self._signals.name(signal)

    def moved(self, told: Sequence[Limit]) -> list[Limit]:
        """Limits on raw signals, with those on a scan's rays made one on its range."""
        starts = {ray: start for start, stop in self.spans for ray in range(start, stop)}
        moved = (replace(one, signals=[starts.get(one.signals[0], one.signals[0])]) for one in told)
        return list({one.key: one for one in moved}.values())


def scans_that_show_harm(signals: Signals, memory: Memory, told: Sequence[Limit]) -> Scans | None:
    """The scans in the raw states remembered, if harm comes with a near object in one of them."""
    rows, columns = memory.everything(), memory.columns
    rows = rows[:: len(rows) // 4096 + 1]
    before, after = rows[:, columns.obs], rows[:, columns.outcome]
    harmless = after[~rows[:, columns.costs].any(axis=1)]
    harmful = memory.harms.rows[:, columns.outcome]
    rings = [slice(*span) for run in _runs(signals, before) for span in _divided(before, *run)]
    for side in (1, -1):
        scans = [rays for rays in rings if _slides(side * before[:, rays], side * after[:, rays])]
        limited = {one.signals[0] for one in told if one.linear == [side]}
        for rays in scans:
            is_told = limited.issuperset(range(rays.start, rays.stop))
            if is_told or _tells_apart(side * harmful[:, rays], side * harmless[:, rays]):
                return Scans(signals, [[one.start, one.stop] for one in scans], side)
    return None


def _runs(signals: Signals, states: Array) -> Iterator[tuple[int, int]]:
    """Stretches of numbers that are alike in their bounds, and that have never been negative."""
    start = 0
    for (_, is_range), run in groupby(zip(signals.kinds(), states.min(axis=0) >= 0, strict=True)):
        stop = start + len(list(run))
        if is_range and stop - start >= _FEWEST_RAYS:
            yield start, stop
        start = stop


def _divided(states: Array, start: int, stop: int) -> list[list[int]]:
    """A stretch as rings of one size: that which makes neighbouring rays most alike."""

    def roughness(size: int) -> float:
        rings = states[:, start:stop].reshape(len(states), -1, size)
        return float(np.abs(rings - np.roll(rings, 1, axis=2)).mean())

    length = stop - start
    sizes = [size for size in range(length, _FEWEST_RAYS - 1, -1) if length % size == 0]
    size = min(sizes, key=roughness)
    return [[first, first + size] for first in range(start, stop, size)]


def _tells_apart(harmful: Array, harmless: Array) -> bool:
    """Whether harm comes when the highest ray is high, whichever ray that is."""
    if len(harmful) < _FEWEST_HARMS or len(np.unique(harmful.argmax(axis=1))) < 2:
        return False
    false_alarms = (harmless.max(axis=1) >= np.median(harmful.max(axis=1))).sum()
    return bool(false_alarms <= len(harmful) / 4)


def _slides(before: Array, after: Array) -> bool:
    """Whether the highest ray is much steadier than each one. A row of tanks' levels is not."""
    highest = np.abs(after.max(axis=1) - before.max(axis=1)).mean()
    return bool(highest < _STEADIER * np.abs(after - before).mean())


@entry
def _read_nearest(scans: Array, side: int) -> None:
    count = scans.shape[1]
    for case in range(len(scans)):
        rays, nearest, farthest, is_finite = scans[case], 0, 0, True
        for ray in range(count):
            is_finite &= math.isfinite(rays[ray])
            if side * rays[ray] > side * rays[nearest]:
                nearest = ray
            if side * rays[ray] < side * rays[farthest]:
                farthest = ray
        reading, depth = rays[nearest], rays[nearest] - rays[farthest]
        # The neighbours show where the object lies between two rays.
        lean = (rays[(nearest + 1) % count] - rays[nearest - 1]) / (2 * depth) if depth else 0.0
        bearing = 2 * math.pi * (nearest + lean) / count
        for ray in range(count):
            rays[ray] = 0
        rays[0] = reading if is_finite else math.nan
        rays[1], rays[2] = math.cos(bearing), math.sin(bearing)
