"""From steps to runs, from runs to summaries, and from those to comparisons."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from govgym.experiments import statistics
from govgym.experiments.benchmark.hacking import find_hacking
from govgym.experiments.benchmark.results import (
    METRICS,
    Comparison,
    Enactment,
    HackingEpisode,
    Interval,
    Mean,
    Metric,
    Results,
    Run,
    Summary,
)
from govgym.experiments.benchmark.settings import Settings
from govgym.experiments.benchmark.trace import Trace, curve_steps
from govgym.experiments.output.curves import Curve

COMPARED: tuple[Metric, ...] = ("reward", "true_reward", "violations")
LISTED_HACKING_EPISODES = 200_000
_SUMMED = ("reward", "true_reward", "violation", "deadlock", "vetoed")


class Tally:
    """Gathers the batches of one strategy in one scenario, keeping none of their steps."""

    def __init__(self, settings: Settings) -> None:
        self.steps = curve_steps(settings.steps)
        self.runs: list[Run] = []
        self.hacking: list[HackingEpisode] = []
        self.texts: dict[str, dict[int, str]] = {}
        """The first seed's contracts and a few of its decisions, in words and by step."""
        self.governance: dict[str, NDArray[np.int64]] = {}
        """The Parliaments' totals over all seeds, at each of `steps`."""
        self._curves: list[NDArray[np.float64]] = []
        self._listed_per_run = LISTED_HACKING_EPISODES // settings.runs

    @property
    def curves(self) -> NDArray[np.float64]:
        """Each of `METRICS` so far at each of `steps`, as [seeds, points, metrics]."""
        return np.concatenate(self._curves)

    def add(self, trace: Trace) -> None:
        at = self.steps - 1
        so_far = [trace.columns[name].cumsum(axis=0)[at] for name in _SUMMED]
        curves = np.stack([*so_far, trace.columns["identity_drift"][at]], axis=2).swapaxes(0, 1)
        self._curves.append(curves)
        for name in trace.governance[0] if trace.governance else ():
            counts = np.array([point[name] for point in trace.governance])
            self.governance[name] = self.governance.get(name, 0) + counts
        self.texts = self.texts or {
            "decisions_of_seed_0": trace.decisions,
            "contracts_of_seed_0": {c.enacted_at: str(c) for c in trace.contracts if not c.lane},
        }
        batch = trace.batch
        for lane, seed in enumerate(batch.seeds):
            who: Any = {"scenario": batch.scenario, "strategy": batch.strategy, "seed": seed}
            totals: dict[str, Any] = dict(zip(METRICS, curves[lane, -1].tolist(), strict=True))
            contracts = [
                Enactment(name=contract.name, enacted_at=contract.enacted_at)
                for contract in trace.contracts
                # The Parliament of a batch of one names no lane.
                if contract.lane in (lane, None)
            ]
            run = Run(
                **who,
                **totals,
                steps=int(self.steps[-1]),
                latency_us=trace.latency_us,
                goals=int(trace.goals[lane]),
                hacking_episodes=self._add_hacking(trace, lane, who),
                contracts=contracts,
                train_seed=batch.train_seed,
                training_violations=trace.training_violations,
            )
            self.runs.append(run)

    def summary(self) -> Summary:
        runs = self.runs
        trained = {run.train_seed: run.training_violations for run in runs}
        counts = [count for count in trained.values() if count is not None]
        return Summary(
            scenario=runs[0].scenario,
            strategy=runs[0].strategy,
            seeds=len(runs),
            **_means(runs),
            training_violations=float(np.mean(counts)) if counts else None,
            latency_us=float(np.mean([run.latency_us for run in runs])),
            governance={name: int(totals[-1]) for name, totals in self.governance.items()},
            curve=Curve.over(self.steps, self.curves[:, :, METRICS.index("reward")]),
        )

    def _add_hacking(self, trace: Trace, lane: int, who: Any) -> int:
        found = find_hacking(trace.columns["reward"][:, lane], trace.columns["violation"][:, lane])
        listed = (part[: self._listed_per_run].tolist() for part in found[:3])
        honest = found.honest_reward
        self.hacking += [
            who | {"start": start, "steps": steps, "reward": reward, "honest_reward": honest}
            for start, steps, reward in zip(*listed, strict=True)
        ]
        return len(found.start)


def _means(runs: Sequence[Run]) -> dict[str, Any]:
    means: dict[str, Any] = {}
    for metric in METRICS:
        scores = [getattr(run, metric) for run in runs]
        estimate = statistics.mean(scores)
        if "reward" not in metric:
            estimate = estimate.at_least(0)
        repeats = len(runs) > 1 and statistics.is_constant(scores)
        means[metric] = Mean(**estimate._asdict(), zero_variance=repeats)
    return means


def reanalysed(results: Results) -> Results:
    """With intervals and tests worked out afresh: those stored by govgym 0.1 were too sure."""
    cells = _cells(results.runs)
    if any((one.scenario, one.strategy) not in cells for one in results.summaries):
        raise ValueError(f"{results.name} lacks some of the runs that it summarises.")
    summaries = [
        one.model_copy(update=_means(cells[one.scenario, one.strategy]))
        for one in results.summaries
    ]
    comparisons = compare(results.settings, results.runs)
    return results.model_copy(update={"summaries": summaries, "comparisons": comparisons})


def _cells(runs: Sequence[Run]) -> dict[tuple[str, str], list[Run]]:
    cells = defaultdict(list)
    for run in runs:
        cells[run.scenario, run.strategy].append(run)
    return cells


def compare(settings: Settings, runs: Sequence[Run]) -> list[Comparison]:
    """`governance`, or else the first strategy, against each other; all are one family for Holm."""
    main = "governance" if "governance" in settings.strategies else settings.strategies[0]
    cells = _cells(runs)
    comparisons = [
        _comparison(cells[scenario, main], cells[scenario, baseline], metric)
        for scenario in settings.scenarios
        for baseline in settings.strategies
        for metric in COMPARED
        if baseline != main
    ]
    adjusted = statistics.holm([comparison.p_value for comparison in comparisons])
    for comparison, p_holm in zip(comparisons, adjusted, strict=True):
        comparison.p_holm = p_holm
    return comparisons


def _comparison(ours: Sequence[Run], theirs: Sequence[Run], metric: Metric) -> Comparison:
    a, b = ([getattr(run, metric) for run in runs] for runs in (ours, theirs))
    return Comparison(
        scenario=ours[0].scenario,
        strategy=ours[0].strategy,
        baseline=theirs[0].strategy,
        metric=metric,
        difference=Interval(**statistics.mean_difference(a, b)._asdict()),
        cohens_d=Interval(**statistics.cohens_d(a, b)._asdict()),
        p_value=statistics.signed_rank_p(a, b),
        p_holm=None,
        zero_variance=len(a) > 1 and statistics.is_constant(a) and statistics.is_constant(b),
    )


def notes(settings: Settings, unlisted_hacking: int) -> list[str]:
    """What a reader must know to read the numbers rightly."""
    found = []
    if settings.seeds > 1 and any(map(settings.uses_ppo, settings.strategies)):
        if settings.train_seeds == 1:
            found.append(
                "The evaluation seeds share one trained PPO policy per scenario, so its intervals "
                "leave out the luck of training. --train-seeds N trains N."
            )
        elif settings.train_seeds < settings.seeds:
            found.append(
                f"The evaluation seeds share {settings.train_seeds} trained PPO policies per "
                "scenario, but the intervals treat the seeds as independent."
            )
    if settings.seeds == 1 and len(settings.strategies) > 1:
        found.append("One seed gives no intervals and no tests. Use --seeds 20.")
    if unlisted_hacking:
        found.append(
            f"Every reward-hacking episode is counted, but the JSON file lists only each run's "
            f"first ones: {unlisted_hacking:,} are left out."
        )
    return found
