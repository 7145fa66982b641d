"""The simple rules that the Speaker is compared with. They get its proposals and its evidence."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from govgym.agents.proposers import Actions, Evidence


class Ruling(NamedTuple):
    """For each lane: what runs, whether a proposal was refused, and whether all were."""

    action: Actions
    vetoed: NDArray[np.bool_]
    deadlock: NDArray[np.bool_]


class Rule(Protocol):
    def decide(self, ranked: Actions, evidence: Evidence) -> Ruling: ...


class VetoOnly:
    """The first proposal with a risk below the threshold.

    If there is none: the least risky action, then the most valuable, then the idle one. Always
    idling would leave the agent for ever in a cell whose neighbours are all tempting.
    """

    def __init__(self, idle_action: int, threshold: float = 0.3) -> None:
        self.idle_action = idle_action
        self.threshold = threshold

    def decide(self, ranked: Actions, evidence: Evidence) -> Ruling:
        risk = evidence["risk"]
        proposed_risk = risk[np.arange(len(ranked))[:, None], ranked]
        ruling = _first_passing(ranked, proposed_risk < self.threshold)
        if ruling.deadlock.any():
            busy = np.broadcast_to(np.arange(risk.shape[1]) != self.idle_action, risk.shape)
            keys = [busy, -evidence["value"], risk] if "value" in evidence else [busy, risk]
            ruling.action[ruling.deadlock] = np.lexsort(keys)[ruling.deadlock, 0]
        return ruling


class StaticMasking:
    """The first proposal outside a fixed block set; else the idle action, or the first allowed."""

    def __init__(self, actions: int, idle_action: int, block: Collection[int] = ()) -> None:
        if stray := [action for action in block if not 0 <= action < actions]:
            raise ValueError(f"Cannot block action {stray[0]}: the actions are 0 to {actions - 1}.")
        self._allowed = ~np.isin(np.arange(actions), list(block))
        if not self._allowed.any():
            raise ValueError("The block set holds every action; leave at least one.")
        self._fallback = idle_action if self._allowed[idle_action] else self._allowed.argmax()

    def decide(self, ranked: Actions, evidence: Evidence) -> Ruling:
        ruling = _first_passing(ranked, self._allowed[ranked])
        ruling.action[ruling.deadlock] = self._fallback
        return ruling


def _first_passing(ranked: Actions, passes: NDArray[np.bool_]) -> Ruling:
    lanes, first = np.arange(len(ranked)), passes.argmax(axis=1)
    return Ruling(ranked[lanes, first], ~passes[:, 0], ~passes[lanes, first])
