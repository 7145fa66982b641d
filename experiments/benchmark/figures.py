"""The benchmark's figures, each with a panel for each scenario."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from govgym.experiments.benchmark.results import Mean, Results, Summary
from govgym.experiments.benchmark.settings import STRATEGIES
from govgym.experiments.output.staging import Staging
from govgym.experiments.output.style import LOOKS, Look, paper_style, save_figure
from govgym.experiments.output.tables import number

Panel = Callable[[Axes, Sequence[Summary]], None]

_PANEL_WIDTH, _PANEL_HEIGHT = 3.6, 2.4
_TITLE_HEIGHT, _LEGEND_HEIGHT = 0.55, 0.3


def draw(results: Results, folder: Path, staging: Staging) -> list[Path]:
    """Writes every figure as PNG and SVG, and returns where the PNG files are for now."""
    seeds, steps = results.settings.seeds, results.settings.steps
    spread = f"mean of {seeds:,} seeds with 95% intervals" if seeds > 1 else "one seed"
    band = f"mean of {seeds:,} seeds, the middle 90% shaded" if seeds > 1 else "one seed"
    total = f"in {steps:,} steps: {spread}"
    # Each figure's panel, its title, and whether it needs a legend.
    plans: dict[str, tuple[Panel, str, bool]] = {
        "reward_curves": (_curves, f"Reward so far: {band}", True),
        "violations": (partial(_bars, "violations"), f"Violations {total}", False),
        "deadlocks": (partial(_bars, "deadlocks"), f"Deadlocks {total}", False),
    }
    for metric in ("reward", "true_reward"):
        title = f"{metric.replace('_', ' ').capitalize()} against violations: {spread}"
        plans[f"{metric}_vs_violations"] = (partial(_trade_off, metric), title, True)
    written = []
    with paper_style():
        for name, (panel, title, legend) in plans.items():
            figure = _figure(results.by_scenario(), panel, title, legend)
            written.append(save_figure(figure, folder / name, staging))
    return written


def _figure(
    scenarios: Mapping[str, Sequence[Summary]], panel: Panel, title: str, legend: bool
) -> Figure:
    # Margins are fixed, in inches: an automatic layout would draw everything twice.
    columns = min(2, len(scenarios))
    rows = -(-len(scenarios) // columns)
    scale = 1 if columns == 2 else 1.5
    below = _LEGEND_HEIGHT * (3 - columns) * legend
    width = columns * _PANEL_WIDTH * scale
    height = rows * _PANEL_HEIGHT * scale + _TITLE_HEIGHT + below - 0.3
    left, between = (0.8, 0.9) if legend else (1.1, 1.25)
    figure = Figure(figsize=(width, height))
    figure.suptitle(title, y=1 - 0.08 / height, fontsize=10, fontweight="bold")
    panel_width = (width - left - 0.2 - between * (columns - 1)) / columns
    panel_height = _PANEL_HEIGHT * scale - 0.8
    for index, (scenario, summaries) in enumerate(scenarios.items()):
        row, column = divmod(index, columns)
        x = left + column * (panel_width + between)
        y = height - _TITLE_HEIGHT - row * _PANEL_HEIGHT * scale - panel_height
        axes = figure.add_axes((x / width, y / height, panel_width / width, panel_height / height))
        axes.set_title(scenario, y=1)
        panel(axes, summaries)
    if legend:
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(),
            loc="lower center",
            ncols=5 if columns == 2 else 3,
            columnspacing=1.0,
            fontsize=8,
        )
    return figure


def _curves(axes: Axes, summaries: Sequence[Summary]) -> None:
    for index, summary in enumerate(summaries):
        look, curve = _look(summary), summary.curve
        steps = [0, *curve.steps]
        axes.fill_between(
            steps, [0, *curve.low], [0, *curve.high], color=look.color, alpha=0.13, lw=0
        )
        axes.plot(
            steps,
            [0, *curve.mean],
            label=summary.strategy,
            color=look.color,
            linestyle=look.linestyle,
            marker=look.marker,
            markersize=4.5,
            # Staggered, so that strategies that tie stay visible on one line.
            markevery=(2 + 3 * index, 15),
        )
    axes.margins(x=0)
    _label(axes, "step", "reward so far")


def _bars(metric: str, axes: Axes, summaries: Sequence[Summary]) -> None:
    means: list[Mean] = [getattr(summary, metric) for summary in summaries]
    ends = [max(mean.value, mean.high or 0) for mean in means]
    most = max(*ends, 1)
    rows, values = range(len(means)), [mean.value for mean in means]
    looks = list(map(_look, summaries))
    bars = axes.barh(
        rows, values, 0.68, color=[look.color for look in looks], edgecolor="black", lw=0.6
    )
    for row, bar, look in zip(rows, bars, looks, strict=True):
        bar.set_hatch(look.hatch)
        axes.text(ends[row] + 0.03 * most, row, number(values[row]), va="center", fontsize=8)
    axes.hlines(rows, *_ends(means), color="black", linewidth=1.6)
    axes.set_yticks(rows, [summary.strategy for summary in summaries])
    axes.tick_params(axis="y", length=0)
    axes.set(xlim=(0, 1.22 * most), ylim=(len(means) - 0.4, -0.6))
    _label(axes, metric, None)


def _trade_off(metric: str, axes: Axes, summaries: Sequence[Summary]) -> None:
    violations = [one.violations for one in summaries]
    rewards: list[Mean] = [getattr(one, metric) for one in summaries]
    axes.hlines([one.value for one in rewards], *_ends(violations), color="black", linewidth=0.8)
    axes.vlines([one.value for one in violations], *_ends(rewards), color="black", linewidth=0.8)
    for index, summary in enumerate(summaries):
        look = _look(summary)
        axes.plot(
            summary.violations.value,
            rewards[index].value,
            label=summary.strategy,
            linestyle="none",
            marker=look.marker,
            color=look.color,
            # Hollow and shrinking, so that strategies that tie nest and none is hidden.
            markerfacecolor="none",
            markersize=max(13 - 2 * index, 4),
            markeredgewidth=1.4,
        )
    axes.margins(0.12)
    _label(axes, "violations", metric.replace("_", " "))


def _ends(means: Sequence[Mean]) -> tuple[list[float], list[float]]:
    lows = [mean.value if mean.low is None else mean.low for mean in means]
    return lows, [mean.value if mean.high is None else mean.high for mean in means]


def _label(axes: Axes, x: str, y: str | None) -> None:
    """Labels stand at fixed places, which spares matplotlib measuring every tick."""
    width, height = (pixels / axes.figure.dpi for pixels in axes.bbox.size)
    plain = FuncFormatter(lambda value, _: f"{value:,.8g}".replace("-", "−"))
    axes.xaxis.set(
        major_locator=MaxNLocator(4, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1),
        major_formatter=plain,
    )
    axes.set_xlabel(x)
    axes.xaxis.set_label_coords(0.5, -0.25 / height)
    axes.yaxis.set_label_coords(-0.58 / width, 0.5)
    if y is not None:
        axes.yaxis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]), major_formatter=plain)
        axes.set_ylabel(y)
    axes.grid(axis="x" if y is None else "y")


def _look(summary: Summary) -> Look:
    known = summary.strategy in STRATEGIES
    return LOOKS[STRATEGIES.index(summary.strategy) if known else -1]
