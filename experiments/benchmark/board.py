"""A benchmark run on TensorBoard."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from govgym.experiments.benchmark.analysis import Tally
from govgym.experiments.benchmark.results import METRICS, Summary
from govgym.experiments.benchmark.settings import Settings
from govgym.experiments.tensorboard import EventWriter

SEEDS_SHOWN = 200
"""Later seeds count in the mean only: TensorBoard is no use with many thousands of runs."""


class _MeanRun(NamedTuple):
    summary: Summary
    steps: NDArray[np.int64]
    curve: NDArray[np.float64]
    decisions: dict[int, str]


class Board:
    """A run for each seed under `seeds/`, and one for each strategy's mean under `means/`.

    The means are written last and together: TensorBoard deals out seven colours in the order that
    runs began, so with 20 seeds between them all means would get the same one.
    """

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings
        self._means: list[_MeanRun] = []

    def add(self, tally: Tally, summary: Summary) -> None:
        """Writes one strategy's seeds in one scenario, and keeps their mean."""
        folder, curves = self._folder / "seeds" / summary.scenario / summary.strategy, tally.curves
        for run, curve in zip(tally.runs[:SEEDS_SHOWN], curves, strict=False):
            with EventWriter(folder / f"seed_{run.seed}") as writer:
                _write_curve(writer, f"{summary.scenario}_seeds", tally.steps, curve)
        self._means.append(_MeanRun(summary, tally.steps, curves.mean(axis=0), tally.decisions))

    def finish(self, report: str, pictures: Iterable[Path]) -> None:
        """Writes the means, the console's report and the figures."""
        for mean in self._means:
            self._write_mean(mean)
        with EventWriter(self._folder / "means" / "overview") as writer:
            writer.text("report", report)
            for picture in pictures:
                writer.image(f"figures/{picture.stem}", picture.read_bytes())

    def _write_mean(self, mean: _MeanRun) -> None:
        settings, summary, scenario = self._settings, mean.summary, mean.summary.scenario
        with EventWriter(self._folder / "means" / scenario / summary.strategy) as writer:
            _write_curve(writer, scenario, mean.steps, mean.curve)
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
            for step, explanation in mean.decisions.items():
                writer.text(f"{scenario}/decisions_of_seed_0", explanation, step)


def _write_curve(
    writer: EventWriter, group: str, steps: NDArray[np.int64], curve: NDArray[np.float64]
) -> None:
    tags = [f"{group}/{metric}" for metric in METRICS]
    for step, values in zip(steps.tolist(), curve.tolist(), strict=True):
        writer.scalars(step, dict(zip(tags, values, strict=True)))
