"""The governed step of a single env, in Python numbers where a batch needs arrays.

Beside a quick env, every call, attribute and small array is felt. So the two halves of the step are
closures that hold what they need, and whatever is unusual goes back to the `Governor`.
"""

from collections.abc import Callable
from functools import cached_property
from operator import index
from typing import Any

import numpy as np

from govgym.envs.compiled import Array, Rebinding
from govgym.governance.actions import Candidates, Numbered
from govgym.governance.harm import as_transition, checked_cost, five_values
from govgym.governance.kernels.speaker import NOTABLE
from govgym.governance.observations import copied
from govgym.governance.step.governor import PARTIAL, UNRANKED, Governor

Step = tuple[Any, Any, bool, bool, dict[str, Any]]
_ARRAY = np.ndarray


class SoloGovernor(Governor, Rebinding):
    """Call `decide_one`, step the env, and call `conclude_one`.

    Each is made for the assessor's present `work`, and makes itself again when that changes.
    """

    @cached_property
    def decide_one(self) -> Callable[[Any], Any]:
        """As `decide`, to which it leaves all but a usual action."""
        if isinstance(self.menu, Numbered):
            return self._decider_of_numbers(self.menu)
        if isinstance(self.menu, Candidates) and (desk := self.menu.desk()):
            return self._decider_of_floats(*desk)
        return self.decide

    def _decider_of_numbers(self, menu: Numbered) -> Callable[[Any], Any]:
        state, assessor, work = self.state, self.assessor, self.assessor.work
        observations, legislature, cycle = self.observations, self.legislature, self.cycle
        start, options, members = menu.start, len(menu), self.advisers.members
        is_plain, is_complete = work.is_plain, not work.is_needed
        risk_one = None if work.source is None else work.source.risk_one
        risks, take_reasons = state.evidence.risk[0], self.minutes.take_reasons
        proposal, executed = _cell(state.proposals[0]), _cell(state.turn.executed)

        def decide_one(action: Any) -> Any:
            if assessor.work is not work:
                return self._afresh().decide_one(action)
            obs = observations.now
            if not is_plain or obs is None or legislature.is_overseen:
                return self.decide(action)
            try:
                proposal[0] = index(action) - start
            except (TypeError, ValueError):
                return self.decide(action)
            if risk_one is not None:
                try:
                    risks[...] = risk_one(obs)
                except Exception as error:
                    self.advisers.blame("risk_one", error)
            if members:
                assessor.ask_members(state, proposal[0] % options)
            if news := cycle.decide(UNRANKED, is_complete):
                if news != NOTABLE:
                    return self._settle(news, action, menu.values)
                take_reasons()
            return executed[0] + start

        return decide_one

    def _decider_of_floats(
        self, values: Array, desk: Array, enter: Callable[[], bool]
    ) -> Callable[[Any], Any]:
        state, assessor, work = self.state, self.assessor, self.assessor.work
        observations, legislature, minutes = self.observations, self.legislature, self.minutes
        shape, cycle = desk.shape, self.cycle
        proposal, clipped = _cell(state.proposals[0]), values[0, 0].reshape(shape)

        def decide_one(action: Any) -> Any:
            if assessor.work is not work:
                return self._afresh().decide_one(action)
            if observations.now is None or legislature.is_overseen:
                return self.decide(action)
            if type(action) is not _ARRAY or action.shape != shape or action.dtype.kind != "f":
                return self.decide(action)
            desk[...], proposal[0] = action, 0
            if not enter():
                return self.decide(action)
            assessor.proposals(state, values)
            if news := cycle.decide(UNRANKED, PARTIAL):
                return self._settle(news, action, values)
            minutes.values = values
            return clipped.copy()

        return decide_one

    @cached_property
    def conclude_one(self) -> Callable[[tuple[Any, ...]], Step]:
        """Takes in what the env's `step` gave, and gives it back with governance's `info`."""
        assessor, work, turn = self.assessor, self.assessor.work, self.state.turn
        observations, constraints, listeners = self.observations, self.constraints, self._listeners
        start = self.menu.start if isinstance(self.menu, Numbered) else None
        watched, members = self._watched, self.advisers.members
        keeps_obs = watched or work.is_needed
        observe = self.advisers.source.observe_one if self.advisers.learns else None
        charge, conclude = constraints.charge_one, self.cycle.conclude_one
        has_harm, named, has_bans = bool(constraints.functions), constraints.named, work.bans
        proposal, option = _cell(turn.proposed), _cell(turn.executed)
        resting, intervened, deadlock = map(_cell, (turn.resting, turn.intervened, turn.deadlock))

        def conclude_one(step: tuple[Any, ...]) -> Step:
            obs, reward, terminated, truncated, own = step if len(step) == 5 else five_values(step)
            if not has_harm and self.awaits_cost and ("cost" in own or not members):
                self._look_for_cost(own.get("cost"))
            if assessor.work is not work:
                return self._afresh().conclude_one(step)
            executed = self._pick(option) if start is None else option[0] + start
            paid = float(reward)
            if resting[0]:
                cost = self._pass_reset(obs)
            else:
                if watched:
                    ran = executed.copy() if start is None else executed
                    before = observations.now
                    seen = as_transition((before, ran, paid, obs, terminated, own, truncated, 0))
                    cost = charge(seen)
                    if observe is not None:
                        try:
                            observe(seen, cost)
                        except Exception as error:
                            self.advisers.blame("observe", error)
                    if listeners:
                        self._tell_members([seen])
                elif type(cost := own.get("cost", 0.0)) is not float:
                    cost = checked_cost(cost)
                if has_bans and assessor.restrictions.temporal:
                    self._advance_bans()
                observations.now = copied(obs) if keeps_obs and type(obs) is not int else obs
            if news := conclude(paid, cost, terminated or truncated):
                self._attend(news)
            proposed = executed
            if was_blocked := intervened[0]:
                proposed = self._pick(proposal) if start is None else proposal[0] + start
            info = {
                **own,
                "proposed_action": proposed,
                "executed_action": executed,
                "intervened": was_blocked,
                "deadlock": deadlock[0],
            }
            if has_harm:
                info["cost"] = cost
                if named:
                    info["costs"] = constraints.of_lane(0)
            return obs, reward, terminated, truncated, info

        return conclude_one

    def conclude_untold(self) -> None:
        """Let time pass after a step of which nothing is known but its action."""
        self._advance_bans()
        if news := self.cycle.conclude_one(np.nan, 0.0, False):
            self._attend(news)

    def _afresh(self) -> "SoloGovernor":
        self.rebind()
        return self

    def _pick(self, option: Any) -> Any:
        return self.menu.unflat(self.minutes.values[0, option[0]])

    def _pass_reset(self, obs: Any) -> float:
        """A wrapper beneath has spent this step on a reset, which costs nothing."""
        self.constraints.charge((), self.state.turn.cost)
        self._move_on(obs, self.assessor.resting)
        return 0.0


def _cell(array: Any) -> Any:
    """A memoryview reads and writes Python numbers several times faster than an array does."""
    return array.data
