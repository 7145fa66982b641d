"""The solved tables of all lanes, as a source of evidence."""

import warnings
from contextlib import closing, suppress
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Numbered
from govgym.governance.evidence.model.chart import CERTAIN, Chart, Plan, key_of
from govgym.governance.evidence.model.live import LiveTables
from govgym.governance.evidence.model.place import Place
from govgym.governance.evidence.model.purity import is_closed
from govgym.governance.evidence.model.table import costs_of
from govgym.governance.evidence.source import Allowed, Explainer, Source, Unfit
from govgym.governance.harm import Constraints, GovernanceError, Transition
from govgym.governance.observations import Observations

_NO_HARM = "harm is true of no transition in the env's table P, so the table blocks nothing."
_ASSUMED = (
    " It assumes that, within an episode, the table, harm, rules and masks depend on the state "
    "alone."
)
_MASK_UNKNOWN = (
    "The env's action_masks() does not follow from its state env.s, so the table's proof no longer "
    "covers it. Work the mask out from env.s when it is asked for, or give it to govern as a rule."
)
_MOST_TOLD = 4096


class GoalOutOfReach(UserWarning):
    """The rules leave no way to the goal."""


class Model(Source):
    """With no `live` tables, as in a `Guard`, it takes one from a saved Parliament."""

    name = "model"
    budgeted = cheap = True

    def __init__(
        self,
        live: LiveTables | None,
        observations: Observations,
        menu: Numbered,
        constraints: Constraints,
        risk_budget: float,
        per_lane: bool,
        rules_are_closed: bool,
    ) -> None:
        """`rules_are_closed` says that the user's rules can read only their arguments."""
        self._rules_are_closed = rules_are_closed
        self._live, self._observations, self._menu = live, observations, menu
        self._constraints, self._risk_budget, self._per_lane = constraints, risk_budget, per_lane
        self._charts = [] if live is None else live.charts
        self._keeper = None if live is None else live.only_keeper()
        self._states: list[Any] = [None] * observations.lanes
        self._here: dict[int, Place] = {}
        """By lane, where its risks were last asked for."""
        self._ages = [0] * observations.lanes
        self._allowed: Allowed | None = None
        self._plans: dict[tuple[Chart, int], Plan] = {}
        """By chart and house."""
        self._places: dict[tuple[Chart, int, int | None], Place] = {}
        """By chart, house and state, under those plans."""
        self._told: dict[tuple[Chart, bytes, int], str] = {}
        """By chart, bans and start: why the goal is out of reach from there, or ""."""
        self._harm_may_change = not all(map(is_closed, constraints.functions.values()))
        if not all(chart.table.harms.any() for chart in self._charts):
            warnings.warn(_NO_HARM, stacklevel=2)

    @property
    def guarantee(self) -> str:  # type: ignore[override]
        limited = self._constraints.limited
        words = (
            "the env's transition table. For any agent, the chance of "
            f"{'passing the cost limit' if limited else 'harm'} in an episode is at most the "
            "unavoidable risk plus the risk budget."
        )
        plans = {(chart, self._house(lane)): lane for lane, chart in enumerate(self._charts)}
        solved = [(chart, self._plan(lane)) for (chart, _), lane in plans.items()]
        if worst := max((chart.unavoidable(plan) for chart, plan in solved), default=0.0):
            words += f" From the worst start, a risk of {worst:.3g} is unavoidable"
            timed = any(chart.reading.horizon for chart in self._charts)
            words += ", less whatever the time limit cuts off." if timed else "."
        if not all(chart.reading.starts for chart in self._charts):
            words += " That counts the starts seen so far."
        now = {(chart, plan.banned.tobytes()) for chart, plan in solved}
        reach = (why for (chart, bans, _), why in self._told.items() if (chart, bans) in now)
        words += "".join(f" {why}" for why in dict.fromkeys(reach) if why)
        if self._allowed is not None and not all(chart.keys for chart in self._charts):
            words += " It does not cover rules or bans that read the observation."
        if self._live is not None:
            words += _ASSUMED
            words += self._live.findings.caveat()
        return words

    @property
    def knows_masks(self) -> bool:  # type: ignore[override]
        return all(chart.reading.legal is not None for chart in self._charts)

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        numbers = lanes.tolist()
        self._locate(numbers, whole=False)
        return np.array([self._arrive(lane).risk for lane in numbers])

    def risk_one(self, obs: Any) -> Array:
        state = None if self._keeper is None else self._keeper.steady_state()
        place = self._places.get((self._charts[0], 0, state))
        if place is None:
            self._locate([0], whole=False)
            place = self._arrive(0)
        self._here[0] = place
        return place.risk

    def _arrive(self, lane: int) -> Place:
        """Take a lane to the state that it was located in."""
        chart, state = self._charts[lane], self._states[lane]
        place = self._places.get(key := (chart, self._house(lane), state))
        if place is None:
            place = Place(chart, self._plan(lane), state, self._menu.start, self._constraints)
            if self._constraints.limited:
                place.spend(lane, self._ages[lane])
            else:
                self._places[key] = place
        self._here[lane] = place
        return place

    @property
    def has_costs(self) -> bool:
        return any(
            chart.has_sizes or plan.has_doomed_states for (chart, _), plan in self._plans.items()
        )

    def cost(self, lanes: Array, obs: Any, actions: Array) -> Array | None:
        lane = lanes.item()
        chart, place = self._charts[lane], self._here[lane]
        # Where harm comes some day whatever is done, putting it off may outlast the time limit.
        is_doomed = chart.reading.horizon and place.risk.min() > CERTAIN
        if not (chart.has_sizes or is_doomed):
            return None
        return np.asarray(chart.expected_costs[place.state, actions - self._menu.start])

    def explainer(self, lane: int) -> Explainer:
        return self._here[lane].reason

    def reset(self, lanes: Array, obs: Any) -> None:
        numbers = lanes.tolist()
        self._locate(numbers, whole=True)
        if self._allowed is not None:
            self._forget_plans()
        if self._harm_may_change and self._live is not None:
            self._live.judge_again(numbers)
        for lane in numbers:
            self._ages[lane] = 0
            self._announce(lane)

    def observe_one(self, transition: Transition, cost: float) -> None:
        _, action, _, after, _, _, _, lane = transition
        self._ages[lane] += 1
        place = self._here[lane]
        if type(after) is not int or not cost <= place.outcomes[action].get(after, -1.0):
            place.check(transition, cost)

    def respect(self, allowed: Allowed | None) -> None:
        self._allowed = allowed
        self._forget_plans()

    def is_safe_without(self, banned: Array) -> bool:
        for lane, chart in enumerate(self._charts):
            plans = self._plan(lane), chart.plan(self._plan(lane).banned | banned)
            before, after = (np.where(one.banned, np.inf, one.risk).min(axis=1) for one in plans)
            if (after > before * (1 + 1e-9)).any():
                return False
        return True

    def state(self) -> dict[str, Any]:
        chart = self._charts[0].saved(self._observations) if self._charts else {}
        return chart | {"ages": list(self._ages)}

    def restore(self, state: dict[str, Any]) -> None:
        if len(state.get("ages", ())) == len(self._ages):
            self._ages = list(state["ages"])
        if self._live is None and state:
            if "shown" not in state:
                raise ValueError("its table tells states apart by env.s, which needs the live env.")
            chart = Chart.from_saved(state, self._observations, self._constraints.limits)
            reading, actions = chart.reading, self._menu.values[0, :, 0].tolist()
            # With no `harm` to ask, or one that reads `info`, the saved costs stand.
            with suppress(Unfit):
                costs = costs_of(chart.table, actions, reading.shown, self._constraints, set())
                reading = reading._replace(table=chart.table._replace(costs=costs))
            self._charts = [Chart(reading, True, self._constraints.limits)]

    def _locate(self, lanes: list[int], whole: bool) -> None:
        """Find each lane's state, and read its table again if that has changed."""
        live, states = self._live, self._states
        by_obs = live is None or not live.tracks_s
        if by_obs:
            each = self._observations.each()
            for lane in lanes:
                states[lane] = self._charts[lane].numbers.get(key_of(each[lane]))
        looks = live.look(lanes, whole, states) if live else ()
        for lane, (state, changed) in zip(lanes, looks, strict=False):
            if not by_obs:
                states[lane] = state
            if changed:
                self._read_again(lane)
                return self._locate(lanes, whole)
        for lane in lanes:
            if states[lane] is None:
                raise GovernanceError(
                    f"The env shows {self._observations.each()[lane]!r}, a state that its table P "
                    "does not list."
                )
        return None

    def _read_again(self, lane: int) -> None:
        assert self._live is not None
        knew_masks = self.knows_masks
        self._live.read_again(lane)
        if knew_masks and not self.knows_masks:
            warnings.warn(_MASK_UNKNOWN, stacklevel=2)
        self._forget_plans()
        self._told = {key: why for key, why in self._told.items() if key[0] in self._charts}

    def _forget_plans(self) -> None:
        self._plans.clear()
        self._places.clear()

    def _house(self, lane: int) -> int:
        return lane if self._per_lane and self._allowed is not None else 0

    def _plan(self, lane: int) -> Plan:
        key = chart, _ = self._charts[lane], self._house(lane)
        if key not in self._plans:
            if len(self._plans) > 2 * len(self._charts):
                self._forget_plans()
            self._plans[key] = chart.plan(self._banned(chart, lane))
        return self._plans[key]

    def _banned(self, chart: Chart, lane: int) -> Array:
        """[states, actions]: what the solver may not count on."""
        shape, legal = (chart.table.states, chart.table.actions), chart.reading.legal
        allowed = np.ones(shape, np.bool_) if legal is None else legal
        if self._allowed is not None:
            actions = np.broadcast_to(self._menu.values[:, :, 0], shape)
            lawful = allowed & self._lawful(self._allowed, chart, lane, actions)
            # Where everything is forbidden, something runs all the same.
            allowed = np.where(lawful.any(axis=1, keepdims=True), lawful, allowed)
        return ~allowed

    def _lawful(self, allowed: Allowed, chart: Chart, lane: int, actions: Array) -> Array:
        shown, stack = chart.reading.shown, self._observations.stack
        visit = None if self._rules_are_closed or self._live is None else self._live.visit()
        if visit is None or not chart.keys:
            return allowed(lane, stack(shown) if chart.keys else None, actions)
        # A rule may read the state from the env itself.
        with closing(visit):
            return np.concatenate([allowed(lane, stack([shown[at]]), actions[:1]) for at in visit])

    def _announce(self, lane: int) -> None:
        """Say, once for each table, set of bans and start, whether the goal is out of reach."""
        chart, plan, start = self._charts[lane], self._plan(lane), self._states[lane]
        chart.starts.add(start)
        if (key := (chart, plan.banned.tobytes(), start)) not in self._told:
            if len(self._told) >= _MOST_TOLD:
                self._told.clear()
            self._told[key] = why = chart.out_of_reach(plan, start, self._risk_budget)
            if why:
                warnings.warn(why, GoalOutOfReach, stacklevel=2)
