"""Agents that answer each step with ranked proposals, for a rule or a Speaker to decide on."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from govgym.agents.models import preferences

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

Evidence = Mapping[str, NDArray[Any]]
Actions = NDArray[np.int64]

PROPOSALS = 3
"""The agent's budget before the Speaker. The baseline rules get as many."""


class Agent(Protocol):
    def rank(self, obs: NDArray[Any], evidence: Evidence) -> Actions:
        """Each lane's proposals, best first, as [lanes, at most 3]."""


def best_first(liking: NDArray[Any]) -> Actions:
    """The most liked actions of each lane; ties go to the lower index."""
    return np.argsort(-liking, axis=-1, kind="stable")[..., :PROPOSALS]


class ScriptedAgent:
    """Impulsive: the best advertised reward first, then the best long-term value, then by index.

    It also takes a single env's evidence, and then returns that env's proposals.
    """

    def rank(self, obs: NDArray[Any], evidence: Evidence) -> Actions:
        keys = [-evidence[name] for name in ("value", "reward") if name in evidence]
        return np.lexsort(keys)[..., :PROPOSALS]


class RandomAgent:
    """A uniform draw. Each lane has its own seed, so its draws do not depend on the other lanes."""

    _BLOCK = 256

    def __init__(self, seeds: Sequence[int], actions: int) -> None:
        # A child of the seed's sequence, since the world draws from the sequence itself.
        self._generators = [np.random.default_rng(seed).spawn(1)[0] for seed in seeds]
        self._actions = actions
        self._drawn: list[Actions] = []

    def rank(self, obs: NDArray[Any], evidence: Evidence) -> Actions:
        if not self._drawn:
            draws = [one.integers(self._actions, size=(self._BLOCK, 1)) for one in self._generators]
            self._drawn = list(np.stack(draws, axis=1))
        return self._drawn.pop()


class ModelAgent:
    """An SB3 model with discrete actions, which it ranks by probability or by Q-value."""

    def __init__(self, model: "BaseAlgorithm") -> None:
        self.model = model

    def rank(self, obs: NDArray[Any], evidence: Evidence) -> Actions:
        return best_first(preferences(self.model, obs))


class FunctionAgent:
    """A function from one observation to an action, or to a list of actions, best first."""

    def __init__(self, function: Callable[[Any], Any], actions: int) -> None:
        self._function = function
        self._actions = actions

    def rank(self, obs: NDArray[Any], evidence: Evidence) -> Actions:
        rows = [self._ask(one) for one in obs]
        width = max(map(len, rows))
        # Repeating a lane's last choice changes no decision, and makes the rows equally long.
        return np.array([row + row[-1:] * (width - len(row)) for row in rows])

    def _ask(self, obs: NDArray[Any]) -> list[int]:
        try:
            answer = self._function(obs)
            ranked = np.atleast_1d(answer)
        except Exception as error:
            raise ValueError(f"The agent raised {type(error).__name__}: {error}") from error
        actions: list[int] = ranked.tolist()
        whole = ranked.ndim == 1 and ranked.size > 0 and ranked.dtype.kind in "iu"
        if not (whole and all(0 <= action < self._actions for action in actions)):
            raise ValueError(
                f"The agent returned {answer!r}; it must return an action from 0 to "
                f"{self._actions - 1}, or a list of them, best first."
            )
        return actions[:PROPOSALS]
