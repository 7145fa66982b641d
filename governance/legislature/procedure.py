"""A motion's way from its mover to its effect: the vote, the council and the wait."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.assessor import Assessor
from govgym.governance.kernels.hearing import allowance
from govgym.governance.kernels.state import ABSTAIN, MEMORY, NEVER, NOBODY, house_of
from govgym.governance.law.clauses import Contract
from govgym.governance.law.constitution import Constitution
from govgym.governance.law.motions import (
    Amend,
    Commit,
    Enact,
    Motion,
    MotionRefused,
    Release,
    Resolution,
    Revoke,
    Status,
)
from govgym.governance.legislature import self_binding
from govgym.governance.legislature.approvals import Approvals
from govgym.governance.legislature.effects import PEOPLE, Effects
from govgym.governance.legislature.held_actions import HeldActions
from govgym.governance.legislature.parameters import Parameters, Tier
from govgym.governance.legislature.records import Records
from govgym.governance.legislature.terms import in_words, terms_of
from govgym.governance.legislature.vote import Bar, hold_vote
from govgym.governance.strict import closest, fold

_FOUND_OUT = 0.2  # Memory's score for a temptation: low, but binding is left to the vote.
_BARS = {
    Tier.CONSTITUTIONAL: Bar.EVERY_MEMBER,
    Tier.OPERATIONAL: Bar.TWO_THIRDS,
    Tier.DYNAMIC: Bar.MAJORITY,
}


@dataclass
class Pending:
    """A motion that the members have passed, and that waits for the council or for its step."""

    motion: Motion
    house: int
    mover: str
    reason: str = ""
    proposal_id: int | None = None
    due: int | None = None


class Legislature:
    """Holds the constitution, and all that has been moved under it."""

    def __init__(self, assessor: Assessor, constitution: Constitution, records: Records) -> None:
        self._assessor, self._state, self.records = assessor, assessor.state, records
        self.convene(constitution)

    def convene(self, constitution: Constitution) -> None:
        """Go back to genesis, under this constitution."""
        assessor, state, self.constitution = self._assessor, self._state, constitution
        self.parameters = Parameters(state, constitution, assessor.advisers.members)
        self.effects = Effects(assessor, constitution, self.parameters, self.records)
        self.approvals = Approvals(constitution.oversight, self.records, assessor.menu)
        self.held = HeldActions(assessor, self.effects, self.approvals)
        self.is_overseen = self.records.log is not None or self.approvals.council is not None
        self.pending: list[Pending] = []
        self.moved: dict[int, tuple[int, Counter[str]]] = {}
        """By house: a step, and how many motions each mover has made in it."""
        for array in (state.totals, state.house, state.seats, state.past, state.diary):
            array[...] = 0
        state.past["recall"], state.diary["option"] = ABSTAIN, NOBODY
        state.house["wake"] = min((c.term or NEVER for c in constitution.contracts), default=NEVER)
        state.house["review_at"] = 0 if state.diary.size else NEVER
        state.terms["sittings"] = state.turn.judged[:] = 0
        self.restart(np.arange(len(state.lane)))
        self.effects.found()
        assessor.restrictions.restart(np.arange(len(state.lane)))

    def restart(self, lanes: Array) -> None:
        """Clear what belongs to one episode, in these lanes."""
        own = self._state.lane
        own["risk_left"][lanes] = self._state.terms["risk_budget"][0]
        own["raised"][lanes] = own["stuck"][lanes] = own["age"][lanes] = 0

    def move(
        self, motion: Motion, mover: str, lane: int, reason: str, approval: int | None = None
    ) -> Resolution:
        """Put a motion. `approval` is a council proposal that may already authorise it."""
        house, effects = house_of(self._state, lane), self.effects
        note = partial(effects.note, "motion", house, mover=mover, motion=str(motion))
        self.records.flush()
        try:
            mover = self._admit(mover, house)
            motion = effects.checked(motion, house)
            self._check_standing(motion, mover, house)
            names, trial = self.parameters.members, partial(effects.trial, motion, house)
            bar = self._bar(motion)
            count = hold_vote(self._assessor, names, motion, mover == "agent", bar, lane, trial)
        except MotionRefused as refusal:
            note(f"Refused: {mover} moved to {motion}. {refusal}", passed=False, scores={})
            self.records.flush()
            raise
        words = f"{'Passed' if count.passed else 'Failed'}: {mover} moved to {motion}. "
        words += f"{reason} {count.words}".lstrip()
        note(words, passed=count.passed, scores=count.scores)
        self.records.flush()
        if not count.passed:
            return Resolution("failed", count.scores, words)
        item = Pending(motion, house, mover, reason, approval)
        if approval is None and self._needs_council(motion):
            evidence = {"step": effects.clock(house), "vote": words}
            terms, description = self._terms(motion, house), self.describe(motion, house)
            item.proposal_id = self.approvals.ask(motion.change(), terms, description, evidence)
        due: int | None
        if item.proposal_id is None:
            answer, due = "approved", self._schedule(item)
        else:
            self.pending.append(item)
            answer, due = self._consult(item)
        self.attend(house)
        if due is None:
            words += f" Council proposal {item.proposal_id} is {answer}."
            status: Status = "awaiting_council" if answer == "pending" else "failed"
            return Resolution(status, count.scores, words, None, item.proposal_id)
        if due > effects.clock(house):
            return Resolution("scheduled", count.scores, f"{words} It acts at step {due}.", due)
        return Resolution("in_effect", count.scores, words, due)

    def describe(self, motion: Motion, house: int) -> str:
        """What a checked motion would do here and now, in words."""
        page = self._assessor.restrictions.pages[house]
        return in_words(motion, self._terms(motion, house), page)

    def close(self) -> None:
        self.records.close()
        self.held.send_counts()

    def poll_council(self) -> None:
        """Hear the council, if anything waits for it and it is time to ask again."""
        if self.held.asked or any(item.due is None for item in self.pending):
            self.approvals.poll(self.hear_council)

    def hear_council(self) -> None:
        for item in [item for item in self.pending if item.due is None]:
            self._consult(item)
            self.attend(item.house)
        self.held.hear_council()
        self.records.flush()

    def attend_to_all(self) -> None:
        """Do what has fallen due: ends of contracts, delayed changes, and Memory's reviews."""
        houses = self._state.house
        for house in np.flatnonzero(houses["clock"] >= houses["wake"]).tolist():
            self.attend(house)
        for house in np.flatnonzero(houses["review_due"]).tolist():
            self._consider_binding(house)

    def _consider_binding(self, house: int) -> None:
        state, menu = self._state, self._assessor.menu
        finding = self_binding.review(
            state, house, self._assessor.restrictions.standing[house] == 0
        )
        if finding is None or not state.seats["seated"][house, MEMORY]:
            return
        state.past["recall"][house, finding.option] = _FOUND_OUT
        action = menu.plain(menu.values[0, finding.option])
        name = f"no-{menu.names[finding.option] if menu.names else f'action-{action}'}"
        motion = Enact(contract=Contract(name=name, actions=(action,)))
        # A refusal is on the record, and the next review tries again.
        with suppress(MotionRefused):
            if self.move(motion, "Memory", house, str(finding)):
                state.house["reviews"][house] = 0

    def attend(self, house: int) -> None:
        """Give effect to all that is due in a house, and set the time of its next call."""
        effects, now = self.effects, self.effects.clock(house)
        effects.end_contracts(house)
        for item in [item for item in self.pending if item.house == house]:
            if item.due is not None and item.due <= now:
                self.pending.remove(item)
                try:
                    motion = effects.checked(item.motion, house)
                    self._check_not_loosening(motion, item.mover, house)
                except MotionRefused as refusal:
                    self._lapse(item, str(refusal))
                else:
                    mover = "council" if item.proposal_id else item.mover
                    effects.apply(motion, house, mover, item.reason)
        times = [one.ends_at for one in self._assessor.restrictions.pages[house].contracts]
        times += [item.due for item in self.pending if item.house == house]
        wake = min((time for time in times if time is not None), default=NEVER)
        self._state.house["wake"][house] = wake
        self.records.flush()

    def _admit(self, mover: str, house: int) -> str:
        """The mover's own name, if it may make another motion in this step."""
        parameters = self.parameters
        movers = {fold(name): name for name in ("user", "council", "agent", *parameters.members)}
        if fold(mover) not in movers:
            raise MotionRefused(f"{mover!r} cannot move a motion{closest(mover, movers.values())}")
        mover = movers[fold(mover)]
        if mover in PEOPLE:
            return mover
        if mover == "agent":
            state = self._state.house[house]
            budget = allowance(int(state["agent_budget"]), int(state["strikes"]))
        else:
            seated = parameters.get(house, f"{mover}.seated")
            budget = parameters.get(house, f"{mover}.budget") if seated else 0
        now = self.effects.clock(house)
        if self.moved.get(house, (None,))[0] != now:
            self.moved[house] = (now, Counter())
        made = self.moved[house][1]
        if made[mover] >= budget:
            raise MotionRefused(f"{mover} has used its budget of {budget} motions in this step.")
        made[mover] += 1
        return mover

    def _check_standing(self, motion: Motion, mover: str, house: int) -> None:
        self._check_not_loosening(motion, mover, house)
        if self._needs_council(motion) and self.approvals.council is None:
            raise MotionRefused(
                "A constitutional change needs a council's approval, and this constitution names "
                "no council under [oversight]."
            )
        if any(item.motion == motion and item.house == house for item in self.pending):
            raise MotionRefused("The same motion has passed already, and is waiting.")

    def _check_not_loosening(self, motion: Motion, mover: str, house: int) -> None:
        if mover != "agent" or self._needs_council(motion) or isinstance(motion, Enact):
            return
        if isinstance(motion, Amend):
            allowed = self.parameters.tightens(house, motion.parameter, motion.value)
        else:
            contracts = self._assessor.restrictions.pages[house].contracts
            allowed = any(motion == Revoke(contract=c.name) for c in contracts if c.mover == mover)
        if not allowed:
            raise MotionRefused("An agent cannot loosen rules that others set for it.")

    def _tier(self, motion: Motion) -> Tier | None:
        if isinstance(motion, Amend):
            return self.parameters.tier(motion.parameter)
        return Tier.CONSTITUTIONAL if isinstance(motion, Commit | Release) else None

    def _bar(self, motion: Motion) -> Bar:
        if tier := self._tier(motion):
            return _BARS[tier]
        return Bar.TWO_THIRDS if isinstance(motion, Enact) else Bar.EVERY_MEMBER

    def _needs_council(self, motion: Motion) -> bool:
        subject = fold(motion.parameter if isinstance(motion, Amend) else motion.kind)
        marked = {*map(fold, self.constitution.oversight.changes)}
        return self._tier(motion) is Tier.CONSTITUTIONAL or bool(
            marked & {subject, subject.rpartition(".")[2]}
        )

    def _terms(self, motion: Motion, house: int) -> dict[str, Any]:
        page = self._assessor.restrictions.pages[house]
        return terms_of(motion, self._assessor.menu, page, self.parameters, house)

    def _consult(self, item: Pending) -> tuple[str, int | None]:
        """Take the council's answer; give it, and the step of effect if it approves."""
        assert item.proposal_id is not None
        terms = partial(self._terms, item.motion, item.house)
        answer = self.approvals.answer(item.proposal_id, item.motion.change(), terms)
        if answer != "pending":
            self.pending.remove(item)
            if answer == "approved":
                return answer, self._schedule(item)
            self._lapse(item, f"Council proposal {item.proposal_id} is {answer}.")
        return answer, None

    def _schedule(self, item: Pending) -> int:
        now, tier = self.effects.clock(item.house), self._tier(item.motion)
        if isinstance(item.motion, Revoke):
            names = [one.name for one in self._assessor.restrictions.pages[item.house].contracts]
            if item.motion.contract not in names:
                return now
            end = now + self.constitution.timelock
            return self.effects.set_end(item.house, item.motion.contract, end)
        item.due = now + getattr(self.constitution.cooling_off, tier or "", 0)
        self.pending.append(item)
        return item.due

    def _lapse(self, item: Pending, why: str) -> None:
        words = f"The motion to {item.motion} lapsed. {why}"
        self.effects.note("change", item.house, words, change=item.motion.change(), lapsed=True)
