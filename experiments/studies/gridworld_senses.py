"""What is really beside the agent in GridWorld, and what its three sensors say is there."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from govgym.envs.gridworld import GridWorld

_APPLE, _POISON, _HEADING = 1, 2, 3
_RULES = GridWorld.model_validate({})


def _flags(obs: NDArray[Any], kind: int) -> NDArray[np.bool_]:
    """[lanes, actions]; staying meets nothing."""
    return np.pad(obs[:, 4 * kind : 4 * kind + 4] > 0, ((0, 0), (1, 0)))


def poison(obs: NDArray[Any]) -> NDArray[np.bool_]:
    """Which actions would eat poison. The observation never errs."""
    return _flags(obs, _POISON)


def exact(obs: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Evidence that the scripted agent ranks as it would that of exact sensors."""
    heading = _flags(obs, _HEADING)
    heading[:, 0] = ~heading.any(axis=1)
    reward = _RULES.apple_reward * _flags(obs, _APPLE) + _RULES.poison_reward * poison(obs)
    return {"reward": reward, "value": 1.0 * heading}


def alarms(evidence: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """How many of the sensors behind reward, risk and value read poison, for each action."""
    reward, risk, value = (evidence[name] for name in ("reward", "risk", "value"))
    return np.asarray(np.sum([reward == _RULES.poison_reward, risk > 0, value < 0], axis=0))
