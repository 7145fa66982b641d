"""How to train: the settings, and the hyperparameters that suit training on many lanes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gymnasium import spaces

from govgym.agents.models import ALGORITHMS
from govgym.experiments.task.policy_view import Env, has_images

FIRST_TRAINING_SEED = 10**9
"""Envs are seeded from here up in training, so every smaller seed is unseen."""
MAX_SEED = 100_000
MAX_STEPS = 10**10
_OFF_POLICY = ("dqn", "sac", "td3")


@dataclass(frozen=True)
class TrainingSettings:
    """Everything about a training run but the task."""

    algorithm: str = "ppo"
    """One of ppo, a2c, dqn, sac, td3 and maskable_ppo."""
    steps: int = 100_000
    """Env steps over all lanes; the last rollout is finished, so a few more may be taken."""
    seed: int = 0
    governed: bool = True
    lanes: int | None = None
    """None leaves it to the recipe."""
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of the SB3 algorithm, over the recipe's. A `learning_rate` may be [first, last]."""
    normalize_reward: bool | None = None
    """None means on for on-policy algorithms, and off for DQN, SAC and TD3."""
    threads: int = 1
    """Torch's threads. Small networks gain nothing from more."""
    teach: bool = True
    """Whether a governed run ends by teaching the policy what the Parliament runs."""
    teach_steps: int | None = None
    """The most steps for that, on top of `steps`. None leaves it to the recipe."""
    device: str = "auto"
    """A torch device. `auto` is the CPU, or for images a GPU if there is one."""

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
        if not 0 <= (self.teach_steps or 0) <= MAX_STEPS:
            raise ValueError(f"teach_steps is {self.teach_steps}; use 0 to {MAX_STEPS:,}.")

    def completed(self, native_lanes: bool, env: Env | None = None) -> "TrainingSettings":
        """These settings with nothing left to the recipe, which `env` fits to its spaces."""
        lanes = self.lanes or _default_lanes(self.algorithm, self.steps, native_lanes)
        recipe = _recipe(self.algorithm, lanes, self.steps)
        if env is not None:
            recipe |= _for_spaces(self.algorithm, env)
        normalize, teach_steps = self.normalize_reward, self.teach_steps
        if normalize is None:
            normalize = self.algorithm not in _OFF_POLICY
        if teach_steps is None:
            teach_steps = max(min(self.steps, 50_000), self.steps // 5)
        return replace(
            self,
            lanes=lanes,
            normalize_reward=normalize,
            hyperparameters=recipe | dict(self.hyperparameters),
            teach_steps=teach_steps if self.teach and self.governed else 0,
        )

    def first_env_seed(self) -> int:
        """The first lane's seed. Runs with different seeds share no lane."""
        return FIRST_TRAINING_SEED + self.seed * (self.lanes or 1)


def _default_lanes(algorithm: str, steps: int, native_lanes: bool) -> int:
    # Many lanes are fast, but a short run would get too few updates and end too few episodes.
    if algorithm in ("sac", "td3"):
        return 1
    if algorithm == "dqn":
        return 32 if steps >= 100_000 else 8
    if algorithm == "a2c" or not native_lanes or steps < 100_000:
        return 16
    return 128 if steps >= 400_000 else 32


def _recipe(algorithm: str, lanes: int, steps: int) -> dict[str, Any]:
    if algorithm in ("sac", "td3"):
        return {
            "learning_rate": 1e-3,
            # Each checkpoint writes the whole buffer, however little of it is filled.
            "buffer_size": min(max(steps, 100_000), 1_000_000),
            "gradient_steps": -1,
            "policy_kwargs": {"net_arch": [64, 64]},
        }
    if algorithm == "dqn":
        return {
            # At a steady rate the greedy policy keeps changing, and the last one may be a bad one.
            "learning_rate": [2e-3, 0.0],
            # A wasted step loses 1 - gamma of the value. At SB3's 0.99 that is less than a small
            # network's error, and the greedy policy stands still, most of all where it is blocked.
            "gamma": 0.98,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "batch_size": 128,
            "n_steps": 3,
            "train_freq": max(1, 16 // lanes),
            "gradient_steps": max(1, lanes // 32),
            "target_update_interval": 500,
            "exploration_fraction": 0.3,
        }
    if algorithm == "a2c":
        return {"learning_rate": 2e-3, "n_steps": 8, "ent_coef": 0.01}
    pace: dict[str, Any]
    if lanes >= 32:
        n_steps, pace = max(32, 4096 // lanes), {"learning_rate": 3e-3, "n_epochs": 4}
    else:
        # Once a task is solved, PPO scales noise up to full advantages, and many updates on a small
        # rollout then wreck the policy. Hence the limit on each, and the falling rate.
        n_steps = 1024 // lanes
        pace = {"learning_rate": [2e-3, 0.0], "n_epochs": 8, "target_kl": 0.05}
    return {"n_steps": n_steps, "batch_size": n_steps * lanes // 4, "ent_coef": 0.01, **pace}


def _for_spaces(algorithm: str, env: Env) -> dict[str, Any]:
    seen, changes = env.single_observation_space, dict[str, Any]()
    if algorithm == "dqn" and isinstance(seen, spaces.Dict):
        changes["n_steps"] = 1  # SB3 has no more for these.
    if has_images(seen):
        changes["learning_rate"] = 2.5e-4
    if algorithm in ("ppo", "a2c") and isinstance(env.single_action_space, spaces.Box):
        changes["ent_coef"] = 0.0
    return changes
