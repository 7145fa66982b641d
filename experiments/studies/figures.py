"""The figures of the studies."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from govgym.experiments.output.curves import Curve
from govgym.experiments.output.style import LOOKS, Look
from govgym.experiments.output.tables import number
from govgym.experiments.studies.results import Results, Score

GOVERNED, RIVAL, UNGOVERNED = LOOKS[0], LOOKS[1], LOOKS[3]
_SEEDS_SHOWN, _FEWEST_POINTS = 20, 5


def bars(results: Results, metrics: Mapping[str, str], looks: Mapping[str, Look]) -> Figure:
    """A row of panels for each case, a column for each metric, and a bar for each variant."""
    cases = results.by_case()
    heights = [len(rows) + 1.2 for rows in cases.values()]
    size = (1.9 + 2.2 * len(metrics), 0.8 + 0.165 * sum(heights))
    figure = _figure(size, f"{results.study}: {results.spread()}; dots are seeds")
    grid = figure.subplots(len(cases), len(metrics), squeeze=False, height_ratios=heights)
    for panels, (case, rows) in zip(grid, cases.items(), strict=True):
        styles = [looks.get(variant, GOVERNED) for variant in rows]
        for axes, metric in zip(panels, metrics, strict=True):
            _bars(axes, [row[metric] for row in rows.values()], styles)
        panels[0].set_yticks(range(len(rows)), list(rows), fontsize=8)
        panels[0].set_ylabel(case, fontweight="bold")
    for axes, heading in zip(grid[0], metrics.values(), strict=True):
        axes.set_title(heading)
    figure.align_ylabels()
    return figure


def lines(results: Results, metrics: Mapping[str, str], label: str) -> Figure:
    """A panel for each metric and a line for each variant, over cases that are numbers."""
    cases = results.by_case()
    places = [float(case) for case in cases]
    figure = _figure((3.1 * len(metrics), 3.4), f"{results.study}: {results.spread()}")
    panels = figure.subplots(1, len(metrics))
    for axes, (metric, heading) in zip(panels, metrics.items(), strict=True):
        for look, variant in zip(LOOKS, next(iter(cases.values())), strict=False):
            scores = [rows[variant][metric] for rows in cases.values()]
            low, high = [one.low for one in scores], [one.high for one in scores]
            axes.fill_between(places, low, high, color=look.color, alpha=0.15, lw=0)
            axes.plot(
                places,
                [one.iqm for one in scores],
                label=variant,
                color=look.color,
                linestyle=look.linestyle,
                marker=look.marker,
                markersize=4,
            )
        axes.set(title=heading, xlabel=label)
        axes.invert_xaxis()
        axes.grid(axis="y")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def training_curves(results: Results) -> Figure:
    """For each case, the return while learning, and the violations so far."""
    cases = results.by_case()
    seeds = f"mean of {results.seeds} seeds, the middle 90% shaded"
    title = f"Training: {seeds if results.seeds > 1 else 'one seed'}"
    if len(cases) == 1:
        figure = _figure((7.2, 3.2), f"{next(iter(cases))}. {title}")
        grid = figure.subplots(1, 2, squeeze=False)
    else:
        figure = _figure((2.2 * len(cases), 4.6), title)
        grid = figure.subplots(2, len(cases)).T
    for (returns, harms), (case, rows) in zip(grid, cases.items(), strict=True):
        # Many lanes in long episodes end too few of them for a curve.
        ends = [row.curves.get("true_return") for row in rows.values()]
        by_episode = all(one and len(one.steps) >= _FEWEST_POINTS for one in ends)
        shown = "true_return" if by_episode else "true_reward_per_step"
        for look, (variant, row) in zip((UNGOVERNED, RIVAL, GOVERNED), rows.items(), strict=True):
            _curve(returns, row.curves[shown], look, variant)
            _curve(harms, row.curves["violations"], look, variant)
        returns.set_ylabel("return of an episode" if by_episode else "reward per step")
        returns.set_title(case if len(cases) > 1 else "")
        most = max(row.curves["violations"].high[-1] for row in rows.values())
        harms.set_yscale("symlog", linthresh=1, linscale=0.5)
        harms.set(ylabel="violations so far (log scale)", ylim=(-0.3, 2 * max(most, 1)))
        harms.yaxis.set_major_formatter("{x:,.0f}")
    figure.legend(*returns.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _curve(axes: Axes, curve: Curve, look: Look, label: str) -> None:
    axes.fill_between(curve.steps, curve.low, curve.high, color=look.color, alpha=0.15, lw=0)
    axes.plot(curve.steps, curve.mean, label=label, color=look.color, linestyle=look.linestyle)
    axes.set_xlabel("steps")
    axes.xaxis.set(major_locator=MaxNLocator(4), major_formatter=EngFormatter(sep=""))
    axes.grid(axis="y")


def _figure(size: tuple[float, float], title: str) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontsize=9)
    return figure


def _bars(axes: Axes, scores: Sequence[Score], looks: Sequence[Look]) -> None:
    low, high = _reach(scores)
    for row, (score, look) in enumerate(zip(scores, looks, strict=True)):
        axes.barh(row, score.iqm, 0.72, color=look.color, hatch=look.hatch, alpha=0.75, lw=0)
        axes.hlines(row, score.low, score.high, color="black", linewidth=0.9)
        shown = score.by_seed[:_SEEDS_SHOWN]
        axes.plot(shown, [row] * len(shown), ".", color="black", markersize=2.5)
        end = max(score.most, 0) + 0.04 * (high - low)
        axes.text(end, row, _signed(score.iqm), va="center", fontsize=7.5)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xticks=[], yticks=[], ylim=(len(scores) - 0.4, -0.6))
    axes.set_xlim(low - 0.03 * (high - low), high + 0.35 * (high - low))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _reach(scores: Sequence[Score]) -> tuple[float, float]:
    """A range that holds zero and every seed, and has some width."""
    values = [0.0, *(value for score in scores for value in score.by_seed)]
    return min(values), max(values) if any(values) else 1.0


def _signed(value: float) -> str:
    return number(value).replace("-", "−")
