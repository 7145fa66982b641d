"""Finds a few limits that the harmful outcomes pass and the harmless ones do not."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.dynamics import linear_fit
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Columns

_MOST_LIMITS, _MOST_CURVED_SIGNALS, _FEWEST_FOR_CURVE = 20, 4, 8
_FEWEST_FOR_CIRCLE, _MOST_CIRCLES_TRIED = 4, 64
_FALSE_ALARM = 0.5
"""What a harmless outcome past a limit takes off its score, where a harm that it covers adds 1."""


def foreseeable(rows: Array, columns: Columns) -> list[int]:
    """The signals worth a limit: those that take many values, and follow from the step before."""
    rows = rows[:: len(rows) // 4096 + 1]
    inputs, outcomes = rows[:, : columns.action.stop], rows[:, columns.outcome]
    ordered = np.sort(outcomes, axis=0)
    smooth = (ordered[1:] != ordered[:-1]).sum(axis=0) >= min(len(rows) / 2, 48)
    # A number that keeps a correlation of 0.7 changes by this share of its variance.
    unexplained = (outcomes[:, columns.obs] - rows[:, columns.obs]).var(axis=0)
    if len(rows) > 10 * inputs.shape[1]:
        fit = linear_fit(inputs, outcomes[:, columns.obs], np.ones(len(rows)))
        unexplained = (outcomes[:, columns.obs] - inputs @ fit[:-1]).var(axis=0)
    smooth[columns.obs] &= unexplained < 0.6 * outcomes[:, columns.obs].var(axis=0)
    return np.flatnonzero(smooth).tolist() if smooth[columns.obs].any() else []


class Search:
    """Over outcomes [n, signals], of which the first `size` signals are the observation."""

    def __init__(self, harmless: Array, signals: list[int], size: int) -> None:
        self._harmless, self._size = harmless, size
        self._ordered = np.sort(np.ascontiguousarray(harmless.T))
        self._signals, self._spread = signals, self._ordered.std(axis=1)

    def cover(self, harmful: Array) -> list[Limit]:
        """The limits that account for these harms better than chance would."""
        limits = self._best(harmful)
        # Among many harms, a few lie at the far end of some signal by chance alone.
        surprise = np.log1p(len(self._harmless) / len(harmful))
        needed = np.log(2 * len(self._signals) + 1)
        if sum(limit.harms for limit in limits) < len(harmful) / 2:
            needed = 2 * (needed + surprise)
        return [
            limit
            for limit in limits
            if (limit.harms - _FALSE_ALARM * limit.false_alarms) * surprise >= needed
        ]

    def _best(self, harmful: Array) -> list[Limit]:
        """Thresholds on single signals, unless a curved limit tells the two apart much better."""
        plain = self._thresholds(harmful)
        on_one_signal = len({limit.signals[0] for limit in plain}) == 1
        covers_all = sum(limit.harms for limit in plain) == len(harmful)
        is_exact = covers_all and not any(limit.false_alarms for limit in plain)
        if not (on_one_signal and is_exact) and (circle := self._circle(harmful)):
            return [circle]
        if len(harmful) < _FEWEST_FOR_CURVE or _merit(plain) > 0.95 * len(harmful) - 4:
            return plain
        curve = self._curve(harmful)
        if curve is None or curve.false_alarms > curve.harms:
            return plain
        return max(plain, [curve, *self._thresholds(harmful[~curve.passed(harmful)])], key=_merit)

    def _thresholds(self, harmful: Array) -> list[Limit]:
        limits: list[Limit] = []
        while len(harmful) and self._signals and len(limits) < _MOST_LIMITS:
            limited = {limit.signals[0] for limit in limits}
            ranked = (
                self._threshold(harmful, signal, side, signal in limited)
                for signal in self._signals
                for side in (1, -1)
            )
            rank, best = max(ranked, key=lambda one: one[0])
            if rank <= 0.2:
                break
            limits.append(best)
            harmful = harmful[~best.passed(harmful)]
        return limits

    def _threshold(
        self, harmful: Array, signal: int, side: int, mirrored: bool
    ) -> tuple[float, Limit]:
        """The best limit on one side of a signal, and its rank among others."""
        levels, spread = side * harmful[:, signal], float(self._spread[signal])
        harmless = self._ordered[signal] if side > 0 else -self._ordered[signal, ::-1]
        limit, slack = _bounded(Limit([signal], [side], [0.0], 0.0), levels, harmless, spread)
        is_reading = signal >= self._size
        if is_reading and slack * spread > 2 * (harmless[-1] - harmless[0]):
            return 0.0, limit  # It leaps at the harm, as a penalty does, and so gives no warning.
        # Of equals, a true limit is hugged from both sides, and often has a twin on the other side.
        hunch = 0.02 * mirrored - 0.01 * min(slack, 10) - 0.002 * is_reading
        return limit.harms - _FALSE_ALARM * limit.false_alarms + hunch, limit

    def _circle(self, harmful: Array) -> Limit | None:
        """A bound on the length of two signals, such as a speed in the plane, that fits exactly."""
        if len(harmful) < _FEWEST_FOR_CIRCLE:
            return None
        signals = np.array(self._signals)
        squares = harmful[-32:, signals] ** 2
        least = (squares[:, :, None] + squares[:, None]).min(axis=0)
        widest = np.square(self._ordered[signals][:, [0, -1]]).max(axis=1)
        likely = np.argwhere(np.triu(least > np.maximum.outer(widest, widest), 1))
        for pair in signals[likely[:_MOST_CIRCLES_TRIED]].tolist():
            circle = Limit(pair, [0.0, 0.0], [1.0, 1.0], 0.0)
            inside, outside = circle.level(self._harmless), circle.level(harmful)
            if inside.max() < outside.min():
                return _bounded(circle, outside, np.sort(inside), float(inside.std()) + 1e-12)[0]
        return None

    def _curve(self, harmful: Array) -> Limit | None:
        """A sparse logistic regression on signals and their squares, grown a signal at a time."""
        stride = len(self._harmless) // 2000 + 1
        cases = np.concatenate([harmful, self._harmless[::stride]]).astype(float)
        labels = np.arange(len(cases)) < len(harmful)
        weights = np.where(labels, 1.0, _FALSE_ALARM * stride)
        mean, spread = cases.mean(axis=0), cases.std(axis=0) + 1e-12
        standard = (cases - mean) / spread

        def fit(signals: list[int]) -> tuple[float, Array, Array]:
            return _logistic(_terms(standard[:, signals]), labels, weights)

        chosen: list[int] = []
        best = None
        for _ in range(min(_MOST_CURVED_SIGNALS, len(self._signals))):
            chosen = _with_best_signal(chosen, self._signals, standard, fit)
            linear, square = np.split(fit(chosen)[1][1:], 2)
            square = square / spread[chosen] ** 2
            linear = linear / spread[chosen] - 2 * square * mean[chosen]
            curve = Limit(chosen, linear.tolist(), square.tolist(), 0.0)
            levels = np.sort(curve.level(self._harmless))
            curve = _bounded(curve, curve.level(harmful), levels, float(levels.std()) + 1e-12)[0]
            if best is None or _merit([curve]) > _merit([best]):
                best = curve
        return best


def _merit(limits: list[Limit]) -> float:
    """Harms covered, less false alarms and a charge for each number that was fitted."""
    return sum(
        one.harms
        - _FALSE_ALARM * one.false_alarms
        - (1 if one.is_threshold else 2 * len(one.signals))
        for one in limits
    )


def _bounded(limit: Limit, harmful: Array, harmless: Array, spread: float) -> tuple[Limit, float]:
    """The limit with its best bound, given levels of which `harmless` is sorted.

    Also how far, in spreads, the harms that it covers lie beyond the harmless outcomes.
    """
    harmful = np.sort(harmful)[::-1]
    places = np.searchsorted(harmless, harmful)
    false = len(harmless) - places
    last = int(np.argmax(np.arange(len(harmful)) - _FALSE_ALARM * false))
    least = float(harmful[last])
    under = float(harmless[places[last] - 1]) if places[last] else least
    bound = max(under + 0.01 * (least - under), least - 0.3 * spread)
    slack = (float(harmful[: last + 1].mean()) - under) / spread
    return replace(limit, bound=bound, harms=last + 1, false_alarms=int(false[last])), slack


def _terms(standard: Array) -> Array:
    return np.asarray(np.c_[np.ones(len(standard)), standard, standard**2])


def _with_best_signal(
    chosen: list[int],
    signals: list[int],
    standard: Array,
    fit: Callable[[list[int]], tuple[float, Array, Array]],
) -> list[int]:
    """Of the few signals that the errors so far lean on most, add the one that fits best."""
    errors, others = fit(chosen)[2], [signal for signal in signals if signal not in chosen]
    values = standard[:, others]
    leaning = np.hypot(errors @ values, errors @ values**2 / (values**2).std(axis=0).clip(1))
    likely = ([*chosen, others[place]] for place in np.argsort(-leaning)[:5])
    return min(likely, key=lambda tried: fit(tried)[0])


def _logistic(terms: Array, labels: Array, weights: Array) -> tuple[float, Array, Array]:
    """By Newton's method with a little ridge: the loss, the coefficients and the errors."""
    coefficients, ridge = np.zeros(terms.shape[1]), 0.02
    for _ in range(14):
        chance = 0.5 + 0.5 * np.tanh(terms @ coefficients / 2)
        errors = weights * (chance - labels)
        bend = (terms.T * (weights * chance * (1 - chance))) @ terms + ridge * np.eye(
            terms.shape[1]
        )
        coefficients -= np.linalg.solve(bend, errors @ terms + ridge * coefficients)
    odds = terms @ coefficients
    return float(weights @ np.logaddexp(0, np.where(labels, -odds, odds))), coefficients, errors
