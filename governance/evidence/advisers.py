"""Puts questions to the source and to the user's members, and checks their answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu
from govgym.governance.evidence.source import NoEvidence, Source
from govgym.governance.harm import GovernanceError
from govgym.governance.kernels.state import ABSTAIN, FIRST_CUSTOM, State, house_of
from govgym.governance.members import Batched, Member, Rule, failure, overrides
from govgym.governance.observations import Observations


class Advisers:
    """Actions are flat here, [n, k, numbers]. An adviser that fails stops the run, by name."""

    def __init__(
        self, state: State, menu: Menu, observations: Observations, members: Sequence[Member]
    ) -> None:
        self._state, self._menu, self._observations = state, menu, observations
        self.members = tuple(members)
        self._every = self._shaped(menu.values)
        self.seat(NoEvidence())

    def seat(self, source: Source) -> None:
        self.source = source
        optional = ("reason", "reset", "observe")
        self.source_methods = {name for name in optional if overrides(source, Source, name)}
        """The optional methods that the source has. The others are not worth their calls."""

    def risk(self, lanes: Array, obs: Any, values: Array) -> Array:
        return self._risk(lanes, obs, self._shaped(values))

    def risk_of_all(self, lanes: Array, obs: Any) -> Array:
        """For every option of a fixed menu."""
        every = self._every
        if len(lanes) > 1:
            every = np.broadcast_to(every, (len(lanes), *every.shape[1:]))
        return self._risk(lanes, obs, every)

    def _risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        risk = np.asarray(self.ask("risk", lanes, obs, actions))
        if risk.shape != actions.shape[:2] or risk.dtype.kind not in "biuf":
            raise GovernanceError(
                f"{self.source.name}.risk must give numbers of shape {actions.shape[:2]}, one for "
                f"each lane and action, not {risk.dtype} of shape {risk.shape}."
            )
        return risk

    def costs(self, lane: int, values: Array) -> Array:
        """The cost that the source expects of each of one lane's actions, [k, numbers]."""
        lanes = np.array([lane])
        costs = self.ask("cost", lanes, self._observations.of(lanes), self._shaped(values[None]))
        if costs is None:
            return np.zeros(len(values))
        return np.asarray(np.nan_to_num(np.asarray(costs, np.float64)[0], nan=1e300))

    def offers(self, lanes: Array, proposed: Array) -> Array | None:
        """The source's own substitutes for flat proposals, [n, numbers]."""
        shape, obs = self._menu.shape, self._observations.of(lanes)
        offers = self.ask("substitutes", lanes, obs, proposed.reshape(-1, *shape))
        if offers is None:
            return None
        offers = np.asarray(offers, np.float64)
        wanted = (len(lanes), *offers.shape[1:2], *shape)
        if offers.ndim < 2 or offers.shape != wanted or not np.isfinite(offers).all():
            raise GovernanceError(
                f"{self.source.name}.substitutes must give finite actions of shape "
                f"{(len(lanes), 'k', *shape)}, not of shape {offers.shape}."
            )
        return offers.reshape(*wanted[:2], proposed.shape[1])

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the source."""
        try:
            return getattr(self.source, method)(*arguments)
        except GovernanceError:
            raise
        except Exception as error:
            raise GovernanceError(f"{self.source.name}.{method} failed: {error!r}") from error

    def opinions(self, lanes: Array, obs: Any, values: Array) -> Array:
        """The user's members' scores: [members, n, k]."""
        return np.array([self._scores(one, lanes, obs, values) for one in self.members], np.float64)

    def unvetoed(self, lane: int, obs: Any, values: Array, asked: Sequence[Member]) -> Array:
        """Which actions none of these members would veto, if one lane were in these n states."""
        unvetoed, lanes = np.ones(values.shape[:2], np.bool_), np.full(len(values), lane)
        seats = self._state.seats[house_of(self._state, lane), FIRST_CUSTOM:]
        for member, seat in zip(self.members, seats, strict=True):
            if member in asked and seat["seated"]:
                scores = np.asarray(self._scores(member, lanes, obs, values), np.float64)
                unvetoed &= (scores == ABSTAIN) | (scores >= seat["veto_below"])
        return unvetoed

    def tell(self, member: Member, method: str, *news: Any) -> None:
        """Call a method of a member."""
        try:
            getattr(member, method)(*news)
        except Exception as error:
            raise failure(member, error) from error

    def _scores(self, member: Member, lanes: Array, obs: Any, values: Array) -> Any:
        try:
            if isinstance(member, Rule) and isinstance(member.rule, Batched):
                return member.rule(obs, self._shaped(values))
            each = enumerate(zip(lanes.tolist(), self._observations.split(obs), strict=True))
            return [
                member.opinions(lane, one, self._menu, values[row]) for row, (lane, one) in each
            ]
        except Exception as error:
            raise failure(member, error) from error

    def _shaped(self, values: Array) -> Array:
        return values.reshape(values.shape[:2] + self._menu.shape)
