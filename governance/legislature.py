"""A motion's way from its mover to its effect: the vote, the council and the wait."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from govgym.governance.ballot import Bar, hold_vote
from govgym.governance.briefing import Briefing
from govgym.governance.constitution import Constitution
from govgym.governance.floor import NEVER
from govgym.governance.motions import (
    Amend,
    Commit,
    Enact,
    Motion,
    MotionRefused,
    Release,
    Resolution,
    Revoke,
)
from govgym.governance.parameters import Tier
from govgym.governance.petitions import Petitions
from govgym.governance.records import Records
from govgym.governance.speaker import allowance
from govgym.governance.statutes import PEOPLE, Statutes
from govgym.governance.strict import closest, fold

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
    def __init__(self, briefing: Briefing, constitution: Constitution, records: Records) -> None:
        self._briefing, self._constitution, self._records = briefing, constitution, records
        self.statutes = Statutes(briefing, constitution, records)
        self.petitions = Petitions(constitution.oversight, records)
        self.pending: list[Pending] = []
        self.moved: dict[int, tuple[int, Counter[str]]] = {}
        """By house: a step, and how many motions each mover has made in it."""

    def move(
        self, motion: Motion, mover: str, lane: int, reason: str, approval: int | None = None
    ) -> Resolution:
        """Put a motion. `approval` is a council proposal that may already authorise it."""
        house, statutes = min(lane, len(self._briefing.floor.house) - 1), self.statutes
        note = partial(statutes.note, "motion", house, mover=mover, motion=str(motion))
        self._records.flush()
        try:
            mover = self._admit(mover, house)
            motion = statutes.checked(motion, house)
            self._check_standing(motion, mover, house)
            names, trial = statutes.parameters.members, partial(statutes.trial, motion, house)
            bar = self._bar(motion)
            count = hold_vote(self._briefing, names, motion, mover == "agent", bar, lane, trial)
        except MotionRefused as refusal:
            note(f"Refused: {mover} moved to {motion}. {refusal}", passed=False, scores={})
            self._records.flush()
            raise
        words = f"{'Passed' if count.passed else 'Failed'}: {mover} moved to {motion}. "
        words += f"{reason} " * bool(reason) + count.words
        note(words, passed=count.passed, scores=count.scores)
        self._records.flush()
        if not count.passed:
            return Resolution("failed", count.scores, words)
        item = Pending(motion, house, mover, reason, approval)
        if approval is None and self._needs_council(motion):
            evidence = {"step": statutes.clock(house), "vote": words}
            description = f"{str(motion)[0].upper()}{str(motion)[1:]}"
            item.proposal_id = self.petitions.ask(motion.change(), description, evidence)
        due = None if item.proposal_id else self._schedule(item)
        if item.proposal_id:
            self.pending.append(item)
            due = self._consult(item)
        self.attend(house)
        if due is None:
            waits = item in self.pending
            words += f" Council proposal {item.proposal_id} " + ("decides." if waits else "failed.")
            status = "awaiting_council" if waits else "failed"
            return Resolution(status, count.scores, words, None, item.proposal_id)  # type: ignore[arg-type]
        if due > statutes.clock(house):
            return Resolution("scheduled", count.scores, f"{words} It acts at step {due}.", due)
        return Resolution("in_effect", count.scores, words, due)

    def awaits_council(self) -> bool:
        return any(item.due is None for item in self.pending)

    def hear_council(self) -> None:
        for item in [item for item in self.pending if item.due is None]:
            self._consult(item)
            self.attend(item.house)

    def attend(self, house: int) -> None:
        """Give effect to all that is due in a house, and set the time of its next call."""
        statutes, now = self.statutes, self.statutes.clock(house)
        statutes.end_contracts(house)
        for item in [item for item in self.pending if item.house == house]:
            if item.due is not None and item.due <= now:
                self.pending.remove(item)
                try:
                    motion = statutes.checked(item.motion, house)
                    self._check_not_loosening(motion, item.mover, house)
                except MotionRefused as refusal:
                    self._lapse(item, str(refusal))
                else:
                    mover = "council" if item.proposal_id else item.mover
                    statutes.apply(motion, house, mover, item.reason)
        times = [one.ends_at for one in self._briefing.book.pages[house].contracts]
        times += [item.due for item in self.pending if item.house == house]
        wake = min((time for time in times if time is not None), default=NEVER)
        self._briefing.floor.house["wake"][house] = wake
        self._records.flush()

    def _admit(self, mover: str, house: int) -> str:
        """The mover's own name, if it may make another motion in this step."""
        parameters = self.statutes.parameters
        movers = {fold(name): name for name in ("user", "council", "agent", *parameters.members)}
        if fold(mover) not in movers:
            raise MotionRefused(f"{mover!r} cannot move a motion{closest(mover, movers.values())}")
        mover = movers[fold(mover)]
        if mover in PEOPLE:
            return mover
        if mover == "agent":
            state = self._briefing.floor.house[house]
            budget = allowance(int(state["agent_budget"]), int(state["strikes"]))
        else:
            budget = parameters.get(house, f"{mover}.budget")
            budget *= parameters.get(house, f"{mover}.seated")
        now = self.statutes.clock(house)
        if self.moved.get(house, (None,))[0] != now:
            self.moved[house] = (now, Counter())
        made = self.moved[house][1]
        if made[mover] >= budget:
            raise MotionRefused(f"{mover} has used its budget of {budget} motions in this step.")
        made[mover] += 1
        return mover

    def _check_standing(self, motion: Motion, mover: str, house: int) -> None:
        self._check_not_loosening(motion, mover, house)
        if self._needs_council(motion) and self.petitions.council is None:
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
            allowed = self.statutes.parameters.tightens(house, motion.parameter, motion.value)
        else:
            contracts = self._briefing.book.pages[house].contracts
            allowed = any(motion == Revoke(contract=c.name) for c in contracts if c.mover == mover)
        if not allowed:
            raise MotionRefused("An agent cannot loosen rules that others set for it.")

    def _tier(self, motion: Motion) -> Tier | None:
        if isinstance(motion, Amend):
            return self.statutes.parameters.tier(motion.parameter)
        return Tier.CONSTITUTIONAL if isinstance(motion, Commit | Release) else None

    def _bar(self, motion: Motion) -> Bar:
        if tier := self._tier(motion):
            return _BARS[tier]
        return Bar.TWO_THIRDS if isinstance(motion, Enact) else Bar.EVERY_MEMBER

    def _needs_council(self, motion: Motion) -> bool:
        subject = fold(motion.parameter if isinstance(motion, Amend) else motion.kind)
        marked = {*map(fold, self._constitution.oversight.changes)}
        return self._tier(motion) is Tier.CONSTITUTIONAL or bool(
            marked & {subject, subject.rpartition(".")[2]}
        )

    def _consult(self, item: Pending) -> int | None:
        """Take the council's answer, if it has one; return the step of effect if it approves."""
        assert item.proposal_id is not None
        answer = self.petitions.answer(item.proposal_id, item.motion.change())
        if answer != "pending":
            self.pending.remove(item)
            if answer == "approved":
                return self._schedule(item)
            self._lapse(item, f"Council proposal {item.proposal_id} is {answer}.")
        return None

    def _schedule(self, item: Pending) -> int:
        now, tier = self.statutes.clock(item.house), self._tier(item.motion)
        if isinstance(item.motion, Revoke):
            names = [one.name for one in self._briefing.book.pages[item.house].contracts]
            if item.motion.contract not in names:
                return now
            end = now + self._constitution.timelock
            return self.statutes.set_end(item.house, item.motion.contract, end)
        item.due = now + getattr(self._constitution.cooling_off, tier or "", 0)
        self.pending.append(item)
        return item.due

    def _lapse(self, item: Pending, why: str) -> None:
        words = f"The motion to {item.motion} lapsed. {why}"
        self.statutes.note("change", item.house, words, change=item.motion.change(), lapsed=True)
