"""Takes a Parliament through each step of an env. The wrappers adapt each API to this."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from govgym.governance import speaker
from govgym.governance.compiled import Array
from govgym.governance.decisions import alarm_words
from govgym.governance.floor import ALARM_CARRIED, MAX_BUDGET, ROUTINE, Tag
from govgym.governance.members import GovernanceError, Member, Transition, cost_of, failure
from govgym.governance.observations import copied
from govgym.governance.parliament import Parliament
from govgym.governance.strict import closest, fold

SILENT_STEPS = 10_000
_UNGOVERNED = (
    "This env reports no info['cost'], and govern() got no harm or rule, so nothing is blocked. "
    "Say what harm is, with govern(env, harm=lambda t: ...). If the env reports a cost only when "
    "there is one, use harm=lambda t: t.info.get('cost', 0)."
)


class Clerk:
    def __init__(
        self, parliament: Parliament, harm: Callable[[Transition], Any] | None, penalty: float
    ) -> None:
        self.parliament, self.harm, self.penalty = parliament, harm, penalty
        self.briefing = briefing = parliament.briefing
        self.floor, self.menu, self.chair = briefing.floor, briefing.menu, briefing.chair
        self.source, self.observations = briefing.source, briefing.observations
        self.listeners = [m for m in briefing.members if type(m).observe is not Member.observe]
        self.wants_transitions = harm is not None or bool(self.listeners)
        self.awaits_cost = harm is None and self.source.needs_harm
        """True until an env that has to report a cost first does."""
        self.routine = True
        """Whether the docket holds one untagged proposal for each lane."""
        self.floor.terms["submitted"] = 1
        self._briefs = self._polls = self._reports = self._copies = self._warned = False

    def begin(self, obs: Any, lanes: Array | slice = slice(None)) -> None:
        """Take the observations of a reset."""
        self.parliament.restart(lanes)
        self.floor.turn.resting[lanes] = False
        self.observations.now, self.briefing.complete = copied(obs), False
        self.source.begin(self.floor, lanes)

    def submit(self, ranked: Array, tags: Any = None) -> None:
        """Put checked proposals, [lanes, rank, ...], on the docket."""
        floor, count = self.floor, min(ranked.shape[1], MAX_BUDGET)
        if not count:
            raise ValueError("Propose at least one action.")
        codes = ROUTINE if tags is None else _tag_codes(tags, ranked.shape[:2]).T[:count]
        self._require_reset()
        floor.docket[:count] = self.menu.options(ranked[:, :count], self.observations.each).T
        routine = count == 1 and tags is None
        if not (routine and self.routine):
            floor.terms["submitted"], floor.terms["ranked"] = count, not routine
            floor.tags[:count], self.routine = codes, routine
        self.briefing.complete &= self.menu.fixed

    def decide(self, proposals: Any) -> None:
        """Run the Speaker's cycle on the docket. `proposals` is only for an error's message."""
        parliament = self.parliament
        if parliament.attention:
            self._take_stock()
        if self._polls:
            self._poll()
        if self._briefs:
            if self.routine:
                self.briefing.for_proposal()
            else:
                self.briefing.everything()
        news = self.chair.decide()
        if news < 0:
            stray = news == speaker.OUT_OF_RANGE
            raise self.menu.refusal(proposals) if stray else self.briefing.nothing_left()
        if self._reports:
            self._report(news)

    def judge(self, transitions: Iterable[tuple[int, Transition]], costs: Any) -> None:
        """Ask `harm` about each lane's transition, into `costs`, and show it to the members."""
        for lane, transition in transitions:
            if self.harm is not None:
                costs[lane] = cost_of(self.harm, transition)
            for member in self.listeners:
                try:
                    member.observe(transition)
                except Exception as error:
                    raise failure(member, error) from error

    def note_cost(self, reported: bool) -> None:
        """Called while `awaits_cost`: an env with nothing to govern by must not look governed."""
        if reported:
            self.awaits_cost = False
            self.source.wake()
            self.parliament.attention = True
        elif self.is_idle():
            if self.floor.totals["steps"][0] >= SILENT_STEPS:
                raise GovernanceError(_UNGOVERNED)
            if not self._warned:
                self._warned = True
                warnings.warn(_UNGOVERNED, stacklevel=4)

    def is_idle(self) -> bool:
        """Whether there is nothing to govern by."""
        ruled = self.briefing.members or self.floor.terms["restricting"][0] or self.floor.diary.size
        return self.awaits_cost and not ruled

    def conclude(self, obs: Any) -> None:
        """Take in the step, whose reward, cost and end are on the floor."""
        if self.source.watches:
            self.source.observe(self.floor)
        self.observations.now = copied(obs) if self._copies else obs
        self.briefing.complete = False
        if self.chair.conclude():
            self.parliament.attend()

    def possible(self) -> Array:
        """What could run now: [lanes, options]."""
        if self.parliament.attention:
            self._take_stock()
        if not self.menu.fixed:
            raise TypeError(f"{self.menu.space} has too many actions for a mask.")
        if self._polls:
            self._poll()
        return self.briefing.possible()

    def verdict(self, action: Any, lane: int) -> tuple[bool, str]:
        """Whether this action would run unchanged now, and why. Nothing is recorded or spent."""
        floor, lanes = self.floor, len(self.floor.lane)
        records = (floor.terms, floor.totals, floor.house, floor.seats, floor.lane, floor.minutes)
        arrays = (*records, *floor.turn, floor.grounds, floor.marks, floor.tags, self.menu.values)
        kept, routine = [array.copy() for array in arrays], self.routine
        try:
            self.submit(np.broadcast_to(action, (lanes, 1, *self.menu.shape)))
            self.briefing.everything()
            if self.chair.decide() < 0:
                raise self.briefing.nothing_left()
            decision = self.parliament.decision(lane)
        finally:
            for array, content in zip(arrays, kept, strict=True):
                array[...] = content
            self.routine = routine
        if decision is None:
            return True, "This lane's next step only resets it."
        return not decision.intervened, decision.hearings[0].explanation

    def explain(self, lane: int) -> str:
        decision = self.parliament.decision(lane)
        words = "No action has been judged in this step." if decision is None else str(decision)
        return f"{words}\n  Evidence: {_UNGOVERNED if self.is_idle() else self.source.guarantee}"

    def _require_reset(self) -> None:
        if self.observations.now is None:
            raise ResetNeeded("Call reset() on the governed env before using it.")

    def _take_stock(self) -> None:
        self._require_reset()
        parliament = self.parliament
        self._briefs = self.briefing.is_needed()
        self._polls = parliament.awaits_council()
        self._copies = self.wants_transitions or self._briefs or not self.menu.fixed
        audited, provisional = parliament.records.log, parliament.legislature.statutes.undo
        self._reports = bool(audited or provisional or parliament.holds.exist())
        parliament.attention = False

    def _poll(self) -> None:
        self.parliament.legislature.petitions.poll(self.parliament.hear_council)
        if self.parliament.attention:
            self._take_stock()

    def _report(self, news: int) -> None:
        """Everything here happens before the env steps, so no step runs unaudited."""
        parliament, lane, turn = self.parliament, self.floor.lane, self.floor.turn
        if news and parliament.records.log is not None:
            notable = turn.intervened | turn.deadlock
            notable |= (lane["alarm"] != 0) | (lane["false_tags"] != 0)
            for index in np.flatnonzero(notable).tolist():
                self._audit(index)
        if news & speaker.BOOTED:
            statutes = parliament.legislature.statutes
            for index in np.flatnonzero(lane["booted"]).tolist():
                undone = statutes.cold_boot(min(index, len(self.floor.house) - 1))
                why = "A cold boot lifted any alarm's threshold" + "".join(
                    f", and set {name} back to {value:g}" for name, value in undone.items()
                )
                step = int(lane["step"][index])
                parliament.records.event("cold_boot", step, index, f"{why}.", restored=undone)
        parliament.records.flush()
        if news and parliament.holds.exist():
            parliament.holds.notice()
            self._polls = parliament.awaits_council()

    def _audit(self, lane: int) -> None:
        decision, state = self.parliament.decision(lane), self.floor.lane[lane]
        assert decision is not None
        add, place = self.parliament.records.add, {"step": decision.step, "lane": lane}
        if alarm := int(state["alarm"]):
            motion = {"mover": "Safety", "motion": "raise the vote threshold"}
            why = alarm_words(alarm, float(state["bar"]))
            add(
                {"kind": "motion", **place, **motion, "passed": alarm == ALARM_CARRIED}
                | {"explanation": why}
            )
        if decision.intervened or decision.deadlock or state["false_tags"]:
            kind = "intervention" if decision.intervened or decision.deadlock else "strike"
            fields = ("proposed", "executed", "deadlock", "vetoed_by", "explanation")
            add({"kind": kind, **place, **{name: getattr(decision, name) for name in fields}})


def _tag_codes(tags: Any, shape: tuple[int, ...]) -> Array:
    given = np.asarray(tags)
    if given.dtype.kind not in "iu":
        names = {fold(tag.name): tag for tag in Tag} | {str(int(tag)): tag for tag in Tag}
        for name in given.reshape(-1).tolist():
            if fold(name) not in names:
                known = [tag.name.lower() for tag in Tag]
                raise ValueError(f"There is no tag {name!r}{closest(name, known)}")
        given = np.reshape([names[fold(name)] for name in given.reshape(-1)], given.shape)
    if given.shape not in (shape, shape[1:]) or ((given < 0) | (given >= len(Tag))).any():
        raise ValueError(f"Give one Tag for each of the {shape[1]} proposals, not {tags!r}.")
    return np.broadcast_to(given, shape)
