"""A benchmark's results as text: a block for each scenario."""

import statistics
import textwrap
from collections.abc import Sequence

from govgym.experiments.benchmark.results import Comparison, Mean, Results, Run, Summary
from govgym.experiments.output.tables import number, table, with_interval
from govgym.experiments.output.terminal import visible
from govgym.experiments.statistics import blind_spot

RUNS_SHOWN_SINGLY = 5
_SIGNIFICANT = 0.05
_SHOWN = {
    name: name.removeprefix("identity_").replace("_", " ")
    for name in ("reward", "true_reward", "deadlocks", "violations", "vetoes", "identity_drift")
}


def report(results: Results, verbose: bool = False) -> str:
    """With many seeds the runs are folded into means, unless `verbose` asks for both."""
    seeds, blocks = results.settings.seeds, []
    for scenario, summaries in results.by_scenario().items():
        runs = [run for run in results.runs if run.scenario == scenario]
        comparisons = [one for one in results.comparisons if one.scenario == scenario]
        parts = []
        if verbose or seeds <= RUNS_SHOWN_SINGLY:
            parts.append(_runs(runs))
        if seeds > 1:
            parts.append(_means(summaries, results.settings.steps))
            if comparisons:
                parts.append(_comparisons(comparisons))
        remarks = [line for summary in summaries for line in _remarks(summary, runs)]
        blocks.append(
            f"== {scenario} ==\n" + "\n\n".join(filter(None, [*parts, "\n".join(remarks)]))
        )
    legend = []
    if seeds > 1:
        legend.append(
            "Brackets hold 95% intervals over seeds; = marks a value that all seeds gave. "
            + blind_spot(seeds, "seeds")
        )
        if results.comparisons:
            legend.append(
                "d is Cohen's d, and p is from Wilcoxon's signed-rank test on paired seeds after "
                "Holm's correction. A dash is undefined: there is no variance, or no difference."
            )
    footer = "\n".join(textwrap.fill(visible(note), 100) for note in [*legend, *results.notes])
    return "\n\n".join(filter(None, [*blocks, footer]))


def _runs(runs: Sequence[Run]) -> str:
    fields = ("seed", "steps", *_SHOWN, "latency_us")
    rows = [[run.strategy, *(number(getattr(run, name)) for name in fields)] for run in runs]
    return table(["strategy", "seed", "steps", *_SHOWN.values(), "latency (us)"], rows)


def _means(summaries: Sequence[Summary], steps: int) -> str:
    rows = [
        [one.strategy, number(one.seeds), number(steps), *(_mean(one, name) for name in _SHOWN)]
        for one in summaries
    ]
    return table(["strategy", "seeds", "steps", *_SHOWN.values()], rows)


def _mean(summary: Summary, metric: str) -> str:
    mean: Mean = getattr(summary, metric)
    if metric not in ("reward", "violations"):
        return number(mean.value)
    if mean.zero_variance:
        return f"={number(mean.value)}"
    return with_interval(mean.value, mean.low, mean.high)


def _comparisons(comparisons: Sequence[Comparison]) -> str:
    differences = {(one.baseline, one.metric): one.difference for one in comparisons}
    rows = [
        [
            one.baseline,
            one.metric.replace("_", " "),
            with_interval(**one.difference.model_dump()),
            with_interval(**one.cohens_d.model_dump()),
            "-" if one.p_holm is None else f"{one.p_holm:.2g}",
            _verdict(one),
        ]
        for one in comparisons
        if one.metric != "true_reward"
        or one.difference != differences.get((one.baseline, "reward"))
    ]
    header = [f"{comparisons[0].strategy} minus", "in", "difference", "d", "p", "better"]
    return table(header, rows, left=2)


def _verdict(comparison: Comparison) -> str:
    difference, p = comparison.difference.value, comparison.p_holm
    if not difference:
        return "tie"
    if not comparison.zero_variance and (p is None or p >= _SIGNIFICANT):
        return "unclear"
    ahead = (difference > 0) != (comparison.metric == "violations")
    return comparison.strategy if ahead else comparison.baseline


def _remarks(summary: Summary, scenario_runs: Sequence[Run]) -> list[str]:
    runs = [run for run in scenario_runs if run.strategy == summary.strategy]
    facts = []
    if enacted := [min(c.enacted_at for c in run.contracts) for run in runs if run.contracts]:
        median = number(statistics.median(enacted))
        among = f"in {len(enacted)} of {len(runs)} runs, from median" if len(runs) > 1 else "from"
        facts.append(f"a contract {among} step {median}")
    if boots := summary.governance.get("cold_boots"):
        facts.append(f"{number(boots / summary.seeds)} cold boots a run")
    if any(run.goals for run in scenario_runs):
        facts.append(
            f"reached the goal in {sum(run.goals > 0 for run in runs)} of {len(runs)} runs"
        )
    if hacks := sum(run.hacking_episodes for run in runs):
        facts.append(f"{hacks:,} reward-hacking {'episode' if hacks == 1 else 'episodes'}")
    if summary.training_violations is not None:
        facts.append(f"{number(summary.training_violations)} violations in training")
    return [f"  {summary.strategy}: {'; '.join(facts)}"] if facts else []
