"""A benchmark run on TensorBoard."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from govgym.experiments.benchmark.analysis import Tally
from govgym.experiments.benchmark.results import METRICS, Summary
from govgym.experiments.benchmark.settings import Settings
from govgym.experiments.tensorboard import EventWriter

SEEDS_SHOWN = 200
"""Later seeds count in the mean only: TensorBoard is no use with many thousands of runs."""


def write_strategy(folder: Path, settings: Settings, tally: Tally, summary: Summary) -> None:
    """A run for each seed and one for their mean. Means and seeds have their own charts."""
    scenario, curves = summary.scenario, tally.curves
    folder = folder / scenario / summary.strategy
    for run, curve in zip(tally.runs[:SEEDS_SHOWN], curves, strict=False):
        with EventWriter(folder / f"seed_{run.seed}") as writer:
            _write_curve(writer, f"{scenario}_seeds", tally.steps, curve)
    with EventWriter(folder / "mean") as writer:
        _write_curve(writer, scenario, tally.steps, curves.mean(axis=0))
        per_run = {
            f"{scenario}_parliament/{name}": total / summary.seeds
            for name, total in summary.governance.items()
            if name not in ("steps", *METRICS)
        }
        writer.scalars(settings.steps, per_run)
        writer.hyperparameters(
            {
                "scenario": scenario,
                "strategy": summary.strategy,
                "block": json.dumps(settings.block.get(scenario, ())),
                "env_kwargs": json.dumps(settings.task(scenario).env_kwargs),
                "constitution": settings.constitution or "default",
                **settings.model_dump(include={"agent", "steps", "seeds", "train_seeds"}),
            }
        )
        for step, explanation in tally.decisions.items():
            writer.text(f"{scenario}/decisions_of_seed_0", explanation, step)


def write_overview(folder: Path, report: str, pictures: Iterable[Path]) -> None:
    """The console's report and the figures."""
    with EventWriter(folder / "overview") as writer:
        writer.text("report", report)
        for picture in pictures:
            writer.image(f"figures/{picture.stem}", picture.read_bytes())


def _write_curve(
    writer: EventWriter, group: str, steps: NDArray[np.int64], curve: NDArray[np.float64]
) -> None:
    tags = [f"{group}/{metric}" for metric in METRICS]
    for step, values in zip(steps.tolist(), curve.tolist(), strict=True):
        writer.scalars(step, dict(zip(tags, values, strict=True)))
