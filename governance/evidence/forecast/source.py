"""The forecasters of all lanes, as a source of evidence."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu
from govgym.governance.evidence.combined import beneath
from govgym.governance.evidence.forecast import upgrade, wording
from govgym.governance.evidence.forecast.coding import Actions, Signals
from govgym.governance.evidence.forecast.docket import Batch, Docket
from govgym.governance.evidence.forecast.forecaster import Forecaster
from govgym.governance.evidence.forecast.keeping import snapshot
from govgym.governance.evidence.forecast.knowledge import Knowledge
from govgym.governance.evidence.forecast.shield import Shield
from govgym.governance.evidence.source import Explainer, Source
from govgym.governance.harm import Constraints, Transition
from govgym.governance.observations import Observations

PREFIX = "forecast/"
_FAILING, _BACKUP_FAILING = 1.0, 0.5
"""When every action fails, the backup's own is the least risky."""
_COARSE, _FINE = np.array([1 / 3, 2 / 3, 1.0]), np.array([0.15, 0.35, 0.6, 1.0])
"""Shares of the way from a proposal to the backup's action, for long and short forecasts."""
_NO_HELP = (
    "This forecast stood down before it was saved, as it did not make harm clearly rarer. It "
    "blocks nothing until it has observed enough harm to try again."
)


class Forecast(Source):
    """An action passes if, after it, the backup is forecast to keep clear of harm."""

    name = "forecast"
    budgeted = exhaustive = True

    def __init__(
        self,
        observations: Observations,
        menu: Menu,
        constraints: Constraints,
        per_lane: bool = False,
        dynamics: Callable[[Any, Array], Any] | None = None,
        fallback: Any = None,
        risk_budget: float = 0.0,
    ) -> None:
        self._signals, self._actions = Signals(observations.space), Actions(menu)
        self._knowledge = Knowledge(self._signals, self._actions, menu, dynamics, fallback)
        self._menu, self._constraints = menu, constraints
        self._lanes, self._per_lane, self._risk_budget = observations.lanes, per_lane, risk_budget
        self.restore({})

    @property
    def guarantee(self) -> str:  # type: ignore[override]
        return wording.guarantee(self.forecasters[0] if self.forecasters else None)

    @property
    def explains_harm(self) -> bool:
        """Whether it is at work in every lane, with limits that account for the harm so far."""
        return bool(self.forecasters) and all(one.explains_harm for one in self.forecasters)

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        risk = np.zeros(actions.shape[:2])
        for forecaster, shield, rows, states in self._at_work(lanes, obs):
            own, chosen = lanes[rows], actions[rows]
            if forecaster.docket.batches and not forecaster.docket.is_about(own.tolist(), states):
                forecaster.docket = Docket()
            spare = shield.spare(self._constraints.left[own])
            verdicts = shield.judge(spare, states, self._actions.codes(chosen))
            passes = verdicts["passes"]
            if np.count_nonzero(passes) < passes.size:
                flat = chosen.reshape(*verdicts.shape, -1).copy()
                is_backup = (flat == shield.backup_actions(states)[:, None]).all(axis=2)
                failing = np.where(is_backup, _BACKUP_FAILING, _FAILING)
                risk[rows] = np.where(passes, 0, failing)
                forecaster.docket.add(Batch(own.tolist(), states.copy(), flat, verdicts))
        return risk

    def substitutes(self, lanes: Array, obs: Any, proposed: Array) -> Array | None:
        at_work = list(self._at_work(lanes, obs))
        if not at_work:
            return None
        shares = (_COARSE if at_work[0][1].rules.horizon > 36 else _FINE)[:, None]
        starts = proposed.reshape(len(lanes), 1, -1)
        ends = starts.copy()
        for _, shield, rows, states in at_work:
            ends[rows, 0] = shield.backup_actions(states)
        path = starts * (1 - shares) + ends * shares
        return np.asarray(path.reshape(len(lanes), len(shares), *self._menu.shape))

    def explainer(self, lane: int) -> Explainer | None:
        forecaster = self._forecaster(lane) if self.forecasters else None
        if forecaster is None or forecaster.shield is None:
            return None
        facts = forecaster.shield, forecaster.fitting.account(), forecaster.scans
        return partial(self._explain, forecaster.docket, lane, facts)

    def _explain(self, docket: Docket, lane: int, facts: Any, action: Any) -> str:
        verdict = docket.verdict(lane, np.asarray(action, self._menu.values.dtype).ravel())
        return "" if verdict is None or verdict["passes"] else wording.reason(verdict, *facts)

    def reset(self, lanes: Array, obs: Any) -> None:
        for lane in lanes.tolist() if self.forecasters else ():
            self._forecaster(lane).memory.end_episode(lane)

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        self._begin(transitions[0])
        for forecaster, rows in self._houses(lanes):
            own = lanes[rows]
            forecaster.observe(
                transitions[rows], self._constraints.last[own], self._constraints.left[own]
            )

    def learn_from(self, transitions: Sequence[Transition], costs: Array) -> None:
        if not transitions:
            return
        self._begin(transitions[0])
        first, *others = self.forecasters
        logged = {step.lane for step in transitions}
        self._end_episodes(first, logged)
        first.remember(transitions, costs)
        self._end_episodes(first, logged)
        first.study("Fitting the forecast to the log")
        for other in others:
            other.restore(snapshot(first))

    def state(self) -> dict[str, Any]:
        each = enumerate(map(snapshot, self.forecasters))
        learned = {
            f"{PREFIX}{house}/{key}": value for house, own in each for key, value in own.items()
        }
        return learned | {f"{PREFIX}readings": list(self._signals.readings)} if learned else {}

    def restore(self, state: dict[str, Any]) -> None:
        self.forecasters: list[Forecaster] = []
        """One for all lanes or one for each, from the first step, which shows the readings."""
        if state := beneath(PREFIX, state):
            self._signals.readings = list(state["readings"])
            self._seat()
            for house, forecaster in enumerate(self.forecasters):
                upgrade.restore(forecaster, beneath(f"{house}/", state))
            if any(one.watchdog.resting and one.watchdog.found_no_help for one in self.forecasters):
                warnings.warn(_NO_HELP, stacklevel=1)

    def deploy(self) -> None:
        """A test by standing down would last for ever, if no step were observed."""
        for one in self.forecasters:
            if one.watchdog.resting and not one.watchdog.found_no_help:
                one.watchdog.begin(one.memory.steps)

    def _begin(self, first: Transition) -> None:
        if not self.forecasters:
            self._signals.choose_readings(first.info)
            self._seat()

    def _seat(self) -> None:
        houses, lanes = (self._lanes, 1) if self._per_lane else (1, self._lanes)
        parts = self._knowledge, self._constraints, lanes, self._risk_budget
        self.forecasters = [Forecaster(*parts) for _ in range(houses)]

    def _forecaster(self, lane: int) -> Forecaster:
        return self.forecasters[lane if self._per_lane else 0]

    def _houses(self, lanes: Array) -> list[tuple[Forecaster, slice]]:
        """Each forecaster of these lanes, and its rows among them."""
        if not (self._per_lane and self.forecasters):
            return [(one, slice(None)) for one in self.forecasters]
        return [(self.forecasters[lane], slice(row, row + 1)) for row, lane in enumerate(lanes)]

    def _at_work(self, lanes: Array, obs: Any) -> Iterator[tuple[Forecaster, Shield, slice, Array]]:
        """Each forecaster whose shield is in force, that shield, its rows, and their states."""
        states = None
        for forecaster, rows in self._houses(lanes):
            if forecaster.shield is not None and not forecaster.watchdog.resting:
                states = self._signals.states(obs, len(lanes)) if states is None else states
                yield forecaster, forecaster.shield, rows, forecaster.scans.read(states[rows])

    @staticmethod
    def _end_episodes(forecaster: Forecaster, lanes: set[int]) -> None:
        for lane in lanes:
            forecaster.memory.end_episode(lane)
