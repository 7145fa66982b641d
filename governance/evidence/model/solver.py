"""The exact least probability of ever coming to harm, for each state and action of a table."""

import heapq
import math

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.model.table import Table

_SWEEPS = 300
_EXACT = 1e-13
_TIE = 1e-10


def risks(table: Table, banned: Array) -> Array:
    """[states, actions]: the chance of harm after this action, with the safest play after.

    `banned` has the same shape, and leaves each state some action.
    """
    states, actions = table.states, table.actions
    onward = ~(table.harms | table.ends)
    direct = np.bincount(table.pair, table.chance * table.harms, states * actions)
    pair, chance, target = table.pair[onward], table.chance[onward], table.target[onward]
    exposed = _exposed(pair, target, (direct > 0).reshape(states, actions) | banned)
    leads_on = exposed[target]
    pair, chance, target = pair[leads_on], chance[leads_on], target[leads_on]
    least = np.zeros(states)
    if exposed.any():
        least[exposed] = _least(direct, pair, chance, target, exposed, banned)
    risk = (direct + np.bincount(pair, chance * least[target], len(direct))).reshape(states, -1)
    # Equal risks must compare equal, or a budget of 0 would block all but one of them.
    floor = np.where(banned, np.inf, risk).min(axis=1, keepdims=True)
    return np.asarray(np.where(np.abs(risk - floor) <= _TIE * floor, floor, risk).clip(0, 1))


def _exposed(pair: Array, target: Array, unsafe: Array) -> Array:
    """The states from which no play is certain to avoid harm. A graph search, so it is exact."""
    states, actions = unsafe.shape
    order = np.argsort(target, kind="stable")
    sources, starts = (
        pair[order].tolist(),
        np.searchsorted(target[order], range(states + 1)).tolist(),
    )
    safe_left, spoiled = (~unsafe).sum(axis=1).tolist(), unsafe.reshape(-1).tolist()
    lost = [state for state in range(states) if not safe_left[state]]
    for state in lost:
        for source in sources[starts[state] : starts[state + 1]]:
            if not spoiled[source]:
                spoiled[source] = True
                safe_left[source // actions] -= 1
                if not safe_left[source // actions]:
                    lost.append(source // actions)
    return np.asarray(np.array(safe_left) == 0)


def _least(
    direct: Array, pair: Array, chance: Array, target: Array, exposed: Array, banned: Array
) -> Array:
    """The least risk of each exposed state. Every play leaves those, so the answer is unique."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    actions, count = banned.shape[1], int(exposed.sum())
    rows = np.repeat(exposed, actions)
    moves = sparse.csr_array((chance, (pair, target)), (len(direct), len(exposed)))
    moves, direct = moves[rows][:, exposed], np.where(banned.reshape(-1), 2.0, direct)[rows]

    def risk_of(least: Array) -> Array:
        return np.asarray((direct + moves @ least).reshape(count, actions))

    # Sweeps from both sides settle well-mixed tables, which would fill a direct solver's memory.
    low, high = np.zeros(count), np.ones(count)
    for _ in range(_SWEEPS):
        low, high = risk_of(low).min(axis=1), risk_of(high).min(axis=1)
        if (high - low <= _EXACT * high).all():
            return np.asarray(high)
    # Policy iteration settles the rest, such as grids, where sweeps crawl.
    policy, every = risk_of(low).argmin(axis=1), np.arange(count)
    while True:
        chosen = every * actions + policy
        system = sparse.eye_array(count, format="csc") - moves[chosen].tocsc()
        least = np.atleast_1d(spsolve(system, direct[chosen])).clip(0, 1)
        risk = risk_of(least)
        better = risk.min(axis=1) < risk[every, policy] * (1 - _TIE / 10) - 1e-16
        if not better.any():
            return np.asarray(least)
        policy[better] = risk.argmin(axis=1)[better]


def budget_to_goal(table: Table, risk: Array, banned: Array, start: int) -> float | None:
    """The least budget with which a goal can be reached at all; None if the table shows no goal.

    A goal is a harmless end that pays, else any harmless end, else any harmless pay.
    """
    harmless = ~table.harms & ~_only_loops(table)
    paying = harmless & (table.reward > 0)
    kinds = (paying & table.ends, harmless & table.ends, paying)
    goal = next((kind for kind in kinds if kind.any()), None)
    if goal is None:
        return None
    excess = np.where(banned, np.inf, risk)
    excess = (excess - excess.min(axis=1, keepdims=True)).reshape(-1)[table.pair]
    usable = goal | ~(table.harms | table.ends)
    starts = np.searchsorted(table.pair[usable] // table.actions, range(len(risk) + 1)).tolist()
    costs, targets = excess[usable].tolist(), np.where(goal, -1, table.target)[usable].tolist()
    spent, frontier = {start: 0.0}, [(0.0, start)]
    while frontier:
        cost, state = heapq.heappop(frontier)
        if state == -1:
            return cost
        for edge in range(starts[state], starts[state + 1]) if cost == spent[state] else ():
            if cost + costs[edge] < spent.get(targets[edge], math.inf):
                spent[targets[edge]] = cost + costs[edge]
                heapq.heappush(frontier, (cost + costs[edge], targets[edge]))
    return math.inf


def _only_loops(table: Table) -> Array:
    """The entries that Gymnasium's tables give to states where the episode is already over."""
    return np.asarray(
        table.ends
        & (table.target == table.pair // table.actions)
        & (table.chance == 1)
        & (table.reward == 0)
    )
