"""A random agent's loop over each env API. Its actions are drawn beforehand, and so not timed."""

from itertools import cycle, islice
from typing import Any

import gymnasium as gym
import numpy as np

from govgym.experiments.speed.timing import Job, Trial

CARTPOLE = "CartPole-v1"
STEPS, TURNS = 100, 10
"""A round is a whole number of the worlds' episodes, so that it pays for their resets."""
_DRAWN = 997


def single(env: gym.Env[Any, Any], steps: int = STEPS, each_step: Job | None = None) -> Job:
    env.action_space.seed(0)
    actions = cycle([env.action_space.sample() for _ in range(_DRAWN)])
    env.reset(seed=0)

    def job() -> None:
        for action in islice(actions, steps):
            if each_step:
                each_step()
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return job


def lanes(env: Any, each_step: Job | None = None) -> Job:
    """For a Gymnasium VectorEnv or an SB3 VecEnv with discrete actions."""
    if isinstance(env, gym.vector.VectorEnv):
        space: Any = env.single_action_space
        env.reset(seed=0)
    else:
        space = env.action_space
        env.seed(0)
        env.reset()
    # Overlapping windows of one sequence: drawn rows would push the env out of the cache.
    drawn = np.random.default_rng(0).integers(space.n, size=env.num_envs + _DRAWN)
    actions = cycle(np.lib.stride_tricks.sliding_window_view(drawn, env.num_envs))

    def job() -> None:
        for action in islice(actions, STEPS):
            if each_step:
                each_step()
            env.step(action)

    return job


def against_cartpole(name: str, env: Any, each_step: Job | None = None) -> Trial:
    """A step of this env, against one of CartPole with as many lanes."""
    if isinstance(env, gym.Env):
        subject = single(env, each_step=each_step)
        return Trial(name, subject, "CartPole", single(gym.make(CARTPOLE)), STEPS, 10 * TURNS)
    count = env.num_envs
    baseline = lanes(gym.make_vec(CARTPOLE, count))
    return Trial(name, lanes(env, each_step), "vector CartPole", baseline, STEPS * count, TURNS)
