"""Whether `forecast` gets slower or larger in a long run."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
from tqdm import trange

from govgym.experiments.speed import loops
from govgym.experiments.speed.loops import CARTPOLE, STEPS, TURNS
from govgym.experiments.speed.stepping import toppled
from govgym.experiments.speed.timing import Job, Trial
from govgym.governance import govern

EARLY, LATE = 100_000, 1_000_000


def endurance(_folder: Path) -> Iterator[Trial]:
    (early, early_size), (late, late_size) = _aged(EARLY), _aged(LATE)
    name = f"forecast, CartPole, after {LATE:,} steps, {late_size / early_size:.2f}× as large"
    yield Trial(name, late, f"after {EARLY:,}", early, STEPS, 20 * TURNS)


def _aged(steps: int) -> tuple[Job, int]:
    """A governed env's loop after this many steps, and the bytes of all that it holds."""
    env: Any = govern(gym.make(CARTPOLE), harm=toppled, evidence="forecast")
    job = loops.single(env)
    for _ in trange(steps // STEPS, desc=f"running {steps:,} steps", delay=2, leave=False):
        job()
    return job, len(pickle.dumps(env))
