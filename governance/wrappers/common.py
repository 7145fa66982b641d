"""What every governed env offers, whatever its API."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Listed
from govgym.governance.evidence.access import Access
from govgym.governance.founding.assembly import found
from govgym.governance.founding.keywords import checked
from govgym.governance.parliament import Parliament
from govgym.governance.wrappers.extras import extras_for
from govgym.governance.wrappers.penalty import Penalty

if TYPE_CHECKING:
    from govgym.governance.oversight import Validation


class Governed:
    """A wrapper that hands each step to a `Governor`."""

    def _found(self, access: Access, given: Mapping[str, Any], space: Any) -> None:
        """`space` is that of one observation as the agent gets it."""
        keywords = checked(given)
        self._governor = found(access, keywords)
        self._penalty = Penalty(keywords["penalty"], access.lanes) if keywords["penalty"] else None
        self._extras = extras_for(space, self._governor, keywords)
        self.parliament = Parliament(self._governor)
        # A second `govern` outside this one keeps to its masks, so its actions run unchanged.
        self.passes_through = self._extras is None

    def _begin(self, obs: Any, lanes: Array) -> None:
        if self._penalty is not None:
            self._penalty.restart(lanes)
        self._governor.assessor.look_outside(self)
        self._governor.begin(obs, lanes)

    def explain(self, lane: int = 0) -> str:
        """The last decision: who vetoed, on what evidence, and what ran instead."""
        return self.parliament.explain(lane)

    def governance_stats(self) -> dict[str, int]:
        """Running totals over all lanes."""
        return self.parliament.stats()

    def counts_harm(self) -> bool:
        """Whether the count of violations means anything: there is a `harm`, or a reported cost."""
        return not self._governor.awaits_cost

    def validate_action(
        self, action: Any, layer: str = "agent_validation", lane: int = 0
    ) -> "Validation":
        """Ask one of the four layers of oversight about an action, without taking it."""
        from govgym.governance.step.validation import validate

        self.parliament.step(lane)
        return validate(self._governor, action, layer, lane)

    def _masks(self) -> Array:
        menu = self._governor.menu
        if isinstance(menu, Listed):
            return menu.masks(self._governor.possible())
        if legal := self._governor.assessor.legal:
            return legal.now()
        raise TypeError(f"{menu.space} has too many actions for a mask.")


class GovernedLanes(Governed):
    """The part of a step that the two batched APIs share."""

    governance_seconds = 0.0
    """The time spent governing, without the env's own."""

    def action_masks(self) -> Array:
        """For each lane, the actions that would run unchanged now. No row is all False."""
        return self._masks()

    def _decide_ranked(self, ranked: Any, tags: Any) -> Array:
        leading = (len(self._governor.state.lane), *np.shape(ranked)[1:2], 1)[:2]
        checked = self._governor.menu.checked(ranked, leading)
        return np.asarray(self._governor.decide_ranked(checked, tags))

    def _columns(self) -> dict[str, Array]:
        """What governance adds to each lane's `info`."""
        governor = self._governor
        turn, values = governor.state.turn, governor.minutes.values
        columns = {
            "proposed_action": governor.menu.pick(values, turn.proposed),
            "executed_action": governor.menu.pick(values, turn.executed),
            "intervened": turn.intervened.copy(),
            "deadlock": turn.deadlock.copy(),
        }
        if governor.constraints.functions:
            columns["cost"] = turn.cost.copy()
        return columns

    def _penalised(self, reward: Array) -> Array:
        if self._penalty is None:
            return reward
        reward, penalty = (
            np.asarray(reward),
            self._penalty.charge(self._governor.state.turn.intervened),
        )
        return np.asarray(reward - penalty, np.result_type(reward.dtype, np.float32))
