"""The source itself: it asks trips about each action, and checks them against the real step."""

import copy
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Listed, Menu
from govgym.governance.evidence.access import Access
from govgym.governance.evidence.copies import Copier, prove_independent, same, uncopyable
from govgym.governance.evidence.copies.snapshots import acting_layers
from govgym.governance.evidence.legal import LegalActions
from govgym.governance.evidence.simulation.backup import Backups
from govgym.governance.evidence.simulation.fit import Unchanged, outer_wrappers
from govgym.governance.evidence.simulation.moves import Moves
from govgym.governance.evidence.simulation.planner import Planner
from govgym.governance.evidence.simulation.policies import Fallback
from govgym.governance.evidence.simulation.search import SHORT, Search, towards
from govgym.governance.evidence.simulation.trips import Present, Trip
from govgym.governance.evidence.source import Allowed, Source, Unfit
from govgym.governance.harm import Constraints, Transition
from govgym.governance.observations import Observations

T = TypeVar("T")


class Verdict(NamedTuple):
    """What copies made of one action. `trip` is the first sample's best."""

    trip: Trip
    risk: float
    cost: float
    certain: bool
    """True if chance played no part."""


class Simulation(Source):
    """An action passes if, on a copy of its lane's env, some way on keeps within the limits."""

    name = "simulate"
    budgeted = needs_env = True

    def __init__(
        self,
        access: Access,
        observations: Observations,
        menu: Menu,
        constraints: Constraints,
        lookahead: int | None,
        samples: int,
    ) -> None:
        outer = outer_wrappers(access)
        if "obs" in outer.changed:
            # A backup or a rule would be shown the wrong observations on the later steps.
            if (lookahead or 1) > 1:
                raise Unfit("A vector wrapper changes the observations that a lookahead needs.")
            lookahead = 1
        self._caveat = outer.caveat()
        self._costs = Unchanged(constraints, outer.changed) if outer.changed else constraints.costs
        self._copiers = [Copier(env) for env in access.envs]
        self._observations, self._constraints, self._samples = observations, constraints, samples
        self._shows_own_obs = not access.outer
        self.knows_masks = isinstance(menu, Listed)
        masked = self.knows_masks and LegalActions(access, menu).in_lanes
        self._moves = Moves(menu, observations, masked)
        self._planner = Planner(Backups(observations.space, self._moves), access.lanes, lookahead)
        self._clocks = [0] * access.lanes
        self._verdicts: list[dict[Hashable, Verdict]] = [{} for _ in access.envs]
        self._rescues: dict[int, set[Hashable]] = {}
        """By lane, the actions that were offered in place of a harmful one."""
        self._unproven = set(range(access.lanes))
        self._proven: set[tuple[type, ...]] = set()
        self._copiers[0].check()

    @property
    def guarantee(self) -> str:  # type: ignore[override]
        lookahead = self._planner.lookahead
        steps, samples = "the next step", f"{self._samples} samples"
        if lookahead > 1:
            steps = f"the next {lookahead} steps"
            samples += ", each of which picks its way on with hindsight"
        harm = "cost past the limit" if self._constraints.limited else "harm"
        return (
            f"copies of the env. It sees {harm} within {steps}: always if the env is "
            f"deterministic, and otherwise unless it shows in none of {samples}. If no option is "
            "seen to avoid it, the least risky runs, and of those the least costly. Copies of an "
            "env that replays recorded data see its future, which a real agent cannot."
        ) + self._caveat

    @property
    def exhaustive(self) -> bool:  # type: ignore[override]
        return self._planner.lookahead > SHORT

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        return self._judge_all(lanes, obs, actions, cheapest=False)

    def cost(self, lanes: Array, obs: Any, actions: Array) -> Array:
        return self._judge_all(lanes, obs, actions, cheapest=True)

    def substitutes(self, lanes: Array, obs: Any, proposed: Array) -> Array | None:
        offers = []
        for row, own in enumerate(self._observations.split(obs)):
            lane, start = lanes.item(row), proposed[row]
            verdict = self._verdicts[lane].get(_key(start))
            if self._planner.lookahead == 1 and not (verdict and verdict.certain):
                return None  # One sample is too few to search by.
            plan = self._planner.plans[lane]
            end = plan[0] if plan else Fallback(self._moves.menu)(own, start)
            offers.append(self._on_copies(lane, own, partial(towards, start=start, end=end)))
            if verdict and verdict.risk:
                self._rescues[lane] = set(map(_key, offers[-1]))
        return np.array(offers)

    def reason(self, lane: int, action: Any) -> str:
        verdict = self._verdicts[lane].get(_key(action))
        if verdict is None or not verdict.risk:
            return ""
        if not verdict.certain:
            harms = round(verdict.risk * self._samples)
            return f"harm came to {harms} of {self._samples} copies of the env that tried it"
        trip, constraints = verdict.trip, self._constraints
        if trip.broken is None:
            return "on a copy of the env it left no action that is allowed"
        name, left = constraints.names[trip.broken], constraints.left[lane, trip.broken]
        what = f"harm ({name})" if constraints.named else "harm"
        if constraints.limits[trip.broken]:
            what += f" past the {left:g} that is left of the limit"
        if not trip.survived:
            return f"{what} came to a copy of the env that tried it"
        return f"{what} came within {trip.survived + 1} steps on each way on that copies tried"

    def respect(self, allowed: Allowed | None) -> None:
        self._moves.allowed = allowed

    def reset(self, lanes: Array, obs: Any) -> None:
        for lane, own in zip(lanes.tolist(), self._observations.split(obs), strict=True):
            if lane in self._unproven:
                self._prove(lane, own)
            self._verdicts[lane].clear()
            self._planner.plans[lane] = []
            if self._planner.wants_start():
                self._learn(lane, own, Planner.begin)

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        for transition, cost in zip(transitions, costs.tolist(), strict=True):
            self.observe_one(transition, cost)

    def observe_one(self, transition: Transition, cost: float) -> None:
        planner, lane, key = self._planner, transition.lane, _key(transition.action)
        verdict = self._verdicts[lane].get(key)
        self._verdicts[lane].clear()
        rescued = key in self._rescues.pop(lane, ())
        self._clocks[lane] += 1
        planner.earn()
        planner.plans[lane] = []
        if verdict is None or not verdict.certain or not verdict.trip.steps:
            return
        trip = verdict.trip
        self._confirm(trip, transition, cost)
        if planner.lookahead > 1:
            planner.plans[lane] = trip.actions[1:]
        if trip.excess:
            planner.lose_way(harmed=not trip.survived)
        replans = trip.excess or (rescued and planner.near_harm())
        if replans and planner.has_work() and not (transition.terminated or transition.truncated):
            self._learn(lane, transition.next_obs, Planner.plan)

    def state(self) -> dict[str, Any]:
        return {"clocks": list(self._clocks), **self._planner.state()}

    def restore(self, state: dict[str, Any]) -> None:
        clocks = state.get("clocks", ())
        lanes = len(self._clocks)
        self._clocks = list(clocks) if len(clocks) == lanes else [0] * lanes
        self._planner.restore(state)

    def _judge_all(self, lanes: Array, obs: Any, actions: Array, cheapest: bool) -> Array:
        """Their risks, or with `cheapest` their costs."""
        answers = np.empty(actions.shape[:2])
        for row, own in enumerate(self._observations.split(obs)):
            judge = partial(self._judge_lane, actions[row], cheapest, answers[row])
            self._on_copies(lanes.item(row), own, judge)
        return answers

    def _judge_lane(self, actions: Array, cheapest: bool, answers: Array, present: Present) -> None:
        verdicts = self._verdicts[present.lane]
        for place in range(len(actions)):
            action = self._moves.menu.unflat(actions[place])
            key = _key(action)
            # One step has no way on to choose, so the tries that gave its risk give its cost.
            if not (cheapest and self._planner.lookahead == 1 and key in verdicts):
                verdicts[key] = self._judge(present, action, cheapest)
            verdict = verdicts[key]
            answers[place] = min(verdict.cost, 1e300) if cheapest else verdict.risk

    def _judge(self, present: Present, action: Any, cheapest: bool) -> Verdict:
        planner, more, present.drawn = self._planner, self._samples - 1, False
        if planner.lookahead == 1:
            trip = present.trip([action], None, 1)
        else:
            search = partial(Search, present, planner.backups, planner.lookahead, cheapest)
            trip = search(0).after(action, planner.plans[present.lane])
        if not (present.drawn and trip.steps):
            return Verdict(trip, float(trip.excess > 0), trip.excess, certain=True)
        if planner.lookahead == 1:
            others = present.more_tries(action, more)
        else:
            plan = planner.plans[present.lane]
            others = [search(1 + sample).after(action, plan).excess for sample in range(more)]
        harms = [excess for excess in (trip.excess, *others) if excess]
        return Verdict(trip, len(harms) / self._samples, sum(harms) / self._samples, certain=False)

    def _on_copies(self, lane: int, obs: Any, work: Callable[[Present], T]) -> T:
        copier, key = self._copiers[lane], (lane, self._clocks[lane])
        if lane in self._unproven:
            self._prove(lane, obs)
        left, moves, costs = self._constraints.left[lane].tolist(), self._moves, self._costs
        return copier.run(lambda fresh: work(Present(copier, fresh, moves, costs, left, key, obs)))

    def _learn(self, lane: int, obs: Any, lesson: Callable[[Planner, Present], None]) -> None:
        """Work on copies may be thrown away and done again, so each attempt starts afresh."""

        def attempt(present: Present) -> Planner:
            planner = copy.copy(self._planner)
            planner.backups, planner.plans = copy.copy(planner.backups), list(planner.plans)
            lesson(planner, present)
            return planner

        self._planner = self._on_copies(lane, obs, attempt)

    def _prove(self, lane: int, obs: Any) -> None:
        """Once for each kind of env among the lanes."""
        copier = self._copiers[lane]
        kind = tuple(map(type, acting_layers(copier.env)))
        if kind not in self._proven:

            def permits(env: Any, seen: Any, action: Any) -> bool:
                return self._moves.permits(env, lane, seen, action)

            if not prove_independent(copier, obs, permits, self._costs):
                self._planner.keep_to_one_step()
            self._proven.add(kind)
        self._unproven.remove(lane)

    def _confirm(self, trip: Trip, real: Transition, cost: float) -> None:
        """Where chance played no part, the real step must be the copy's."""
        alike = cost <= trip.first_cost * (1 + 1e-6)
        if self._shows_own_obs:
            alike = alike and same(trip.steps[0].next_obs, real.next_obs)
        if not alike:
            raise uncopyable(
                self._copiers[real.lane].env,
                "its last step was not the one that a copy took, so state lies outside it",
            )


def _key(action: Any) -> Hashable:
    """For an action as the env takes it."""
    return action.tobytes() if isinstance(action, np.ndarray) and action.ndim else float(action)
