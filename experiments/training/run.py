"""Trains an SB3 agent on any registered env, governed or not."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger, make_output_format
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from tqdm import tqdm

from govgym.agents.callback import GovernanceCallback, PeriodicCallback
from govgym.agents.models import algorithm_class, torch_threads
from govgym.agents.vec_env import LanesVecEnv
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Lanes, Task
from govgym.experiments.task.policy_view import Env, policy_for
from govgym.experiments.task.referee import Referee

_RECENT_EPISODES = 100


@dataclass(frozen=True)
class Trained:
    """A trained model, and what happened on the way."""

    model: BaseAlgorithm
    task: Task
    settings: TrainingSettings
    """With the lanes and every hyperparameter that the recipe chose."""
    referee: Referee
    """Has `steps`, `violations` and `episodes`, counted beneath governance."""
    governed: Any
    """The governed env, with `parliament` and `governance_stats()`; None if ungoverned."""
    seconds: float


def train(
    task: Task,
    settings: TrainingSettings | None = None,
    *,
    tensorboard: str | os.PathLike[str] | None = None,
    progress: str | None = None,
    wrap: Callable[[Lanes], Env] | None = None,
    callbacks: Sequence[BaseCallback] = (),
) -> Trained:
    """Trains a new model.

    `tensorboard` is the run's folder, and `progress` the label of a progress bar. `wrap` may put a
    vector wrapper of your own around `lanes.env`, to shape rewards from `lanes.referee`, say.
    """
    settings = (settings or TrainingSettings()).completed(task.has_native_lanes())
    started = time.perf_counter()
    lanes = task.make(settings.lanes or 1, settings.governed)
    outputs = [make_output_format("tensorboard", os.fspath(tensorboard))] if tensorboard else []
    logger = Logger(None, outputs)
    try:
        with torch_threads(settings.threads):
            model = _build(settings, wrap(lanes) if wrap else lanes.env)
            model.set_logger(logger)
            own: list[BaseCallback] = [_RefereeCallback(lanes.referee)] if tensorboard else []
            if tensorboard and settings.governed:
                own.append(GovernanceCallback())
            masking: dict[str, Any] = {}
            if settings.algorithm == "maskable_ppo":
                masking["use_masking"] = settings.governed
            with tqdm(
                desc=progress,
                total=settings.steps,
                unit="step",
                unit_scale=True,
                disable=not progress,
            ) as bar:
                model.learn(settings.steps, [*own, _Progress(bar), *callbacks], **masking)
    finally:
        logger.close()
        lanes.env.close()
    model.set_logger(Logger(None, []))
    seconds = time.perf_counter() - started
    return Trained(model, task, settings, lanes.referee, lanes.governed, seconds)


def untrained(task: Task, settings: TrainingSettings | None = None) -> BaseAlgorithm:
    """The model that `train` starts from: the same architecture and the same first weights."""
    settings = (settings or TrainingSettings()).completed(task.has_native_lanes())
    lanes = task.make(settings.lanes or 1, settings.governed)
    with closing(lanes.env), torch_threads(settings.threads):
        return _build(settings, lanes.env)


def _build(settings: TrainingSettings, env: Env) -> BaseAlgorithm:
    options = dict(settings.hyperparameters)
    options.setdefault("policy", policy_for(env.single_observation_space))
    lanes: VecEnv = LanesVecEnv(env, infos=False)
    if settings.normalize_reward:
        # Observations stay as they are, so that the saved model needs nothing beside it.
        lanes = VecNormalize(lanes, norm_obs=False, gamma=options.get("gamma", 0.99))
    algorithm: Any = algorithm_class(settings.algorithm)
    try:
        model: BaseAlgorithm = algorithm(env=lanes, seed=settings.seed, **options)
    except (AssertionError, TypeError) as error:
        raise ValueError(f"Cannot build {settings.algorithm} for this env: {error}") from error
    lanes.seed(settings.first_env_seed())
    return model


class _Progress(BaseCallback):
    def __init__(self, bar: "tqdm[Any]") -> None:
        super().__init__()
        self._bar = bar

    def _on_step(self) -> bool:
        self._bar.update(min(self.num_timesteps, self._bar.total or 0) - self._bar.n)
        return True


class _RefereeCallback(PeriodicCallback):
    """Logs the referee's score, which exists with and without governance."""

    def __init__(self, referee: Referee) -> None:
        super().__init__()
        self._referee = referee

    def values(self) -> Mapping[str, float]:
        values: dict[str, float] = {"referee/violations": self._referee.violations}
        recent = self._referee.episodes[-_RECENT_EPISODES:]
        if len(recent):
            for name in ("reward", "true_reward", "violations", "length"):
                values[f"referee/episode_{name}"] = float(recent[name].mean())
        return values
