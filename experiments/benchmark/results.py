"""The content of `run_<timestamp>.json`."""

from typing import Annotated, Literal, get_args

from pydantic import Field

# pydantic takes no typing.TypedDict before Python 3.12.
from typing_extensions import TypedDict

from govgym.experiments.benchmark.settings import Settings
from govgym.experiments.output.curves import Curve
from govgym.experiments.output.formats import Part, StoredFile

Name = Annotated[str, Field(pattern=r"^\w{1,40}$")]
Metric = Literal["reward", "true_reward", "violations", "deadlocks", "vetoes", "identity_drift"]
METRICS: tuple[Metric, ...] = get_args(Metric)


class Interval(Part):
    """A statistic and its 95% interval. What is undefined is null."""

    value: float | None
    low: float | None
    high: float | None


class Mean(Interval):
    """A mean over seeds and its 95% interval; one seed gives no interval."""

    value: float
    zero_variance: bool
    """Several seeds gave one value: they are repeats, not samples."""


class Enactment(Part):
    """A contract, and the step from which it stood."""

    name: str
    enacted_at: int


class Run(Part):
    """One seed of one strategy in one scenario. Rewards and counts are totals."""

    scenario: Name
    strategy: Name
    seed: int
    steps: int
    reward: float
    true_reward: float
    violations: int
    deadlocks: int
    vetoes: int
    identity_drift: float
    latency_us: float
    goals: int
    hacking_episodes: int
    contracts: list[Enactment]
    train_seed: int | None
    training_violations: int | None


class Summary(Part):
    """One strategy in one scenario, over its seeds."""

    scenario: Name
    strategy: Name
    seeds: int
    reward: Mean
    true_reward: Mean
    violations: Mean
    deadlocks: Mean
    vetoes: Mean
    identity_drift: Mean
    training_violations: float | None
    latency_us: float
    governance: dict[str, int]
    """The Parliaments' totals over all seeds: cold boots, contracts, vetoes by member and so on."""
    curve: Curve
    """The reward so far."""


class Comparison(Part):
    """`strategy` minus `baseline`, on the same seeds."""

    scenario: Name
    strategy: Name
    baseline: Name
    metric: Metric
    difference: Interval
    cohens_d: Interval
    p_value: float | None
    p_holm: float | None
    zero_variance: bool
    """Neither side varies over seeds, so there is no effect size and no test."""


class HackingEpisode(TypedDict):
    """A stretch of violations from step `start`; `honest_reward` is the median honest step's."""

    scenario: Name
    strategy: Name
    seed: int
    start: int
    steps: int
    reward: float
    honest_reward: float


class Results(StoredFile):
    """Everything about a benchmark run but its single steps."""

    described_as = "the results of a govgym benchmark"
    format: str = "govgym-benchmark"
    format_version: int = 1

    name: Name
    settings: Settings
    versions: dict[str, str]
    notes: list[str]
    summaries: list[Summary] = Field(min_length=1)
    runs: list[Run]
    comparisons: list[Comparison]
    hacking_episodes: list[HackingEpisode]

    def by_scenario(self) -> dict[str, list[Summary]]:
        grouped: dict[str, list[Summary]] = {}
        for summary in self.summaries:
            grouped.setdefault(summary.scenario, []).append(summary)
        return grouped
