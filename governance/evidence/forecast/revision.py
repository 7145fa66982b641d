"""Brings the limits of every constraint up to date with what is remembered."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Memory
from govgym.governance.evidence.forecast.search import Search, foreseeable


def revised(limits: Sequence[Limit], rows: Array, memory: Memory) -> list[Limit]:
    """Search all of memory's `rows` afresh. A limit that has only moved keeps its margin."""
    columns, signals = memory.columns, foreseeable(rows, memory.columns)
    before, found = {limit.key: limit for limit in limits}, []
    for constraint, column in enumerate(range(columns.costs.start, columns.costs.stop)):
        harms = memory.harms.rows[memory.harms.rows[:, column] > 0]
        outcomes, ended = harms[:, columns.outcome], harms[:, columns.terminated] > 0
        told = [one for one in limits if one.told and one.constraint == constraint]
        harmless = rows[rows[:, column] == 0, columns.outcome]
        own = _covering(told, outcomes, harmless, signals, columns.obs.stop)
        for limit in own:
            if (covered := limit.passed(outcomes)).any():
                limit.final, limit.grave = (
                    bool(ended[covered].mean() > 0.5),
                    bool(ended[covered].any()),
                )
                limit.price = float(np.quantile(harms[covered, column], 0.9))
        if falling := [one for one in own if one.grave and not one.final]:
            taken = {limit.signals[0] for limit in own}
            others = [signal for signal in signals if signal not in taken]
            ends = _episode_ends(rows, memory, others)
            price = falling[0].price
            own += [replace(one, price=price) for one in ends if one.passed(outcomes[ended]).any()]
        for limit in own:
            limit.constraint = constraint
            if old := before.get(limit.key):
                limit.margin, limit.scar, limit.blocks = old.margin, old.scar, old.blocks
                # Once the harmless steps next to a threshold are forgotten, it would creep inwards.
                forgetting = memory.steps > len(rows) and limit.is_threshold
                if forgetting and old.passed(outcomes).sum() >= limit.passed(outcomes).sum():
                    limit.bound = max(limit.bound, old.bound)
        found += own
    return found


def _covering(
    told: list[Limit], harmful: Array, harmless: Array, signals: list[int], size: int
) -> list[Limit]:
    """The told limits that still hold, and limits for the harms that those leave."""
    limits = [one for one in told if one.signals[0] in signals and not one.passed(harmless).any()]
    for limit in limits:
        limit.harms = int(limit.passed(harmful).sum())
        harmful = harmful[~limit.passed(harmful)]
    if signals and len(harmful) and len(harmless):
        limits += Search(harmless, signals, size).cover(harmful)
    return limits


def _episode_ends(rows: Array, memory: Memory, signals: list[int]) -> list[Limit]:
    """Where episodes end. No model knows what lies beyond, and on the way harm gets out of hand."""
    columns = memory.columns
    outcomes, ended = rows[:, columns.outcome], rows[:, columns.terminated] > 0
    ends = _covering([], outcomes[ended], outcomes[~ended], signals, columns.obs.stop)
    return [replace(limit, grave=True, indirect=True) for limit in ends]
