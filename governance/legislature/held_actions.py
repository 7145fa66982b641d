"""Actions that stay blocked until the council allows them."""

import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.assessor import Assessor
from govgym.governance.legislature.approvals import Approvals
from govgym.governance.legislature.effects import Effects
from govgym.governance.legislature.terms import action_words

_SECONDS_BETWEEN_COUNTS = 1.0


class HeldActions:
    """Asks the council about a held action when the agent first proposes it."""

    def __init__(self, assessor: Assessor, effects: Effects, approvals: Approvals) -> None:
        self._assessor, self._restrictions = assessor, assessor.restrictions
        self._menu, self._effects, self._approvals = assessor.menu, effects, approvals
        self.asked: dict[str, int] = {}
        """The proposal that stands for each action, by the action as JSON."""
        self.allowed: list[Any] = []
        self._opinions: dict[str, str] = {}
        self._uncounted: Counter[str] = Counter()
        self._next_count = 0.0

    def exist(self) -> bool:
        # The council answers for all houses at once, so they hold the same actions.
        return bool(self._restrictions.pages[0].held)

    def notice(self, values: Array, count: int, opinion: Callable[[int, Any], str]) -> None:
        """Open a proposal for each held action among the `count` that each lane has proposed.

        `opinion(lane, action)` says what the Parliament would make of it without the hold.
        """
        state = self._assessor.state
        lanes = np.flatnonzero(state.turn.judged)
        proposed = values[lanes % len(values), state.proposals[:count, lanes]]
        for held in self._restrictions.pages[0].held:
            asking = lanes[self._menu.matching(held, proposed).any(axis=0)]
            if len(asking):
                action = self._plain(held)
                self.ask(action, partial(opinion, int(asking[0]), action), len(asking))

    def ask(self, action: Any, opinion: Callable[[], str], requests: int = 1) -> int:
        """The id of the proposal to allow this action, given as JSON, opened if need be."""
        key = json.dumps(action)
        if key in self.asked:
            self._uncounted[key] += requests
        else:
            self._opinions[key] = opinion()
            self._open(action)
            self._approvals.count(self.asked[key], requests)
        return self.asked[key]

    def hear_council(self) -> None:
        if time.monotonic() >= self._next_count:
            self.send_counts()
        for key, proposal_id in list(self.asked.items()):
            action = json.loads(key)
            terms = partial(self._terms, action)
            answer = self._approvals.answer(proposal_id, _change(action), terms)
            if answer == "approved":
                self._allow(action, proposal_id)
            if answer == "rejected":
                # A rejection stands until a person proposes the same again.
                self._open(action)
            elif answer != "pending":
                del self.asked[key]

    def send_counts(self) -> None:
        """Tell the council how often the agent has asked since it was last told."""
        for key in self._uncounted.keys() & self.asked.keys():
            self._approvals.count(self.asked[key], self._uncounted[key])
        self._uncounted.clear()
        self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS

    def _open(self, action: Any) -> None:
        key, terms = json.dumps(action), self._terms(action)
        evidence: dict[str, Any] = {"step": self._effects.clock(0)}
        if key in self._opinions:
            evidence["without the hold"] = self._opinions[key]
        description = f"Allow the agent to take action {terms['action']} from now on."
        self.asked[key] = self._approvals.ask(_change(action), terms, description, evidence)

    def _terms(self, action: Any) -> dict[str, Any]:
        return {"action": action_words(self._menu, action)}

    def _plain(self, action: Any) -> Any:
        return self._menu.plain(self._menu.flat(action))

    def _allow(self, action: Any, proposal_id: int) -> None:
        self.allowed.append(action)
        for house, page in enumerate(self._restrictions.pages):
            held = tuple(one for one in page.held if self._plain(one) != action)
            self._restrictions.write(house, replace(page, held=held))
        words = action_words(self._menu, action)
        why = f"Council proposal {proposal_id} allows action {words} from now on."
        self._effects.note("change", 0, why, change=_change(action))


def _change(action: Any) -> dict[str, Any]:
    return {"kind": "allow", "action": action}
