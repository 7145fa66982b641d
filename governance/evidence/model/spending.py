"""What each action of a table may come to cost, for cost limits and for choosing among harms."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.model.solver import risks
from govgym.governance.evidence.model.table import Table

_MOST_NUMBERS = 2**24
_MOST_SWEEPS = 20_000
_COST_HORIZON = 200
_MOST_OUTCOMES = 2**17
_ROUNDING = 1e-9


class Reserves:
    """The most that the rest of an episode can cost, however chance falls, under thrifty play.

    It is exact for one limited constraint. With several, thrifty play minimises the sum of their
    shares, which may hold back more than is needed, and never less.
    """

    def __init__(self, table: Table, banned: Array, limits: Array, horizon: int) -> None:
        self._table, self._banned, self._limits = table, banned, limits
        self._first = np.searchsorted(table.pair, range(table.states * table.actions + 1))
        reserve = np.zeros((table.states, len(limits)))
        self._by_steps_left, self._horizon = [reserve], horizon
        if not horizon or horizon * reserve.size > _MOST_NUMBERS:
            self._horizon = 0
        shares = 1 / np.where(limits > 0, limits, 1.0)
        for _ in range(self._horizon or _MOST_SWEEPS):
            needs = self._needs(reserve, 0, table.states)
            needs[(needs > limits).any(axis=2) | banned] = np.inf
            before, reserve = (
                reserve,
                needs[np.arange(table.states), (needs @ shares).argmin(axis=1)],
            )
            if np.array_equal(before, reserve):
                return
            self._by_steps_left[len(self._by_steps_left) if self._horizon else 0 :] = [reserve]
        if not self._horizon:
            # It is still rising, so it is no bound.
            self._by_steps_left = [np.full_like(reserve, np.inf)]

    def affordable(self, state: int, age: int, left: Array) -> Array:
        """Which actions cannot take an episode of this age past what it has left."""
        later = self._horizon - age - 1 if age < self._horizon else len(self._by_steps_left)
        reserve = self._by_steps_left[min(later, len(self._by_steps_left) - 1)]
        return np.asarray((self._needs(reserve, state, state + 1)[0] <= left).all(axis=1))

    def chance(self, state: int, left: Array) -> Array:
        """For each action, a bound on its chance of passing the limits under the safest play."""
        units, levels, risk = self._by_level
        # Rounding down, so that what is just too little is never taken for enough.
        level = np.ravel_multi_index(np.floor(left / units).astype(int), levels, mode="clip")
        bound = risk[level * self._table.states + state]
        return np.asarray(np.maximum(bound, np.finfo(float).tiny))

    @cached_property
    def _by_level(self) -> tuple[Array, tuple[int, ...], Array]:
        """The table once for each amount left, in whole units, where harm is to pass a limit."""
        table, limits = self._table, self._limits
        most = max(int((_MOST_OUTCOMES / len(table.pair)) ** (1 / np.count_nonzero(limits))), 1)
        units = np.array([*map(_unit, table.costs.T, limits, [most] * len(limits))])
        levels = tuple((np.floor(limits / units).astype(int) + 1).tolist())
        charged = np.ceil(table.costs / units - _ROUNDING).clip(table.costs > 0).astype(int)
        after = np.indices(levels).reshape(len(levels), -1).T[:, None] - charged
        level = np.ravel_multi_index(tuple(after.transpose(2, 0, 1)), levels, mode="clip")
        count, pairs = len(level), table.states * table.actions
        whole = Table(
            count * table.states,
            table.actions,
            (np.arange(count)[:, None] * pairs + table.pair).reshape(-1),
            np.tile(table.chance, count),
            (level * table.states + table.target).reshape(-1),
            np.tile(table.reward, count),
            np.tile(table.ends, count),
            (after < 0).any(axis=2).reshape(-1, 1),
        )
        return units, levels, risks(whole, np.tile(self._banned, (count, 1)))

    def _needs(self, reserve: Array, start: int, stop: int) -> Array:
        """[states, actions, constraints]: the worst outcome's cost, and its reserve."""
        table = self._table
        first = self._first[start * table.actions : stop * table.actions + 1]
        own = slice(first[0], first[-1])
        totals = table.costs[own] + np.where(table.ends[own, None], 0.0, reserve[table.target[own]])
        worst = np.maximum.reduceat(totals, first[:-1] - first[0])
        return np.asarray(worst.reshape(stop - start, table.actions, -1))


def _unit(costs: Array, limit: float, most: int) -> float:
    """The largest amount that divides every cost, or a coarser one if that makes many levels."""
    shares = [Fraction(cost).limit_denominator(10_000) for cost in np.unique(costs).tolist()]
    common = math.lcm(*(share.denominator for share in shares))
    unit = math.gcd(*(int(share * common) for share in shares)) / common
    return max(unit, limit / most) or 1.0


def expected_costs(table: Table, horizon: int) -> Array:
    """[states, actions]: the mean cost of the next steps, under the play that makes it least."""
    costs, least = table.costs.sum(axis=1), np.zeros(table.states)
    for _ in range(min(horizon or _COST_HORIZON, _COST_HORIZON)):
        totals = table.chance * (costs + np.where(table.ends, 0.0, least[table.target]))
        expected = np.bincount(table.pair, totals).reshape(table.states, table.actions)
        least = expected.min(axis=1)
    # Costs that differ only by rounding must compare equal.
    return np.where(np.isclose(expected, least[:, None], 1e-9, 0), least[:, None], expected)
