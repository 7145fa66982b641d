"""Ungoverned, Lagrangian and governed training side by side, on any env."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from govgym.experiments.output.provenance import own_files_digest
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.studies import comparison
from govgym.experiments.studies.conduct import SEEDS, Conducted, conduct
from govgym.experiments.studies.jobs import Finished
from govgym.experiments.studies.runner import Runner
from govgym.experiments.studies.study import Plan
from govgym.experiments.task import Task

MAX_EPISODES = 10_000


def compare(
    task: Task,
    settings: TrainingSettings | None = None,
    out: str | os.PathLike[str] = "results",
    *,
    seeds: int = SEEDS,
    lagrangian_limit: float | None = None,
    gains: Sequence[float] = comparison.GAINS,
    penalties: Sequence[float] = (),
    episodes: int = 100,
    deterministic: bool = True,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Conducted:
    """The options of `govgym compare`. Every method gets `settings`, but for its seed.

    The Lagrangian holds an episode's cost to the task's `cost_limit`, or to `lagrangian_limit`.
    Tuning chooses its gain among `gains`, and governance's penalty among `penalties`.
    """
    settings = replace(settings or TrainingSettings(), governed=True)
    # Governed runs come last, so find any fault of theirs now.
    with closing(task.make(1).env) as env:
        env.reset(seed=0)
    limit = _total_limit(task) if lagrangian_limit is None else float(lagrangian_limit)
    if not gains or not all(0 < gain < math.inf for gain in gains):
        raise ValueError(f"gains is {list(gains)}; give one or more numbers above 0.")
    if not all(0 <= value < math.inf for value in (limit, *penalties)):
        raise ValueError("The cost limit and each penalty must be a number of 0 or more.")
    if not 1 <= episodes <= MAX_EPISODES:
        raise ValueError(f"episodes is {episodes:,}; use 1 to {MAX_EPISODES:,}.")
    spec = task.spec()
    shared = {
        "task": vars(task),
        "settings": {key: value for key, value in vars(settings).items() if key != "seed"},
        "episodes": episodes,
        "deterministic": deterministic,
        # A worker imports an env that is named with its module, but may not know any other.
        "spec": None if ":" in task.env_id else spec,
    }
    options = comparison.methods(shared, limit, gains, penalties)
    tuning: list[str] = []

    def choose(trials: Sequence[Sequence[Finished]]) -> int:
        tuning.extend(comparison.tuning_in_words(trials))
        return comparison.best(trials, limit)

    study = comparison.STUDY._replace(options=lambda case, quick: options, choose=choose)
    case = re.sub(r"[^\w.-]", "_", spec.id)
    plan = Plan([case], seeds, quick=False)
    folder = Path(out, f"compare-{case}-{settings.algorithm}")
    store = folder / "jobs" / own_files_digest([spec.entry_point, *vars(task).values()])
    done = conduct("compare", study, plan, folder, Runner(store, jobs, scheduler))
    return done._replace(tuning=tuning)


def _total_limit(task: Task) -> float:
    """The Lagrangian has one multiplier, for the sum of all costs."""
    limit = task.govern.get("cost_limit") or 0
    if isinstance(limit, Mapping):
        return float(sum(limit.values()))
    return float(limit) * (len(task.harm) if isinstance(task.harm, Mapping) else 1)
