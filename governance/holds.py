"""Actions that stay blocked until the council allows them."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from govgym.governance.briefing import Briefing
from govgym.governance.legislature import Legislature


class Holds:
    def __init__(self, briefing: Briefing, legislature: Legislature) -> None:
        self._briefing, self._book, self._menu = briefing, briefing.book, briefing.menu
        self._statutes, self._petitions = legislature.statutes, legislature.petitions
        self.asked: dict[str, int] = {}
        """The proposal that stands for each action, by the action as JSON."""
        self.allowed: list[Any] = []

    def exist(self) -> bool:
        # The council answers for all houses at once, so they hold the same actions.
        return bool(self._book.pages[0].held)

    def awaits_council(self) -> bool:
        return bool(self.asked)

    def notice(self) -> None:
        """Open a proposal for each held action that the agent has just proposed."""
        floor = self._briefing.floor
        docket = floor.docket[: floor.terms["submitted"][0], floor.turn.judged]
        for action in self._book.pages[0].held:
            matching = self._menu.matching(action)
            lanes = np.flatnonzero(floor.turn.judged) % len(matching)
            if matching[lanes, docket].any():
                self.ask(self._plain(action))

    def ask(self, action: Any) -> int:
        """The id of the proposal to allow this action, given as JSON, opened if need be."""
        if (known := self.asked.get(json.dumps(action))) is None:
            step = self._statutes.clock(0)
            description = f"Allow the agent to take action {action} from now on"
            known = self._petitions.ask(_change(action), description, {"step": step})
            self.asked[json.dumps(action)] = known
        return known

    def hear_council(self) -> None:
        for key, proposal_id in list(self.asked.items()):
            action = json.loads(key)
            answer = self._petitions.answer(proposal_id, _change(action))
            if answer == "approved":
                self._allow(action, proposal_id)
            if answer == "rejected":
                # A rejection stands until a person proposes the same again.
                del self.asked[key]
                self.ask(action)
            elif answer != "pending":
                del self.asked[key]

    def _plain(self, action: Any) -> Any:
        return self._menu.flat(action).reshape(self._menu.shape).tolist()

    def _allow(self, action: Any, proposal_id: int) -> None:
        self.allowed.append(action)
        for house, page in enumerate(self._book.pages):
            held = tuple(one for one in page.held if self._plain(one) != action)
            self._book.write(house, replace(page, held=held))
        self._statutes.changed()
        why = f"Council proposal {proposal_id} allows action {action} from now on."
        self._statutes.note("change", 0, why, change=_change(action))


def _change(action: Any) -> dict[str, Any]:
    return {"kind": "allow", "action": action}
