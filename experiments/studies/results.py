"""A study's table: each variant's scores in each case, over seeds."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from pydantic import BaseModel, ConfigDict, JsonValue

from govgym.experiments.output.formats import StoredFile
from govgym.experiments.output.provenance import versions
from govgym.experiments.output.tables import with_interval
from govgym.experiments.statistics import iqm
from govgym.experiments.studies.jobs import Finished


class Score(BaseModel):
    """An interquartile mean, its 95% bootstrap interval, and the values that it came from."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    iqm: float
    low: float
    high: float
    by_seed: list[float]

    @classmethod
    def of(cls, values: Sequence[float]) -> "Score":
        """One seed gives an interval without width."""
        middle, low, high = iqm(values)
        assert middle is not None
        if low is None or high is None:
            low = high = middle
        return cls(iqm=middle, low=low, high=high, by_seed=list(values))

    @property
    def most(self) -> float:
        """An interquartile mean drops the worst seeds, so a claim of zero must rest on this."""
        return max(self.by_seed)

    def against(self, other: "Score") -> int:
        """1 if this interval lies above the other, -1 if below, and 0 if they overlap."""
        return (self.low > other.high) - (self.high < other.low)

    def __str__(self) -> str:
        return with_interval(self.iqm, self.low, self.high)


class Row(BaseModel):
    model_config = ConfigDict(extra="forbid")

    case: str
    variant: str
    arguments: dict[str, JsonValue]
    """What its jobs were given, with all that tuning chose."""
    scores: dict[str, Score]

    def __getitem__(self, metric: str) -> Score:
        return self.scores[metric]


class Results(StoredFile):
    described_as = "the results of a govgym study"
    format: str = "govgym-study"
    format_version: int = 1

    study: str
    quick: bool
    seeds: int
    versions: dict[str, str]
    cpu_seconds: float
    """Of all its jobs, tuning included."""
    rows: list[Row]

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
            scores = {name: Score.of([run.metrics[name] for run in runs]) for name in names}
            arguments = runs[0].job.arguments
            rows.append(Row(case=case, variant=variant, arguments=arguments, scores=scores))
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
        if self.seeds == 1:
            return "one seed"
        return f"interquartile means of {self.seeds} seeds, with 95% intervals"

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
