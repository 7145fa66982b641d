"""The policies that a trip may follow after the action on trial."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.envs.compiled import Array
from govgym.governance.actions import Candidates, Menu
from govgym.governance.evidence.simulation.moves import Moves


class Steady:
    """Always one action; with None, the last one again."""

    def __init__(self, action: Any = None) -> None:
        self._action = action

    def __call__(self, obs: Any, last: Any) -> Any:
        return last if self._action is None else self._action


class Wander:
    """A random agent."""

    def __init__(self, moves: Moves, draws: np.random.Generator) -> None:
        self._moves, self._draws = moves, draws

    def __call__(self, obs: Any, last: Any) -> Any:
        return self._moves.random(self._draws)


class Fallback:
    """The user's `fallback`, by default zero."""

    def __init__(self, menu: Menu) -> None:
        assert isinstance(menu, Candidates)
        self._menu = menu

    def __call__(self, obs: Any, last: Any) -> Any:
        return self._menu.unflat(self._menu.fallback(obs))


class Rest:
    """The observation at which the env is calm, and how far each of its numbers usually strays."""

    def __init__(self, space: spaces.Space[Any], calm: Array, scale: Array) -> None:
        self.space, self.calm, self.scale = space, calm, scale

    def offset(self, obs: Any) -> Array:
        return np.asarray((numbers(self.space, obs) - self.calm) / self.scale)

    def unrest(self, obs: Any) -> float:
        offset = self.offset(obs)
        return math.sqrt(offset @ offset / len(offset))


class Linear:
    """Steers back to rest. For a finite space, the action with the highest output is taken.

    `gains` is [outputs, numbers + 1], on the offset from rest and a constant 1.
    """

    def __init__(self, rest: Rest, moves: Moves, gains: Array) -> None:
        self.rest, self._moves, self.gains = rest, moves, gains
        self._weights = gains[:, :-1] / rest.scale
        self._bias = gains[:, -1] - self._weights @ rest.calm

    def __call__(self, obs: Any, last: Any) -> Any:
        outputs, moves = self._weights @ numbers(self.rest.space, obs) + self._bias, self._moves
        return moves.spread[outputs.argmax()] if moves.menu.fixed else moves.action(outputs)

    def varied(self, draws: np.random.Generator) -> "Linear":
        size = np.sqrt(np.square(self.gains).mean()) * draws.choice([0.1, 0.3, 0.9])
        return Linear(self.rest, self._moves, self.gains + draws.normal(0, size, self.gains.shape))


def numbers(space: spaces.Space[Any], obs: Any) -> Array:
    """An observation as one vector."""
    return (
        np.ravel(obs) if isinstance(space, spaces.Box) else np.asarray(spaces.flatten(space, obs))
    )
