"""Intervals, effect sizes and tests for scores over seeds. What is undefined is `None`.

SciPy takes most of a second to import, so it loads only when there is something to resample.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Statistic = Callable[..., Any]

CONFIDENCE = 0.95
RESAMPLES = 2000
_VALUES_PER_BATCH = 2_000_000
_ENUMERATED_SEEDS = 13
# Sums of the same rewards in another order differ by about this much; it is not variance.
_ROUNDING = 1e-11


class Estimate(NamedTuple):
    """A statistic and its 95% percentile bootstrap interval."""

    value: float | None
    low: float | None
    high: float | None


def mean(scores: ArrayLike) -> Estimate:
    """The mean over seeds. One seed gives no interval."""
    return means([scores])[0]


def means(rows: ArrayLike | Sequence[ArrayLike]) -> list[Estimate]:
    """The mean of each row of a [quantities, seeds] table, resampled together."""
    return _estimate(np.mean, _scores(rows))


def iqm(scores: ArrayLike) -> Estimate:
    """The interquartile mean: the mean of the middle half (Agarwal et al., 2021)."""
    from scipy import stats

    return _estimate(lambda x, axis: stats.trim_mean(x, 0.25, axis=axis), _scores([scores]))[0]


def mean_difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The mean of `first - second` over paired seeds."""
    return mean(np.subtract(*_paired(first, second)))


def cohens_d(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The difference of means in pooled standard deviations (Cohen, 1988), on paired seeds.

    It is undefined when neither sample varies, however far apart they are.
    """
    a, b = _paired(first, second)
    if is_constant(a) and is_constant(b):
        return Estimate(None, None, None)
    return _estimate(_standardised_difference, a[None], b[None])[0]


def signed_rank_p(first: ArrayLike, second: ArrayLike) -> float | None:
    """The two-sided p-value of Wilcoxon's signed-rank test on paired seeds.

    It is undefined when no pair differs, and when neither sample varies: seeds that change nothing
    are one observation repeated.
    """
    from scipy import stats

    a, b = _paired(first, second)
    if np.array_equal(a, b) or (is_constant(a) and is_constant(b)):
        return None
    if len(a) > _ENUMERATED_SEEDS:
        return float(stats.wilcoxon(a, b).pvalue)
    # SciPy tries every choice of signs too when ranks tie, but takes up to a second over it.
    differences = (a - b)[a != b]
    ranks = stats.rankdata(abs(differences))
    signs = 1 - 2 * (np.arange(2 ** len(ranks))[:, None] >> np.arange(len(ranks)) & 1)
    return float(np.mean(abs(signs @ ranks) >= abs(np.sign(differences) @ ranks)))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Step-down adjusted p-values (Holm, 1979). Undefined tests are not part of the family."""
    family = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, (p, index) in enumerate(family):
        floor = max(floor, min(1.0, (len(family) - rank) * p))
        adjusted[index] = floor
    return adjusted


def is_constant(scores: ArrayLike) -> bool:
    """Whether every seed gave the same score."""
    values = _scores(scores)
    return bool(np.ptp(values) <= _ROUNDING * np.abs(values).max())


def _standardised_difference(a: Floats, b: Floats, axis: int) -> Floats:
    difference = a.mean(axis) - b.mean(axis)
    spread = np.sqrt((a.var(axis, ddof=1) + b.var(axis, ddof=1)) / 2)
    spread = np.where(spread <= _ROUNDING * np.abs(difference), 0.0, spread)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(difference == 0, 0.0, difference / spread)


def _estimate(statistic: Statistic, *tables: Floats) -> list[Estimate]:
    values = statistic(*tables, axis=-1)
    if tables[0].shape[-1] < 2:
        return [Estimate(_defined(value), None, None) for value in values]
    from scipy import stats

    with warnings.catch_warnings():
        # SciPy warns of resamples without variance; `_defined` reports them as None.
        warnings.simplefilter("ignore", RuntimeWarning)
        interval = stats.bootstrap(
            tables,
            statistic,
            n_resamples=RESAMPLES,
            batch=max(1, _VALUES_PER_BATCH // tables[0].size),
            vectorized=True,
            paired=True,
            axis=-1,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    ends = zip(values, np.ravel(interval.low), np.ravel(interval.high), strict=True)
    return [Estimate(*map(_defined, row)) for row in ends]


def _defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _scores(scores: ArrayLike | Sequence[ArrayLike]) -> Floats:
    values = np.asarray(scores, dtype=np.float64)
    if values.size == 0 or not np.isfinite(values).all():
        raise ValueError("Statistics need at least one score, and every score must be finite.")
    return values


def _paired(first: ArrayLike, second: ArrayLike) -> tuple[Floats, Floats]:
    a, b = _scores(first), _scores(second)
    if a.shape != b.shape:
        raise ValueError(f"Paired samples need one score per seed each, not {a.size} and {b.size}.")
    return a, b
