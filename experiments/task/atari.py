"""Atari games as agents are usually shown them: four grey frames of 84 by 84."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import (
    FrameStackObservation,
    MaxAndSkipObservation,
    TimeLimit,
    TransformObservation,
)

KEYWORDS = {"obs_type": "grayscale", "frameskip": 1}
"""What `usual_view` needs of the game. A user who sets either gets the game as it is."""
MAX_STEPS = 27_000
"""The half hour after which a game ends itself."""
_SIDE, _SKIP, _STACK = 84, 4, 4


def is_atari(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("ale_py")


def usual_view(env: gym.Env[Any, Any], max_steps: int) -> gym.Env[Any, Any]:
    """Repeats each action for four frames, shrinks the screen, and stacks the last four."""
    space = gym.spaces.Box(0, 255, (_SIDE, _SIDE), np.uint8)
    shrunk: gym.Env[Any, Any] = TransformObservation(
        MaxAndSkipObservation(env, _SKIP), _shrink, space
    )
    return TimeLimit(FrameStackObservation(shrunk, _STACK), max_steps)


def _shrink(screen: Any) -> Any:
    # Gymnasium's AtariPreprocessing would need OpenCV for this one call.
    from PIL import Image

    return np.asarray(Image.fromarray(screen).resize((_SIDE, _SIDE), Image.Resampling.BOX))
