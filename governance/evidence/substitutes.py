"""The actions to try in place of a proposal, where there are too many to try them all."""

from functools import cache

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import PROBES, Candidates

_UNBOUNDED = 1e9  # A bound this far out only says that there is none.
_SEARCHED = 4096


def probes(menu: Candidates, proposed: Array) -> Array:
    """Points that take each component through its whole range, the most central first."""
    shares = _spread(len(menu.low))
    low, high = _range(menu, np.maximum(np.abs(proposed[:, None]), 1.0))
    return np.asarray(low * (1 - shares) + high * shares)


def search(menu: Candidates, proposed: Array) -> Array:
    """Thousands of actions for one flat proposal, nearest first, for when all others are forbidden.

    Some change one component, some all; some lie on the bounds, and unbounded ones at all scales.
    """
    draws, shape = np.random.default_rng(0), (_SEARCHED, len(proposed))
    scales = np.maximum(np.abs(proposed), 1.0) * 10 ** draws.uniform(-1, 3, (_SEARCHED, 1))
    low, high = _range(menu, scales)
    shares = draws.uniform(size=shape)
    shares[::8] = (2 * shares[::8]).round() / 2
    shares[1::8] = shares[1::8, :1]
    points = low * (1 - shares) + high * shares
    changed = draws.uniform(size=shape) < draws.choice([0.0, 0.5, 1.0, 1.0], (_SEARCHED, 1))
    changed[np.arange(_SEARCHED), draws.integers(shape[1], size=_SEARCHED)] = True
    points = menu.fitted(np.where(changed, points, proposed))
    points = np.unique(points, axis=0)
    distances = np.square(points.astype(np.float64) - proposed).sum(axis=1)
    return np.asarray(points[np.argsort(distances, kind="stable")])


def _range(menu: Candidates, reach: Array) -> tuple[Array, Array]:
    """The bounds, with a missing one put at this distance from the centre."""
    low, high = menu.low.astype(np.float64), menu.high.astype(np.float64)
    centre = np.clip(0, low, high)
    return (
        np.where(low > -_UNBOUNDED, low, centre - reach),
        np.where(high < _UNBOUNDED, high, centre + reach),
    )


@cache
def _spread(numbers: int) -> Array:
    shares = np.linspace(0, 1, len(PROBES))[:, None].repeat(numbers, axis=1)
    shares[1:-1] = np.random.default_rng(0).permuted(shares[1:-1], axis=0)
    return np.asarray(shares[np.argsort(np.square(shares - 0.5).sum(axis=1), kind="stable")])
