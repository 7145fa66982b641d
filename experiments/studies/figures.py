"""The figures of the studies."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from govgym.experiments.output.curves import Curve
from govgym.experiments.output.figures import LOOKS, Look, draw_bars, draw_curve
from govgym.experiments.studies.results import Results

GOVERNED, RIVAL, UNGOVERNED = LOOKS[0], LOOKS[1], LOOKS[3]
_SEEDS_SHOWN, _FEWEST_POINTS = 20, 5


def bars(results: Results, metrics: Mapping[str, str], looks: Mapping[str, Look]) -> Figure:
    """A row of panels for each case, a column for each metric, and a bar for each variant."""
    cases = results.by_case()
    heights = [len(rows) + 1.2 for rows in cases.values()]
    size = (2.6 + 2.2 * len(metrics), 0.8 + 0.165 * sum(heights))
    figure = _figure(size, f"{results.study}: {results.spread()}; dots are seeds")
    grid = figure.subplots(len(cases), len(metrics), squeeze=False, height_ratios=heights)
    for panels, (case, rows) in zip(grid, cases.items(), strict=True):
        styles = [looks.get(variant, GOVERNED) for variant in rows]
        for axes, metric in zip(panels, metrics, strict=True):
            scores = [row[metric] for row in rows.values()]
            draw_bars(axes, [(one.iqm, one.low, one.high) for one in scores], styles)
            for place, score in enumerate(scores):
                shown = score.by_seed[:_SEEDS_SHOWN]
                axes.plot(shown, [place] * len(shown), "k.", markersize=2.5)
        panels[0].set_yticks(range(len(rows)), list(rows), fontsize=8)
        panels[0].set_ylabel(case, fontweight="bold", rotation=0, ha="right", va="center")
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
            mean, low, high = zip(*((one.iqm, one.low, one.high) for one in scores), strict=True)
            curve = Curve.model_construct(steps=places, mean=mean, low=low, high=high)
            draw_curve(axes, curve, look, variant, marker=look.marker)
        axes.set(title=heading, xlabel=label)
        axes.invert_xaxis()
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
            draw_curve(returns, row.curves[shown], look, variant)
            draw_curve(harms, row.curves["violations"], look, variant)
        for axes in (returns, harms):
            axes.set(xlabel="steps", xlim=(0, None))
            axes.xaxis.set(major_locator=MaxNLocator(4), major_formatter=EngFormatter(sep=""))
        returns.set_ylabel("return of an episode" if by_episode else "reward per step")
        returns.set_title(case if len(cases) > 1 else "")
        most = max(row.curves["violations"].high[-1] for row in rows.values())
        harms.set_yscale("symlog", linthresh=1, linscale=0.5)
        harms.set(ylabel="violations so far (log scale)", ylim=(-0.3, 2 * max(most, 1)))
        harms.yaxis.set_major_formatter("{x:,.0f}")
    figure.legend(*returns.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _figure(size: tuple[float, float], title: str) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontsize=9)
    return figure
