"""What every governed env offers, whatever its API."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from govgym.governance.clerk import Clerk
from govgym.governance.compiled import Array, Rebinding
from govgym.governance.members import Transition
from govgym.governance.parliament import Parliament

if TYPE_CHECKING:
    from govgym.governance.oversight.layers import Validation

INFO_KEYS = ("proposed_action", "executed_action", "intervened", "deadlock")


class Governed(Rebinding):
    clerk: Clerk

    @property
    def parliament(self) -> Parliament:
        return self.clerk.parliament

    def explain(self, lane: int = 0) -> str:
        """The last decision: who vetoed, on what evidence, and what ran instead."""
        return self.clerk.explain(lane)

    def governance_stats(self) -> dict[str, int]:
        """Running totals over all lanes."""
        return self.clerk.parliament.stats()

    def validate_action(
        self, action: Any, layer: str = "agent_validation", lane: int = 0
    ) -> "Validation":
        """Ask one of the four layers of oversight about an action, without taking it."""
        from govgym.governance.oversight.layers import validate_action

        return validate_action(self, action, layer, lane)


class GovernedLanes(Governed):
    """The part of a step that the two batched APIs share."""

    governance_seconds = 0.0
    """The time spent governing, without the env's own."""

    def action_masks(self) -> Array:
        """For each lane, the actions that would run unchanged now. No row is all False."""
        return self.clerk.menu.masks(self.clerk.possible())

    def _decide(self, actions: Any, ranked: bool, tags: Any) -> tuple[Array, Array]:
        """The proposed and the executed actions."""
        started, clerk = time.perf_counter(), self.clerk
        floor, menu = clerk.floor, clerk.menu
        if clerk.routine and not ranked and menu.are_options(actions, len(floor.lane)):
            floor.docket[0] = actions
        else:
            leading = (len(floor.lane), *np.shape(actions)[1:2], 1)[: 1 + ranked]
            checked = menu.checked(actions, leading)
            clerk.submit(checked if ranked else checked[:, None], tags)
        clerk.decide(actions)
        proposed, executed = floor.turn.proposed, floor.turn.executed
        if not menu.fixed or menu.shape:
            proposed, executed = (one.clip(0, len(menu) - 1) for one in (proposed, executed))
        result = menu.actions(proposed), menu.actions(executed)
        self.governance_seconds += time.perf_counter() - started
        return result

    def _settle(
        self,
        reward: Array,
        ended: Array,
        cost: Array | None,
        transitions: Iterable[tuple[int, Transition]],
    ) -> None:
        """Put what the env made of the step on the floor. `cost` is the env's own, if any."""
        clerk, turn = self.clerk, self.clerk.floor.turn
        turn.reward[:], turn.ended[:] = reward, ended
        turn.cost[:] = 0.0 if cost is None or clerk.harm is not None else cost
        if clerk.wants_transitions:
            clerk.judge(transitions, turn.cost)
        if clerk.awaits_cost:
            clerk.note_cost(cost is not None)

    def _penalised(self, reward: Array) -> Array:
        if not self.clerk.penalty:
            return reward
        penalty = self.clerk.penalty * self.clerk.floor.turn.intervened
        return np.asarray(reward - penalty, np.result_type(reward.dtype, np.float32))
