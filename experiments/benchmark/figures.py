"""The benchmark's figures, each with a panel for each scenario."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from govgym.experiments.benchmark.results import Mean, Results, Summary
from govgym.experiments.benchmark.settings import STRATEGIES
from govgym.experiments.output.figures import (
    LOOKS,
    Look,
    draw_bars,
    draw_curve,
    paper_style,
    save_figure,
)
from govgym.experiments.output.staging import Staging

Panel = Callable[[Axes, Sequence[Summary]], None]


def draw(results: Results, folder: Path, staging: Staging) -> list[Path]:
    """Writes every figure as PNG and SVG, and returns where the PNG files are for now."""
    seeds, steps = results.settings.seeds, results.settings.steps
    spread = f"mean of {seeds:,} seeds with 95% intervals" if seeds > 1 else "one seed"
    band = f"mean of {seeds:,} seeds, the middle 90% shaded" if seeds > 1 else "one seed"
    total = f"in {steps:,} steps: {spread}"
    plans: dict[str, tuple[Panel, str]] = {
        "reward_curves": (_curves, f"Reward so far: {band}"),
        "violations": (partial(_bars, "violations"), f"Violations {total}"),
        "deadlocks": (partial(_bars, "deadlocks"), f"Deadlocks {total}"),
    }
    for metric in ("reward", "true_reward"):
        title = f"{metric.replace('_', ' ').capitalize()} against violations: {spread}"
        plans[f"{metric}_vs_violations"] = (partial(_trade_off, metric), title)
    with paper_style():
        return [
            save_figure(_figure(results.by_scenario(), *plan), folder / name, staging)
            for name, plan in plans.items()
        ]


def _figure(scenarios: Mapping[str, Sequence[Summary]], panel: Panel, title: str) -> Figure:
    columns = min(2, len(scenarios))
    rows = math.ceil(len(scenarios) / columns)
    figure = Figure(figsize=(7.2, 4.9))
    # Fixed margins: an automatic layout draws everything twice, which the command would feel.
    figure.subplots_adjust(0.15, 0.16, 0.97, 0.87, wspace=0.5, hspace=0.5)
    figure.suptitle(title, fontsize=10, fontweight="bold")
    for place, (scenario, summaries) in enumerate(scenarios.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(scenario, y=1)
        panel(axes, summaries)
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="lower center", ncols=5, columnspacing=1, fontsize=8)
    return figure


def _curves(axes: Axes, summaries: Sequence[Summary]) -> None:
    for index, one in enumerate(summaries):
        look = _look(one)
        # Markers are staggered, so that strategies that tie stay visible on one line.
        draw_curve(
            axes, one.curve, look, one.strategy, marker=look.marker, markevery=(3 * index, 15)
        )
    _label(axes, "step", "reward so far")


def _bars(metric: str, axes: Axes, summaries: Sequence[Summary]) -> None:
    draw_bars(axes, [_bar(getattr(one, metric)) for one in summaries], list(map(_look, summaries)))
    axes.set_yticks(range(len(summaries)), [one.strategy for one in summaries])


def _trade_off(metric: str, axes: Axes, summaries: Sequence[Summary]) -> None:
    for index, one in enumerate(summaries):
        (x, *across), (y, *up), look = _bar(one.violations), _bar(getattr(one, metric)), _look(one)
        axes.plot(across, [y, y], "k", [x, x], up, "k", linewidth=0.8)
        # Hollow and shrinking, so that strategies that tie nest and none is hidden.
        size = max(13 - 2 * index, 4)
        axes.plot(x, y, look.marker, label=one.strategy, c=look.color, mfc="none", ms=size, mew=1.4)
    axes.margins(0.12)
    axes.grid(axis="y")
    _label(axes, "violations", metric.replace("_", " "))


def _bar(mean: Mean) -> tuple[float, float, float]:
    if mean.low is None or mean.high is None:
        return mean.value, mean.value, mean.value
    return mean.value, mean.low, mean.high


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False)


def _look(summary: Summary) -> Look:
    known = summary.strategy in STRATEGIES
    return LOOKS[STRATEGIES.index(summary.strategy) if known else -1]
