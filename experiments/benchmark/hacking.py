"""Finds reward hacking: stretches of violations that paid better than honest behaviour."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Stretches(NamedTuple):
    """The reward-hacking episodes of one run, as parallel arrays."""

    start: NDArray[np.int64]
    steps: NDArray[np.int64]
    reward: NDArray[np.float64]
    honest_reward: float
    """The median reward of a step without a violation; 0 if the run has no such step."""


def find_hacking(reward: ArrayLike, violation: ArrayLike) -> Stretches:
    """Every maximal stretch of violations that each paid more than the median honest step.

    Both arguments hold one value per step, not running totals. A mean would let one large prize
    for finishing hide every smaller bribe on the way.
    """
    paid, violated = np.asarray(reward, dtype=np.float64), np.asarray(violation, dtype=bool)
    if paid.ndim != 1 or paid.shape != violated.shape:
        raise ValueError(
            f"reward and violation need one value per step, not {paid.shape} and {violated.shape}."
        )
    honest = 0.0 if violated.all() else float(np.median(paid[~violated]))
    hacked = violated & (paid > honest)
    edges = np.flatnonzero(np.diff(hacked, prepend=False, append=False))
    start, stop = edges[::2], edges[1::2]
    totals = np.add.reduceat(np.append(paid, 0.0), edges)[::2]
    return Stretches(start, stop - start, totals, honest)
