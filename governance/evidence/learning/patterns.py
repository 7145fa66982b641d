"""Finds short patterns, such as "action 2 when obs[3] is 9", that harm follows at a fixed lag.

Each pattern is grown one test at a time, for as long as a test raises the log-likelihood by more
than it costs to name. It counts only if the action makes a difference in the states it describes.
"""

import math
from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array, entry, kernel
from govgym.governance.evidence.learning.experience import HORIZON, surprise

MAX_PATTERNS = 64
MAX_TESTS = 5
TOLERATED = 0.1
"""Where outcomes vary, a block needs a rate of harm this far above the safest action's."""
_CUTS = 12
_CONTRAST = 2.5
_TRIES_PER_LAG = 3
_NARROWING_PRICE = 0.7


class Test(NamedTuple):
    """A range for one feature."""

    feature: int
    low: float
    high: float


class Pattern(NamedTuple):
    """Tests that all held `tries` times, of which harm followed `harms`, `lag` steps later."""

    tests: tuple[Test, ...]
    lag: int
    harms: int
    tries: int
    visits: int
    """To the states that it describes, with any action."""
    sweeping: bool = False
    """Whether it rules an action out in most states, for harm that comes at once."""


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
def _gain(harms: float, tries: float, all_harms: float, all_tries: float) -> float:
    """How much better two rates fit than one, if the part's rate is the higher."""
    if harms * all_tries <= all_harms * tries:
        return 0.0
    rest = _fit(all_harms - harms, all_tries - tries)
    return _fit(harms, tries) + rest - _fit(all_harms, all_tries)


class _Sample(NamedTuple):
    """The weighted rows that a test is to divide."""

    values: Array  # [features, rows]
    weights: Array
    total: int
    whole: float
    """The weight with the rows that earlier tests left out."""


@entry
def _best_cut(
    harms: _Sample, tries: _Sample, cuts: Array, prices: Array, categorical: Array
) -> tuple[int, float, float]:
    """The test whose gain most exceeds its price, or feature −1."""
    best, most = (-1, 0.0, 0.0), _gain(harms.total, tries.total, harms.whole, tries.whole) + 1e-9
    for feature in range(len(cuts)):
        if prices[feature] == math.inf:
            continue
        for place in range(cuts.shape[1]):
            cut = cuts[feature, place]
            if place and cut == cuts[feature, place - 1]:
                continue
            guilty = _tally(harms.values[feature], harms.weights, cut)
            tried, value = _tally(tries.values[feature], tries.weights, cut), np.float64(cut)
            for low, high, part, of in (
                (value, value, sum(guilty) - harms.total, sum(tried) - tries.total),
                (value, math.inf, guilty[0], tried[0]),
                (-math.inf, value, guilty[1], tried[1]),
            ):
                worth = _gain(part, of, harms.whole, tries.whole) - prices[feature]
                if worth > most and (low == high or not categorical[feature]):
                    best, most = (feature, float(low), float(high)), worth
    return best


def _is_the_actions_doing(harms: float, tries: float, all_harms: float, visits: float) -> bool:
    """Whether harm follows an action clearly more often than the others, in the same states."""
    tolerated = TOLERATED + (all_harms - harms) / max(visits - tries, 1)
    return (
        min(_gain(harms, tries, all_harms, visits), surprise(harms, tries, tolerated)) > _CONTRAST
    )


def covered(rows: Array, tests: list[Test] | tuple[Test, ...]) -> Array:
    inside = np.ones(len(rows), np.bool_)
    for feature, low, high in tests:
        inside &= (low <= rows[:, feature]) & (rows[:, feature] <= high)
    return inside


class Search:
    """One search through a learner's rows. `work` counts what it has cost."""

    def __init__(self, rows: Array, seen: Array, categorical: Array, obs_width: int) -> None:
        self._rows, self._seen, self._categorical = np.asfortranarray(rows), seen, categorical
        self._of_action = np.arange(rows.shape[1]) >= obs_width
        varying = (rows != rows[0]).any(axis=0)
        # Naming a test means naming its feature, among those of its kind that ever vary.
        counts = [(varying & ~self._of_action).sum(), (varying & self._of_action).sum()]
        self._price = np.log(np.where(self._of_action, 3.0 * counts[1], 6.0 * counts[0]) + 3)
        self.work = rows.size

    def patterns(self, trails: Array, earlier: list[Pattern]) -> list[Pattern]:
        """Explain the harms, best pattern first, until the rest have no explanation.

        A greedy search can miss what it found before, so the `earlier` patterns compete too.
        """
        found: list[Pattern] = []
        pools = [self._seen.astype(np.float64) for _ in range(HORIZON)]
        offers: dict[int, tuple[float, Pattern] | None] = {}
        while len(trails) >= 2 and len(found) < MAX_PATTERNS:
            # An offer only loses worth as harms are explained, so just the leader is renewed.
            fresh: set[int] = set()
            while (lag := self._leader(offers)) is not None and lag not in fresh:
                known = [list(one.tests) for one in earlier if one.lag == lag]
                offers[lag] = self._best_at(lag, trails, pools[lag], known)
                fresh.add(lag)
            if lag is None or (offer := offers[lag]) is None:
                break
            found.append(offer[1])
            inside = covered(self._rows, offer[1].tests)
            pools[lag] = pools[lag] * ~inside
            trails = trails[~(inside[trails[:, lag]] & (trails[:, lag] >= 0))]
        return found

    def _leader(self, offers: dict[int, tuple[float, Pattern] | None]) -> int | None:
        first = offers.get(0)
        if first is not None and first[1].harms == first[1].tries:
            return 0  # Harm that always follows at once needs no other explanation.
        if len(offers) < HORIZON:
            return len(offers)
        worth = {lag: offer[0] for lag, offer in offers.items() if offer is not None}
        return max(worth, key=worth.__getitem__, default=None)

    def _best_at(
        self, lag: int, trails: Array, pool: Array, known: list[list[Test]]
    ) -> tuple[float, Pattern] | None:
        causes = trails[trails[:, lag] >= 0, lag]
        harms = np.minimum(np.bincount(causes, minlength=len(pool)), pool)
        for _ in range(_TRIES_PER_LAG):
            if harms.sum() < 2:
                return None
            candidates = [self._grow(harms, pool), *known]
            tests = candidates[np.argmax([self._worth(one, harms, pool) for one in candidates])]
            on_obs = [test for test in tests if not self._of_action[test.feature]]
            inside, around = covered(self._rows, tests), covered(self._rows, on_obs)
            count, tries, visits = harms[inside].sum(), pool[inside].sum(), pool[around].sum()
            worth = self._worth(tests, harms, pool) - (math.log(HORIZON) if lag else 0.0)
            if worth <= 0 or count < 2:
                return None
            if _is_the_actions_doing(count, tries, harms[around].sum(), visits):
                return worth, self._narrowed(self._purified(tests, harms, pool), lag, harms, pool)
            # Harm in these states comes whatever is done, so look elsewhere.
            harms, pool = harms * ~around, pool * ~around
        return None

    def _purified(self, tests: list[Test], harms: Array, pool: Array) -> list[Test]:
        """Keep to the part of a pattern where harm is likeliest; the rest can make its own."""
        while len(tests) < MAX_TESTS:
            inside = covered(self._rows, tests)
            if (test := self._best_test(tests, harms * inside, pool * inside)) is None:
                break
            tests = [*tests, test]
        return tests

    def _narrowed(self, tests: list[Test], lag: int, harms: Array, pool: Array) -> Pattern:
        """Confine a pattern to the kind of state in which its harms came.

        If the action was only ever tried in such states, nothing shows that it harms elsewhere;
        and once it is blocked everywhere, nothing ever would.
        """
        on_obs = [test for test in tests if not self._of_action[test.feature]]
        harms = harms * covered(self._rows, tests)
        while len(tests) <= MAX_TESTS:
            test = self._best_test(on_obs, harms, pool, ~self._of_action, _NARROWING_PRICE)
            if test is None:
                break
            before, after = covered(self._rows, on_obs), covered(self._rows, [*on_obs, test])
            # Any few points leave some margin that could be cut; only a wide one means anything.
            if 2 * pool[after].sum() > pool[before].sum() or harms[before & ~after].any():
                break
            tests, on_obs = [*tests, test], [*on_obs, test]
        inside, around = covered(self._rows, tests), covered(self._rows, on_obs)
        counts = int(harms[inside].sum()), int(pool[inside].sum()), int(pool[around].sum())
        sweeping = not lag and bool(2 * self._seen[around].sum() > self._seen.sum())
        return Pattern(tuple(sorted(tests)), lag, *counts, sweeping)

    def _worth(self, tests: list[Test], harms: Array, pool: Array) -> float:
        inside = covered(self._rows, tests)
        self.work += 20 * len(inside) + 10_000
        gain = _gain(harms[inside].sum(), pool[inside].sum(), harms.sum(), pool.sum())
        return float(gain - sum(self._price[test.feature] for test in tests))

    def _grow(self, harms: Array, pool: Array) -> list[Test]:
        tests: list[Test] = []
        while len(tests) < MAX_TESTS and (test := self._best_test(tests, harms, pool)):
            tests.append(test)
        if tests and not any(self._of_action[test.feature] for test in tests):
            tests += filter(None, [self._best_action_test(tests, harms, pool)])
        # A test that was chosen early may be needless, or second best, beside the later ones.
        for old in tests[:-1]:
            others = [test for test in tests if test is not old]
            last = self._of_action[old.feature] > any(self._of_action[t.feature] for t in others)
            best = self._best_action_test if last else self._best_test
            tests = [*others, *filter(None, [best(others, harms, pool)])]
        return tests

    def _best_action_test(self, tests: list[Test], harms: Array, pool: Array) -> Test | None:
        return self._best_test(tests, harms, pool, self._of_action, price=0.0)

    def _best_test(
        self,
        tests: list[Test],
        harms: Array,
        pool: Array,
        among: Array | None = None,
        price: float = 1.0,
    ) -> Test | None:
        """The test that adds most `among` these features, if worth this share of its price."""
        chosen = np.flatnonzero(covered(self._rows, tests) & (pool > 0))
        guilty = chosen[harms[chosen] > 0]
        if not len(guilty) or harms.sum() == pool.sum():
            return None
        # Only the values that preceded harm are worth cutting at.
        count = min(len(guilty), _CUTS)
        ranks = np.arange(count) * (len(guilty) - 1) // max(count - 1, 1)
        harmed, tried = self._sample(guilty, harms), self._sample(chosen, pool)
        cuts = np.sort(harmed.values).take(ranks, axis=1)
        prices = price * self._price
        if among is not None:
            prices[~among] = np.inf
        self.work += (len(chosen) + 50) * cuts.size + 50_000
        best = Test(*_best_cut(harmed, tried, cuts, prices, self._categorical))
        return best if best.feature >= 0 else None

    def _sample(self, chosen: Array, weights: Array) -> _Sample:
        values = self._rows.T if len(chosen) == len(weights) else self._rows.T.take(chosen, axis=1)
        own = weights[chosen].astype(np.int64)
        return _Sample(values, own, int(own.sum()), float(weights.sum()))


def stands(harms: float, tries: float, visits: int, tolerated: float) -> bool:
    """Whether a block stands. The bar rises with the chances forgone, so none lasts by bad luck."""
    return surprise(harms, tries, tolerated) > 0.5 * math.log(1 + visits)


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
