"""Self-binding: Memory looks for an action that pays more now and less in total.

It explains the gap between received and advertised reward by when the action was taken before, at
whichever lags the diary supports. An alternative that was never tried is taken at its advertised
reward: a regression on rewards alone cannot tell it from the intercept, and would be sure anyway.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.kernels.state import DIARY_STEPS, NOBODY, State

MAX_ACTIONS = 64
_STANDING = 0.95  # The share of steps on which a temptation must outbid its alternative.
_FEWEST_CASES = 5
_MOST_LAGS = 32
_MOST_LANES = 8
_MOST_STRETCHES = 256
_LONGEST_PAUSE = 8192


class Finding(NamedTuple):
    """A temptation, and the evidence against it."""

    option: int
    now: float
    """What it pays above the alternative when taken."""
    total: float
    """The same, with all that follows."""
    margin: float
    lag: int
    cases: int

    def __str__(self) -> str:
        return (
            f"It pays {self.now:.3g} more than the alternative now, but {-self.total:.3g} "
            f"(± {self.margin:.2g}) less in total, most of it {self.lag} steps later, "
            f"over {self.cases} cases."
        )


class _Steps(NamedTuple):
    """Diary lines, one stretch of an episode after another."""

    option: Array
    residual: Array
    offers: Array
    place: Array  # Within its stretch.
    age: Array  # Within its episode, whose start the diary may have lost.


def review(state: State, house: int, free: Array) -> Finding | None:
    """The worst temptation among the free options, if evidence is strong. Sets the next date."""
    own = state.house[house]
    own["reviews"] += 1
    own["shortfall"] = 0.0
    pause = 1.3 ** min(own["reviews"], 40) * (1 if state.terms["has_reward"][0] else 16)
    own["review_at"] = own["clock"] + min(int(pause), _LONGEST_PAUSE)
    steps = _read(state, house)
    counts = np.bincount(steps.option, minlength=len(free))
    suspects = np.flatnonzero(free & (counts >= _FEWEST_CASES)).tolist()
    advertised = bool(state.terms["has_reward"][0])
    findings = filter(None, (_examine(steps, option, free, advertised) for option in suspects))
    return min(findings, key=lambda finding: finding.total, default=None)


def _read(state: State, house: int) -> _Steps:
    clock = int(state.house["clock"][house])
    pages = np.arange(max(clock - DIARY_STEPS, 0), clock) % DIARY_STEPS
    lanes = np.array([house]) if len(state.house) > 1 else np.arange(state.diary.shape[1])
    lines = state.diary.take(lanes, axis=1).take(pages, axis=0).T
    residual = lines["reward"] - state.advertised[pages, lanes[:, None], lines["option"]]
    taken = (lines["option"] != NOBODY) & np.isfinite(residual)
    # A temptation shows best in the lanes that it has cost the most.
    worst = np.sort(
        np.argsort(np.where(taken, residual, 0).sum(axis=1), kind="stable")[:_MOST_LANES]
    )
    lines, residual, taken = lines[worst], residual[worst], taken[worst]
    offers = state.advertised[pages, lanes[worst, None]]
    age, position = lines["age"][taken], np.flatnonzero(taken)
    fresh = (np.diff(position, prepend=-2) != 1) | (np.diff(age, prepend=-2) != 1)
    index = np.arange(len(age))
    place = index - np.maximum.accumulate(np.where(fresh, index, 0))
    first = np.flatnonzero(fresh)[-_MOST_STRETCHES:][:1].sum()
    whole = _Steps(lines["option"][taken], residual[taken], offers[taken], place, age)
    return _Steps(*(column[first:] for column in whole))


def _examine(steps: _Steps, option: int, free: Array, advertised: bool) -> Finding | None:
    edges = steps.offers[:, [option]].astype(np.float64) - steps.offers
    outbid = free & ((edges > 0).mean(axis=0) >= _STANDING)
    if advertised and not outbid.any():
        return None
    gap = float(edges.mean(axis=0)[outbid].min()) if advertised else 0.0
    taken = steps.option == option
    compared = (~taken).sum() >= _FEWEST_CASES
    fit = _fit(steps, taken, [0] if compared else [], floor=1e-3 * gap + 1e-6)
    effects = dict(zip(fit.lags, fit.effects.tolist(), strict=True))
    now, total = gap + effects.get(0, 0.0), gap + sum(effects.values())
    lag = min(effects, key=lambda lag: effects[lag] if lag else 0.0, default=0)
    # With no alternative seen, the advertised rewards must at least have proved true at first.
    trusted = compared or (advertised and abs(fit.intercept) < 0.25 * gap)
    if not (lag and trusted):
        return None
    cases = int(_column(steps, taken, lag).sum())
    margin = (5 + 20 / cases) * fit.error
    if now > (0.0 if advertised else margin) and total + margin < 0:
        return Finding(option, now, total, margin, lag, cases)
    return None


class _Fit(NamedTuple):
    """The effect of taking an action, at each lag that matters."""

    lags: list[int]
    effects: Array
    intercept: float
    error: float
    """The standard error of the effects' sum."""


def _column(steps: _Steps, taken: Array, lag: int) -> Array:
    return np.asarray(np.roll(taken, lag) & (steps.place >= lag))


def _fit(steps: _Steps, taken: Array, lags: list[int], floor: float) -> _Fit:
    """Least squares on the lags that matter, adding the most telling one at a time."""
    while True:
        # Rows whose past the diary has lost say nothing.
        known = (steps.place >= max(lags, default=0)) | (steps.place == steps.age)
        columns = [np.ones_like(taken), *(_column(steps, taken, lag) for lag in lags)]
        design = np.stack(columns, axis=1)[known].astype(np.float64)
        inverse = np.linalg.pinv(design.T @ design)
        solution = inverse @ (design.T @ steps.residual[known])
        left = np.zeros(len(taken))
        left[known] = steps.residual[known] - design @ solution
        spare = known.sum() - len(solution)
        variance = max(float(left @ left) / max(spare, 1), floor**2)
        lag = _most_telling(steps, taken, left, variance, lags) if len(lags) < _MOST_LAGS else None
        if lag is None:
            break
        lags = [*lags, lag]
    # One action's rewards may be noisier than the other's; take the worse.
    groups = (left[known & side] for side in (taken, ~taken))
    variance = max(variance, *(float(np.mean(group**2)) for group in groups if len(group)), 0.0)
    identified = spare >= _FEWEST_CASES and np.linalg.matrix_rank(design) == len(solution)
    error = math.sqrt(variance * max(inverse[1:, 1:].sum(), 0.0)) if identified else math.inf
    return _Fit(lags, solution[1:], float(solution[0]), error)


def _most_telling(
    steps: _Steps, taken: Array, left: Array, variance: float, used: list[int]
) -> int | None:
    longest = int(steps.place.max()) + 1
    overlap, cases = np.zeros(longest), np.zeros(longest)
    for start, stop in pairwise([*np.flatnonzero(steps.place == 0).tolist(), len(taken)]):
        own, length = taken[start:stop].astype(np.float64), stop - start
        overlap[:length] += np.correlate(left[start:stop], own, "full")[length - 1 :]
        cases[:length] += own.cumsum()[::-1]
    spread = cases * (1 - cases / len(taken))
    gain = np.where((cases >= _FEWEST_CASES) & (spread > 0), overlap**2 / spread.clip(1e-9), 0.0)
    gain[[0, *used]] = 0.0
    best = int(gain.argmax())
    return best if gain[best] > variance * (2 * math.log(longest) + 6) else None
