"""A first linear backup: a linear-quadratic regulator for dynamics fitted to steps on copies."""

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.simulation.moves import Moves
from govgym.governance.evidence.simulation.policies import Linear, Rest
from govgym.governance.harm import Transition

_EFFORTS = (0.1, 1.0, 10.0)
_HORIZON, _RIDGE = 64, 1e-3


def regulators(seen: list[Transition], rest: Rest, moves: Moves) -> list[Linear]:
    """One for each price of effort. A finite space is treated as a mixture of its actions."""
    before = np.array([rest.offset(step.obs) for step in seen])
    after = np.array([rest.offset(step.next_obs) for step in seen])
    flat = np.array([np.reshape(step.action, -1) for step in seen], np.float64)
    middle, reach = (moves.high + moves.low) / 2, (moves.high - moves.low) / 2
    if moves.menu.fixed:
        options = np.array([np.reshape(one, -1) for one in moves.spread])
        pushes = (flat[:, None] == options).all(axis=2) - 1 / len(options)
    else:
        pushes = (flat - middle) / np.maximum(reach, 1e-12)
    finite = np.isfinite(after - before).all(axis=1)
    inputs = np.hstack([before, np.ones((len(seen), 1)), pushes])[finite]
    gram = inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1])
    fit = np.linalg.lstsq(gram, inputs.T @ (after - before)[finite])[0].T
    # The constant 1 is one more number of the state, which never changes.
    fit = np.vstack([fit, np.zeros(fit.shape[1])])
    drift, push = np.eye(len(fit)) + fit[:, : len(fit)], fit[:, len(fit) :]
    found = [_gains(drift, push, effort) for effort in _EFFORTS]
    if not moves.menu.fixed:
        for gains in found:
            gains *= reach[:, None]
            gains[:, -1] += middle
    return [Linear(rest, moves, gains) for gains in found]


def _gains(drift: Array, push: Array, effort: float) -> Array:
    """The Riccati recursion, over a finite horizon so that it always has an answer."""
    unrest = np.eye(len(drift))
    unrest[-1, -1] = 0.0
    value, price = unrest, effort * np.eye(push.shape[1])
    for _ in range(_HORIZON):
        gains = -np.linalg.lstsq(price + push.T @ value @ push, push.T @ value @ drift)[0]
        value = np.clip(unrest + drift.T @ value @ (drift + push @ gains), -1e15, 1e15)
    return np.asarray(gains)
