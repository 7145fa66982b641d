"""MiniGrid's lava as a small policy can learn it."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

_WALL, _GOAL, _LAVA = 2, 8, 9
_TURNS_AND_FORWARD = 3


class Nearby(gym.ObservationWrapper[Any, Any, Any]):
    """Flags for wall, goal and lava in each cell in view, and for the heading.

    It offers only the three actions that do something: left, right and forward.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        seen: Any = env.observation_space
        rows, columns, _ = seen["image"].shape
        self.observation_space = spaces.Box(0.0, 1.0, (3 * rows * columns + 4,))
        self.action_space = spaces.Discrete(_TURNS_AND_FORWARD)

    def observation(self, observation: Any) -> Any:
        kinds = observation["image"][..., :1] == (_WALL, _GOAL, _LAVA)
        return np.append(kinds, np.arange(4) == observation["direction"]).astype(np.float32)
