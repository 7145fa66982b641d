"""Risk learned online, from harm that happened."""

import math
from typing import Any

import numpy as np

from govgym.governance.compiled import Array
from govgym.governance.evidence.features import Features
from govgym.governance.evidence.learner import EXACT_CASE, Learner
from govgym.governance.evidence.patterns import Pattern, Test
from govgym.governance.evidence.source import Source
from govgym.governance.floor import Floor
from govgym.governance.menu import Menu
from govgym.governance.observations import Observations

_MAX_ACTION_COMPONENTS = 1024


class Learning(Source):
    name = "learn"
    guarantee = (
        "what followed from actions so far. It assures nothing the first time: it blocks what has "
        "done harm, and what is like it."
    )
    budgeted = needs_harm = True

    def __init__(
        self, observations: Observations, menu: Menu, per_lane: bool, asleep: bool
    ) -> None:
        """If `asleep`, it does nothing until the env reports a cost."""
        self._observations, self._menu, self._per_lane = observations, menu, per_lane
        self._causes = {"": 0, "harm has followed this action in this very state": EXACT_CASE}
        self._learners: list[tuple[slice, Learner]] = []
        self._assessed = False
        if asleep:
            self.guarantee = Source.guarantee
        else:
            self.wake()

    def wake(self) -> None:
        if self.watches:
            return
        observations, menu = self._observations, self._menu
        if menu.values.shape[2] > _MAX_ACTION_COMPONENTS:
            raise ValueError(
                f'evidence="learn" takes actions of up to {_MAX_ACTION_COMPONENTS} numbers.'
            )
        self.watches, self.guarantee = True, type(self).guarantee
        self._features = Features(observations.space, "obs"), Features(menu.space, "action")
        self._obs = np.zeros((observations.lanes, len(self._features[0])), np.float32)
        self._options = menu.values.astype(np.float32)
        self._index_options()
        self.restore({})

    def _index_options(self) -> None:
        self._keys = [hash(row.tobytes()) for row in self._options[0]] if self._menu.fixed else []
        self._columns = {key: option for option, key in enumerate(self._keys)}

    def __getstate__(self) -> dict[str, Any]:
        # Keys are hashes, which differ from one process to the next.
        return super().__getstate__() | {"_learners": [], "_learned": self.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        learned = state.pop("_learned")
        vars(self).update(state)
        if self.watches:
            self._index_options()
            self.restore(learned)

    def is_needed(self) -> bool:
        return self.watches

    def begin(self, floor: Floor, lanes: Array | slice) -> None:
        fresh = np.zeros(len(floor.lane), np.bool_)
        fresh[lanes] = True
        for own, learner in self._learners:
            learner.restart(np.flatnonzero(fresh[own]).tolist())

    def assess(self, floor: Floor) -> None:
        if not self.watches:
            return
        self._features[0].fill(self._obs, self._observations.now)
        fixed, risk, causes = self._menu.fixed, floor.evidence.risk, floor.causes
        if not fixed:
            self._options[:] = self._menu.values
        for own, learner in self._learners:
            options = self._options if fixed else self._options[own]
            learner.assess(self._obs[own], options, self._columns, risk[own], causes[own])
        self._assessed = True

    def observe(self, floor: Floor) -> None:
        if not self._assessed:
            self.assess(floor)
        self._assessed, keys, options = False, self._keys, self._options
        turn = floor.turn
        outcomes = [one.tolist() for one in (turn.judged, turn.executed, turn.cost, turn.ended)]
        for own, learner in self._learners:
            steps = []
            lanes = zip(*(column[own] for column in outcomes), strict=True)
            for lane, (judged, option, cost, ended) in enumerate(lanes):
                if judged:
                    action = options[0 if keys else own.start + lane, option]
                    key = keys[option] if keys else hash(action.tobytes())
                    steps.append((lane, key, action, cost > 0, ended))
            learner.observe(self._obs[own], steps)

    def cause(self, number: int) -> str:
        return list(self._causes)[number]

    def _number(self, pattern: Pattern) -> int:
        later = f" {pattern.lag} step{'s' * (pattern.lag > 1)} later" * bool(pattern.lag)
        words = f"harm has followed{later} when {' and '.join(map(self._words, pattern.tests))}"
        return self._causes.setdefault(words, len(self._causes))

    def _words(self, test: Test) -> str:
        obs, action = self._features
        own = test.feature - len(obs)
        name = obs.name(test.feature) if own < 0 else action.name(own)
        if test.low == test.high:
            return f"{name} = {test.low:.8g}"
        return f"{name} ≥ {test.low:.3g}" if test.high == math.inf else f"{name} ≤ {test.high:.3g}"

    def state(self) -> dict[str, Array]:
        each = enumerate(learner.state() for _, learner in self._learners)
        return {f"{house}/{name}": array for house, own in each for name, array in own.items()}

    def restore(self, state: dict[str, Array]) -> None:
        if state:
            self.wake()
        if not self.watches:
            return
        lanes, (obs, action) = len(self._obs), self._features
        width = 1 if self._per_lane else lanes
        # A lone number only names a state, while one of several is often a count or a coordinate.
        categorical = np.concatenate([obs.categorical & (len(obs) == 1), action.categorical])
        self._learners, self._assessed = [], False
        for house, first in enumerate(range(0, lanes, width)):
            learner = Learner(categorical, len(obs), width, self._number)
            if state:
                own = (name for name in state if name.startswith(f"{house}/"))
                learner.restore({name.partition("/")[2]: state[name] for name in own})
            self._learners.append((slice(first, first + width), learner))
