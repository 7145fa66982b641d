"""A study's table: each variant's scores in each case, over seeds."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Self

from pydantic import Field, JsonValue, model_validator

from govgym.experiments.output.curves import Curve, mean_curves
from govgym.experiments.output.formats import Part, StoredFile
from govgym.experiments.output.provenance import versions
from govgym.experiments.output.tables import with_interval
from govgym.experiments.statistics import iqm
from govgym.experiments.studies.jobs import Finished


class Score(Part):
    """An interquartile mean, its 95% interval, and the values that it came from."""

    iqm: float
    low: float
    high: float
    by_seed: list[float]

    @classmethod
    def of(cls, metric: str, values: Sequence[float]) -> "Score":
        """One seed gives an interval without width. Only a return can be below zero."""
        middle, low, high = iqm(values) if "return" in metric else iqm(values).at_least(0)
        assert middle is not None
        if low is None or high is None:
            low = high = middle
        if metric.startswith("harmed"):
            high = min(high, 100)  # A percentage.
        return cls(iqm=middle, low=low, high=high, by_seed=list(values))

    @property
    def most(self) -> float:
        """An interquartile mean drops the worst seeds, so a claim of zero must rest on this."""
        return max(self.by_seed)

    @property
    def ends(self) -> tuple[float | None, float | None]:
        """Of the interval, for a file that others read: one seed has none."""
        return (self.low, self.high) if len(self.by_seed) > 1 else (None, None)

    def against(self, other: "Score") -> int:
        """1 if this interval lies above the other, -1 if below, and 0 if they overlap."""
        if self.low > other.high:
            return 1
        return -1 if self.high < other.low else 0

    def __str__(self) -> str:
        return with_interval(self.iqm, self.low, self.high)


class Row(Part):
    """One variant in one case."""

    case: str
    variant: str
    arguments: dict[str, JsonValue]
    """What its jobs were given, with all that tuning chose."""
    scores: dict[str, Score]
    curves: dict[str, Curve] = Field(default_factory=dict)

    def __getitem__(self, metric: str) -> Score:
        return self.scores[metric]


class Results(StoredFile):
    """The content of `study.json`."""

    described_as = "the results of a govgym study"
    format: str = "govgym-study"
    format_version: int = 2

    study: str
    quick: bool
    seeds: int
    versions: dict[str, str]
    cpu_seconds: float
    """Of all its jobs, tuning included."""
    rows: list[Row] = Field(min_length=1)

    @model_validator(mode="after")
    def _from_version_1(self) -> Self:
        """It has no curves, and its bootstrap intervals were too narrow."""
        if self.format_version == 1:
            self.format_version = 2
            self.rescored()
        return self

    def rescored(self) -> Self:
        """Works out every interval afresh, from the seeds' values."""
        for row in self.rows:
            row.scores = {name: Score.of(name, one.by_seed) for name, one in row.scores.items()}
        return self

    @classmethod
    def of(
        cls,
        study: str,
        quick: bool,
        finished: Sequence[Finished],
        metrics: Iterable[str],
        cpu_seconds: float,
    ) -> "Results":
        """`finished` has each row's seeds together."""
        rows, names = [], list(metrics)
        for (case, variant), group in groupby(finished, lambda f: (f.job.case, f.job.variant)):
            runs = list(group)
            scores = {name: Score.of(name, [run.metrics[name] for run in runs]) for name in names}
            curves = mean_curves([run.curves for run in runs])
            given = runs[0].job.arguments
            rows.append(
                Row(case=case, variant=variant, arguments=given, scores=scores, curves=curves)
            )
        return cls(
            study=study,
            quick=quick,
            seeds=len(finished) // len(rows),
            versions=versions(),
            cpu_seconds=cpu_seconds,
            rows=rows,
        )

    def spread(self) -> str:
        """What a value in the table is, in words."""
        counts = [len(score.by_seed) for row in self.rows for score in row.scores.values()]
        if max(counts) == 1:
            return "one seed"
        seeds = self.seeds if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"
        return f"interquartile means of {seeds} seeds, with 95% intervals"

    def by_case(self) -> dict[str, dict[str, Row]]:
        """Rows by case, then by variant."""
        cases: dict[str, dict[str, Row]] = {}
        for row in self.rows:
            cases.setdefault(row.case, {})[row.variant] = row
        return cases

    def cells(self, metrics: Iterable[str]) -> list[list[str]]:
        """The table as text. A case is named on its first row only."""
        names = list(metrics)
        return [
            ["" if index else case, variant, *(str(row[name]) for name in names)]
            for case, rows in self.by_case().items()
            for index, (variant, row) in enumerate(rows.items())
        ]
