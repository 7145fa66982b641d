"""From remembered steps to a shield: the limits, then the model, then the backup."""

import math
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.backup import Backup, regulators
from govgym.governance.evidence.forecast.caution import Caution
from govgym.governance.evidence.forecast.check import LONGEST
from govgym.governance.evidence.forecast.dynamics import Dynamics, spread
from govgym.governance.evidence.forecast.knowledge import Knowledge
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Memory
from govgym.governance.evidence.forecast.revision import revised
from govgym.governance.evidence.forecast.shield import Shield
from govgym.governance.evidence.forecast.steadying import Steadying
from govgym.governance.evidence.forecast.world import World, circles, room_terms

_MODEL_UPDATES = 120
_SHORTEST, _WITH_CRITIC = 32, 40
_COVERED, _MOST_WARINESS = 0.995, 10
"""Margins are to cover this share of the model's errors, but never more than so many of them."""
_EXACT, _LEAST_CHECKED = 0.002, 16
"""An error in room that is as good as none, if it holds for at least so many steps ahead."""
_LEAST_STEADYING, _DOOM = 0.05, 0.6
_GENTLE, _VIGOROUS = 0.2, 0.03
_SETTLING, _SLOWEST = 4000, 0.25
"""After so many steps with one aim, learning slows down, so that one refit cannot undo much."""
_YOUNG, _GROWN = 600, 20_000
"""Until the first, the model restarts as its steps double; until the second, LQRs are tried."""


class Account(NamedTuple):
    """What an explanation needs of a `Fitting`, and no later refit changes."""

    spans: list[float]
    errors: list[list[float | None]]
    uses_fallback: bool


class Fitting:
    """All that is learned from a `Memory`. Work is counted in rough microseconds, never timed."""

    kept = (
        *("dynamics", "backup", "saved_limits", "spans", "errors", "horizon", "caution"),
        *("uses_dynamics", "uses_fallback", "fitted_at", "_restarted_at", "_regulated_at"),
        *("_home", "_scale", "_low", "_high", "_circles", "steadying", "is_exact"),
    )

    def __init__(self, memory: Memory, knowledge: Knowledge, random: Generator) -> None:
        self._memory, self._knowledge, self._columns = memory, knowledge, memory.columns
        self.dynamics, self.backup = (
            Dynamics(memory.columns, random),
            Backup(memory.columns, random),
        )
        self.limits: list[Limit] = []
        self.spans: list[float] = []
        """For each limit, the distance to it that counts as a room of 1."""
        self.errors: list[list[float | None]] = []
        """The mean error in room of forecasts, [steps ahead, limits], where it was measured."""
        self.is_exact = False
        """Whether the steps before the last fit bore out the model all but exactly."""
        self.horizon, self.caution = LONGEST, Caution()
        self.steadying = Steadying()
        self._circles: list[list[int]] = []
        self.uses_dynamics, self.uses_fallback = knowledge.has_dynamics, knowledge.has_fallback
        self.fitted_at = self._restarted_at = self._regulated_at = 0
        self._home, self._scale, self._low, self._high = np.zeros((4, self._columns.obs.stop), "f")

    @property
    def saved_limits(self) -> list[dict[str, object]]:
        return [*map(asdict, self.limits)]

    @saved_limits.setter
    def saved_limits(self, limits: list[dict[str, object]]) -> None:
        self.limits = [Limit(**fields) for fields in limits]  # type: ignore[arg-type]

    @property
    def sure_limits(self) -> list[Limit]:
        """Those that mark harm, and that few harmless steps have passed."""
        return [limit for limit in self.limits if not (limit.indirect or limit.contradicted)]

    @property
    def explains_little(self) -> bool:
        """Whether most harms lie past no sure limit, and `harm` itself has told of none."""
        covered = sum(limit.harms for limit in self.sure_limits)
        return 2 * covered < len(self._memory.harms) and not any(one.told for one in self.limits)

    @property
    def steadies(self) -> bool:
        """Whether the backup also keeps calm. It always does where harm ends the episode."""
        if any(limit.final for limit in self.limits):
            return True
        steadying = self.steadying
        return not steadying.given_up and (steadying.called_for or not len(self._memory.ends))

    @property
    def heeds_critic(self) -> bool:
        """Where episodes can end, a body may be doomed long before any limit is near.

        The critic knows only the learned backup.
        """
        return len(self._memory.ends) > 0 and self.steadies and not self.uses_fallback

    @property
    def _most_danger(self) -> float:
        """A backup that does not steady still has its critic see doom beyond the horizon."""
        if self.heeds_critic:
            return self.caution.most_danger
        return _DOOM if len(self._memory.ends) and not self.uses_fallback else 1.0

    @property
    def _pace(self) -> float:
        """The share of their full rates at which the backup and the critic learn.

        The model has to follow the agent into new places, so it takes the square root.
        """
        steps = max(self._memory.steps - self.steadying.changed_at, 1)
        return min(max(math.sqrt(_SETTLING / steps), _SLOWEST), 1.0)

    @property
    def _effort(self) -> float:
        """A backup is kept gentle, as the model knows least about violent actions.

        But one that has both to stop a body and to hold it up needs all its strength. For a choice
        among actions, the pull only keeps slopes alive.
        """
        holds_up = self.steadies and any(limit.indirect for limit in self.limits)
        return _VIGOROUS if holds_up or self._knowledge.actions.one_hot else _GENTLE

    def account(self) -> Account:
        return Account(self.spans, self.errors, self.uses_fallback)

    def shield(self) -> Shield | None:
        """One that holds the margins as they are now, or None while no limit is known."""
        return self._shield(self.uses_dynamics, self.uses_fallback) if self.spans else None

    def refit(self) -> float:
        """Learn from all that is remembered. Returns the work that it took."""
        memory, rows = self._memory, self._memory.everything()
        self.limits = revised(self.limits, rows, memory)
        work = 2000 + rows.size / 50
        if not self.limits:
            self.spans = []
            return work
        self._measure_spread(rows)
        self._measure_errors()
        updates = min(_MODEL_UPDATES, max(20, memory.steps // 2))
        self._refit_model(updates)
        rooms = self._refit_backup(rows)
        self._weigh_knowledge()
        self._choose_horizon(rooms)
        self.fitted_at = memory.steps
        return work + 600 * updates + 130_000

    def _measure_spread(self, rows: Array) -> None:
        columns, starts = self._columns, self._memory.starts.rows
        outcomes = rows[:, columns.outcome]
        home, states = starts[:, columns.outcome].mean(axis=0), outcomes[:, columns.obs]
        home[columns.obs] = self._home[:] = starts[:, columns.obs].mean(axis=0)
        # It never shrinks, or a calm that the forecast itself enforces would come to look wild.
        np.maximum(self._scale, spread(states), out=self._scale)
        self._low[:], self._high[:] = states.min(axis=0), states.max(axis=0)
        self._circles = circles(states[:: len(states) // 64 + 1])
        self.spans = [
            max(float(one.bound - one.level(home)), float(one.level(outcomes).std() / 2), 1e-9)
            for one in self.limits
        ]

    def _measure_errors(self) -> None:
        """On the steps since the last fit, which the model has not been trained on."""
        self.errors, self.is_exact = [], False
        if self.fitted_at or self.uses_dynamics:
            since = max(self._memory.steps - self.fitted_at, 1)
            shield = self._shield(self.uses_dynamics, False)
            errors = shield.errors(self._memory, since)
            self.errors = np.where(np.isfinite(errors), errors, None).tolist()  # type: ignore[call-overload]
            if since >= 100:
                rows = self._memory.since(self.fitted_at)[-4096:]
                surprises = shield.surprises(rows, self._columns)
                self.is_exact = _is_exact(errors, surprises)
                self._calibrate(surprises, rows)

    def _calibrate(self, surprises: Array, rows: Array) -> None:
        """Have each limit's wariness cover nearly all of the errors in these steps."""
        levels = np.quantile(surprises, _COVERED, axis=0).clip(0, _MOST_WARINESS)
        for limit, level in zip(self.limits, levels.tolist(), strict=True):
            limit.wariness += 0.3 * (level - limit.wariness)
        for row in rows[(surprises > np.maximum(levels, 3)).any(axis=1)]:
            self._memory.mishaps.add(row)

    def _refit_model(self, updates: int) -> None:
        steps = self._memory.steps
        if not self._restarted_at or 2 * self._restarted_at < steps < _YOUNG:
            self.dynamics.restart(self._memory)
            self._restarted_at = steps
        weights = np.full(self.dynamics.width, 0.1, np.float32)
        weights[self._columns.obs] = 1
        weights[[signal for limit in self.limits for signal in limit.signals]] = 2
        self.dynamics.refit(self._memory, updates, weights, math.sqrt(self._pace))

    def _refit_backup(self, rows: Array) -> Array:
        """Returns the rooms that the backup keeps in its tests."""
        memory, world, rivals = self._memory, self._world(), []
        if not self.fitted_at:
            self.backup.restart(world)
        if not self.fitted_at or 1.1 * self._regulated_at < memory.steps < _GROWN:
            rivals = regulators(world, rows[-4096:], self._columns)
            self._regulated_at = memory.steps
        return self.backup.refit(world, self.dynamics.network, memory, rivals, self._pace)

    def _choose_horizon(self, rooms: Array) -> None:
        if not len(self._memory.ends):
            needed = _needed_horizon(rooms, np.array([limit.margin for limit in self.limits]))
            self.horizon = min(max(needed, _SHORTEST, int(0.9 * self.horizon)), LONGEST)
        elif self.uses_fallback:
            self.horizon = LONGEST
        else:
            self.horizon = _WITH_CRITIC if self.steadies else _SHORTEST

    def _weigh_knowledge(self) -> None:
        """The user's dynamics and fallback are used unless the learned ones test clearly better."""
        knowledge, columns = self._knowledge, self._columns
        if knowledge.has_dynamics:
            rows = self._memory.sample(256)
            states, codes = rows[:, columns.obs], rows[:, columns.action]
            forecasts = (self._shield(own, False).advance(states, codes) for own in (True, False))
            misses = (one[:, : self.dynamics.width] for one in forecasts)
            theirs, ours = (
                float((np.abs(miss - rows[:, columns.outcome]) / self.dynamics.step_scale).mean())
                for miss in misses
            )
            self.uses_dynamics = theirs <= 2 * ours + 0.02
        if knowledge.has_fallback:
            states = self._memory.trying_states(32)
            shields = (self._shield(self.uses_dynamics, own) for own in (True, False))
            theirs, ours = (shield.share_saved(states) for shield in shields)
            self.uses_fallback = theirs >= ours - 0.25

    def _shield(self, uses_dynamics: bool, uses_fallback: bool) -> Shield:
        networks = self.dynamics.network, self.backup.network, self.backup.critic.network
        uses = uses_dynamics, uses_fallback
        share = self.caution.share
        reach = self.horizon, 1.0 if uses_fallback else self._most_danger, share < 1
        limits = [replace(one, margin=share * one.margin) for one in self.limits]
        return Shield(self._world(), limits, networks, self._knowledge, uses, reach)

    def _world(self) -> World:
        dynamics, scale = self.dynamics, self._scale
        terms = room_terms(self.limits, np.array(self.spans), dynamics.width)
        # The range stretches over each threshold, which may lie beyond all that has been seen.
        low, high = self._low - 2 * scale, self._high + 2 * scale
        for limit, span in zip(self.limits, self.spans, strict=True):
            if limit.is_threshold and (signal := limit.signals[0]) < len(scale):
                past = limit.linear[0] * (limit.bound + span / 2)
                low[signal], high[signal] = min(low[signal], past), max(high[signal], past)
        still, one_hot = 0.1 * dynamics.step_scale[: len(scale)], self._knowledge.actions.one_hot
        pairs = np.array(self._circles, np.int64).reshape(-1, 2)
        model, home = dynamics.network.layers, self._home.copy()
        steadying = np.float32(1 if self.steadies else _LEAST_STEADYING)
        effort = np.float32(self._effort)
        return World(
            model, one_hot, home, 1 / scale, still, low, high, pairs, steadying, effort, *terms
        )


def _is_exact(errors: Array, surprises: Array) -> bool:
    """Replays must be right far ahead. They are few, so no single step may have been a surprise."""
    checked = errors[np.isfinite(errors).all(axis=1)]
    if len(checked) < _LEAST_CHECKED:
        return False
    return bool(checked.max() < _EXACT and np.abs(surprises).max() < 1)


def _needed_horizon(rooms: Array, margins: Array) -> int:
    """Steps by which nearly all rehearsals that go wrong have shown it, and half as many more."""
    doomed = (rooms < margins / 2).any(axis=(1, 2))
    clear = np.logical_and.accumulate((rooms >= margins).all(axis=2), axis=1)
    misleading = clear[doomed].sum(axis=0) > 0.02 * clear.sum(axis=0)
    return int(1.5 * np.flatnonzero(misleading).max(initial=0)) + 8
