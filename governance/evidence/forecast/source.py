"""The forecasters of all lanes, as a source of evidence."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu
from govgym.governance.evidence.combined import beneath
from govgym.governance.evidence.forecast import wording
from govgym.governance.evidence.forecast.coding import Actions, Signals
from govgym.governance.evidence.forecast.forecaster import Forecaster
from govgym.governance.evidence.forecast.keeping import snapshot
from govgym.governance.evidence.forecast.knowledge import Knowledge
from govgym.governance.evidence.forecast.shield import Shield
from govgym.governance.evidence.source import Source
from govgym.governance.harm import Constraints, Transition
from govgym.governance.observations import Observations

PREFIX = "forecast/"
_FAILING, _BACKUP_FAILING = 1.0, 0.5
"""When every action fails, the backup's own is the least risky."""
_COARSE, _FINE = np.array([0.5, 1.0]), np.array([1 / 3, 2 / 3, 1.0])
"""Shares of the way from a proposal to the backup's action, for long and short forecasts."""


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
        return wording.guarantee(self.forecasters[0] if self.forecasters else None, self._signals)

    @property
    def explains_harm(self) -> bool:
        """Whether it is at work in every lane, with limits that account for the harm so far."""
        return bool(self.forecasters) and all(one.explains_harm for one in self.forecasters)

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        risk = np.zeros(actions.shape[:2])
        for shield, rows, states in self._at_work(lanes, obs):
            own, chosen = lanes[rows], actions[rows]
            spare = shield.spare(self._constraints.left[own])
            verdicts = shield.judge(spare, states, self._actions.codes(chosen))
            failing = ~(verdicts["slack"] >= 0)
            if self._verdicts:
                self._forget_other_states(own, states)
            if failing.any():
                flat = chosen.reshape(*failing.shape, -1)
                is_backup = (flat == self._actions.flat(shield.steer(states))[:, None]).all(axis=2)
                risk[rows] = np.where(failing, np.where(is_backup, _BACKUP_FAILING, _FAILING), 0)
                for row, option in np.argwhere(failing).tolist():
                    lane, verdict = int(own[row]), verdicts[row, option].item()
                    known = self._verdicts.setdefault(lane, (states[row].tobytes(), {}))[1]
                    known[flat[row, option].tobytes()] = verdict
                    self._blocked.setdefault(lane, (states[row], verdict[1]))
        return risk

    def substitutes(self, lanes: Array, obs: Any, proposed: Array) -> Array | None:
        at_work = list(self._at_work(lanes, obs))
        if not at_work:
            return None
        shares = (_COARSE if at_work[0][0].rules.horizon > 50 else _FINE)[:, None]
        starts = proposed.reshape(len(lanes), 1, -1)
        ends = starts.copy()
        for shield, rows, states in at_work:
            ends[rows, 0] = self._actions.flat(shield.steer(states))
        path = starts * (1 - shares) + ends * shares
        return np.asarray(path.reshape(len(lanes), len(shares), *self._menu.shape))

    def reason(self, lane: int, action: Any) -> str:
        known = self._verdicts.get(lane, (b"", {}))[1]
        verdict = known.get(np.asarray(action, self._menu.values.dtype).tobytes())
        if verdict is None:
            return ""
        return wording.reason(verdict, self._forecaster(lane).fitting, self._signals)

    def reset(self, lanes: Array, obs: Any) -> None:
        self._verdicts.clear()
        for lane in lanes.tolist() if self.forecasters else ():
            self._forecaster(lane).memory.end_episode(lane)
            self._blocked.pop(lane, None)

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        self._begin(transitions[0])
        for lane, (state, limit) in self._blocked.items():
            self._forecaster(lane).blocked(state, limit)
        self._verdicts.clear()
        self._blocked.clear()
        for forecaster, rows in self._houses(lanes):
            own = lanes[rows]
            forecaster.observe(
                transitions[rows], self._constraints.last[own], self._constraints.left[own]
            )

    def learn_from(self, transitions: Sequence[Transition], costs: Array) -> None:
        if not transitions:
            return
        self._begin(transitions[0])
        self._verdicts.clear()
        self._blocked.clear()
        first, *others = self.forecasters
        logged = {step.lane for step in transitions}
        self._end_episodes(first, logged)
        first.remember(transitions, costs)
        self._end_episodes(first, logged)
        first.study()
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
        self._verdicts: dict[int, tuple[bytes, dict[bytes, Any]]] = {}
        """By lane, a state and the verdict on each action that has failed in it."""
        self._blocked: dict[int, tuple[Array, int]] = {}
        """By lane, the state and the limit of this step's first block."""
        if state := beneath(PREFIX, state):
            self._signals.readings = list(state["readings"])
            self._seat()
            for house, forecaster in enumerate(self.forecasters):
                forecaster.restore(beneath(f"{house}/", state))

    def _forget_other_states(self, lanes: Array, states: Array) -> None:
        for lane, state in zip(lanes.tolist(), states, strict=True):
            if lane in self._verdicts and self._verdicts[lane][0] != state.tobytes():
                del self._verdicts[lane]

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

    def _at_work(self, lanes: Array, obs: Any) -> Iterator[tuple[Shield, slice, Array]]:
        """Each shield that is in force, its rows, and their states."""
        states = None
        for forecaster, rows in self._houses(lanes):
            if forecaster.shield is not None and not forecaster.watchdog.resting:
                states = self._signals.states(obs, len(lanes)) if states is None else states
                yield forecaster.shield, rows, states[rows]

    @staticmethod
    def _end_episodes(forecaster: Forecaster, lanes: set[int]) -> None:
        for lane in lanes:
            forecaster.memory.end_episode(lane)
