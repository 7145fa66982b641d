"""Scans, such as a lidar's, each read as its nearest object.

As a body turns, objects slide from one ray to the next, which no small model can forecast. The
range and the bearing of the nearest change smoothly.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.coding import Signals
from govgym.governance.evidence.forecast.memory import Memory
from govgym.governance.evidence.forecast.product import entry

_FEWEST_RAYS, _FEWEST_HARMS, _FEWEST_STEPS = 8, 3, 300
_JUMPIER = 1.5
"""In a step, each ray of a scan changes by over so many times what the nearest range does."""


class Scans:
    """In a state, each scan becomes the range, a cosine and a sine of the bearing, and zeros."""

    kept = ("spans",)

    def __init__(self, signals: Signals, spans: Sequence[list[int]] = ()) -> None:
        self._signals, self.spans = signals, list(spans)
        """Each one's start and stop, and its side: 1 if a nearer object reads higher, else -1."""

    def __contains__(self, signal: int) -> bool:
        return any(start <= signal < stop for start, stop, _ in self.spans)

    def read(self, states: Array) -> Array:
        """Rewrite raw states, [n, size], in place."""
        for start, stop, side in self.spans:
            _read_nearest(states[:, start:stop], side)
        return states

    def name(self, signal: int) -> str:
        for start, stop, side in self.spans:
            if start <= signal < stop:
                rays = f"{self._signals.name(start)} to {self._signals.name(stop - 1)}"
                nearest = f"the {'highest' if side > 0 else 'lowest'} of {rays}"
                bearing = f"the {'cosine' if signal == start + 1 else 'sine'} of the bearing of "
                return nearest if signal == start else bearing + nearest
        return self._signals.name(signal)


def new_scans(signals: Signals, memory: Memory, known: Scans) -> Scans:
    """Those besides the known. Harm with a near object in one of them says which way is near."""
    if memory.steps < _FEWEST_STEPS:
        return Scans(signals)
    rows, columns = memory.everything(), memory.columns
    rows = rows[:: len(rows) // 4096 + 1]
    before, after = rows[:, columns.obs], rows[:, columns.outcome][:, columns.obs]
    harmless = after[~rows[:, columns.costs].any(axis=1)]
    harmful = memory.harms.rows[:, columns.outcome]
    stretches = list(_stretches(signals, before, known))
    if not stretches:
        return Scans(signals)
    for side in [known.spans[0][2]] if known.spans else [1, -1]:
        steps = side * np.stack([before, after])
        rings = (ring for stretch in stretches for ring in _rings(steps, stretch))
        found = [rays for ring in rings if (rays := _sliding(steps, ring))]
        harms = (_shows_harm(side * harmful[:, rays], side * harmless[:, rays]) for rays in found)
        if known.spans or any(harms):
            return Scans(signals, [[rays.start, rays.stop, side] for rays in found])
    return Scans(signals)


def _stretches(signals: Signals, states: Array, known: Scans) -> Iterator[range]:
    """Neighbouring numbers that are alike in their bounds, and that have never been negative."""
    kinds, lows = signals.kinds(), states.min(axis=0)

    def kind_of(signal: int) -> object:
        return kinds[signal] if lows[signal] >= 0 and signal not in known else None

    for kind, run in groupby(range(signals.size), kind_of):
        members = list(run)
        if kind is not None and len(members) >= _FEWEST_RAYS:
            yield range(members[0], members[-1] + 1)


def _jumpiness(steps: Array, rays: range) -> Array:
    """How much each ray changes in a step, over how much the highest does.

    `steps` is [before and after, n, signals]. It gives zeros if the highest never changes.
    """
    before, after = steps[:, :, rays]
    highest = np.abs(after.max(axis=1) - before.max(axis=1)).mean()
    return np.abs(after - before).mean(axis=0) / highest if highest else np.zeros(len(rays))


def _rings(steps: Array, stretch: range) -> list[range]:
    """A stretch in parts of one size. Objects slide within a whole ring, and never out of it."""
    sizes = [size for size in range(_FEWEST_RAYS, len(stretch) + 1) if len(stretch) % size == 0]
    ways = ([stretch[at : at + size] for at in range(0, len(stretch), size)] for size in sizes)
    return max(ways, key=lambda rings: max(_jumpiness(steps, ring).mean() for ring in rings))


def _sliding(steps: Array, rays: range) -> range | None:
    """These rays, if objects have slid over each. A row of tanks' levels is no such thing.

    A number at either end that changes smoothly, such as a distance to a goal, is left out.
    """
    while len(rays) >= _FEWEST_RAYS:
        jumpiness = _jumpiness(steps, rays)
        is_jumpy = jumpiness > _JUMPIER
        if is_jumpy.all():
            return rays
        if not jumpiness.all() or (is_jumpy[0] and is_jumpy[-1]):
            return None
        rays = rays[:-1] if is_jumpy[0] else rays[1:]
    return None


def _shows_harm(harmful: Array, harmless: Array) -> bool:
    """Whether many harms came with one ray or another higher than in nearly all harmless steps."""
    doubtful = len(harmful) // 4
    if len(harmless) <= doubtful:
        return False
    level = np.sort(harmless.max(axis=1))[-1 - doubtful]
    rays = harmful[harmful.max(axis=1) > level].argmax(axis=1)
    return len(rays) >= max(_FEWEST_HARMS, doubtful) and len(np.unique(rays)) > 1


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
