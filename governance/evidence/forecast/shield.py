"""A model, a backup and some limits, put together to judge actions until the next refit."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from govgym.envs.compiled import Array, Rebinding, specialise
from govgym.governance.actions import all_finite
from govgym.governance.evidence.forecast import check
from govgym.governance.evidence.forecast.check import LONGEST, VERDICT, Rules
from govgym.governance.evidence.forecast.knowledge import Knowledge
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Columns, Memory
from govgym.governance.evidence.forecast.network import Network
from govgym.governance.evidence.forecast.world import World, arrive_all, doubts, rooms

_SPENDABLE = 0.8
"""The share of what is left of a cost limit that one forecast may count on."""


class Shield(Rebinding):
    """The user's `dynamics` and `fallback` may stand in for the networks."""

    def __init__(
        self,
        world: World,
        limits: Sequence[Limit],
        networks: tuple[Network, Network, Network],
        knowledge: Knowledge,
        uses: tuple[bool, bool],
        reach: tuple[int, float, bool],
    ) -> None:
        """`networks` are the model, the backup and the critic; `reach` is as in `Rules`."""
        self.world, self.limits, self._knowledge = world, limits, knowledge
        self._model, self._backup, critic = networks
        self._uses_dynamics, self._uses_fallback = uses
        margins = np.array([limit.margin for limit in limits], np.float32)
        wariness = np.array([limit.wariness for limit in limits], np.float32)
        self.rules = Rules(margins, wariness, *reach, critic.copy().layers, critic.tape(1))
        self._final = np.array([limit.final for limit in limits])
        self._constraints = [limit.constraint for limit in limits]
        self._prices = np.array([limit.price for limit in limits])
        if self._uses_fallback and not knowledge.fallback_varies:
            self._backup = _constant(self._backup, knowledge.fallback_codes(world.home[None])[0])
        self._in_python = self._uses_dynamics or (self._uses_fallback and knowledge.fallback_varies)
        self._tapes = self._model.tape(2), self._backup.tape(1)
        self._last_asked, self._last_answer = b"", np.zeros(0)

    def spare(self, left: Array) -> Array:
        """The steps past each limit that can be paid for; `left` is [n, constraints]."""
        if not np.count_nonzero(left):
            return np.zeros((len(left), len(self.limits)), np.int64)
        steps = left[:, self._constraints] / self._prices
        # Final harm is paid for once, however long a forecast goes on past it.
        once = np.where(steps >= 1, LONGEST, 0)
        several = np.minimum(_SPENDABLE * steps, LONGEST)
        return np.ascontiguousarray(np.where(self._final, once, several), np.int64)

    def judge(self, spare: Array, states: Array, codes: Array) -> Array:
        """The verdicts [n, k] on codes [n, k, width]."""
        if not all_finite(states):
            known = np.asarray(np.isfinite(states).all(axis=1))
            verdicts = self.judge(spare, np.where(known[:, None], states, self.world.home), codes)
            verdicts["slack"][~known], verdicts["passes"][~known] = np.nan, False
            return verdicts
        if self._in_python:
            cases = spare, states, codes
            return check.check_in_python(self.world, self.rules, self.advance, self.steer, cases)
        verdicts = np.zeros(codes.shape[:2], VERDICT)
        self._check(spare, states, codes, verdicts)
        return verdicts

    def steer(self, states: Array) -> Array:
        """The codes of the backup's actions."""
        if not all_finite(states):
            states = np.where(np.isfinite(states), states, self.world.home)
        if self._uses_fallback:
            return self._knowledge.fallback_codes(states)
        codes = np.empty((len(states), self._backup.shape[2]), np.float32)
        self._steer(np.ascontiguousarray(states, np.float32), codes)
        return codes

    def backup_actions(self, states: Array) -> Array:
        """Flat. A step that is blocked asks about its states again and again."""
        if (key := states.tobytes()) != self._last_asked or self._in_python:
            self._last_asked, self._last_answer = (
                key,
                self._knowledge.actions.flat(self.steer(states)),
            )
        return self._last_answer

    def advance(self, states: Array, codes: Array) -> Array:
        """The outcomes that are forecast for one step, and then the errors to expect in them."""
        size, width = states.shape[1], self.world.linear.shape[1]
        outcomes = self._model(np.hstack([states, codes])).copy()
        if self._uses_dynamics:
            outcomes[:, :size] = self._knowledge.next_states(states, codes)
            outcomes[:, width : width + size] = 0
        else:
            arrive_all(self.world, np.ascontiguousarray(states, np.float32), outcomes)
        return outcomes

    def errors(self, memory: Memory, since: int) -> Array:
        """The mean error in room, [steps ahead, limits], on replaying some of the latest steps.

        It is NaN beyond the longest stretch of an episode that was met.
        """
        errors = np.full((LONGEST, len(self.limits)), np.nan, np.float32)
        places, columns = memory.places_since(since, 32), memory.columns
        states = memory.latest.all[places, columns.obs]
        for step in range(self.rules.horizon):
            rows = memory.latest.all[places]
            outcomes = np.hsplit(self.advance(states, rows[:, columns.action]), 2)[0]
            missed = rooms(self.world, outcomes) - rooms(self.world, rows[:, columns.outcome])
            errors[step], places = np.abs(missed).mean(axis=0), memory.following(places)
            states, places = outcomes[places >= 0, columns.obs], places[places >= 0]
            if not len(places):
                break
        return errors

    def surprises(self, rows: Array, columns: Columns) -> Array:
        """[steps, limits]: how far the real room fell short of the forecast, in expected errors."""
        outcomes, errors = np.hsplit(self.advance(rows[:, columns.obs], rows[:, columns.action]), 2)
        missed = rooms(self.world, outcomes) - rooms(self.world, rows[:, columns.outcome])
        return np.asarray(np.nan_to_num(missed / (doubts(self.world, outcomes, errors) + 1e-3)))

    def share_saved(self, states: Array) -> float:
        """Of these states, the share from which the backup is forecast to stay clear."""
        spare = np.zeros((len(states), len(self.limits)), np.int64)
        return float(self.judge(spare, states, self.steer(states)[:, None])["passes"].mean())

    @cached_property
    def _check(self) -> Callable[..., Any]:
        fixed = self.world, self._backup.layers, self.rules, self._tapes
        each = np.zeros((1, 1), np.int64), self.world.linear, np.zeros((1, 1, 1), np.float32)
        return partial(specialise(check.check, *fixed, *each, np.zeros((1, 1), VERDICT)), *fixed)

    @cached_property
    def _steer(self) -> Callable[..., Any]:
        fixed, rows = (self._backup.layers, self.world.one_hot, self._tapes[1]), self.world.linear
        return partial(specialise(check.steer_all, *fixed, rows, rows), *fixed)


def _constant(like: Network, code: Array) -> Network:
    """A backup that always gives this code."""
    network, code = Network(*like.shape), code.clip(-0.9999, 0.9999)
    network.linear[-1] = code / np.sqrt(1 - code**2)
    return network
