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

from govgym.governance.compiled import Array
from govgym.governance.evidence.access import Access, layers
from govgym.governance.evidence.copies import Snapshot
from govgym.governance.evidence.solver import budget_to_goal, risks
from govgym.governance.evidence.source import Source
from govgym.governance.evidence.table import NoTable, Table, read_table
from govgym.governance.floor import Floor
from govgym.governance.members import GovernanceError, Transition
from govgym.governance.menu import Menu, Numbered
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
    name = "model"
    guarantee = (
        "the env's transition table. For any agent, the chance of harm in an episode is at most "
        "the unavoidable risk plus the risk budget."
    )
    budgeted = watches = True

    def __init__(
        self,
        access: Access,
        observations: Observations,
        menu: Menu,
        harm: Callable[[Transition], Any] | None,
    ) -> None:
        if harm is None:
            raise NoTable('evidence="model" needs harm=...: a transition table holds no cost.')
        if not (access.has("P") and isinstance(menu, Numbered)):
            raise NoTable('evidence="model" needs a Discrete action space and a table env.P.')
        self._access, self._observations, self._menu, self._harm = access, observations, menu, harm
        self._has_state = False
        self._bases: Sequence[Any] = [_owner(env) for env in access.envs]
        self._banned = np.zeros((access.lanes, len(menu)), np.bool_)
        self._charts: list[_Chart] = []
        tables = access.get("P")
        for lane in range(access.lanes):
            self._charts.append(self._chart(tables[lane % len(tables)], lane))
        self._risks = [chart.risk(self._banned[0]) for chart in self._charts]
        self._states = [0] * access.lanes

    def _chart(self, given: Any, lane: int) -> _Chart:
        for chart in self._charts:
            if chart.given is given or (type(given) is dict and _same(chart.given, given)):
                return chart
        actions = [self._menu.action(0, option) for option in range(len(self._menu))]
        envs = self._access.envs
        seen, paid = _through_wrappers(envs[lane]) if envs else (None, None)
        table = read_table(given, actions, self._harm, seen, paid)
        if not table.harms.any():
            warnings.warn(_NO_HARM, stacklevel=7)
        return _Chart(given, table)

    @cached_property
    def _given(self) -> list[Any]:
        return [chart.given for chart in self._charts]

    def is_needed(self) -> bool:
        return True

    def begin(self, floor: Floor, lanes: Array | slice) -> None:
        self._has_state = self._has_state or self._access.has("s")
        self.assess(floor)
        for lane in np.arange(len(self._charts))[lanes].tolist():
            self._announce(floor, lane)

    def assess(self, floor: Floor) -> None:
        risk, given, bases = floor.evidence.risk, self._given, self._bases
        states = [base.s for base in bases] if bases and self._has_state else self._states_afar()
        for lane, state in enumerate(states):
            if bases and bases[lane].P is not given[lane]:
                given[lane] = bases[lane].P
                self._charts[lane] = self._chart(given[lane], lane)
                self._risks[lane] = self._charts[lane].risk(self._banned[lane])
            try:
                self._states[lane] = number = self._charts[lane].table.number[state]
            except (KeyError, TypeError):
                raise GovernanceError(
                    f"The env is in state {state!r}, which its table P does not list. The state is "
                    "env.s if that exists, and otherwise the observation."
                ) from None
            risk[lane] = self._risks[lane][number]

    def _states_afar(self) -> list[Any]:
        if self._has_state:
            return list(np.reshape(self._access.get("s"), -1).tolist())
        return self._observations.each()

    @cached_property
    def _outcomes(self) -> list[Any]:
        return []

    def observe(self, floor: Floor) -> None:
        """Harm that the table ruled out means that it is not this env's, so nothing is assured."""
        if not self._outcomes:
            self._outcomes.append(floor.turn.cost.data)
        if any(self._outcomes[0]):
            harmed = (floor.turn.cost > 0) & floor.turn.judged
            for lane in np.flatnonzero(harmed).tolist():
                chart, option = self._charts[lane], int(floor.turn.executed[lane])
                if not chart.can_harm[self._states[lane] * chart.table.actions + option]:
                    raise GovernanceError(
                        f"Action {self._menu.describe(lane, option)} did harm where the table "
                        "P says that it cannot. The table is out of date, or a wrapper changes "
                        'what harm sees. Govern inside that wrapper, or use evidence="learn".'
                    )

    def respect(self, bans: Callable[[], Array]) -> None:
        self._banned = bans()
        self._risks = [c.risk(b) for c, b in zip(self._charts, self._banned, strict=True)]

    def is_safe_without(self, banned: Array) -> bool:
        for chart, own in zip(self._charts, self._banned, strict=True):
            before, after = (
                np.where(b, np.inf, chart.risk(b)).min(axis=1) for b in (own, own | banned)
            )
            if (after > before * (1 + 1e-9)).any():
                return False
        return True

    def cause(self, number: int) -> str:
        return "the table gives that chance of harm even with the safest play afterwards"

    def _announce(self, floor: Floor, lane: int) -> None:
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
        budget = floor.terms["risk_budget"]
        if needed is None or needed <= budget[0] + 1e-12:
            return
        remedy = "No risk budget changes that: every way there does harm, or is banned."
        if needed <= 1:
            remedy = (
                f"risk_budget={math.ceil(needed * 1000) / 1000:g} is the least that opens a way; "
                "more makes it likelier."
            )
        message = f"With risk_budget={budget[0]:g} the goal is out of reach. {remedy}"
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
