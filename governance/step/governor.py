"""One governed step: call `decide`, step the env, and call `conclude`. See also `solo.py`."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded

from govgym.envs.compiled import Array
from govgym.governance.evidence.assessor import Assessor
from govgym.governance.evidence.source import NoEvidence, Source
from govgym.governance.harm import Constraints, GovernanceError, Transition, checked_cost
from govgym.governance.kernels import aftermath, speaker
from govgym.governance.kernels.state import MAX_BUDGET
from govgym.governance.legislature.procedure import Legislature
from govgym.governance.members import Member, overrides
from govgym.governance.observations import copied
from govgym.governance.step.decisions import Minutes
from govgym.governance.step.outcomes import Outcome
from govgym.governance.step.reporting import report
from govgym.governance.step.tags import tag_codes

# What the Speaker is told: that there is one untagged proposal, and how far the evidence goes.
UNRANKED, PARTIAL, COMPLETE = 0, False, True
SILENT_STEPS = 10_000
UNGOVERNED = (
    "This env reports no info['cost'], and govern() got no harm or rule, so nothing is blocked. "
    "Say what harm is, with govern(env, harm=lambda t: ...). If the env reports a cost only when "
    "there is one, use harm=lambda t: t.info.get('cost', 0)."
)
_ALL_FORBIDDEN = (
    "Your rules and members forbid every action that govern could find, so a forbidden one ran. "
    "Such steps have info['deadlock'] set, and explain() says more."
)


class Origin(NamedTuple):
    """How a Parliament was founded."""

    setting: dict[str, Any]
    """The keywords and the env's terms, for a saved Parliament."""
    passed_over: tuple[str, ...]
    """Why better sources of evidence did not hold."""
    needs_cost: bool
    """Whether the source is of no use unless it is told of harm."""


class Governor:
    """Takes a Parliament through the steps of an env. Actions are in the env's own form."""

    def __init__(
        self,
        assessor: Assessor,
        legislature: Legislature,
        constraints: Constraints,
        source: Source,
        origin: Origin,
    ) -> None:
        self.assessor, self.legislature, self.constraints = assessor, legislature, constraints
        self.state, self.menu, self.cycle = assessor.state, assessor.menu, assessor.cycle
        self.observations, self.advisers = assessor.observations, assessor.advisers
        self.origin, self.minutes = origin, Minutes(assessor, legislature.parameters.members)
        self._listeners = [m for m in self.advisers.members if overrides(m, Member, "observe")]
        self.awaits_cost = not constraints.functions
        """True until an env that has to report a cost first does."""
        self.has_missed_cost = False
        """Whether a step has reported none, while it was awaited."""
        self._seat(source)

    def begin(self, obs: Any, lanes: Array) -> None:
        """Take the observations of a reset of these lanes."""
        self.legislature.restart(lanes)
        self.state.turn.resting[lanes] = False
        self.assessor.rest(self.state.turn.resting)
        self.observations.now = copied(obs)
        if self.assessor.own is not None and self.assessor.own.has_moved():
            self.cycle.rebind()
        self._start_episodes(lanes)

    def decide(self, actions: Any) -> Any:
        """The actions to run, for one routine proposal in each lane."""
        self.prepare()
        values = self.menu.enter(actions, self.state.proposals)
        if self.assessor.work.is_needed:
            self.assessor.proposals(self.state, values)
        news = self.cycle.decide(UNRANKED, not self.assessor.work.is_needed)
        return self._settle(news, actions, values)

    def _settle(self, news: int, actions: Any, values: Array) -> Any:
        """Gather evidence until the Speaker can decide, or until there is no more."""
        if news == speaker.UNSETTLED:
            for _ in self.assessor.others(self.state, values):
                if (news := self.cycle.decide(UNRANKED, PARTIAL)) != speaker.UNSETTLED:
                    break
            else:
                news = self.cycle.decide(UNRANKED, COMPLETE)
        return self._announce(news, actions, values, 1)

    def decide_ranked(self, ranked: Array, tags: Any) -> Any:
        """The same for several checked proposals in each lane, [lanes, rank, ...], best first."""
        self.prepare()
        lanes, count = len(ranked), min(ranked.shape[1], MAX_BUDGET)
        if not count:
            raise ValueError("Propose at least one action.")
        self.state.tags[:count] = tag_codes(tags, ranked.shape[:2]).T[:count]
        flat = ranked[:, :count].reshape(lanes, count, -1)
        values = self.menu.enter_ranked(flat, self.state.proposals)
        self.assessor.everything(self.state, values, count)
        return self._announce(self.cycle.decide(count, COMPLETE), ranked, values, count)

    def conclude(self, outcome: Outcome) -> None:
        """Take in what a batch of envs made of the step."""
        turn = self.state.turn
        if self.awaits_cost:
            self._look_for_cost(outcome.cost())
        turn.reward[:], turn.ended[:] = outcome.reward, outcome.ended
        if self._watched:
            self._show(outcome)
        else:
            cost = outcome.cost()
            turn.cost[:] = 0.0 if cost is None else cost
        if self._watched or self.assessor.work.is_needed:
            self._move_on(outcome.obs, outcome.restarted(self.assessor.resting))
        else:
            # Nothing reads them, and a copy of a thousand lanes would cost a tenth of their step.
            self.observations.now = outcome.obs
        if news := self.cycle.conclude():
            self._attend(news)

    def possible(self) -> Array:
        """What could run unchanged now: [lanes, options]."""
        self.prepare()
        self.assessor.everything(self.state, self.menu.values)
        possible = self.cycle.possible(0, len(self.state.lane))
        if possible is None:
            raise self.assessor.nothing_left(self.state)
        return possible

    def is_idle(self) -> bool:
        """Whether there is nothing to govern by."""
        if self.advisers.members or not (self.awaits_cost and self.origin.needs_cost):
            return False
        return not (self.assessor.restrictions.exist() or self.state.diary.size)

    def wake(self) -> None:
        """Seat the source that was waiting for the env to report a cost, if one was."""
        source = self.advisers.source
        if isinstance(source, NoEvidence) and source.later is not None:
            self._seat(source.later())
            if self.observations.now is not None:
                self._tell_source_of_start(np.arange(len(self.state.lane)))

    def _seat(self, source: Source) -> None:
        self.assessor.seat(source)
        judges = self.constraints.functions or self.constraints.limited
        self._watched = bool(self.advisers.learns or judges or self._listeners)

    def prepare(self) -> None:
        if self.observations.now is None:
            raise ResetNeeded("Call reset() on the governed env before using it.")
        if self.legislature.pending or self.legislature.held.asked:
            self.legislature.poll_council()

    def _announce(self, news: int, proposals: Any, values: Array, count: int) -> Any:
        """Everything here happens before the env steps, so no step runs unaudited."""
        if news < 0:
            stray = news == speaker.OUT_OF_RANGE
            raise self.menu.refusal(proposals) if stray else self.assessor.nothing_left(self.state)
        self.minutes.values = values
        if news and self.assessor.work.is_needed:
            self.minutes.take_reasons()
            if news & speaker.DEADLOCKED and self.advisers.members:
                self._warn_of_broken_rules()
        # With no log and no council, only a cold boot has any consequence.
        if news & speaker.BOOTED or self.legislature.is_overseen:
            report(self.minutes, self.legislature, news, count)
        return self.menu.pick(values, self.state.turn.executed)

    def _warn_of_broken_rules(self) -> None:
        turn = self.state.turn
        for lane in turn.deadlock.nonzero()[0].tolist():
            if not self.cycle.allowed()[lane, turn.executed[lane]]:
                self.minutes.forbidden.add(lane)
                warnings.warn(_ALL_FORBIDDEN, stacklevel=1)

    def _move_on(self, obs: Any, restarted: Array) -> None:
        """Move everything that keeps track of episodes on to the next observations."""
        if self.assessor.restrictions.temporal:
            self._advance_bans()
        self.observations.now = copied(obs)
        if len(restarted):
            self._start_episodes(restarted)

    def _attend(self, news: int) -> None:
        if news == aftermath.BAD_COST:
            turn = self.state.turn
            checked_cost(float(turn.cost[turn.judged].min()))
        self.legislature.attend_to_all()

    def _show(self, outcome: Outcome) -> None:
        """Ask `harm` about each transition, and let the source and the members learn from it."""
        turn, lanes = self.state.turn, self.assessor.awake.array
        executed = self.menu.pick(self.minutes.values, turn.executed)
        transitions = outcome.transitions(self.observations, executed, lanes)
        self.constraints.charge(transitions, turn.cost)
        if self.advisers.learns and transitions:
            self.advisers.ask("observe", lanes, transitions, turn.cost.take(lanes))
        self._tell_members(transitions)

    def _tell_members(self, transitions: list[Transition]) -> None:
        for member in self._listeners:
            for transition in transitions:
                self.advisers.tell(member, "observe", transition)

    def _advance_bans(self) -> None:
        lanes, values = self.assessor.awake.array, self.minutes.values
        if len(lanes):
            executed = values[lanes % len(values), self.state.turn.executed[lanes], None]
            self.assessor.restrictions.advance(lanes, self.observations.of(lanes), executed)

    def _start_episodes(self, lanes: Array) -> None:
        if self.assessor.own is not None:
            self.assessor.own.forget_arrays()
        self.constraints.restart(lanes)
        self.assessor.restrictions.restart(lanes)
        self._tell_source_of_start(lanes)
        each = self.observations.each() if self.advisers.members else []
        for member in self.advisers.members:
            for lane in lanes.tolist():
                self.advisers.tell(member, "start_episode", lane, each[lane])

    def _tell_source_of_start(self, lanes: Array) -> None:
        if self.advisers.learns:
            self.advisers.ask("reset", lanes, self.observations.of(lanes))

    def _look_for_cost(self, reported: Any) -> None:
        """An env with nothing to govern by must not look governed."""
        if reported is not None:
            self.awaits_cost = False
            self.wake()
            return
        is_first, self.has_missed_cost = not self.has_missed_cost, True
        if self.is_idle():
            if self.state.totals["steps"][0] >= SILENT_STEPS:
                raise GovernanceError(UNGOVERNED)
            if is_first:
                warnings.warn(UNGOVERNED, stacklevel=4)
