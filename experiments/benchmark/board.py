"""What TensorBoard shows of one strategy in one scenario."""

import json
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from govgym.experiments.benchmark.analysis import Tally
from govgym.experiments.benchmark.results import METRICS
from govgym.experiments.benchmark.settings import Settings
from govgym.experiments.output.board import MeanRun
from govgym.experiments.output.curves import Curves, Points


def seed_curves(tally: Tally) -> Iterator[Curves]:
    return (_named(tally, values) for values in tally.curves)


def mean_run(tally: Tally, settings: Settings) -> MeanRun:
    scenario, strategy = tally.runs[0].scenario, tally.runs[0].strategy
    curves = _named(tally, tally.curves.mean(axis=0))
    finals = {name: points[-1][1] for name, points in curves.items()}
    for name, totals in tally.governance.items():
        if name not in ("steps", "contracts", *METRICS):
            means = (totals / len(tally.runs)).tolist()
            curves[f"parliament/{name}"] = list(zip(tally.steps.tolist(), means, strict=True))
    if tally.governance:
        curves["contracts"] = _contracts(tally)
    agent = "random" if strategy == "random" else settings.agent
    shown = {
        "scenario": scenario,
        "strategy": strategy,
        "agent": "ppo" if settings.uses_ppo(strategy) else agent,
        "block": json.dumps(
            settings.block.get(scenario, ()) if strategy == "static_masking" else ()
        ),
        "constitution": (settings.constitution or "default") if tally.governance else "none",
        "env_kwargs": json.dumps(settings.task(scenario).env_kwargs),
        **settings.model_dump(include={"steps", "seeds", "train_seeds"}),
    }
    return MeanRun(scenario, strategy, curves, finals, shown, tally.texts)


def _named(tally: Tally, values: NDArray[np.float64]) -> Curves:
    steps = tally.steps.tolist()
    return {
        metric: list(zip(steps, column, strict=True))
        for metric, column in zip(METRICS, values.T.tolist(), strict=True)
    }


def _contracts(tally: Tally) -> Points:
    """The contracts enacted so far in a run. Dense points keep each step sharp when smoothed."""
    enacted = np.sort([one.enacted_at for run in tally.runs for one in run.contracts])
    near = np.add.outer(np.unique(enacted), np.arange(-16, 17)).clip(0, tally.steps[-1])
    steps = np.union1d(tally.steps, near).astype(int)
    means = enacted.searchsorted(steps, side="right") / len(tally.runs)
    return list(zip(steps.tolist(), means.tolist(), strict=True))
