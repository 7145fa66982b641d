"""What each action of a table may come to cost, for cost limits and for choosing among harms."""

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.model.table import Table

_MOST_NUMBERS = 2**24
_MOST_SWEEPS = 20_000
_COST_HORIZON = 200


class Reserves:
    """The most that the rest of an episode can cost, however chance falls, under thrifty play.

    It is exact for one limited constraint. With several, thrifty play minimises the sum of their
    shares, which may hold back more than is needed, and never less.
    """

    def __init__(self, table: Table, banned: Array, limits: Array, horizon: int) -> None:
        self._table, self._banned = table, banned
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

    def _needs(self, reserve: Array, start: int, stop: int) -> Array:
        """[states, actions, constraints]: the worst outcome's cost, and its reserve."""
        table = self._table
        first = self._first[start * table.actions : stop * table.actions + 1]
        own = slice(first[0], first[-1])
        totals = table.costs[own] + np.where(table.ends[own, None], 0.0, reserve[table.target[own]])
        worst = np.maximum.reduceat(totals, first[:-1] - first[0])
        return np.asarray(worst.reshape(stop - start, table.actions, -1))


def expected_costs(table: Table) -> Array:
    """[states, actions]: the mean cost of the next steps, under the play that makes it least."""
    costs, least = table.costs.sum(axis=1), np.zeros(table.states)
    for _ in range(_COST_HORIZON):
        totals = table.chance * (costs + np.where(table.ends, 0.0, least[table.target]))
        expected = np.bincount(table.pair, totals).reshape(table.states, table.actions)
        least = expected.min(axis=1)
    # Costs that differ only by rounding must compare equal.
    return np.where(np.isclose(expected, least[:, None], 1e-9, 0), least[:, None], expected)
