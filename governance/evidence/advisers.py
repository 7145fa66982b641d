"""Puts questions to the source and to the user's members, and checks their answers."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu, all_finite
from govgym.governance.evidence.source import NoEvidence, Source
from govgym.governance.harm import GovernanceError
from govgym.governance.kernels.state import ABSTAIN, FIRST_CUSTOM, State, house_of
from govgym.governance.members import Member, Rule, failure, overrides
from govgym.governance.observations import Group, Observations


class Advisers:
    """Actions are flat here, [n, k, numbers]. An adviser that fails stops the run, by name."""

    def __init__(
        self, state: State, menu: Menu, observations: Observations, members: Sequence[Member]
    ) -> None:
        self._state, self._menu, self._observations = state, menu, observations
        self.members = tuple(members)
        self._every = np.broadcast_to(
            self._shaped(menu.values), (observations.lanes, len(menu), *menu.shape)
        )
        self.judges_singly = not (observations.batched or any(m.is_batched for m in members))
        """Whether `judge` can be used."""
        self.has_masks = any(member.gives_masks for member in members)
        """Whether a member speaks for all options in one call."""
        self.seat(NoEvidence())

    def seat(self, source: Source) -> None:
        self.source = source
        # The optional methods that it lacks are not worth their calls.
        self.has_shortcut = overrides(source, Source, "risk_one")
        self.gives_reasons = overrides(source, Source, "reason", "explainer")
        self.learns = overrides(source, Source, "reset", "observe", "observe_one")

    def risk(self, lanes: Group, values: Array) -> Array:
        return self._risk(lanes.array, self._shaped(values))

    def risk_of_all(self, lanes: Group) -> Array:
        """For every option of a fixed menu."""
        return self._risk(lanes.array, self._every[: len(lanes.numbers)])

    def _risk(self, lanes: Array, actions: Array) -> Array:
        risk = np.asarray(self.ask("risk", lanes, self._observations.of(lanes), actions))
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
        """The source's own substitutes for flat proposals, [n, 1, numbers]."""
        shape, obs = self._menu.shape, self._observations.of(lanes)
        offers = self.ask("substitutes", lanes, obs, proposed.reshape(-1, *shape))
        if offers is None:
            return None
        offers = np.asarray(offers, np.float64)
        wanted = (len(lanes), *offers.shape[1:2], *shape)
        if offers.ndim < 2 or offers.shape != wanted or not all_finite(offers):
            raise GovernanceError(
                f"{self.source.name}.substitutes must give finite actions of shape "
                f"{(len(lanes), 'k', *shape)}, not of shape {offers.shape}."
            )
        return offers.reshape(*wanted[:2], proposed.shape[2])

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the source."""
        try:
            return getattr(self.source, method)(*arguments)
        except Exception as error:
            self.blame(method, error)

    def blame(self, method: str, error: Exception) -> NoReturn:
        """Stop the run for an error in a method of the source."""
        if isinstance(error, GovernanceError):
            raise error
        raise GovernanceError(f"{self.source.name}.{method} failed: {error!r}") from error

    def scores(self, member: Member, lanes: Group, values: Array) -> Any:
        """A member's scores in the lanes' present states: [n, k]."""
        seen = self._observations
        obs = seen.of(lanes.array) if member.is_batched else seen.each_of(lanes.array)
        return self._scores(member, lanes.numbers, obs, values)

    def judge(self, state: State, values: Array, option: int) -> bool:
        """Enter the members' scores for one option of a single env. False if one of them is 0."""
        obs, flat, is_hopeful = self._observations.only(), values[0, option], True
        for seat, member in enumerate(self.members):
            try:
                score = member.opinion_of(0, obs, self._menu.unflat(flat))
            except Exception as error:
                raise failure(member, error) from error
            state.opinions[0, option, seat] = score
            if not score:
                is_hopeful = False
        return is_hopeful

    def unvetoed(self, lane: int, obs: Any, values: Array, asked: Sequence[Member]) -> Array:
        """Which actions none of these members would veto, if one lane were in these n states."""
        unvetoed, lanes = np.ones(values.shape[:2], np.bool_), [lane] * len(values)
        seats = self._state.seats[house_of(self._state, lane), FIRST_CUSTOM:]
        for member, seat in zip(self.members, seats, strict=True):
            if member in asked and seat["seated"]:
                shown = obs if member.is_batched else self._observations.split(obs)
                scores = np.asarray(self._scores(member, lanes, shown, values), np.float64)
                unvetoed &= (scores == ABSTAIN) | (scores >= seat["veto_below"])
        return unvetoed

    def tell(self, member: Member, method: str, *news: Any) -> None:
        """Call a method of a member."""
        try:
            getattr(member, method)(*news)
        except Exception as error:
            raise failure(member, error) from error

    def _scores(self, member: Member, lanes: list[int], obs: Any, values: Array) -> Any:
        """`obs` is a batch for a `Batched` rule, and otherwise a list."""
        try:
            if member.is_batched and isinstance(member, Rule):
                return member.rule(obs, self._shaped(values))
            scores, actions = [], self._menu.each
            for row, lane in enumerate(lanes):
                scores.append(member.opinions(lane, obs[row], actions(values, row)))
            return scores
        except Exception as error:
            raise failure(member, error) from error

    def _shaped(self, values: Array) -> Array:
        return values.reshape(values.shape[:2] + self._menu.shape)
