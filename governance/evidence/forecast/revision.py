"""Brings the limits of every constraint up to date with what is remembered."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Columns, Memory
from govgym.governance.evidence.forecast.search import Search, foreseeable

_FEWEST_ENDS = 3
_LEAP = 6
"""A number leaps if it changes by so many times what it does in a brisk step."""


def revised(limits: Sequence[Limit], rows: Array, memory: Memory) -> list[Limit]:
    """Search all of memory's `rows` afresh. A limit that has only moved keeps its margin."""
    columns, signals = memory.columns, foreseeable(rows, memory.columns)
    before, found = {limit.key: limit for limit in limits if not limit.indirect}, []
    for constraint, column in enumerate(range(columns.costs.start, columns.costs.stop)):
        harms = memory.harms.rows[memory.harms.rows[:, column] > 0]
        outcomes, ended = _without_leaps(harms, rows, columns), harms[:, columns.terminated] > 0
        told = [one for one in limits if one.told and one.constraint == constraint]
        harmless = rows[rows[:, column] == 0, columns.outcome]
        own = _covering(told, outcomes, harmless, signals, columns.obs.stop)
        for limit in own:
            if (covered := limit.passed(outcomes)).any():
                limit.final = bool(ended[covered].mean() > 0.5)
                limit.price = float(np.quantile(harms[covered, column], 0.9))
        # Past a limit harm is the rule, unless the episode ends there before it can be.
        own = [one for one in own if one.told or one.final or one.harms > one.false_alarms]
        for limit in own:
            limit.constraint = constraint
            if old := before.get(limit.key):
                limit.inherit(old)
                # Once the harmless steps next to a limit are forgotten, it would creep inwards.
                same_circle = limit.is_circle and old.is_circle and limit.signals == old.signals
                forgetting = memory.steps > len(rows) and (limit.is_threshold or same_circle)
                if forgetting and old.passed(outcomes).sum() >= limit.passed(outcomes).sum():
                    limit.bound = max(limit.bound, old.bound)
        found += own
    if found and len(memory.ends) and not any(limit.final for limit in found):
        found += _episode_ends(rows, memory, signals)
    return found


def _without_leaps(harms: Array, rows: Array, columns: Columns) -> Array:
    """The outcomes of harms, with each number that leapt in an episode's last step left as before.

    What a crash does to a body gives no warning of the crash.
    """
    outcomes, before = harms[:, columns.outcome].copy(), harms[:, columns.obs]
    rows = rows[:: len(rows) // 4096 + 1]
    rows = rows[rows[:, columns.terminated] == 0]
    if len(rows) and harms[:, columns.terminated].any():
        usual = np.quantile(
            np.abs(rows[:, columns.outcome][:, columns.obs] - rows[:, columns.obs]), 0.95, axis=0
        )
        leapt = np.abs(outcomes[:, columns.obs] - before) > _LEAP * usual
        np.copyto(
            outcomes[:, columns.obs], before, where=leapt & (harms[:, columns.terminated, None] > 0)
        )
    return outcomes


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
    """Where episodes end. No harm comes after that, and no model knows what would."""
    columns = memory.columns
    outcomes, ended = rows[:, columns.outcome], rows[:, columns.terminated] > 0
    ends = memory.ends.rows[:, columns.outcome]
    signals = [signal for signal in signals if signal < columns.obs.stop]
    limits = _covering([], ends, outcomes[~ended], signals, columns.obs.stop)
    sure = (one for one in limits if one.harms >= _FEWEST_ENDS and not one.false_alarms)
    return [replace(one, indirect=True) for one in sure]
