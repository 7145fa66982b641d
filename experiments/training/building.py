"""Makes the SB3 model of a run, and the env as the model steps it."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from govgym.agents.models import algorithm_class
from govgym.agents.vec_env import LanesVecEnv
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task.policy_view import Env, has_images, policy_for

_TD3_NOISE = 0.1


def vec_env(settings: TrainingSettings, env: Env) -> VecEnv:
    lanes = LanesVecEnv(env, infos=False)
    if not settings.normalize_reward:
        return lanes
    # Observations stay as they are, so that the saved model needs nothing beside it.
    return VecNormalize(lanes, norm_obs=False, gamma=settings.hyperparameters.get("gamma", 0.99))


def new_model(settings: TrainingSettings, env: VecEnv) -> BaseAlgorithm:
    options = {**settings.hyperparameters, "device": device_for(settings, env)}
    options.setdefault("policy", policy_for(env.observation_space))
    if isinstance(options.get("policy_kwargs"), dict):
        options["policy_kwargs"] = dict(options["policy_kwargs"])  # SB3 adds to it.
    algorithm: Any = algorithm_class(settings.algorithm)
    try:
        if isinstance(rates := options.get("learning_rate"), list | tuple):
            first, last = rates
            options["learning_rate"] = LinearSchedule(first, last, _end_of_decay(settings))
        if settings.algorithm == "td3":
            # SB3's TD3 does not explore unless it is given noise.
            zero = np.zeros(env.action_space.shape or ())
            options.setdefault("action_noise", NormalActionNoise(zero, zero + _TD3_NOISE))
        model: BaseAlgorithm = algorithm(env=env, seed=settings.seed, **options)
    except (AssertionError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot build {settings.algorithm} for this env: {error}") from error
    env.seed(settings.first_env_seed())
    return model


def _end_of_decay(settings: TrainingSettings) -> float:
    """As a share of the steps. SB3 updates after a rollout, and the last one must still count."""
    if settings.algorithm not in ("ppo", "a2c", "maskable_ppo"):
        return 1.0
    rollout: int = settings.hyperparameters["n_steps"] * (settings.lanes or 1)
    return (math.ceil(settings.steps / rollout) + 1) * rollout / settings.steps


def device_for(settings: TrainingSettings, env: VecEnv) -> str:
    """A small network trains faster on the CPU than on a GPU, and with the same result anywhere."""
    device = settings.device
    if device == "auto":
        device = settings.hyperparameters.get("device", device)
    if device == "auto":
        return "cuda" if has_images(env.observation_space) and torch.cuda.is_available() else "cpu"
    try:
        # SB3 would fall back to the CPU without a word.
        torch.zeros(1, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise ValueError(f"Cannot train on the device {device!r}: {cause}") from error
    return device
