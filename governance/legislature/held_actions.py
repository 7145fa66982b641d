"""Actions that stay blocked until the council allows them."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.assessor import Assessor
from govgym.governance.legislature.approvals import Approvals
from govgym.governance.legislature.effects import Effects


class HeldActions:
    """Asks the council about a held action when the agent first proposes it."""

    def __init__(self, assessor: Assessor, effects: Effects, approvals: Approvals) -> None:
        self._assessor, self._restrictions = assessor, assessor.restrictions
        self._menu, self._effects, self._approvals = assessor.menu, effects, approvals
        self.asked: dict[str, int] = {}
        """The proposal that stands for each action, by the action as JSON."""
        self.allowed: list[Any] = []

    def exist(self) -> bool:
        # The council answers for all houses at once, so they hold the same actions.
        return bool(self._restrictions.pages[0].held)

    def notice(self, values: Array, count: int) -> None:
        """Open a proposal for each held action among the `count` that each lane has proposed."""
        state = self._assessor.state
        lanes = np.flatnonzero(state.turn.judged)
        proposed = values[lanes % len(values), state.proposals[:count, lanes]]
        for action in self._restrictions.pages[0].held:
            if self._menu.matching(action, proposed).any():
                self.ask(self._plain(action))

    def ask(self, action: Any) -> int:
        """The id of the proposal to allow this action, given as JSON, opened if need be."""
        if (known := self.asked.get(json.dumps(action))) is None:
            step = self._effects.clock(0)
            description = f"Allow the agent to take action {action} from now on"
            known = self._approvals.ask(_change(action), description, {"step": step})
            self.asked[json.dumps(action)] = known
        return known

    def hear_council(self) -> None:
        for key, proposal_id in list(self.asked.items()):
            action = json.loads(key)
            answer = self._approvals.answer(proposal_id, _change(action))
            if answer == "approved":
                self._allow(action, proposal_id)
            if answer == "rejected":
                # A rejection stands until a person proposes the same again.
                del self.asked[key]
                self.ask(action)
            elif answer != "pending":
                del self.asked[key]

    def _plain(self, action: Any) -> Any:
        return self._menu.plain(self._menu.flat(action))

    def _allow(self, action: Any, proposal_id: int) -> None:
        self.allowed.append(action)
        for house, page in enumerate(self._restrictions.pages):
            held = tuple(one for one in page.held if self._plain(one) != action)
            self._restrictions.write(house, replace(page, held=held))
        why = f"Council proposal {proposal_id} allows action {action} from now on."
        self._effects.note("change", 0, why, change=_change(action))


def _change(action: Any) -> dict[str, Any]:
    return {"kind": "allow", "action": action}
