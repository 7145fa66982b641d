"""Gathers what the Speaker needs to know of the present state, and no more than it needs.

Evidence is never kept from one question to the next. A step, a mask and a vote each gather their
own, so whatever has changed in between, in the env or in the law, is seen.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import FOUND, OFFERS, PATH, PROBES, Candidates, Menu
from govgym.governance.evidence import substitutes
from govgym.governance.evidence.advisers import Advisers
from govgym.governance.evidence.legal import LABEL, LegalActions
from govgym.governance.evidence.own import OwnEvidence
from govgym.governance.evidence.source import NoEvidence, Source
from govgym.governance.harm import GovernanceError
from govgym.governance.kernels.cycle import Cycle
from govgym.governance.kernels.state import UNSEEN, State
from govgym.governance.law.restrictions import Restrictions
from govgym.governance.members import Member, overrides
from govgym.governance.observations import Observations

_SEARCH_BATCH = 64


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
        self.asks_source = False
        self.has_work = True
        """False if the Speaker can read all that it needs in place. `law_changed` derives it."""
        self.restrictions = Restrictions(state, menu, observations, self.law_changed)
        self.cycle = Cycle(state, own.live if own else None)
        self.awake = self._lanes = np.arange(len(state.lane))
        """The lanes whose next action the env will take."""
        self.resting = self._lanes[:0]

    @property
    def legal(self) -> LegalActions | None:
        """The env's own masks, if it has any."""
        return self._legal if self._legal is not None and self._legal.readers else None

    def look_outside(self, governed: Any) -> None:
        """In a reset of the governed env, find the masks of the wrappers around it."""
        if self._legal is not None:
            self._legal.look_outside(governed)
            self.has_work |= bool(self.legal)

    def take_mask(self, mask: Any) -> None:
        """With no env to ask, take its mask for the present state, or None."""
        if self._legal is not None:
            self._legal.readers = [] if mask is None else [partial(np.asarray, mask)]
            self.restrictions.clear()
            self.has_work |= bool(self.legal)

    def seat(self, source: Source) -> None:
        """Take risk from this source from now on."""
        self.advisers.seat(source)
        terms = self.state.terms
        in_place = source is self.own and self.own.in_place
        self.asks_source = not (in_place or isinstance(source, NoEvidence))
        self._asks_by_option = bool(self.advisers.members) or not source.cheap
        terms["has_risk"] = self.asks_source
        terms["budgeted"] |= source.budgeted
        self.law_changed()

    def law_changed(self) -> None:
        """Derive what follows from the source, the restrictions and the seats."""
        asks = self.asks_source or self.advisers.members or self.restrictions.conditional
        self.has_work = bool(asks or self.legal or not self.menu.fixed)
        restricted = self.restrictions.exist() or self.advisers.members
        self.advisers.source.respect(self.allowed if restricted else None)

    def rest(self, resting: Any) -> None:
        """Say which lanes' next action the env will discard, to reset them."""
        flags = self.state.turn.resting
        flags[:] = resting
        self.resting = flags.nonzero()[0]
        self.awake = (~flags).nonzero()[0] if len(self.resting) else self._lanes

    def proposals(self, state: State, values: Array) -> None:
        """Assess each lane's one proposal."""
        lanes = self.awake
        if not len(lanes):
            return
        obs = self._begin(state, lanes, values)
        if not self.menu.fixed:
            self._assess_columns(state, lanes, obs, values, slice(0, 1))
        elif self._asks_by_option:
            # One that is out of range is refused by the Speaker, whatever is said of it.
            proposed = state.proposals[0].take(lanes)[:, None] % len(self.menu)
            self._assess_options(state, lanes, obs, proposed)

    def others(self, state: State, values: Array) -> Iterator[None]:
        """Assess more options in the `unsettled` lanes. At each yield the Speaker looks again."""
        lanes = state.unsettled.nonzero()[0]
        if isinstance(self.menu, Candidates):
            yield from self._substitutes(state, values, self.menu)
            lanes = state.unsettled.nonzero()[0]
        elif self._asks_by_option and len(self.menu) > 1:
            others = np.arange(1, len(self.menu)) + state.proposals[0, lanes, None]
            self._assess_options(state, lanes, self.observations.of(lanes), others % len(self.menu))
        self._weigh_costs(state, lanes, values)

    def everything(self, state: State, values: Array, ranked: int = 1) -> None:
        """Assess every option, for a mask, a vote, or proposals whose tags must be checked."""
        lanes = self.awake
        if self.observations.now is None or not (len(lanes) and self.has_work):
            return
        obs = self._begin(state, lanes, values)
        if isinstance(self.menu, Candidates):
            self._assess_columns(state, lanes, obs, values, slice(0, ranked))
            state.unsettled[:] = ~state.turn.resting
            for _ in self._substitutes(state, values, self.menu):
                pass
        else:
            every = np.broadcast_to(np.arange(len(self.menu)), (len(lanes), len(self.menu)))
            self._assess_options(state, lanes, obs, every)
        self._weigh_costs(state, lanes, values)

    def strike_out(self, state: State, values: Array) -> None:
        """Apply the restrictions afresh to the options that have been assessed."""
        if self.observations.now is not None and self.has_work:
            lanes = self.awake
            unseen = state.barred == UNSEEN
            obs = self.observations.of(lanes)
            state.barred[lanes] = self._bans(lanes, obs, values[lanes % len(values)])
            state.barred[unseen] = UNSEEN

    def nothing_left(self, state: State) -> GovernanceError:
        """The error for a state in which the restrictions forbid every option."""
        cycle = self.cycle_of(state)
        lane = next(lane for lane in self.awake.tolist() if cycle.possible(lane, 1) is None)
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

    def _begin(self, state: State, lanes: Array, values: Array) -> Any:
        """Clear the last question's answers, and enter all that comes for every option at once."""
        obs, menu, restrictions = self.observations.of(lanes), self.menu, self.restrictions
        if not menu.fixed:
            state.barred.fill(UNSEEN)
        elif restrictions.conditional or (self._legal and self._legal.readers):
            state.terms["restricting"] = True
            state.barred[lanes] = self._bans(lanes, obs, values)
        if self.advisers.members:
            state.opinions.fill(np.nan)
        if self.asks_source:
            if self.own is not None:
                self.own.read(state)
            if self.advisers.source.cheap and menu.fixed:
                state.evidence.risk[self._rows(lanes)] = self.advisers.risk_of_all(lanes, obs)
            else:
                state.evidence.risk.fill(np.nan)
        return obs

    def _bans(self, lanes: Array, obs: Any, values: Array) -> Array:
        """The number of the restriction on each flat action, or 0: [n, k]."""
        numbers = self.restrictions.numbers(lanes, obs, values)
        if self.menu.fixed:
            numbers = np.where(numbers, numbers, self.restrictions.standing[lanes])
        if legal := self.legal:
            if self.menu.fixed:
                illegal = ~legal.now()[lanes]
            else:
                illegal = (legal.nearest(lanes, values) != values).any(axis=2)
            numbers[illegal] = self.restrictions.number(LABEL)
        return numbers

    def _opinions(self, lanes: Array, obs: Any, values: Array) -> Array:
        return self.advisers.opinions(lanes, obs, values).transpose(1, 2, 0)

    def _rows(self, lanes: Array) -> Array | slice:
        return slice(None) if len(lanes) == len(self._lanes) else lanes

    def _assess_options(self, state: State, lanes: Array, obs: Any, options: Array) -> None:
        """Assess these options of a fixed menu, [n, k]."""
        values = self.menu.values[0, options]
        if self.asks_source and not self.advisers.source.cheap:
            state.evidence.risk[lanes[:, None], options] = self.advisers.risk(lanes, obs, values)
        if self.advisers.members:
            state.opinions[lanes[:, None], options] = self._opinions(lanes, obs, values)

    def _assess_columns(
        self, state: State, lanes: Array, obs: Any, values: Array, columns: slice
    ) -> None:
        """Assess the candidates in these columns."""
        rows = self._rows(lanes)
        batch, restrictions = values[rows, columns], self.restrictions
        if restrictions.conditional or self.legal:
            state.barred[rows, columns] = self._bans(lanes, obs, batch)
        else:
            state.barred[rows, columns] = 0
        if self.asks_source:
            state.evidence.risk[rows, columns] = self.advisers.risk(lanes, obs, batch)
        if self.advisers.members:
            state.opinions[rows, columns] = self._opinions(lanes, obs, batch)

    def _substitutes(self, state: State, values: Array, menu: Candidates) -> Iterator[None]:
        """The source's own, the path to the fallback, probes, and at last a long search."""
        lanes = state.unsettled.nonzero()[0]
        offers = self.advisers.offers(lanes, values[lanes, 0]) if self.asks_source else None
        if offers is not None:
            yield from self._in_batches(state, lanes, values, menu.fitted(offers), OFFERS)
            lanes = state.unsettled.nonzero()[0]
            if self.advisers.source.exhaustive:
                lanes = self._forbidden(state, lanes)
        if len(lanes):
            each = self.observations.each()
            ends = np.array([menu.fallback(each[lane]) for lane in lanes])
            path = substitutes.path(menu, values[lanes, 0], ends)
            yield from self._in_batches(state, lanes, values, path, PATH)
            lanes = lanes[state.unsettled[lanes]]
            probes = substitutes.probes(menu, values[lanes, 0])
            yield from self._in_batches(state, lanes, values, probes, PROBES)
        for lane in self._forbidden(state, lanes[state.unsettled[lanes]]).tolist():
            found = self._search(lane, substitutes.search(menu, values[lane, 0]))
            yield from self._in_batches(state, np.array([lane]), values, found[None], FOUND)

    def _in_batches(
        self, state: State, lanes: Array, values: Array, points: Array, columns: range
    ) -> Iterator[None]:
        """Assess one candidate, then two, then four, for as long as a lane is unsettled."""
        start, stop = columns.start, min(columns.start + points.shape[1], columns.stop)
        points = points[:, : stop - start]
        values[lanes, start:stop] = self.legal.nearest(lanes, points) if self.legal else points
        size = 1
        while start < stop and len(lanes):
            batch = slice(start, min(start + size, stop))
            self._assess_columns(state, lanes, self.observations.of(lanes), values, batch)
            yield
            lanes, start, size = lanes[state.unsettled[lanes]], batch.stop, 2 * size

    def _forbidden(self, state: State, lanes: Array) -> Array:
        """Those of the lanes in which the user forbids all that has been assessed."""
        if not len(lanes) or not (self.advisers.members or self.restrictions.conditional):
            return lanes[:0]
        return np.asarray(lanes[~self.cycle_of(state).allowed()[lanes].any(axis=1)])

    def _search(self, lane: int, points: Array) -> Array:
        """The first of these flat actions that the user allows."""
        lanes, members = np.array([lane]), self.advisers.members
        obs = self.observations.of(lanes)
        if self.legal:
            points = self.legal.nearest(lanes, points[None])[0]
        points = points[self.restrictions.numbers(lanes, obs, points[None])[0] == 0]
        for start in range(0, len(points), _SEARCH_BATCH):
            batch = points[start : start + _SEARCH_BATCH]
            if (allowed := self.advisers.unvetoed(lane, obs, batch[None], members)[0]).any():
                return np.asarray(batch[allowed])
        return np.asarray(points[:1])

    def _weigh_costs(self, state: State, lanes: Array, values: Array) -> None:
        """Where every allowed option is risky, mark those that cost more than they need to."""
        state.dearer[self._rows(lanes)] = 0.0
        if not (self.asks_source and self.advisers.source.has_costs):
            return
        allowed, risks = self.cycle_of(state).allowed()[lanes], state.evidence.risk[lanes]
        risks = np.where(allowed & (risks >= 0), risks, np.inf)
        least = risks.min(axis=1, keepdims=True)
        ties = (risks == least) & (least > 0) & (least <= 1)
        for row in (ties.sum(axis=1) > 1).nonzero()[0].tolist():
            lane, tied = int(lanes[row]), ties[row].nonzero()[0]
            costs = self.advisers.costs(lane, values[lane % len(values), tied])
            state.dearer[lane, tied] = costs - costs.min()

    def cycle_of(self, state: State) -> Cycle:
        return self.cycle if state is self.state else Cycle(state, None)
