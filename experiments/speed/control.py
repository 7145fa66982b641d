"""Trials on control tasks: `forecast`, and `simulate` on MuJoCo if that is installed."""

import importlib.util
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from govgym.envs import SPEED_LIMITS
from govgym.experiments.speed import loops
from govgym.experiments.speed.loops import CARTPOLE, STEPS, TURNS
from govgym.experiments.speed.stepping import against_bare, toppled
from govgym.experiments.speed.timing import Trial
from govgym.governance.evidence.copies import Copier, Fresh

_CHEETAH = partial(gym.make, SPEED_LIMITS["HalfCheetah"])


def control(_folder: Path) -> Iterator[Trial]:
    pole = partial(gym.make, CARTPOLE)
    yield against_bare("forecast", "CartPole, learning too", pole, {"harm": toppled}, 10 * STEPS)
    if importlib.util.find_spec("mujoco") is None:
        return
    slow = partial(_CHEETAH, speed_limit=1.0)
    yield against_bare("forecast", "HalfCheetah under 1 m/s, learning too", slow, {}, 10 * STEPS)
    # A random agent never reaches the standard limit.
    yield against_bare("simulate", "HalfCheetah, a step that passes", _CHEETAH, {}, STEPS)
    for length in (1, 64):
        yield _copied_steps(length)


def _copied_steps(length: int) -> Trial:
    """Steps on a copy, which is set back to the real env's state after each `length` of them."""
    env, count = _CHEETAH(), 64
    real, copier = loops.single(env, count), Copier(env)
    actions = [env.action_space.sample() for _ in range(count)]

    def trips(fresh: Fresh) -> None:
        for start in range(0, count, length):
            copy: Any = fresh()
            for action in actions[start : start + length]:
                copy.step(action)

    name = f"a simulated HalfCheetah step, in trips of {length}"
    return Trial(name, partial(copier.run, trips), "a real one", real, count, TURNS)
