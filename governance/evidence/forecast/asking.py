"""Finds limits before any harm, by asking the user's `harm` about steps that never happened."""

from collections.abc import Callable, Sequence

import numpy as np

from govgym.governance.evidence.forecast.coding import Signals
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Memory
from govgym.governance.evidence.forecast.search import foreseeable
from govgym.governance.harm import Constraints, GovernanceError, Transition

_REACHES = 2.0, 8.0, 32.0, 128.0, 1024.0
"""How far each signal is moved, in its own spreads."""


def told_limits(
    constraints: Constraints, signals: Signals, steps: Sequence[Transition], memory: Memory
) -> list[Limit]:
    """Thresholds on one signal at which `harm` changes its mind, alike in each harmless step."""
    rows, columns = memory.everything(), memory.columns
    harmless = rows[~rows[:, columns.costs].any(axis=1), columns.outcome]
    if not len(harmless):
        return []
    limits, spreads = [], harmless.std(axis=0)
    for signal in foreseeable(rows, columns):
        for side in (1, -1):
            edge, spread = float((side * harmless[:, signal]).max()), float(spreads[signal])
            asks = [_asker(constraints, signals, step, signal, side) for step in steps]
            levels = [edge + reach * spread for reach in _REACHES]
            answers = np.array([asks[0](level) for level in levels])
            for constraint in np.flatnonzero(answers.any(axis=0)).tolist():
                under, over = edge, levels[int(np.argmax(answers[:, constraint] > 0))]
                while over - under > 1e-3 * spread:
                    middle = (under + over) / 2
                    under, over = (under, middle) if asks[0](middle)[constraint] else (middle, over)
                if all(ask(over)[constraint] and not ask(under)[constraint] for ask in asks):
                    price = asks[0](over + spread / 4)[constraint] or asks[0](over)[constraint]
                    limit = Limit([signal], [side], [0.0], over, constraint=constraint, price=price)
                    limit.told = True
                    limits.append(limit)
    return limits


def _asker(
    constraints: Constraints, signals: Signals, step: Transition, signal: int, side: int
) -> Callable[[float], list[float]]:
    """The costs of this step, had one side of a signal ended at some level."""

    def ask(level: float) -> list[float]:
        if signal < signals.size:
            state = signals.states(step.next_obs, 1)[0]
            state[signal] = side * level
            imagined = step._replace(next_obs=signals.observation(state))
        else:
            reading = signals.readings[signal - signals.size]
            imagined = step._replace(info={**step.info, reading: side * level})
        try:
            with np.errstate(all="ignore"):
                return constraints.costs(imagined)
        except GovernanceError:
            return [0.0] * len(constraints.names)  # It need not cope with what cannot happen.

    return ask
