"""The job of `safe-training`: train one agent, then score it with governance and without."""

import tempfile
from pathlib import Path
from typing import Any

from govgym.experiments.evaluation import play
from govgym.experiments.studies.curves import Sampled
from govgym.experiments.studies.jobs import Measures
from govgym.experiments.studies.lagrangian import Lagrangian
from govgym.experiments.task import Lanes, Task
from govgym.experiments.task.policy_view import Env
from govgym.experiments.training import TrainingSettings, train


def train_and_score(
    seed: int,
    task: dict[str, Any],
    algorithm: str,
    steps: int,
    learner: dict[str, Any],
    episodes: int,
    govern: dict[str, Any] | None = None,
    multiplier: tuple[float, float, float] | None = None,
) -> Measures:
    """`govern` holds the keywords of `govern`, and `multiplier` those of the Lagrangian."""
    course, options = Task(**task, govern=govern or {}), dict(learner)
    governed, lanes = govern is not None, options.pop("lanes")
    samplers: list[Sampled] = []

    def wrap(made: Lanes) -> Env:
        env = made.env if multiplier is None else Lagrangian(made, *multiplier)
        samplers.append(Sampled(env, made.referee, steps))
        return samplers[0]

    settings = TrainingSettings(algorithm, steps, seed, governed, lanes, options)
    trained = train(course, settings, wrap=wrap)
    # Each training seed is scored on episodes of its own, so that intervals cover both draws.
    scoring: dict[str, Any] = {"episodes": episodes, "seed": seed * episodes}
    deployed = alone = play(trained.model, course, governed=False, **scoring)
    if governed:
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "parliament.npz")
            trained.governed.parliament.save(saved)
            deployed = play(trained.model, course, governed=True, parliament=saved, **scoring)
    metrics = {
        "training_violations": trained.referee.violations,
        "true_return": deployed.true_reward.mean(),
        "violations": deployed.violations.mean(),
        "true_return_off": alone.true_reward.mean(),
        "violations_off": alone.violations.mean(),
    }
    return Measures(metrics, samplers[0].curves)
