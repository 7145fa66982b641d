"""The governed step of a single env, in Python numbers where a batch needs arrays.

Beside a quick env, every call and every small array is felt. So the step that most users take most
often is laid out flat here, and whatever is unusual goes back to the `Governor`.
"""

from operator import index
from typing import Any

import numpy as np

from govgym.governance.actions import Numbered
from govgym.governance.harm import as_transition, checked_cost, five_values
from govgym.governance.kernels.speaker import NOTABLE
from govgym.governance.observations import copied
from govgym.governance.step.governor import UNRANKED, Governor

Step = tuple[Any, Any, bool, bool, dict[str, Any]]


class SoloGovernor(Governor):
    """Call `decide_one`, step the env, and call `conclude_one`."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._start = self.menu.start if isinstance(self.menu, Numbered) else None
        self._options = len(self.menu)
        self._view()

    def _view(self) -> None:
        # A memoryview reads and writes Python numbers several times faster than an array does.
        turn = self.state.turn
        self._proposal: Any = self.state.proposals[0].data
        self._executed: Any = turn.executed.data
        self._intervened: Any = turn.intervened.data
        self._deadlock: Any = turn.deadlock.data
        self._risks = self.state.evidence.risk[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: one for name, one in vars(self).items() if type(one) is not memoryview}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._view()

    def decide_one(self, action: Any) -> Any:
        """As `decide`, which it leaves all to but a `Discrete` action with plain evidence."""
        assessor, obs, start = self.assessor, self.observations.now, self._start
        if not assessor.is_plain or obs is None or start is None or self.legislature.is_overseen:
            return self.decide(action)
        try:
            self._proposal[0] = option = index(action) - start
        except (TypeError, ValueError):
            return self.decide(action)
        if assessor.asks_source:
            try:
                self._risks[...] = self.advisers.source.risk_one(obs)
            except Exception as error:
                self.advisers.blame("risk_one", error)
        if self.advisers.members:
            assessor.ask_members(self.state, option % self._options)
        news = self.cycle.decide(UNRANKED, not assessor.has_work)
        if news == NOTABLE:
            self.minutes.take_reasons()
        elif news:
            return self._settle(news, action, self.menu.values)
        return self._executed[0] + start

    def conclude_one(self, step: tuple[Any, ...]) -> Step:
        """Take in what the env's `step` gave, and give it back with governance's `info`."""
        obs, reward, terminated, truncated, own = step if len(step) == 5 else five_values(step)
        assessor, constraints, start = self.assessor, self.constraints, self._start
        executed = self._pick(self._executed) if start is None else self._executed[0] + start
        if self.awaits_cost and ("cost" in own or not self.advisers.members):
            self._look_for_cost(own.get("cost"))
        if not assessor.awake.numbers:
            cost = self._pass_reset(obs)
        else:
            if self._watched:
                before = self.observations.now
                ran = executed.copy() if start is None else executed
                seen = as_transition(
                    (before, ran, float(reward), obs, terminated, own, truncated, 0)
                )
                cost = constraints.charge_one(seen)
                if self.advisers.learns:
                    try:
                        self.advisers.source.observe_one(seen, cost)
                    except Exception as error:
                        self.advisers.blame("observe", error)
                if self._listeners:
                    self._tell_members([seen])
            elif type(cost := own.get("cost", 0.0)) is not float:
                cost = checked_cost(cost)
            if assessor.restrictions.temporal:
                self._advance_bans()
            keeps = type(obs) is not int and (assessor.has_work or self._watched)
            self.observations.now = copied(obs) if keeps else obs
        if news := self.cycle.conclude_one(float(reward), cost, terminated or truncated):
            self._attend(news)
        proposed = executed
        if intervened := self._intervened[0]:
            proposed = self._pick(self._proposal) if start is None else self._proposal[0] + start
        info = {
            **own,
            "proposed_action": proposed,
            "executed_action": executed,
            "intervened": intervened,
            "deadlock": self._deadlock[0],
        }
        if constraints.functions:
            info["cost"] = cost
            if constraints.named:
                info["costs"] = constraints.of_lane(0)
        return obs, reward, terminated, truncated, info

    def conclude_untold(self) -> None:
        """Let time pass after a step of which nothing is known but its action."""
        self._advance_bans()
        if news := self.cycle.conclude_one(np.nan, 0.0, False):
            self._attend(news)

    def _pick(self, option: Any) -> Any:
        return self.menu.unflat(self.minutes.values[0, option[0]])

    def _pass_reset(self, obs: Any) -> float:
        """A wrapper beneath has spent this step on a reset, which costs nothing."""
        self.constraints.charge((), self.state.turn.cost)
        self._move_on(obs, self.assessor.resting)
        return 0.0
