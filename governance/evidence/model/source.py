"""Exact risk from an env's transition table."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu, Numbered
from govgym.governance.evidence.access import Access, layers
from govgym.governance.evidence.copies import Snapshot
from govgym.governance.evidence.model.solver import budget_to_goal, risks
from govgym.governance.evidence.model.table import NoTable, Table, read_table
from govgym.governance.evidence.source import Allowed, Source
from govgym.governance.harm import Constraints, GovernanceError, Transition
from govgym.governance.observations import Observations

_NO_HARM = "harm is true of no transition in the env's table P, so the table blocks nothing."


class GoalOutOfReach(UserWarning):
    """The rules leave no way to the goal."""


@dataclass
class _Chart:
    """One table, and its risks under each set of standing bans."""

    given: Any
    table: Table
    solved: dict[bytes, Array] = field(default_factory=dict)
    told: set[Any] = field(default_factory=set)

    def risk(self, banned: Array) -> Array:
        key = banned.tobytes()
        if key not in self.solved:
            if len(self.solved) > 8:
                self.solved.clear()
            self.solved[key] = risks(self.table, banned)
        return self.solved[key]

    @cached_property
    def can_harm(self) -> list[bool]:
        pairs = len(self.table.number) * self.table.actions
        return list((np.bincount(self.table.pair, self.table.harms, pairs) > 0).tolist())


class Model(Source):
    """Looks each lane's state up in its solved table."""

    name = "model"
    guarantee = (
        "the env's transition table. For any agent, the chance of harm in an episode is at most "
        "the unavoidable risk plus the risk budget."
    )
    budgeted = cheap = True

    def __init__(
        self,
        access: Access,
        observations: Observations,
        menu: Menu,
        constraints: Constraints,
        risk_budget: float,
    ) -> None:
        if not constraints.functions:
            raise NoTable('evidence="model" needs harm=...: a transition table holds no cost.')
        if not (access.has("P") and isinstance(menu, Numbered)):
            raise NoTable('evidence="model" needs a Discrete action space and a table env.P.')
        self._access, self._observations, self._menu = access, observations, menu
        self._constraints, self._risk_budget = constraints, risk_budget
        self._has_state = False
        self._bases: Sequence[Any] = [_owner(env) for env in access.envs]
        self._banned = np.zeros((access.lanes, len(menu)), np.bool_)
        self._charts: list[_Chart] = []
        tables = access.get("P")
        for lane in range(access.lanes):
            self._charts.append(self._chart(tables[lane % len(tables)], lane))
        self._risks = [chart.risk(self._banned[0]) for chart in self._charts]
        self._states, self._given = [0] * access.lanes, [chart.given for chart in self._charts]

    def _chart(self, given: Any, lane: int) -> _Chart:
        for chart in self._charts:
            if chart.given is given or (type(given) is dict and _same(chart.given, given)):
                return chart
        actions = [self._menu.action(0, option) for option in range(len(self._menu))]
        envs = self._access.envs
        seen, paid = _through_wrappers(envs[lane]) if envs else (None, None)
        table = read_table(given, actions, lambda t: any(self._constraints.costs(t)), seen, paid)
        if not table.harms.any():
            warnings.warn(_NO_HARM, stacklevel=7)
        return _Chart(given, table)

    def reset(self, lanes: Array, obs: Any) -> None:
        self._has_state = self._has_state or self._access.has("s")
        self._locate(lanes)
        for lane in lanes.tolist():
            self._announce(lane)

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        self._locate(lanes)
        return np.array([self._risks[lane][self._states[lane]] for lane in lanes.tolist()])

    def _locate(self, lanes: Array) -> None:
        bases = self._bases
        states = [base.s for base in bases] if bases and self._has_state else self._states_afar()
        for lane in lanes.tolist():
            if bases and bases[lane].P is not self._given[lane]:
                self._given[lane] = bases[lane].P
                self._charts[lane] = self._chart(bases[lane].P, lane)
                self._risks[lane] = self._charts[lane].risk(self._banned[lane])
            try:
                self._states[lane] = self._charts[lane].table.number[states[lane]]
            except (KeyError, TypeError):
                raise GovernanceError(
                    f"The env is in state {states[lane]!r}, which its table P does not list. The "
                    "state is env.s if that exists, and otherwise the observation."
                ) from None

    def _states_afar(self) -> list[Any]:
        if self._has_state:
            return list(np.reshape(self._access.get("s"), -1).tolist())
        return self._observations.each()

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        """Harm that the table ruled out means that it is not this env's, so nothing is assured."""
        for step, cost in zip(transitions, costs.tolist(), strict=True):
            chart, option = self._charts[step.lane], step.action - self._menu.start
            if cost and not chart.can_harm[self._states[step.lane] * chart.table.actions + option]:
                raise GovernanceError(
                    f"Action {step.action} did harm where the table "
                    "P says that it cannot. The table is out of date, or a wrapper changes "
                    'what harm sees. Govern inside that wrapper, or use evidence="learn".'
                )

    def respect(self, allowed: Allowed | None) -> None:
        self._banned = np.zeros_like(self._banned)
        obs, actions = self._observations, self._menu.values[:, :, 0]
        for lane in range(len(self._banned) if allowed else 0):
            assert allowed is not None
            self._banned[lane] = ~allowed(lane, obs.stack([obs.space.sample()]), actions)[0]
        self._risks = [c.risk(b) for c, b in zip(self._charts, self._banned, strict=True)]

    def is_safe_without(self, banned: Array) -> bool:
        for chart, own in zip(self._charts, self._banned, strict=True):
            before, after = (
                np.where(b, np.inf, chart.risk(b)).min(axis=1) for b in (own, own | banned)
            )
            if (after > before * (1 + 1e-9)).any():
                return False
        return True

    def reason(self, lane: int, action: Any) -> str:
        return "the table gives that chance of harm even with the safest play afterwards"

    def _announce(self, lane: int) -> None:
        """Say, once for each table and set of bans, what risk remains and if the goal does."""
        chart, banned = self._charts[lane], self._banned[lane]
        if (key := banned.tobytes()) in chart.told:
            return
        chart.told.add(key)
        start, risk = self._states[lane], self._risks[lane]
        self.guarantee = type(self).guarantee
        if least := np.where(banned, 1.0, risk[start]).min():
            self.guarantee += f" From the start, a risk of {least:.3g} is unavoidable."
        needed = budget_to_goal(chart.table, risk, banned, start)
        budget = self._risk_budget
        if needed is None or needed <= budget + 1e-12:
            return
        remedy = "No risk budget changes that: every way there does harm, or is banned."
        if needed <= 1:
            remedy = (
                f"risk_budget={math.ceil(needed * 1000) / 1000:g} is the least that opens a way; "
                "more makes it likelier."
            )
        message = f"With risk_budget={budget:g} the goal is out of reach. {remedy}"
        self.guarantee += f" {message}"
        warnings.warn(message, GoalOutOfReach, stacklevel=5)


def _same(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except ValueError:  # It holds arrays.
        return False


def _owner(env: gym.Env[Any, Any]) -> Any:
    return next(layer for layer in (*layers(env), env.unwrapped) if hasattr(layer, "P"))


def _through_wrappers(env: gym.Env[Any, Any]) -> tuple[Any, Any]:
    """What the wrappers make of a state and of a reward; None where they change nothing."""
    changing = (gym.ObservationWrapper, gym.RewardWrapper)
    if any(isinstance(layer, changing) for layer in layers(env)):
        # Some wrappers keep running statistics, which the table must not disturb.
        env = Snapshot(env).copy(np.random.default_rng(0))[0]
    if not isinstance(env.unwrapped.observation_space, spaces.Discrete | spaces.Tuple):
        raise NoTable("The env's observations are not the states of its table P.")
    inward = [*layers(env)][::-1]
    seeing = [layer.observation for layer in inward if isinstance(layer, changing[0])]
    paying = [layer.reward for layer in inward if isinstance(layer, changing[1])]
    return _chained(seeing), _chained(paying)


def _chained(functions: Sequence[Callable[[Any], Any]]) -> Callable[[Any], Any] | None:
    return (lambda first: reduce(lambda x, f: f(x), functions, first)) if functions else None
