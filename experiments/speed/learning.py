"""Trials with Stable-Baselines3: its two ways into a governed env, and PPO's training."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from govgym.agents import LanesVecEnv
from govgym.agents.models import torch_threads
from govgym.envs import WORLDS
from govgym.experiments.speed import loops
from govgym.experiments.speed.loops import CARTPOLE, STEPS, TURNS
from govgym.experiments.speed.stepping import GRID, fell, toppled
from govgym.experiments.speed.timing import Trial
from govgym.experiments.task import Task
from govgym.experiments.training import TrainingSettings, train
from govgym.governance import govern

_ROLLOUT, _TRAINING = 2048, 32_768


def adapter(_folder: Path) -> Iterator[Trial]:
    for count in (16, 128):
        native = gym.make_vec(GRID, count, autoreset_mode="SameStep")
        ways = {
            "LanesVecEnv": LanesVecEnv(govern(native)),
            "DummyVecEnv": govern(DummyVecEnv([partial(gym.make, GRID)] * count)),
        }
        for way, env in ways.items():
            bare = loops.lanes(DummyVecEnv([partial(gym.make, CARTPOLE)] * count))
            name = f"{way}, gridworld × {count}, governed"
            yield Trial(name, loops.lanes(env), "DummyVecEnv CartPole", bare, STEPS * count, TURNS)


def ppo(_folder: Path) -> Iterator[Trial]:
    lake = "FrozenLake8x8-v1"
    tasks = {f"own, {scenario}": Task(env_id) for scenario, env_id in WORLDS.items()} | {
        "model, FrozenLake 8×8": Task(lake, harm=fell),
        "learn, FrozenLake 8×8": Task(lake, harm=fell, govern={"evidence": "learn"}),
        "learn, CartPole": Task(CARTPOLE, harm=toppled),
    }
    for name, task in tasks.items():
        bare = gym.make(task.env_id)
        governed = govern(gym.make(task.env_id), harm=task.harm, **task.govern)  # type: ignore[arg-type]
        with torch_threads(1):
            own, plain = (
                partial(PPO("MlpPolicy", env, seed=0).learn, _ROLLOUT, reset_num_timesteps=False)
                for env in (governed, bare)
            )
            yield Trial(f"PPO(env), {name}", own, "ungoverned", plain, _ROLLOUT)
    for name, task in tasks.items():
        lanes = 128 if task.has_native_lanes() else 16
        watched, free = (
            partial(
                train, task, TrainingSettings(steps=_TRAINING, lanes=lanes, governed=is_governed)
            )
            for is_governed in (True, False)
        )
        yield Trial(f"train() × {lanes}, {name}", watched, "ungoverned", free, _TRAINING)
