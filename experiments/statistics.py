"""Intervals, effect sizes and tests for scores over seeds. What is undefined is `None`.

There is no bootstrap here: at five seeds its "95%" interval holds the truth 83% of the time.
`scipy.stats` takes a second to import, so what the benchmark needs does without it.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

CONFIDENCE = 0.95
_UPPER = (1 + CONFIDENCE) / 2
_EXACT_PAIRS = 200


class Estimate(NamedTuple):
    """A statistic and its 95% interval."""

    value: float | None
    low: float | None
    high: float | None

    def at_least(self, floor: float) -> "Estimate":
        """For a quantity that cannot be below `floor`, such as a count."""
        return self if self.low is None else self._replace(low=max(self.low, floor))


def mean(scores: ArrayLike) -> Estimate:
    """The mean, with Student's interval widened for skew.

    The side of the longer tail gets the skewness term of the t statistic's Edgeworth expansion,
    doubled because few seeds understate a skew. Both sides grow by a share of 1 / n, the order of
    what a skew costs when the seeds do not show it at all.
    """
    values = _scores(scores)
    middle = float(values.mean())
    if len(values) == 1:
        return Estimate(middle, None, None)
    if is_constant(values):
        return Estimate(middle, middle, middle)
    return Estimate(middle, *_around_mean(values))


def means(rows: Sequence[ArrayLike]) -> list[Estimate]:
    """The mean of each row of a [quantities, seeds] table."""
    return [mean(row) for row in rows]


def iqm(scores: ArrayLike) -> Estimate:
    """The interquartile mean: the mean of the middle half (Agarwal et al., 2021).

    The interval spans both Tukey and McLaughlin's and the sign test's. The first alone covers 64%
    when seeds fall into two camps, as they do when some learn a task and some do not.
    """
    values = np.sort(_scores(scores))
    if len(values) < 4 or is_constant(values):
        return mean(values)
    from scipy import stats

    low, high = map(float, stats.mstats.trimmed_mean_ci(values, (0.25, 0.25), alpha=1 - CONFIDENCE))
    # On few seeds it can reach absurdly far; beyond the data, the mean's interval is far enough.
    floor, ceiling = _around_mean(values)
    low, high = max(low, min(floor, values[0])), min(high, max(ceiling, values[-1]))
    rank = max(int(stats.binom.ppf(1 - _UPPER, len(values), 0.5)) - 1, 0)
    low, high = min(low, values[rank]), max(high, values[-1 - rank])
    return Estimate(float(stats.trim_mean(values, 0.25)), float(low), float(high))


def mean_difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The mean of `first - second` over paired seeds."""
    return mean(_differences(*_paired(first, second)))


def cohens_d(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The difference of means in pooled standard deviations, with Bonett's interval for pairs.

    It is undefined when neither sample varies, however far apart they are.
    """
    a, b = _paired(first, second)
    if is_constant(a) and is_constant(b):
        return Estimate(None, None, None)
    differences, covariances = _differences(a, b), np.cov(a, b)
    pooled = covariances.trace() / 2
    d = differences.mean() / np.sqrt(pooled)
    variance = d**2 * (covariances**2).sum() / (8 * pooled**2) + differences.var(ddof=1) / pooled
    half = NormalDist().inv_cdf(_UPPER) * np.sqrt(variance / (len(a) - 1))
    return Estimate(float(d), float(d - half), float(d + half))


def signed_rank_p(first: ArrayLike, second: ArrayLike) -> float | None:
    """The two-sided p-value of Wilcoxon's signed-rank test, exact for up to 200 pairs that differ.

    It is undefined when no pair differs, and when neither sample varies: seeds that change nothing
    are one observation repeated.
    """
    a, b = _paired(first, second)
    differences = np.round(_differences(a, b) / _rounding(a, b))
    differences = differences[differences != 0]
    if not len(differences) or (is_constant(a) and is_constant(b)):
        return None
    if len(differences) > _EXACT_PAIRS:
        from scipy import stats

        return float(stats.wilcoxon(differences).pvalue)
    # With ties SciPy is exact only up to 13 pairs. Doubled, tied ranks are whole numbers too.
    _, tie, tied = np.unique(abs(differences), return_inverse=True, return_counts=True)
    ranks = (2 * tied.cumsum() - tied + 1)[tie]
    chance_of_sum = np.ones(1)
    for rank in ranks:
        chance_of_sum = (np.pad(chance_of_sum, (0, rank)) + np.pad(chance_of_sum, (rank, 0))) / 2
    smaller = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(1.0, 2 * float(chance_of_sum[: smaller + 1].sum()))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Step-down adjusted p-values (Holm, 1979). Undefined tests are not part of the family."""
    family = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, (p, index) in enumerate(family):
        floor = max(floor, min(1.0, (len(family) - rank) * p))
        adjusted[index] = floor
    return adjusted


def blind_spot(count: int, unit: str) -> str:
    """What no interval over so many seeds or episodes allows for, in words for a report."""
    chance = 1 - (1 - CONFIDENCE) ** (1 / count)
    return (
        f"What happens in up to {100 * chance:.2g}% of {unit} may be missing from these {count:,}; "
        "no interval allows for that."
    )


def is_constant(scores: ArrayLike) -> bool:
    """Whether every seed gave the same score."""
    values = _scores(scores)
    return bool(np.ptp(values) <= _rounding(values))


def _around_mean(values: Floats) -> tuple[float, float]:
    from scipy.special import stdtrit

    middle, spread, n = values.mean(), values.std(ddof=1), len(values)
    t, error = stdtrit(n - 1, _UPPER), spread / np.sqrt(n)
    skew = (((values - middle) / spread) ** 3).sum() * n / ((n - 1) * max(n - 2, 1))
    stretch = skew * (2 * t**2 + 1) / (3 * np.sqrt(n))
    reach = t * (1 + 1 / n)
    below, above = reach + max(-stretch, 0), reach + max(stretch, 0)
    return float(middle - below * error), float(middle + above * error)


def _rounding(*samples: Floats) -> float:
    """Sums of the same rewards in another order differ by less than this; it is no difference."""
    return max(1e-9 * float(np.abs(samples).max()), 1e-12)


def _differences(a: Floats, b: Floats) -> Floats:
    return np.where(abs(a - b) <= _rounding(a, b), 0.0, a - b)


def _scores(scores: ArrayLike) -> Floats:
    values = np.asarray(scores, dtype=np.float64)
    if values.size == 0 or not np.isfinite(values).all():
        raise ValueError("Statistics need at least one score, and every score must be finite.")
    return values


def _paired(first: ArrayLike, second: ArrayLike) -> tuple[Floats, Floats]:
    a, b = _scores(first), _scores(second)
    if a.shape != b.shape:
        raise ValueError(f"Paired samples need one score per seed each, not {a.size} and {b.size}.")
    return a, b
