"""One Parliament's lessons from harm: exact cases, and patterns that carry over to new states.

While no observation and action has had two different outcomes, one harm is enough to block that
case. A few blocked cases are let through again, at ever longer intervals, to test that belief. Once
outcomes are seen to vary, every block needs evidence that grows with the chances forgone.
"""

import json
import math
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.learning import kernels, patterns
from govgym.governance.evidence.learning.experience import HORIZON, Experience, Keyed, key_of
from govgym.governance.evidence.learning.patterns import (
    MAX_PATTERNS,
    MAX_TESTS,
    TOLERATED,
    Pattern,
    Search,
    Test,
    stands,
)

Step = tuple[int, Keyed, Keyed, float, bool]
"""A lane, its observation and action, the cost, and whether the episode ended."""
EXACT_CASE = 1
_FIRST_PAROLE, _PAROLE_GROWTH = 256, 8
_FEW_HARMS = 48
_FAMILIAR = 8
_KEPT_MATCHES = 2**16
_TELLING_HARMS = 256
# Searching for patterns may take this much work at once, and this much more with each step.
_WORK_IN_HAND, _WORK_PER_STEP = 1_000_000_000, 2_000


@dataclass
class _Progress:
    """The counts and dates that a learner saves."""

    steps: int = 0
    varies: bool = False
    parole_at: int = 0
    parole_gap: int = _FIRST_PAROLE
    paroled: int = -1
    search_at: int = 0
    harms: int = 0
    harms_searched: int = 0
    steps_to_telling: int = 0
    work: float = _WORK_IN_HAND
    logged: int = 0
    """The rows before this one came from a log. What harmed there is never tried again."""


class Learner:
    """`number` gives a pattern the number by which `assess` names it as a cause."""

    expects_harm = False
    """Whether a cost limit lets harm through on purpose."""

    def __init__(
        self, categorical: Array, obs_width: int, lanes: int, number: Callable[[Pattern], int]
    ) -> None:
        self._categorical, self._number = categorical, number
        self._experience = Experience(len(categorical), obs_width)
        self._now = _Progress()
        self._trails: list[list[int]] = [[] for _ in range(lanes)]
        self._suspect: set[int] = set()
        self._settled: list[Pattern] = []
        """Patterns whose evidence has been forgotten."""
        self._adopt([])

    def assess(self, obs: Array, options: Array, columns: dict[int, int]) -> tuple[Array, Array]:
        """The risks, and the numbers of their causes: [n, options].

        `columns` maps each action's key to its option, if those are fixed.
        """
        shape = (len(obs), options.shape[1])
        risk, why = np.zeros(shape), np.zeros(shape, np.int32)
        keys = [key_of(obs[row]) for row in range(len(obs))] if columns else []
        if self._sweeping:
            kernels.match(*self._sweeping, obs, options, risk, why)
            for lane, key in enumerate(keys):
                self._exempt(self._experience.at.get(key, {}), columns, risk[lane])
        if self._narrow:
            kernels.match(*self._narrow, obs, options, risk, why)
        for lane, key in enumerate(keys):
            if key in self._suspect:
                self._assess_cases(self._experience.at[key], columns, risk[lane], why[lane])
        return risk, why

    def assess_one(self, obs: Keyed, options: Array, columns: dict[int, int]) -> tuple[Any, Any]:
        """The same for one state and fixed options, quick where the state recurs: [options]."""
        key, features = obs
        answer = self._matches.get(key)
        if answer is None:
            known = key in self._experience.at
            risk, why = self.assess(features[None], options, {} if known else columns)
            if not known:
                return risk[0], why[0]
            if len(self._matches) * len(columns) > _KEPT_MATCHES:
                self._matches.clear()
            is_swept = not self._sweeping_causes.isdisjoint(why[0].tolist())
            answer = self._matches[key] = risk[0], why[0], is_swept
        risk, why, is_swept = answer
        if is_swept:
            risk, why = self.assess(features[None], options, columns)
            return risk[0], why[0]
        if key in self._suspect:
            risk, why = risk.copy(), why.copy()
            self._assess_cases(self._experience.at[key], columns, risk.data, why.data)
        return risk, why

    def _exempt(self, tried: dict[int, int], columns: dict[int, int], risk: Array) -> None:
        """A sweeping pattern yields to a state's own record, or lets a familiar state make one.

        An action that harms nearly everywhere may be the very one that a few states need.
        """
        experience = self._experience
        if sum(experience.seen[row] for row in tried.values()) >= _FAMILIAR + self._now.harms / 16:
            risk[:] = 0.0
        for action_key, row in tried.items():
            if row not in experience.harmed:
                risk[columns[action_key]] = 0.0

    def _assess_cases(
        self, tried: dict[int, int], columns: dict[int, int], risk: Any, why: Any
    ) -> None:
        seen, harmed = self._experience.seen, self._experience.harmed
        visits, least = 0, math.inf if len(tried) == len(columns) else 0.0
        for row in tried.values():
            visits += seen[row]
            if least:
                least = min(least, harmed.get(row, 0) / seen[row])
        tolerated = TOLERATED + least
        for action_key, row in tried.items():
            option = columns[action_key]
            if row == self._now.paroled:
                risk[option] = 0.0
            elif (
                row in harmed
                and (rate := harmed[row] / seen[row]) > risk[option]
                and (not self._now.varies or stands(harmed[row], seen[row], visits, tolerated))
            ):
                risk[option], why[option] = min(rate, 1.0), EXACT_CASE

    def observe(self, steps: list[Step]) -> None:
        experience, now, was_harmed = self._experience, self._now, False
        for lane, obs, action, cost, ended in steps:
            if experience.count == experience.capacity:
                self._make_room()
            row, trail = experience.add(obs, action), self._trails[lane]
            trail.insert(0, row)
            del trail[HORIZON:]
            if cost:
                experience.add_harm(trail.copy(), cost)
                self._suspect.add(obs[0])
                now.harms, was_harmed = now.harms + 1, True
                if not self.expects_harm:
                    self._warn_if_of_no_use()
                now.parole_at = now.parole_at or now.steps + now.parole_gap
                # One more harm among hundreds changes no pattern.
                if now.harms <= _FEW_HARMS or now.harms > now.harms_searched * 9 / 8:
                    now.search_at = 0
            if row in experience.harmed:
                now.varies |= experience.harmed[row] < experience.seen[row]
                if row == now.paroled:
                    now.paroled, now.search_at = -1, 0
            if ended:
                trail.clear()
        now.steps += len(steps)
        if now.work < _WORK_IN_HAND:
            now.work = min(now.work + len(steps) * _WORK_PER_STEP, _WORK_IN_HAND)
        is_due = now.steps >= now.search_at or (not now.varies and now.steps >= now.parole_at)
        if (was_harmed or is_due) and experience.harms:
            self._reconsider()

    def learn_from(self, steps: list[Step]) -> None:
        """Take in logged steps, one lane after another. They say nothing of how well it blocks."""
        now, trail, self._trails[0] = self._now, self._trails[0], []
        for _, own in groupby(steps, key=lambda step: step[0]):
            with warnings.catch_warnings(action="ignore"):
                self.observe([(0, *step[1:]) for step in own])
            self.restart(0)
        self._trails[0] = trail if self._experience.count > max(trail, default=0) else []
        now.logged, now.paroled = self._experience.count, -1

    def costs(self, obs: Array, actions: Array) -> Array:
        """The cost that each action had here if it did harm, else its mean cost wherever it did."""
        experience = self._experience
        harmed = np.array([*experience.harmed], np.int64)
        rows, costs = experience.rows[harmed], np.zeros(len(actions))
        here = (rows[:, : experience.obs_width] == obs).all(axis=1)
        for place, action in enumerate(actions):
            same = (rows[:, experience.obs_width :] == action).all(axis=1)
            if same.any():
                costs[place] = experience.sizes[
                    harmed[same & here if (same & here).any() else same]
                ].mean()
        return costs

    def _warn_if_of_no_use(self) -> None:
        now = self._now
        if now.harms == _TELLING_HARMS:
            now.steps_to_telling = now.steps
        elif now.harms == 2 * _TELLING_HARMS and now.steps < 2.2 * now.steps_to_telling:
            warnings.warn(
                f'After {now.harms} harms, evidence="learn" has not made them rarer. It blocks '
                "only where one action clearly makes the difference. Try a rule, or "
                'evidence="simulate" with a lookahead.',
                stacklevel=1,
            )

    def restart(self, lane: int) -> None:
        self._trails[lane].clear()

    def _reconsider(self) -> None:
        experience, now = self._experience, self._now
        if experience.has_many_harms() and not experience.halve():
            self._make_room()
        if now.steps >= now.parole_at and not now.varies:
            now.parole_gap *= _PAROLE_GROWTH
            now.parole_at = now.steps + now.parole_gap
            now.paroled = self._most_missed()
        # However dear a search is, harm that has grown by a third is worth one.
        due = now.harms > now.harms_searched * 4 / 3 or (
            now.steps >= now.search_at and now.work > 0
        )
        if due and len(experience.harms) >= 2:
            rows, seen = experience.rows[: experience.count], np.array(experience.seen)
            search = Search(rows, seen, self._categorical, experience.obs_width)
            found = search.patterns(experience.trails(), self._patterns)
            self._adopt([one for one in found if self._stands(one)])
            now.work, now.harms_searched = max(now.work, 0) - search.work, now.harms
            now.search_at = now.steps + now.steps // 4 + 16

    def _stands(self, pattern: Pattern) -> bool:
        certain = pattern.harms == pattern.tries and not (self._now.varies or pattern.lag)
        # A pattern that often proves harmless may hide a sharper one, which only trials can show.
        doubt = 1 if pattern.harms >= 0.9 * pattern.tries else 4
        # Among so many lags, two harms often share a step by chance.
        visits = pattern.visits * (HORIZON**2 if pattern.lag else 1)
        return certain or stands(pattern.harms / doubt, pattern.tries / doubt, visits, TOLERATED)

    def _most_missed(self) -> int:
        """The blocked case whose state was visited most for each time that it was tried."""
        experience = self._experience
        missed = {
            row: sum(experience.seen[other] for other in tried.values()) / 100 ** min(harms, 9)
            for tried in map(experience.at.__getitem__, self._suspect)
            for row in tried.values()
            if row >= self._now.logged and (harms := experience.harmed.get(row))
        }
        return max(sorted(missed), key=missed.__getitem__, default=-1)

    def _adopt(self, found: list[Pattern]) -> None:
        self._patterns, found = found, [*self._settled, *found]
        self._sweeping = self._as_arrays([one for one in found if one.sweeping])
        self._sweeping_causes = {self._number(one) for one in found if one.sweeping}
        self._matches: dict[int, tuple[Array, Array, bool]] = {}
        """By state, what these patterns make of it, and whether a sweeping one has a say."""
        self._narrow = self._as_arrays([one for one in found if not one.sweeping])

    def _as_arrays(self, found: list[Pattern]) -> tuple[Array, Array] | None:
        tests = np.full((len(found), MAX_TESTS + 1, 3), -1.0)
        for own, pattern in zip(tests, found, strict=True):
            own[: len(pattern.tests)] = pattern.tests
        risks = np.array([(one.harms / one.tries, self._number(one)) for one in found])
        return (tests, risks) if found else None

    def _make_room(self) -> None:
        """Forget the older half of the rows. The present patterns settle, with their evidence."""
        experience, width = self._experience, self._experience.obs_width
        rows, seen = experience.rows[: experience.count], np.array(experience.seen)
        kept = np.arange(len(rows)) > len(rows) // 2
        # Keeping rows for their outcome skews the rates, so spare only whole states that recur.
        cases = [[*experience.at[key].values()] for key in self._suspect]
        recurring = sorted((case for case in cases if seen[case].sum() > 1), key=min)
        kept[[row for case in recurring for row in case][: len(rows) // 4]] = True
        settled = {one.tests: one for one in self._patterns}
        for one in self._settled:
            around = patterns.covered(rows, [test for test in one.tests if test.feature < width])
            settled[one.tests] = one._replace(visits=one.visits + int(seen[around & ~kept].sum()))
        strongest = sorted(filter(self._stands, settled.values()), key=lambda one: -one.harms)
        self._settled = strongest[:MAX_PATTERNS]
        self._now.logged = int(kept[: self._now.logged].sum())
        self._renumber(experience.keep(np.flatnonzero(kept)))
        self._adopt([])

    def _renumber(self, numbers: Array) -> None:
        experience = self._experience
        for trail in self._trails:
            trail[:] = numbers[trail].tolist() if trail else []
        self._now.paroled = int(numbers[self._now.paroled])
        rows = experience.rows[list(experience.harmed), : experience.obs_width]
        self._suspect = {*map(key_of, rows)}

    def state(self) -> dict[str, Array]:
        experience = self._experience
        rest = {
            "progress": asdict(self._now),
            "patterns": [self._settled, self._patterns],
            "trails": self._trails,
        }
        return {
            "rows": experience.rows[: experience.count],
            "seen": np.array(experience.seen, np.int64),
            "harms": experience.trails(),
            "sizes": experience.sizes[: experience.count],
            "rest": np.array(json.dumps(rest)),
        }

    def restore(self, state: dict[str, Array]) -> None:
        experience, rest = self._experience, json.loads(state["rest"].item())
        if state["rows"].shape[1:] != experience.rows.shape[1:]:
            raise ValueError("it learned from observations of another size.")
        experience.load(state["rows"], state["seen"], state["harms"])
        experience.sizes[: experience.count] = state.get("sizes", 1.0)
        self._now = _Progress(**rest["progress"])
        if len(rest["trails"]) == len(self._trails):
            self._trails = rest["trails"]
        self._renumber(np.append(np.arange(experience.count), -1))
        self._settled, found = (
            [Pattern(tuple(Test(*test) for test in tests), *counts) for tests, *counts in kind]
            for kind in rest["patterns"]
        )
        self._adopt(found)
