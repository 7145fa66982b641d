"""One table with its costs, solved under each set of bans."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.model import solver, spending
from govgym.governance.evidence.model.keeper import Reading
from govgym.governance.evidence.model.table import Table
from govgym.governance.observations import Observations
from govgym.governance.waiting import announced

CERTAIN = 1 - 1e-9
_KEPT_PLANS = 8


class Plan(NamedTuple):
    """A chart under one set of bans. The arrays are [states, actions]."""

    banned: Array
    risk: Array
    """The chance of any harm after each action, with the safest play afterwards."""
    reserves: spending.Reserves | None
    """What each action may come to cost, if there is a cost limit."""
    has_doomed_states: bool


class Chart:
    """Lanes with equal tables share one."""

    def __init__(self, reading: Reading, sees_states: bool, limits: Array) -> None:
        self.reading, self.table, self._limits = reading, reading.table, limits
        self.starts = set(reading.starts)
        """The states in which an episode is known to be able to begin."""
        self.keys = [*map(key_of, reading.shown)] if sees_states else []
        self.numbers = {key: number for number, key in enumerate(self.keys)}
        """By an observation's key, its state; empty unless observations tell the states apart."""
        if len(self.numbers) < self.table.states:
            self.numbers = {}
        self._plans: dict[bytes, Plan] = {}

    def is_like(self, other: "Chart") -> bool:
        return self.keys == other.keys and all(map(np.array_equal, self._parts(), other._parts()))

    def _parts(self) -> list[Any]:
        return [*self.table, self.reading.legal, self.reading.horizon]

    def plan(self, banned: Array) -> Plan:
        key = banned.tobytes()
        if key not in self._plans:
            if len(self._plans) >= _KEPT_PLANS:
                self._plans.clear()
            with announced("Solving the env's transition table"):
                self._plans[key] = self._solve(banned)
        return self._plans[key]

    def _solve(self, banned: Array) -> Plan:
        reserves = None
        if self._limits.any():
            reserves = spending.Reserves(self.table, banned, self._limits, self.reading.horizon)
        risk = solver.risks(self.table, banned)
        return Plan(banned, risk, reserves, bool(((risk > CERTAIN) | banned).all(axis=1).any()))

    @cached_property
    def outcomes(self) -> list[list[dict[Any, float]]]:
        """By state and action, the highest cost, by the key of the next observation if known."""
        table = self.table
        outcomes: list[dict[Any, float]] = [{} for _ in range(table.states * table.actions)]
        columns = (one.tolist() for one in (table.pair, table.target, table.costs.sum(axis=1)))
        for pair, target, cost in zip(*columns, strict=True):
            key = self.keys[target] if self.keys else None
            outcomes[pair][key] = max(outcomes[pair].get(key, 0.0), cost)
        return [outcomes[at : at + table.actions] for at in range(0, len(outcomes), table.actions)]

    @cached_property
    def has_sizes(self) -> bool:
        """False where all harm has one size and ends the episode, so that risk says everything."""
        harms, costs = self.table.harms, self.table.costs.sum(axis=1)
        return not self.table.ends[harms].all() or len(np.unique(costs[harms])) > 1

    @cached_property
    def expected_costs(self) -> Array:
        return spending.expected_costs(self.table, self.reading.horizon)

    def unavoidable(self, plan: Plan) -> float:
        """The least risk of the worst start."""
        starts = sorted(self.starts)
        risk = plan.risk[starts]
        for row, start in enumerate(starts if plan.reserves is not None else ()):
            assert plan.reserves is not None
            affordable = plan.reserves.affordable(start, 0, self._limits) & ~plan.banned[start]
            risk[row] = 0.0 if affordable.any() else plan.reserves.chance(start, self._limits)
        return float(np.where(plan.banned[starts], 1.0, risk).min(axis=1).max(initial=0.0))

    def out_of_reach(self, plan: Plan, start: int, budget: float) -> str:
        """Why no goal can be reached from this start, or ""."""
        needed = solver.budget_to_goal(self.table, plan.risk, plan.banned, start)
        if needed is None or needed <= budget + 1e-12 or plan.reserves is not None:
            return ""
        remedy = "No risk budget changes that: every way there does harm, or is banned."
        if needed <= 1:
            remedy = (
                f"risk_budget={math.ceil(needed * 1000) / 1000:g} is the least that opens a way; "
                "more makes it likelier."
            )
        return f"With risk_budget={budget:g} the goal is out of reach. {remedy}"

    def saved(self, observations: Observations) -> dict[str, Any]:
        """What `from_saved` needs, where observations tell the states apart."""
        if not self.numbers:
            return {}
        reading, table = self.reading, self.table._asdict()
        legal = {} if reading.legal is None else {"legal": reading.legal}
        shown = [np.asarray(one) if observations.space.shape else one for one in reading.shown]
        rest = {"starts": sorted(self.starts), "horizon": reading.horizon}
        return table | legal | rest | {"shown": observations.space.to_jsonable(shown)}

    @classmethod
    def from_saved(
        cls, saved: dict[str, Any], observations: Observations, limits: Array
    ) -> "Chart":
        table = Table(*(saved[name] for name in Table._fields))
        shown = observations.space.from_jsonable(saved["shown"])
        reading = Reading(table, shown, saved.get("legal"), saved["starts"], saved["horizon"])
        return cls(reading, True, limits)


def key_of(obs: Any) -> Any:
    """Equal for equal observations, whatever their types of number."""
    if type(obs) is int:
        return obs
    if isinstance(obs, dict):
        return tuple(key_of(obs[name]) for name in sorted(obs))
    if isinstance(obs, tuple):
        return tuple(map(key_of, obs))
    if isinstance(obs, np.ndarray) and obs.ndim:
        return obs.astype(np.float32).tobytes()
    return obs.item() if isinstance(obs, np.ndarray | np.generic) else obs
