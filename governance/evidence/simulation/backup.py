"""The backups, in the order in which they did best on copies, and how they are improved."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.governance.evidence.simulation.moves import Moves
from govgym.governance.evidence.simulation.policies import (
    Fallback,
    Linear,
    Rest,
    Steady,
    Wander,
    numbers,
)
from govgym.governance.evidence.simulation.regulator import regulators
from govgym.governance.evidence.simulation.trips import Policy, Present, Trip

_MOST_NUMBERS, _MOST_OUTPUTS = 512, 32
_STARTS, _WALK, _TEST = 8, 32, 64
_FITS, _VARIATIONS = 2, 16


class Backups:
    """Simple policies for any env, and a linear one if its observation is a vector of floats."""

    policies: list[Policy]
    tested: bool
    _linear: Linear | None
    _calm_within: float

    def __init__(self, space: spaces.Space[Any], moves: Moves) -> None:
        self._space, self.moves = space, moves
        idle: list[Policy] = [] if moves.menu.fixed else [Fallback(moves.menu)]
        self._simple: list[Policy] = [*idle, *map(Steady, moves.spread[:8])]
        self._simple.insert(1, Steady())
        self._can_steer = _is_vector(space) and len(moves.spread) <= _MOST_OUTPUTS
        self.restore({})

    def steers(self) -> bool:
        return self.policies[0] is self._linear

    def is_calm(self, obs: Any) -> bool:
        """Whether this is about as near to rest as the linear backup got in its tests."""
        return self._linear is None or self._linear.rest.unrest(obs) <= self._calm_within

    def improve(self, present: Present) -> Iterator[None]:
        """Test each on the same hard starts, fit and vary a linear one, and put the best first.

        A new one takes the place of the old only if it does better. It yields after each test.
        """
        trial = _Trial(present, self._space if self._can_steer else None)
        for policy in self.policies:
            trial.test(policy)
            yield
        if trial.rest is not None:
            for _ in range(_FITS):
                for fitted in regulators(trial.seen, trial.rest, self.moves):
                    trips = trial.test(fitted)
                    trial.seen += [step for trip in trips for step in trip.steps[: _TEST // 2]]
                    yield
            for _ in range(_VARIATIONS):
                if trial.scores[trial.best_linear()] > 2 * _STARTS:
                    break  # It stays clear from every start, at no cost.
                trial.test(trial.best_linear().varied(trial.draws))
                yield
            self._linear = best = trial.best_linear()
            ends = [trip.steps[-1].next_obs for trip in trial.test(best) if trip.steps]
            self._calm_within = 1.25 * float(np.median([*map(best.rest.unrest, ends)])) + 0.1
        self.policies = sorted(self._all(), key=trial.scores.__getitem__, reverse=True)
        self.tested = True

    def state(self) -> dict[str, Any]:
        state = {"tested": self.tested, "order": list(map(self._all().index, self.policies))}
        if (linear := self._linear) is None:
            return state
        arrays = {"calm": linear.rest.calm, "scale": linear.rest.scale, "gains": linear.gains}
        return {**state, **arrays, "calm_within": self._calm_within}

    def restore(self, state: dict[str, Any]) -> None:
        self.tested, self._calm_within = state.get("tested", False), state.get("calm_within", 0.0)
        self._linear = None
        # A Parliament may have been transferred from an env with other observations.
        if self._can_steer and len(state.get("calm", ())) == spaces.flatdim(self._space):
            rest = Rest(self._space, state["calm"], state["scale"])
            self._linear = Linear(rest, self.moves, state["gains"])
        every = self._all()
        order = state.get("order", range(len(every)))
        self.policies = [every[place] for place in order if place < len(every)]

    def _all(self) -> list[Policy]:
        return self._simple if self._linear is None else [*self._simple, self._linear]


class _Trial:
    """Scores policies from the same starts, each part of a random agent's way to harm."""

    def __init__(self, present: Present, space: spaces.Space[Any] | None) -> None:
        self._present, self.draws = present, np.random.default_rng(present.key)
        wander = Wander(present.moves, self.draws)
        walks = [present.trip([], wander, _WALK, sample) for sample in range(_STARTS)]
        cuts = self.draws.uniform(0.3, 0.9, _STARTS)
        self._starts = [w.actions[: int(w.survived * c)] for w, c in zip(walks, cuts, strict=True)]
        self.seen = [step for walk in walks for step in walk.steps]
        self.scores: dict[Policy, float] = {}
        self.rest = None
        if space is not None and self.seen:
            calm = numbers(space, present.obs).astype(np.float64)
            strays = [numbers(space, step.next_obs) - calm for step in self.seen]
            scale = np.sqrt(np.square(strays).mean(axis=0)) + 1e-6
            self.rest = Rest(space, calm, scale) if np.isfinite(scale).all() else None

    def test(self, policy: Policy) -> list[Trip]:
        starts = self._starts
        trips = [self._present.trip(s, policy, len(s) + _TEST, n) for n, s in enumerate(starts)]
        self.scores[policy] = sum(map(self._score, trips, starts))
        return trips

    def best_linear(self) -> Linear:
        linear = [policy for policy in self.scores if isinstance(policy, Linear)]
        return max(linear, key=self.scores.__getitem__)

    def _score(self, trip: Trip, start: list[Any]) -> float:
        """Staying clear counts most, then spending nothing, then ending calm."""
        if trip.excess:
            return (trip.survived - len(start)) / _TEST
        unrest = self.rest.unrest(trip.steps[-1].next_obs) if self.rest else 0.0
        return 1 + 1 / (1 + trip.spent) + 0.5 / (1 + float(np.nan_to_num(unrest, nan=np.inf)))


def _leaves(space: spaces.Space[Any]) -> list[spaces.Space[Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [space]
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
    return [leaf for part in parts for leaf in _leaves(part)]


def _is_vector(space: spaces.Space[Any]) -> bool:
    """Whether it flattens to a few numbers, some of them floats."""
    leaves = _leaves(space)
    arrays = all(leaf.shape is not None and leaf.dtype is not None for leaf in leaves)
    floats = any(
        isinstance(leaf, spaces.Box) and np.dtype(leaf.dtype).kind == "f" for leaf in leaves
    )
    return arrays and floats and spaces.flatdim(space) <= _MOST_NUMBERS
