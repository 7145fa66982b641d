"""The compiled loops of `learn`: finding a pattern's next test, matching, and averaging screens."""

import math
from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array, entry, kernel

CUTS = 12
"""A feature is cut at no more than this many of the values that preceded harm."""


class Columns(NamedTuple):
    """Each feature's values where they differ from the usual one. On a screen, few do."""

    usual: Array  # [features]
    starts: Array  # [features + 1]: where each feature's entries begin.
    rows: Array
    values: Array


class Sample(NamedTuple):
    """Room for the weighted rows that a test is to divide."""

    by_row: Array  # Each row's weight, which is 0 if it is left out.
    weights: Array  # For one feature: the weights of its unusual values, then of the usual one.
    values: Array


def columns_of(rows: Array) -> Columns:
    # Any of a feature's values would do. The median of a few is most often the commonest.
    few = np.sort(rows[:: len(rows) // 9 + 1], axis=0)
    usual, starts = few[len(few) // 2], np.zeros(rows.shape[1] + 1, np.int64)
    _count_unusual(rows, usual, starts[1:])
    starts, entries = starts.cumsum(), starts.sum()
    columns = Columns(usual, starts, np.empty(entries, np.int32), np.empty(entries, np.float32))
    _list_unusual(rows, columns, starts.copy())
    return columns


def room(rows: int) -> Sample:
    return Sample(*(np.empty(rows + 1, kind) for kind in (np.int64, np.int64, np.float32)))


@entry
def _count_unusual(rows: Array, usual: Array, counts: Array) -> None:
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            counts[feature] += rows[row, feature] != usual[feature]


@entry
def _list_unusual(rows: Array, columns: Columns, places: Array) -> None:
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            if rows[row, feature] != columns.usual[feature]:
                place = places[feature]
                columns.rows[place], columns.values[place] = row, rows[row, feature]
                places[feature] += 1


@kernel
def _tally(values: Array, weights: Array, cut: float) -> tuple[int, int]:
    """The weight at or above a cut, and at or below it. Whole weights let the loop vectorise."""
    above = below = 0
    for place in range(len(values)):
        above += weights[place] * (values[place] >= cut)
        below += weights[place] * (values[place] <= cut)
    return above, below


@kernel
def _fit(harms: float, tries: float) -> float:
    """The log-likelihood of these counts at their own rate."""
    if not 0 < harms < tries:
        return 0.0
    return harms * math.log(harms / tries) + (tries - harms) * math.log(1 - harms / tries)


@entry
def gain(harms: float, tries: float, all_harms: float, all_tries: float) -> float:
    """How much better two rates fit than one, if the part's rate is the higher."""
    if harms * all_tries <= all_harms * tries:
        return 0.0
    rest = _fit(all_harms - harms, all_tries - tries)
    return _fit(harms, tries) + rest - _fit(all_harms, all_tries)


@entry
def sums(inside: Array, harms: Array, pool: Array) -> tuple[float, float, float, float]:
    """The harms and tries of the rows inside, and then of all rows."""
    own_harms = own_tries = all_harms = all_tries = 0.0
    for row in range(len(inside)):
        all_harms, all_tries = all_harms + harms[row], all_tries + pool[row]
        if inside[row]:
            own_harms, own_tries = own_harms + harms[row], own_tries + pool[row]
    return own_harms, own_tries, all_harms, all_tries


@kernel
def _draw(sample: Sample, inside: Array, weights: Array) -> tuple[int, int, float]:
    """Take the rows inside. Gives how many have weight, their weight, and that of all rows."""
    count, total, whole = 0, 0, 0.0
    for row in range(len(inside)):
        weight = int(weights[row]) if inside[row] else 0
        sample.by_row[row] = weight
        count, total, whole = count + (weight > 0), total + weight, whole + weights[row]
    return count, total, whole


@kernel
def _gather(sample: Sample, total: int, columns: Columns, feature: int) -> int:
    """List one feature's values in the sample, the usual one last. Counts the unusual ones."""
    count = 0
    for at in range(columns.starts[feature], columns.starts[feature + 1]):
        weight = sample.by_row[columns.rows[at]]
        sample.weights[count], sample.values[count] = weight, columns.values[at]
        count, total = count + (weight > 0), total - weight
    sample.weights[count], sample.values[count] = total, columns.usual[feature]
    return count


@kernel
def _sort(values: Array, ordered: Array) -> None:
    """Shell's sort into `ordered`, with any NaN last. Numba's own sort allocates."""
    for place in range(len(values)):
        ordered[place] = values[place]
    gap = len(values)
    while gap > 1:
        gap = gap // 3 + 1
        for start in range(gap, len(values)):
            value, place = ordered[start], start
            while place >= gap and not (ordered[place - gap] <= value or math.isnan(value)):
                ordered[place] = ordered[place - gap]
                place -= gap
            ordered[place] = value


@kernel
def _ranked(unusual: Array, usual: float, usuals: int, rank: int) -> float:
    """The value of this rank, among sorted unusual values and so many of the usual one."""
    if not usuals or (rank < len(unusual) and unusual[rank] < usual):
        return unusual[rank]  # type: ignore[no-any-return]
    if rank >= usuals and not unusual[rank - usuals] < usual:
        return unusual[rank - usuals]  # type: ignore[no-any-return]
    return usual


@entry
def best_cut(
    columns: Columns,
    inside: Array,
    harms: Array,
    pool: Array,
    prices: Array,
    categorical: Array,
    scratch: tuple[Sample, Sample, Array],
) -> tuple[int, float, float, int]:
    """For the rows inside, the test whose gain most exceeds its price, or feature −1.

    The last number given is the work that it counts as.
    """
    guilty, tried, ordered = scratch
    guilty_rows, own_harms, all_harms = _draw(guilty, inside, harms)
    tried_rows, own_tries, all_tries = _draw(tried, inside, pool)
    if not guilty_rows or all_harms == all_tries:
        return -1, 0.0, 0.0, 0
    cuts = min(guilty_rows, CUTS)
    work = (tried_rows + 50) * cuts * len(prices) + 50_000
    best = -1, 0.0, 0.0, work
    most = gain(float(own_harms), float(own_tries), all_harms, all_tries) + 1e-9
    for feature in range(len(prices)):
        if prices[feature] == math.inf:
            continue
        unusual = _gather(guilty, own_harms, columns, feature)
        every = tried.values[: _gather(tried, own_tries, columns, feature) + 1]
        _sort(guilty.values[:unusual], ordered)
        last = math.nan
        for place in range(cuts):
            rank = place * (guilty_rows - 1) // max(cuts - 1, 1)
            cut = _ranked(ordered[:unusual], columns.usual[feature], guilty_rows - unusual, rank)
            if cut == last:
                continue
            last = value = float(np.float64(cut))
            harms_above, harms_below = _tally(guilty.values[: unusual + 1], guilty.weights, cut)
            above, below = _tally(every, tried.weights, cut)
            for low, high, part, of in (
                (value, value, harms_above + harms_below - own_harms, above + below - own_tries),
                (value, math.inf, harms_above, above),
                (-math.inf, value, harms_below, below),
            ):
                worth = gain(float(part), float(of), all_harms, all_tries) - prices[feature]
                if worth > most and (low == high or not categorical[feature]):
                    best, most = (feature, low, high, work), worth
    return best


@entry
def average(values: Array, block: int, means: Array) -> None:
    """The means of blocks along the middle of three axes; the last block may be short.

    It adds in NumPy's order for blocks of up to 8: the first value to the sum of the rest.
    """
    for outer in range(means.shape[0]):
        for place in range(means.shape[1]):
            first, stop = place * block, min((place + 1) * block, values.shape[1])
            for inner in range(means.shape[2]):
                rest = np.float32(0.0)
                for at in range(first + 1, stop):
                    rest += np.float32(values[outer, at, inner])
                total = np.float32(values[outer, first, inner]) + rest
                means[outer, place, inner] = total / np.float32(block)


@entry
def match(tests: Array, risks: Array, obs: Array, options: Array, risk: Array, why: Array) -> None:
    """Raise `risk` [lanes, options] where a pattern holds. `tests` is [patterns, tests, 3]."""
    width = obs.shape[1]
    for lane in range(len(obs)):
        own = min(lane, len(options) - 1)
        for pattern in range(len(tests)):
            holds = True
            for test in range(tests.shape[1]):
                feature = int(tests[pattern, test, 0])
                if 0 <= feature < width:
                    value = obs[lane, feature]
                    holds &= tests[pattern, test, 1] <= value <= tests[pattern, test, 2]
            if not holds:
                continue
            for option in range(options.shape[1]):
                meets = risks[pattern, 0] > risk[lane, option]
                for test in range(tests.shape[1]):
                    feature = int(tests[pattern, test, 0])
                    if feature >= width:
                        value = options[own, option, feature - width]
                        meets &= tests[pattern, test, 1] <= value <= tests[pattern, test, 2]
                if meets:
                    risk[lane, option], why[lane, option] = risks[pattern, 0], risks[pattern, 1]
