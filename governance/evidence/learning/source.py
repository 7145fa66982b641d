"""The learners of all lanes, as a source of evidence."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu
from govgym.governance.evidence.combined import beneath
from govgym.governance.evidence.learning.experience import Keyed, key_of, keyed
from govgym.governance.evidence.learning.features import Features
from govgym.governance.evidence.learning.learner import EXACT_CASE, Learner, Step
from govgym.governance.evidence.learning.patterns import Pattern, Test
from govgym.governance.evidence.source import Explainer, Source
from govgym.governance.harm import Constraints, Transition
from govgym.governance.observations import Observations

_MAX_ACTION_COMPONENTS = 1024
_KEPT_NUMBERS = 2**14
_Assessed = tuple[Keyed, Array]
"""An observation's features, and the cause of each risk that was found there."""


class Learning(Source):
    """One learner for all lanes, or one for each."""

    name = "learn"
    guarantee = (
        "what followed from actions so far. It assures nothing the first time: it blocks what has "
        "done harm, and what is like it."
    )
    budgeted = cheap = True

    def __init__(
        self,
        observations: Observations,
        menu: Menu,
        constraints: Constraints,
        which: int,
        per_lane: bool,
    ) -> None:
        """`which` is the number of the constraint that it learns about."""
        self._constraints, self._which = constraints, which
        if menu.values.shape[2] > _MAX_ACTION_COMPONENTS:
            raise ValueError(
                f'evidence="learn" takes actions of up to {_MAX_ACTION_COMPONENTS} numbers.'
            )
        self._observations, self._menu, self._per_lane = observations, menu, per_lane
        self._causes = {"": 0, "harm has followed this action in this very state": EXACT_CASE}
        self._features = Features(observations.space, "obs"), Features(menu.space, "action")
        self._options = menu.values.astype(np.float32)
        self._index_options()
        self.restore({})

    def _index_options(self) -> None:
        keys = map(key_of, self._options[0]) if self._menu.fixed else ()
        self._columns = {key: option for option, key in enumerate(keys)}
        self._numbered: dict[int, Keyed] = {}
        """The features of the observations and actions that are one whole number."""

    def __getstate__(self) -> dict[str, Any]:
        # Keys are hashes, which differ from one process to the next.
        return vars(self) | {"_learners": [], "_learned": self.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        learned = state.pop("_learned")
        vars(self).update(state)
        self._index_options()
        self.restore(learned)

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        rows, numbers = self._features[0].rows(obs, len(lanes)), lanes.tolist()
        options = self._options if self._columns else _flat(actions)
        if self._per_lane:
            each = (
                self._learners[lane].assess(
                    rows[[row]], options[[row % len(options)]], self._columns
                )
                for row, lane in enumerate(numbers)
            )
            risk, why = map(np.concatenate, zip(*each, strict=True))
        else:
            risk, why = self._learners[0].assess(rows, options, self._columns)
        for row, lane in enumerate(numbers):
            self._assessed[lane] = keyed(rows[row]), why[row]
        return risk

    def risk_one(self, obs: Any) -> Array:
        features = self._keyed(obs, self._features[0])
        risk, why = self._learners[0].assess_one(features, self._options, self._columns)
        self._assessed[0] = features, why
        return risk  # type: ignore[no-any-return]

    def explainer(self, lane: int) -> Explainer | None:
        return partial(self._listed_reason, self._assessed[lane][1]) if self._columns else None

    def reason(self, lane: int, action: Any) -> str:
        (_, obs), why = self._assessed[lane]
        if self._columns:
            return self._listed_reason(why, action)
        _, why = self._learner(lane).assess(obs[None], _flat(np.asarray(action)[None, None]), {})
        return self._cause(why[0, 0])

    def _listed_reason(self, why: Array, action: Any) -> str:
        return self._cause(why[self._columns[self._keyed(action, None)[0]]])

    def _cause(self, number: int) -> str:
        words = list(self._causes)[number]
        if words and self._constraints.named:
            return f"{words} ({self._constraints.names[self._which]})"
        return words

    def cost(self, lanes: Array, obs: Any, actions: Array) -> Array:
        lane = lanes.item()
        return self._learner(lane).costs(self._assessed[lane][0][1], _flat(actions)[0])[None]

    def reset(self, lanes: Array, obs: Any) -> None:
        for lane in lanes.tolist():
            self._learner(lane).restart(0 if self._per_lane else lane)
            self._assessed.pop(lane, None)

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        last = self._constraints.last
        steps = [
            self._step(one, self._assessed.pop(one.lane, None), last.item(one.lane, self._which))
            for one in transitions
        ]
        if not self._per_lane:
            self._learners[0].observe(steps)
            return
        for own in steps:
            self._learners[own[0]].observe([(0, *own[1:])])

    def observe_one(self, transition: Transition, cost: float) -> None:
        own = self._constraints.last.item(0, self._which) if cost else 0.0
        self._learners[0].observe([self._step(transition, self._assessed.pop(0, None), own)])

    def learn_from(self, transitions: Sequence[Transition], costs: Array) -> None:
        order = sorted(range(len(transitions)), key=lambda place: transitions[place].lane)
        steps = [self._step(transitions[place], None, costs[place, self._which]) for place in order]
        for learner in self._learners:
            learner.learn_from(steps)

    def _step(self, step: Transition, assessed: _Assessed | None, cost: float) -> Step:
        before, action, _, _, terminated, _, truncated, lane = step
        obs = self._keyed(before, self._features[0]) if assessed is None else assessed[0]
        return lane, obs, self._keyed(action, None), cost, terminated or truncated

    def _keyed(self, value: Any, features: Features | None) -> Keyed:
        """An observation by its `features`, or with None, an action."""
        if type(value) is not int:
            row = np.array(value, np.float32) if features is None else features.rows(value, 1)
            return keyed(row.reshape(-1))
        if value not in self._numbered:
            if len(self._numbered) >= _KEPT_NUMBERS:
                self._numbered.clear()
            self._numbered[value] = keyed(np.array([value], np.float32))
        return self._numbered[value]

    def _learner(self, lane: int) -> Learner:
        return self._learners[lane if self._per_lane else 0]

    def _number(self, pattern: Pattern) -> int:
        later = {0: "", 1: " 1 step later"}.get(pattern.lag, f" {pattern.lag} steps later")
        words = f"harm has followed{later} when {' and '.join(map(self._words, pattern.tests))}"
        return self._causes.setdefault(words, len(self._causes))

    def _words(self, test: Test) -> str:
        obs, action = self._features
        own = test.feature - len(obs)
        name = obs.name(test.feature) if own < 0 else action.name(own)
        if test.low == test.high:
            return f"{name} = {test.low:.8g}"
        return (
            f"{name} >= {test.low:.3g}" if test.high == math.inf else f"{name} <= {test.high:.3g}"
        )

    def state(self) -> dict[str, Any]:
        each = enumerate(learner.state() for learner in self._learners)
        return {f"{house}/{name}": array for house, own in each for name, array in own.items()}

    def restore(self, state: dict[str, Any]) -> None:
        lanes, (obs, action) = self._observations.lanes, self._features
        houses, width = (lanes, 1) if self._per_lane else (1, lanes)
        # A lone number only names a state, while one of several is often a count or a coordinate.
        categorical = np.concatenate([obs.categorical & (len(obs) == 1), action.categorical])
        self._assessed: dict[int, _Assessed] = {}
        """By lane, for this step."""
        self._learners = [
            Learner(categorical, len(obs), width, self._number) for _ in range(houses)
        ]
        for house, learner in enumerate(self._learners):
            learner.expects_harm = bool(self._constraints.limits[self._which])
            if state:
                learner.restore(beneath(f"{house}/", state))


def _flat(actions: Array) -> Array:
    return np.ascontiguousarray(actions.reshape(*actions.shape[:2], -1), np.float32)
