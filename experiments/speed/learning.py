"""Trials with Stable-Baselines3: its two ways into a governed env, and PPO's training."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from govgym.agents import LanesVecEnv
from govgym.agents.models import torch_threads
from govgym.envs import WORLDS
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.speed import loops
from govgym.experiments.speed.loops import CARTPOLE, STEPS, TURNS
from govgym.experiments.speed.stepping import GRID, fell, toppled
from govgym.experiments.speed.timing import Trial
from govgym.experiments.task import Task
from govgym.governance import govern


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
        "forecast, CartPole": Task(CARTPOLE, harm=toppled),
    }
    with torch_threads(1):
        for name, task in tasks.items():
            bare, inner = gym.make(task.env_id), gym.make(task.env_id)
            governed = govern(inner, harm=task.harm, **task.govern)  # type: ignore[arg-type]
            yield _rollouts(f"one env, {name}", governed, bare, {"n_steps": 128})
        for name, task in tasks.items():
            recipe = TrainingSettings(steps=400_000).completed(task.has_native_lanes())
            count = recipe.lanes or 1
            with_it, without = (
                LanesVecEnv(task.make(count, on).env, False) for on in (True, False)
            )
            # A steady rate, since each timed call is a run of its own.
            steady = {**recipe.hyperparameters, "learning_rate": 1e-3, "target_kl": None}
            yield _rollouts(f"{count} lanes, {name}", with_it, without, steady)


def _rollouts(name: str, governed: Any, bare: Any, settings: Mapping[str, Any]) -> Trial:
    """Each call collects one rollout and trains on it."""
    models = [PPO("MlpPolicy", env, seed=0, **settings) for env in (governed, bare)]
    for model in models:
        model.set_logger(Logger(None, []))
    steps = models[0].n_steps * models[0].n_envs
    subject, baseline = (partial(one.learn, steps, reset_num_timesteps=False) for one in models)
    return Trial(name, subject, "ungoverned", baseline, steps, TURNS)
