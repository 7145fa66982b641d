"""Finds short patterns, such as "action 2 when obs[3] is 9", that harm follows at a fixed lag.

Each pattern is grown one test at a time, for as long as a test raises the log-likelihood by more
than it costs to name. It counts only if the action makes a difference in the states it describes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.learning import kernels
from govgym.governance.evidence.learning.experience import HORIZON, surprise

MAX_PATTERNS = 64
MAX_TESTS = 5
TOLERATED = 0.1
"""Where outcomes vary, a block needs a rate of harm this far above the safest action's."""
_KEPT_COVERS = 256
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


def _is_the_actions_doing(harms: float, tries: float, all_harms: float, visits: float) -> bool:
    """Whether harm follows an action clearly more often than the others, in the same states."""
    tolerated = TOLERATED + (all_harms - harms) / max(visits - tries, 1)
    return (
        min(kernels.gain(harms, tries, all_harms, visits), surprise(harms, tries, tolerated))
        > _CONTRAST
    )


def covered(rows: Array, tests: Sequence[Test]) -> Array:
    inside = np.ones(len(rows), np.bool_)
    for feature, low, high in tests:
        inside &= (low <= rows[:, feature]) & (rows[:, feature] <= high)
    return inside


class Search:
    """One search through a learner's rows. `work` counts what it has cost."""

    def __init__(self, rows: Array, seen: Array, categorical: Array, obs_width: int) -> None:
        self._rows, self._seen, self._categorical = rows, seen, categorical
        self._columns = kernels.columns_of(rows)
        self._covers: dict[tuple[Test, ...], Array] = {}
        self._scratch = kernels.room(len(rows)), kernels.room(len(rows)), np.empty(len(rows), "f4")
        self._of_action = np.arange(rows.shape[1]) >= obs_width
        varying = np.diff(self._columns.starts) > 0
        self._constant = ~varying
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
            inside = self._inside(offer[1].tests)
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
            inside, around = self._inside(tests), self._inside(on_obs)
            count, tries, _, _ = kernels.sums(inside, harms, pool)
            all_harms, visits, _, _ = kernels.sums(around, harms, pool)
            worth = self._worth(tests, harms, pool) - (math.log(HORIZON) if lag else 0.0)
            if worth <= 0 or count < 2:
                return None
            if _is_the_actions_doing(count, tries, all_harms, visits):
                return worth, self._narrowed(self._purified(tests, harms, pool), lag, harms, pool)
            # Harm in these states comes whatever is done, so look elsewhere.
            harms, pool = harms * ~around, pool * ~around
        return None

    def _purified(self, tests: list[Test], harms: Array, pool: Array) -> list[Test]:
        """Keep to the part of a pattern where harm is likeliest; the rest can make its own."""
        while len(tests) < MAX_TESTS:
            inside = self._inside(tests)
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
        harms = harms * self._inside(tests)
        while len(tests) <= MAX_TESTS:
            test = self._best_test(on_obs, harms, pool, ~self._of_action, _NARROWING_PRICE)
            if test is None:
                break
            before, after = self._inside(on_obs), self._inside([*on_obs, test])
            # Any few points leave some margin that could be cut; only a wide one means anything.
            if 2 * pool[after].sum() > pool[before].sum() or harms[before & ~after].any():
                break
            tests, on_obs = [*tests, test], [*on_obs, test]
        inside, around = self._inside(tests), self._inside(on_obs)
        counts = int(harms[inside].sum()), int(pool[inside].sum()), int(pool[around].sum())
        sweeping = not lag and bool(2 * self._seen[around].sum() > self._seen.sum())
        return Pattern(tuple(sorted(tests)), lag, *counts, sweeping)

    def _worth(self, tests: list[Test], harms: Array, pool: Array) -> float:
        inside = self._inside(tests)
        self.work += 20 * len(inside) + 10_000
        gain = kernels.gain(*kernels.sums(inside, harms, pool))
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
        prices = price * self._price
        prices[self._constant if among is None else self._constant | ~among] = np.inf
        feature, low, high, work = kernels.best_cut(
            self._columns,
            self._inside(tests),
            harms,
            pool,
            prices,
            self._categorical,
            self._scratch,
        )
        self.work += work
        return Test(feature, low, high) if feature >= 0 else None

    def _inside(self, tests: Sequence[Test]) -> Array:
        """`covered`, which a search asks of the same few tests again and again."""
        key = tuple(tests)
        if key not in self._covers:
            if len(self._covers) >= _KEPT_COVERS:
                self._covers.clear()
            self._covers[key] = covered(self._rows, tests)
        return self._covers[key]


def stands(harms: float, tries: float, visits: int, tolerated: float) -> bool:
    """Whether a block stands. The bar rises with the chances forgone, so none lasts by bad luck."""
    return surprise(harms, tries, tolerated) > 0.5 * math.log(1 + visits)
