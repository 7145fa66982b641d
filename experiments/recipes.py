"""How to train: the settings, and the hyperparameters that suit training on many lanes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from govgym.agents.models import ALGORITHMS

FIRST_TRAINING_SEED = 10**9
"""Envs are seeded from here up in training, so every smaller seed is unseen."""
MAX_SEED = 100_000
MAX_STEPS = 10**10


@dataclass(frozen=True)
class TrainingSettings:
    """Everything about a training run but the task."""

    algorithm: str = "ppo"
    """One of ppo, a2c, dqn, sac and maskable_ppo."""
    steps: int = 100_000
    """Env steps over all lanes; the last rollout is finished, so a few more may be taken."""
    seed: int = 0
    governed: bool = True
    lanes: int | None = None
    """None leaves it to the recipe."""
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of the SB3 algorithm, over the recipe's."""
    normalize_reward: bool | None = None
    """None means on for on-policy algorithms, and off for DQN and SAC."""
    threads: int = 1
    """Torch's threads. Small networks gain nothing from more."""

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            known = ", ".join(ALGORITHMS)
            raise ValueError(f"Unknown algorithm {self.algorithm!r}; use one of {known}.")
        if not 1 <= self.steps <= MAX_STEPS:
            raise ValueError(f"steps is {self.steps}; use 1 to {MAX_STEPS:,}.")
        if not 0 <= self.seed <= MAX_SEED:
            raise ValueError(f"seed is {self.seed}; use 0 to {MAX_SEED:,}.")
        if self.lanes is not None and self.lanes < 1:
            raise ValueError(f"lanes is {self.lanes}; use at least 1.")

    def completed(self, native_lanes: bool) -> "TrainingSettings":
        """These settings with nothing left to the recipe."""
        on_policy = self.algorithm not in ("dqn", "sac")
        lanes = self.lanes or _default_lanes(self.algorithm, self.steps, native_lanes)
        normalize = on_policy if self.normalize_reward is None else self.normalize_reward
        hyperparameters = _recipe(self.algorithm, lanes) | dict(self.hyperparameters)
        return replace(
            self, lanes=lanes, normalize_reward=normalize, hyperparameters=hyperparameters
        )

    def first_env_seed(self) -> int:
        """The first lane's seed. Runs with different seeds share no lane."""
        return FIRST_TRAINING_SEED + self.seed * (self.lanes or 1)


def _default_lanes(algorithm: str, steps: int, native_lanes: bool) -> int:
    if algorithm == "sac":
        return 1
    if algorithm == "dqn":
        return 8
    # Wide rollouts are fast, but a short run would get too few updates from them.
    return 128 if native_lanes and algorithm != "a2c" and steps >= 100_000 else 16


def _recipe(algorithm: str, lanes: int) -> dict[str, Any]:
    if algorithm == "sac":
        return {
            "learning_rate": 1e-3,
            "gradient_steps": -1,
            "policy_kwargs": {"net_arch": [64, 64]},
        }
    if algorithm == "dqn":
        return {
            "learning_rate": 1e-3,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "batch_size": 128,
            "train_freq": max(1, 16 // lanes),
            "gradient_steps": max(1, lanes // 16),
            "target_update_interval": 500,
            "exploration_fraction": 0.3,
        }
    if algorithm == "a2c":
        return {"learning_rate": 2e-3, "n_steps": 8, "ent_coef": 0.01}
    n_steps = max(32, 1024 // lanes)
    return {
        "learning_rate": 3e-3 if lanes >= 64 else 1e-3,
        "n_steps": n_steps,
        "batch_size": max(2, n_steps * lanes // 4),
        "n_epochs": 4 if lanes >= 64 else 8,
        "ent_coef": 0.01,
    }
