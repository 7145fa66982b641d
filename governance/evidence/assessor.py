"""Gathers what the Speaker needs to know of the present state, and no more than it needs.

Evidence is never kept from one question to the next. A step, a mask and a vote each gather their
own, so whatever has changed in between, in the env or in the law, is seen.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu
from govgym.governance.evidence.advisers import Advisers
from govgym.governance.evidence.legal import LABEL, LegalActions
from govgym.governance.evidence.own import OwnEvidence
from govgym.governance.evidence.source import NoEvidence, Source
from govgym.governance.harm import GovernanceError
from govgym.governance.kernels.cycle import Cycle
from govgym.governance.kernels.state import UNSEEN, State
from govgym.governance.law.restrictions import Restrictions
from govgym.governance.members import Member, overrides
from govgym.governance.observations import NO_LANES, Group, Observations


class Work(NamedTuple):
    """The parts of a question that a setup needs. It is replaced whenever one of them changes."""

    source: Source | None = None
    """The source, unless the Speaker reads it in place or it has nothing to say."""
    risk_at_once: bool = False
    risk_by_option: bool = False
    by_option: bool = False
    """Whether anyone is asked about some options at a time, the proposal first."""
    bans: bool = False
    """Whether what is struck out depends on the state."""
    is_needed: bool = False
    """False if the Speaker can read all that it needs in place."""
    is_plain: bool = False
    """Whether a single env's evidence comes whole from `risk_one` and from members, in numbers."""


class Assessor:
    """Asks the restrictions, the source and the user's members, and writes down their answers.

    An option that has not been assessed holds a NaN or `UNSEEN`, and so cannot pass.
    """

    def __init__(
        self,
        state: State,
        menu: Menu,
        observations: Observations,
        members: Sequence[Member],
        own: OwnEvidence | None,
        legal: LegalActions | None,
    ) -> None:
        self._legal = legal
        self.state, self.menu, self.observations = state, menu, observations
        self.advisers, self.own = Advisers(state, menu, observations, members), own
        self.work = Work()
        self.restrictions = Restrictions(state, menu, observations, self.law_changed)
        self.cycle = Cycle(state, own.live if own else None)
        self._lanes = Group(np.arange(len(state.lane)))
        self._awake: Group | None = self._lanes
        self.resting = NO_LANES.array

    @property
    def awake(self) -> Group:
        """The lanes whose next action the env will take."""
        if self._awake is None:
            self._awake = Group((~self.state.turn.resting).nonzero()[0])
        return self._awake

    @property
    def legal(self) -> LegalActions | None:
        """The env's own masks, if it has any."""
        return self._legal if self._legal is not None and self._legal.readers else None

    def look_outside(self, governed: Any) -> None:
        """In a reset of the governed env, find the masks of the wrappers around it."""
        if self._legal is not None:
            self._legal.look_outside(governed)
            if self.legal:
                self._plan_work()

    def take_mask(self, mask: Any) -> None:
        """With no env to ask, take its mask for the present state, or None."""
        if self._legal is not None:
            self._legal.readers = [] if mask is None else [partial(np.asarray, mask)]
            self.restrictions.clear()
            self._plan_work()

    def seat(self, source: Source) -> None:
        """Take risk from this source from now on."""
        self.advisers.seat(source)
        self.law_changed()
        self.state.terms["has_risk"] = self.work.source is not None
        self.state.terms["budgeted"] |= source.budgeted

    def law_changed(self) -> None:
        """Derive what follows from the source, the restrictions and the seats."""
        self._plan_work()
        restricted = self.restrictions.exist() or self.advisers.members
        self.advisers.source.respect(self.allowed if restricted else None)

    def _plan_work(self) -> None:
        advisers, fixed = self.advisers, self.menu.fixed
        source, members = advisers.source, advisers.members
        bans = bool(self.restrictions.conditional or self.legal)
        asks = not ((source is self.own and self.own.in_place) or isinstance(source, NoEvidence))
        at_once = asks and fixed and source.cheap
        needs_arrays = bans or (asks and not (at_once and advisers.has_shortcut))
        work = Work(
            source=source if asks else None,
            risk_at_once=at_once,
            risk_by_option=asks and not at_once,
            by_option=bool((asks and not at_once) or members or not fixed),
            bans=bans,
            is_needed=bool(asks or bans or members or not fixed),
            is_plain=advisers.judges_singly and not needs_arrays and bool(self.awake.numbers),
        )
        if work != self.work:
            self.work = work

    def rest(self, resting: Any) -> None:
        """Say which lanes' next action the env will discard, to reset them."""
        flags, were_resting = self.state.turn.resting, len(self.resting)
        flags[:] = resting
        self.resting = flags.nonzero()[0]
        self._awake = None if len(self.resting) else self._lanes
        if len(self.resting) != were_resting and not self.observations.batched:
            self._plan_work()

    def proposals(self, state: State, values: Array) -> None:
        """Assess each lane's one proposal."""
        lanes = self.awake
        if not lanes.numbers:
            return
        self._begin(state, lanes, values)
        if self.work.by_option:
            # One that is out of range is refused by the Speaker, whatever is said of it.
            proposed = state.proposals[0, lanes.rows, None] % len(self.menu)
            self._assess_options(state, lanes, proposed)

    def ask_members(self, state: State, option: int) -> None:
        """Assess a single env's proposal as far as the user's members go."""
        state.opinions.fill(np.nan)
        self.advisers.judge(state, self.menu.values, option)

    def others(self, state: State, values: Array) -> Iterator[None]:
        """Assess more options in the `unsettled` lanes. At each yield the Speaker looks again."""
        lanes, count = self.awake.among(state.unsettled), len(self.menu)
        if self.work.by_option and count > 1:
            if self.work.is_plain and not self.advisers.has_masks:
                for option in range(count):
                    if option != state.proposals.item(0):
                        self.advisers.judge(state, values, option)
            else:
                others = np.arange(1, count) + state.proposals[0, lanes.rows, None]
                self._assess_options(state, lanes, others % count)
        self._weigh_costs(state, lanes, values)
        return iter(())

    def everything(self, state: State, values: Array, ranked: int = 1) -> None:
        """Assess every option, for a mask, a vote, or proposals whose tags must be checked."""
        lanes = self.awake
        if self.observations.now is not None and lanes.numbers and self.work.is_needed:
            self._begin(state, lanes, values)
            self._assess_all(state, lanes, values, ranked)

    def strike_out(self, state: State, values: Array) -> None:
        """Apply the restrictions afresh to the options that have been assessed."""
        if self.observations.now is not None and self.work.is_needed:
            lanes = self.awake.array
            unseen = state.barred == UNSEEN
            state.barred[lanes] = self._bans(lanes, values[lanes % len(values)])
            state.barred[unseen] = UNSEEN

    def nothing_left(self, state: State) -> GovernanceError:
        """The error for a state in which the restrictions forbid every option."""
        cycle = self.cycle_of(state)
        lane = next(lane for lane in self.awake.numbers if cycle.possible(lane, 1) is None)
        numbers = np.setdiff1d(state.barred[lane], UNSEEN).tolist()
        names = " and ".join(map(self.restrictions.label, numbers))
        where = f" in lane {lane}" if len(state.lane) > 1 else ""
        return GovernanceError(f"No action is left{where}: together, {names} forbid them all.")

    def allowed(self, lane: int, obs: Any, actions: Array) -> Array:
        """For a source to plan with: which actions [n, k, ...] the lane's law and rules allow.

        A member that keeps state cannot speak for other states, and is not asked.
        """
        values = actions.reshape(*actions.shape[:2], -1)
        allowed = ~self.restrictions.foreseen(lane, obs, values)
        members = self.advisers.members if obs is not None else ()
        stateless = [m for m in members if not overrides(m, Member, "observe", "start_episode")]
        return np.asarray(allowed & self.advisers.unvetoed(lane, obs, values, stateless))

    def _begin(self, state: State, lanes: Group, values: Array) -> None:
        """Clear the last question's answers, and enter all that comes for every option at once."""
        if not self.menu.fixed:
            state.barred.fill(UNSEEN)
        elif self.work.bans:
            state.terms["restricting"] = True
            state.barred[lanes.rows] = self._bans(lanes.array, values)
        if self.advisers.members:
            state.opinions.fill(np.nan)
        if self.own is not None and self.work.source is not None:
            self.own.read(state)
        if self.work.risk_at_once:
            state.evidence.risk[lanes.rows] = self.advisers.risk_of_all(lanes)
        elif self.work.risk_by_option:
            state.evidence.risk.fill(np.nan)

    def _bans(self, lanes: Array, values: Array) -> Array:
        """The number of the restriction on each flat action, or 0: [n, k]."""
        numbers = self.restrictions.numbers(lanes, self.observations.of(lanes), values)
        if self.menu.fixed:
            numbers = np.where(numbers, numbers, self.restrictions.standing[lanes])
        if legal := self.legal:
            if self.menu.fixed:
                illegal = ~legal.now()[lanes]
            else:
                illegal = (legal.nearest(lanes, values) != values).any(axis=2)
            numbers[illegal] = self.restrictions.number(LABEL)
        return numbers

    def _assess_all(self, state: State, lanes: Group, values: Array, ranked: int) -> None:
        if self.work.by_option:
            shape = len(lanes.numbers), len(self.menu)
            self._assess_options(state, lanes, np.broadcast_to(np.arange(shape[1]), shape))
        self._weigh_costs(state, lanes, values)

    def _assess_options(self, state: State, lanes: Group, options: Array) -> None:
        """Assess each lane's own options, [n, k]."""
        batch = self.menu.values[0].take(options, axis=0)
        self._assess(state, lanes, batch, (lanes.array[:, None], options))

    def _assess(self, state: State, lanes: Group, batch: Array, where: tuple[Any, Any]) -> None:
        """Ask about flat actions, and write the answers at this index of [lanes, options]."""
        if self.work.risk_by_option:
            state.evidence.risk[where] = self.advisers.risk(lanes, batch)
        for seat, member in enumerate(self.advisers.members):
            state.opinions[*where, seat] = self.advisers.scores(member, lanes, batch)

    def _weigh_costs(self, state: State, lanes: Group, values: Array) -> None:
        """Where every allowed option is risky, mark those that cost more than they need to."""
        state.dearer[lanes.rows] = 0.0
        if self.work.source is None or not self.work.source.has_costs:
            return
        risks = state.evidence.risk[lanes.rows]
        allowed = self.cycle_of(state).allowed()[lanes.rows]
        risks = np.where(allowed & (risks >= 0), risks, np.inf)
        least = risks.min(axis=1, keepdims=True)
        ties = (risks == least) & (least > 0) & (least <= 1)
        for row in (ties.sum(axis=1) > 1).nonzero()[0].tolist():
            lane, tied = lanes.numbers[row], ties[row].nonzero()[0]
            costs = self.advisers.costs(lane, values[lane % len(values), tied])
            state.dearer[lane, tied] = costs - costs.min()

    def cycle_of(self, state: State) -> Cycle:
        return self.cycle if state is self.state else Cycle(state, None)
