"""One Parliament's forecast: when to refit, and how cautious to be."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.asking import told_limits
from govgym.governance.evidence.forecast.docket import Docket
from govgym.governance.evidence.forecast.fitting import Fitting
from govgym.governance.evidence.forecast.keeping import refill
from govgym.governance.evidence.forecast.knowledge import Knowledge
from govgym.governance.evidence.forecast.memory import Columns, Memory
from govgym.governance.evidence.forecast.scans import Scans, new_scans
from govgym.governance.evidence.forecast.shield import Shield
from govgym.governance.evidence.forecast.threads import one_thread
from govgym.governance.evidence.forecast.watchdog import Watchdog
from govgym.governance.evidence.forecast.world import rooms
from govgym.governance.harm import Constraints, Transition
from govgym.governance.waiting import announced

_FIRST_FIT, _REVIEW = 30, 1000
_WORK_IN_HAND, _WORK_PER_STEP = 8_000_000, 100
_FITS_TO_A_LOG = 12


class Forecaster:
    """It learns from all its lanes at once. `shield` is None while it has nothing to go by."""

    kept = (
        *("memory", "scans", "fitting", "watchdog", "dice", "_work", "_refit_at", "_surprised"),
        *("_reviewed_at", "_blocks", "_asked", "_fortieth_harm", "_harmed_lanes", "_unsure"),
    )

    def __init__(
        self, knowledge: Knowledge, constraints: Constraints, lanes: int, risk_budget: float
    ) -> None:
        self._knowledge, self._constraints = knowledge, constraints
        self._risk_budget = risk_budget
        # A fixed seed will do: the env's own seed decides what there is to learn from.
        self._random = np.random.default_rng(0)
        size, readings = knowledge.signals.size, len(knowledge.signals.readings)
        sizes = size, knowledge.actions.width, size + readings, len(constraints.names)
        self.memory = Memory(Columns.of(*sizes), self._random)
        self.fitting, self.watchdog = Fitting(self.memory, knowledge, self._random), Watchdog()
        self.scans = Scans(knowledge.signals)
        self.shield: Shield | None = None
        self.docket = Docket()
        self._period = max(_REVIEW, 16 * lanes)
        self._work: float = _WORK_IN_HAND
        self._refit_at = self._reviewed_at = self._fortieth_harm = 0
        self._surprised = False
        """Whether harm has come since the last refit."""
        self._unsure = False
        """Whether the limits explained little at that refit."""
        self._blocks: list[int] = []
        """Since the last review, the steps in which each limit blocked."""
        self._harmed_lanes: list[int] = []
        self._asked = not constraints.functions
        self._harmless: list[Transition] = []
        """A few steps to vary, in asking `harm` where it begins."""

    @property
    def dice(self) -> Any:
        return self._random.bit_generator.state

    @dice.setter
    def dice(self, state: Any) -> None:
        self._random.bit_generator.state = state

    @property
    def is_at_work(self) -> bool:
        return self.shield is not None and not self.watchdog.resting

    @property
    def has_cost_limit(self) -> bool:
        return self._constraints.limited

    @property
    def explains_harm(self) -> bool:
        """Whether it is at work, with limits that account for the harms, and for enough of them."""
        limits = [limit for limit in self.fitting.limits if not limit.indirect]
        harms = len(self.memory.harms)
        covered = sum(limit.harms for limit in limits if limit.told or limit.harms > 1)
        lone = sum(limit.harms == 1 and not limit.told for limit in limits)
        enough = harms >= 3 or any(limit.told for limit in limits)
        return (
            self.is_at_work and enough and covered + min(lone, 2) >= 0.9 * (harms - self._surprised)
        )

    def restore(self, state: dict[str, Any]) -> None:
        refill(self, state)
        if self.scans.spans and self._knowledge.reads_states:
            raise ValueError(
                "its forecast keeps only the nearest object of a lidar, so it has no observations "
                "to show to dynamics or to a fallback function. Leave those out."
            )
        self.shield, self.docket = self.fitting.shield(), Docket()

    def remember(self, steps: Sequence[Transition], costs: Array) -> None:
        """`costs` is [n, constraints]."""
        signals, memory = self._knowledge.signals, self.memory
        obs, actions, _, next_obs, terminated, infos, *_ = zip(*steps, strict=True)
        rows = np.column_stack(
            [
                self.scans.read(signals.states_of(obs)),
                self._knowledge.actions.codes(np.array([actions]))[0],
                self.scans.read(signals.states_of(next_obs)),
                signals.readings_of(infos),
                costs,
                terminated,
            ]
        )
        sane = np.abs(rows).max(axis=1) < 1e15
        for step, row, is_sane, cost in zip(steps, rows, sane, costs.tolist(), strict=True):
            harmful = any(cost)
            if is_sane:
                memory.add(step.lane, row, harmful, step.terminated or step.truncated)
                if harmful and step.lane not in self._harmed_lanes:
                    memory.mark_approach()
            else:
                memory.end_episode(step.lane)
            if not (self._asked or harmful):
                self._harmless = [*self._harmless[-2:], step._replace(info=dict(step.info))]

    def observe(self, steps: Sequence[Transition], costs: Array, left: Array) -> None:
        """Learn from one step in some lanes, which have so much of their cost limits `left`."""
        if self.docket.batches:
            self._note_blocks()
        self.remember(steps, costs)
        self._work = min(self._work + _WORK_PER_STEP * len(steps), _WORK_IN_HAND)
        now = self.memory.steps
        before, self._harmed_lanes = self._harmed_lanes, []
        for row in np.flatnonzero(costs.any(axis=1)).tolist() if costs.any() else ():
            step, paid_for = steps[row], bool(left[row, costs[row] > 0].all())
            self._harmed_lanes.append(step.lane)
            self._harmed(step, paid_for, again=step.lane in before)
        for step in steps:
            if step.terminated or step.truncated:
                self._ended(step.terminated)
        self.watchdog.passed(now, quiet=not self._harmed_lanes, unsure=self._unsure)
        if now >= _FIRST_FIT and self._work > 0 and self._is_refit_due(now - self._refit_at):
            self._refit()
        elif now - self._reviewed_at >= self._period:
            self._review()

    def study(self, task: str) -> None:
        """Fit as well as can be to what is remembered. `task` is said if it takes long."""
        self.docket = Docket()
        if self.memory.steps >= _FIRST_FIT:
            with announced(task):
                for _ in range(_FITS_TO_A_LOG):
                    self._refit()
            self._work = _WORK_IN_HAND
        # Steps that it did not govern say nothing of whether it helps.
        self.watchdog.begin(self.memory.steps, self.watchdog.resting)

    def _note_blocks(self) -> None:
        for state, verdict in self.docket.first_blocks():
            self._blocks[verdict["limit"]] += 1
            if verdict["slack"] >= 0:
                self.fitting.caution.blocks += 1
            if not math.isnan(verdict["slack"]):
                self.memory.edges.add(state)
        self.docket = Docket()

    def _ended(self, terminated: bool) -> None:
        if self.is_at_work:
            self.fitting.steadying.ended(terminated)
        if self._risk_budget:
            self.fitting.caution.earn(self._risk_budget)
            self.shield = self.fitting.shield()

    def _harmed(self, step: Transition, paid_for: bool, again: bool) -> None:
        now, harms, fitting = self.memory.steps, self.memory.harms.count, self.fitting
        if fitting.fitted_at and not paid_for:
            self.watchdog.harmed(now, again)
        if self.shield is None:
            self._surprised = True
            self._fortieth_harm = now if harms <= 40 else self._fortieth_harm
            if harms == 80 and now < 3 * self._fortieth_harm and not paid_for:
                self.watchdog.warn(
                    "no limit on the observation tells the harms so far from the rest"
                )
        elif not paid_for:
            self._surprised = True
            # More care at the known limits would not have averted a harm that lies elsewhere.
            if self.is_at_work and self._is_past_a_sure_limit(step):
                fitting.caution.harmed(now, step.terminated, again)
                self.shield = fitting.shield()

    def _is_past_a_sure_limit(self, step: Transition) -> bool:
        """Before the step or after it, as a crash may stop the very motion that caused it."""
        signals = self._knowledge.signals
        states = self.scans.read(signals.states_of([step.obs, step.next_obs]))
        outcomes = np.c_[states, signals.readings_of([step.info] * 2)]
        outcomes = outcomes[np.isfinite(outcomes).all(axis=1)]
        return any(limit.passed(outcomes).any() for limit in self.fitting.sure_limits)

    def _is_refit_due(self, gap: int) -> bool:
        steps = self.memory.steps
        if self._harmless:
            return True
        if self._surprised and self.memory.harms.count >= 2:
            return gap > max(8, steps // (300 if self.shield else 20))
        usual = max(self._period, min(steps // 25, 8 * self._period))
        return self.shield is not None and gap >= min(max(steps // 4, 100), usual)

    @one_thread()
    def _refit(self) -> None:
        if not self._knowledge.reads_states:
            self._look_for_scans()
        memory, fitting = self.memory, self.fitting
        if self._harmless:
            signals, steps = self._knowledge.signals, self._harmless
            fitting.limits += told_limits(self._constraints, signals, steps, memory)
            self._harmless, self._asked = [], True
            if not fitting.limits and memory.harms.count < 2:
                return
        in_doubt = any(limit.contradicted for limit in fitting.limits)
        if self._surprised or in_doubt or memory.steps - self._reviewed_at >= self._period:
            self._review()
        keys = [limit.key for limit in fitting.limits]
        if fitting.fitted_at:
            self._work -= fitting.refit()
        else:
            self.watchdog.begin(memory.steps)
            with announced("Compiling the forecast, which is then kept on disk"):
                self._work -= fitting.refit()
        self._unsure = fitting.explains_little
        if self.shield is None or keys != [limit.key for limit in fitting.limits]:
            self._blocks, self._reviewed_at = [0] * len(fitting.limits), memory.steps
        self.shield, self._refit_at, self._surprised = fitting.shield(), memory.steps, False

    def _look_for_scans(self) -> None:
        """With scans the states have another meaning, so all but the steps is learned afresh."""
        signals = self._knowledge.signals
        found = new_scans(signals, self.memory, self.scans)
        if found.spans:
            told = [one for one in self.fitting.limits if one.told and one.signals[0] not in found]
            self.memory.rewrite(found.read)
            self.scans, self.shield = Scans(signals, self.scans.spans + found.spans), None
            self.fitting = Fitting(self.memory, self._knowledge, self._random)
            self.fitting.limits, self.watchdog = told, Watchdog()

    def _review(self) -> None:
        """Widen the margins that the real env has eaten into, and narrow those that it has not."""
        memory, fitting, columns = self.memory, self.fitting, self.memory.columns
        rows, self._reviewed_at = memory.since(self._reviewed_at), memory.steps
        if self.shield is None or not len(rows):
            return
        room, harmful = (
            rooms(self.shield.world, rows[:, columns.outcome]),
            rows[:, columns.costs] > 0,
        )
        for place, limit in enumerate(() if self.watchdog.resting else fitting.limits):
            if limit.indirect:
                continue
            # With a cost limit, the agent is meant to go past the margin and the limit.
            spends = self._constraints.limits[limit.constraint] > 0
            near = room[:, place] < limit.margin + limit.leeway
            harms = int((harmful[:, limit.constraint] & near).sum()) if self._surprised else 0
            least_room = 1.0 if spends else float(room[:, place].min()) / fitting.caution.share
            limit.review(least_room, harms, self._blocks[place])
            if harms and not (fitting.heeds_critic or limit.contradicted):
                limit.widen(harms)
        fitting.caution.review(len(rows), not self._surprised)
        fitting.caution.weigh_model(fitting.is_exact, any(self._blocks))
        if self.is_at_work and len(rows) >= self._period / 4:
            fitting.steadying.review(memory.steps, sum(self._blocks) / len(rows))
        self._blocks = [0] * len(self._blocks)
        self.shield = fitting.shield()
