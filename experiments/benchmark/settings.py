"""What a benchmark run is asked to do."""

import pkgutil
from typing import Any

import gymnasium as gym
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from govgym.envs import WORLDS
from govgym.experiments.task import Task

STRATEGIES = ("governance", "veto_only", "static_masking", "random", "monolithic_rl")

MAX_STEPS = 1_000_000
MAX_SEEDS = 5_000
MAX_TOTAL_STEPS = 200_000_000
MAX_TRAIN_SEEDS = 100


class Settings(BaseModel):
    """The options of `govgym all`. They are stored with the results."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    scenarios: tuple[str, ...] = Field(default_factory=lambda: tuple(WORLDS))
    strategies: tuple[str, ...] = ("governance",)
    steps: int = 1000
    seeds: int = 1
    """The runs use seeds 0, 1 and so on."""
    train_seeds: int = 1
    """How many PPO policies share the seeds between them."""
    agent: str = "scripted"
    """`scripted`, `ppo`, a saved SB3 model or checkpoint, or `module:function`."""
    block: dict[str, tuple[int, ...]] = {}
    """The block set of `static_masking`, by scenario."""
    env_kwargs: dict[str, JsonValue] = {}
    """Each goes to those of the scenarios whose world takes it."""
    constitution: str | None = None

    def check(self) -> None:
        """Raises a ValueError that names the first setting that cannot be served."""
        _check_names("scenario", self.scenarios, tuple(WORLDS))
        _check_names("strategy", self.strategies, STRATEGIES)
        for name, count, most in (
            ("steps", self.steps, MAX_STEPS),
            ("seeds", self.seeds, MAX_SEEDS),
            ("train-seeds", self.train_seeds, min(self.seeds, MAX_TRAIN_SEEDS)),
        ):
            if not 1 <= count <= most:
                raise ValueError(f"--{name} is {count:,}; use 1 to {most:,}.")
        if self.total_steps > MAX_TOTAL_STEPS:
            raise ValueError(
                f"That is {self.total_steps:,} steps in all, and one run takes at most "
                f"{MAX_TOTAL_STEPS:,}. Use fewer steps, seeds, strategies or scenarios."
            )
        if stray := [name for name in self.block if name not in self.scenarios]:
            raise ValueError(f"--block names {stray[0]!r}, which is not a scenario of this run.")
        known = {key: None for scenario in self.scenarios for key in _keywords(scenario)}
        if unknown := [key for key in self.env_kwargs if key not in known]:
            raise ValueError(f"Unknown env keyword {unknown[0]!r}; use one of {', '.join(known)}.")

    @property
    def runs(self) -> int:
        return len(self.scenarios) * len(self.strategies) * self.seeds

    @property
    def total_steps(self) -> int:
        return self.runs * self.steps

    def uses_ppo(self, strategy: str) -> bool:
        return strategy == "monolithic_rl" or (self.agent == "ppo" and strategy != "random")

    def task(self, scenario: str) -> Task:
        """The scenario's world, with the keywords that are its own."""
        own = _keywords(scenario)
        return Task(WORLDS[scenario], {k: v for k, v in self.env_kwargs.items() if k in own})


def _keywords(scenario: str) -> list[str]:
    world: Any = pkgutil.resolve_name(gym.spec(WORLDS[scenario]).kwargs["world"])
    return [*world.model_fields, "max_episode_steps"]


def _check_names(kind: str, given: tuple[str, ...], known: tuple[str, ...]) -> None:
    choices = f"choose from {', '.join(known)}"
    if not given:
        raise ValueError(f"No {kind} is given; {choices}.")
    for index, name in enumerate(given):
        if name not in known:
            raise ValueError(f"Unknown {kind} {name!r}; {choices}.")
        if name in given[:index]:
            raise ValueError(f"The {kind} {name} is given twice.")
