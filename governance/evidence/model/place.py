"""All that a step needs to know of one state of a solved table."""

from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.model.chart import Chart, Plan, key_of
from govgym.governance.harm import Constraints, GovernanceError, Transition


class Place:
    """With no cost limit it never changes, so it is made once. `start` is the first action."""

    def __init__(
        self, chart: Chart, plan: Plan, state: int, start: int, constraints: Constraints
    ) -> None:
        self._chart, self._plan, self.state = chart, plan, state
        self._start, self._constraints, self._left = start, constraints, ""
        self.risk: Array = plan.risk[state]
        self.outcomes = dict(enumerate(chart.outcomes[state], start))
        """By action, the highest cost, by the key of the next observation if that is known."""

    def spend(self, lane: int, age: int) -> None:
        """Waive the risks that the lane's episode can pay for, at this age."""
        reserves, left = self._plan.reserves, self._constraints.left[lane]
        assert reserves is not None
        affordable = reserves.affordable(self.state, age, left)
        chance = 0.0 if affordable.all() else reserves.chance(self.state, left)
        self.risk = np.where(affordable, 0.0, chance)
        if not affordable.all():
            self._left = f", and {self._constraints.words_for_left(lane)}"

    def reason(self, action: Any) -> str:
        table, option = self._chart.table, action - self._start
        if not self.risk[option]:
            return ""
        words = "the table gives that chance of harm even with the safest play afterwards"
        if self._constraints.named:
            which = table.costs[table.pair == self.state * table.actions + option].any(axis=0)
            which = which if which.any() else table.costs.any(axis=0)
            words += f" ({' or '.join(np.compress(which, self._constraints.names))})"
        return words + self._left

    def check(self, step: Transition, cost: float) -> None:
        """A step that the table rules out means that it is not this env's: nothing is assured."""
        listed = self.outcomes[step.action]
        most = listed.get(key_of(step.next_obs) if self._chart.keys else None)
        if most is None and (step.terminated or step.truncated):
            most = max(listed.values())  # A wrapper may have reset the env already.
        if most is None or cost > most * (1 + 1e-6):
            what = f"led to {step.next_obs}" if most is None else "did harm"
            raise GovernanceError(
                f"Action {step.action} {what} where the table P says that it cannot, so the "
                "table is not this env's, or a wrapper changes its steps. Govern inside that "
                'wrapper, or use evidence="simulate" or "learn".'
            )
