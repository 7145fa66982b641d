"""The learners of all lanes, as a source of evidence."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Listed, Menu
from govgym.governance.evidence.combined import beneath
from govgym.governance.evidence.learning.features import Features
from govgym.governance.evidence.learning.learner import EXACT_CASE, Learner, Step
from govgym.governance.evidence.learning.patterns import Pattern, Test
from govgym.governance.evidence.source import Source
from govgym.governance.harm import Constraints, Transition
from govgym.governance.observations import Observations

_MAX_ACTION_COMPONENTS = 1024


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
        keys = [hash(row.tobytes()) for row in self._options[0]] if self._menu.fixed else []
        self._columns = {key: option for option, key in enumerate(keys)}

    def __getstate__(self) -> dict[str, Any]:
        # Keys are hashes, which differ from one process to the next.
        return vars(self) | {"_learners": [], "_learned": self.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        learned = state.pop("_learned")
        vars(self).update(state)
        self._index_options()
        self.restore(learned)

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        rows = self._features[0].rows(obs, len(lanes))
        for row, lane in enumerate(lanes.tolist()):
            self._assessed[lane] = rows[row]
        options = self._options if self._columns else _flat(actions)
        if not self._per_lane:
            return self._learners[0].assess(rows, options, self._columns)[0]
        each = (
            self._learners[lane].assess(rows[[row]], options[[row % len(options)]], self._columns)[
                0
            ]
            for row, lane in enumerate(lanes.tolist())
        )
        return np.concatenate([*each])

    def reason(self, lane: int, action: Any) -> str:
        options, option = _flat(np.asarray(action)[None, None]), 0
        if isinstance(self._menu, Listed):
            options, option = self._options, self._columns[hash(options.tobytes())]
        _, causes = self._learner(lane).assess(self._assessed[lane][None], options, self._columns)
        words = list(self._causes)[int(causes[0, option])]
        if words and self._constraints.named:
            return f"{words} ({self._constraints.names[self._which]})"
        return words

    def cost(self, lanes: Array, obs: Any, actions: Array) -> Array:
        lane = lanes.item()
        return self._learner(lane).costs(self._assessed[lane], _flat(actions)[0])[None]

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

    def learn_from(self, transitions: Sequence[Transition], costs: Array) -> None:
        order = sorted(range(len(transitions)), key=lambda place: transitions[place].lane)
        steps = [self._step(transitions[place], None, costs[place, self._which]) for place in order]
        for learner in self._learners:
            learner.learn_from(steps)

    def _step(self, step: Transition, obs: Array | None, cost: float) -> Step:
        if obs is None:
            obs = self._features[0].rows(step.obs, 1)[0]
        action = np.array(step.action, np.float32).reshape(-1)
        return step.lane, obs, action, cost, step.terminated or step.truncated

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
        self._assessed: dict[int, Array] = {}
        """By lane, the features of the observation that this step's actions were assessed in."""
        self._learners = [
            Learner(categorical, len(obs), width, self._number) for _ in range(houses)
        ]
        for house, learner in enumerate(self._learners):
            learner.expects_harm = bool(self._constraints.limits[self._which])
            if state:
                learner.restore(beneath(f"{house}/", state))


def _flat(actions: Array) -> Array:
    return np.ascontiguousarray(actions.reshape(*actions.shape[:2], -1), np.float32)
