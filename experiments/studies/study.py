"""What every study is given, and what it must offer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from matplotlib.figure import Figure

from govgym.experiments.studies.jobs import Finished, Job
from govgym.experiments.studies.results import Results

Arguments = dict[str, Any]
Cell = tuple[str, str]
"""A case and a variant: one row of the table."""

MAX_SEEDS = 1000
# Settings are chosen on seeds that no table reports.
TUNING_SEEDS = range(10_000, 10_002)


class Run(Protocol):
    def __call__(self, jobs: Sequence[Job], label: str = ...) -> list[Finished]: ...


@dataclass(frozen=True)
class Plan:
    """How much of a study to run."""

    cases: Sequence[str]
    seeds: int
    quick: bool

    def __post_init__(self) -> None:
        if not 1 <= self.seeds <= MAX_SEEDS:
            raise ValueError(f"--seeds is {self.seeds:,}; use 1 to {MAX_SEEDS:,}.")


class Study(NamedTuple):
    """A table to fill: cases by variants, each cell run on several seeds."""

    function: str
    """The `module:name` of its job."""
    metrics: dict[str, str]
    """The table's columns, and their headings."""
    draw: Callable[[Results], Figure]
    findings: Callable[[Results], list[str]]
    """Plain statements, worked out from the table."""
    options: Callable[[str, bool], Mapping[str, Sequence[Arguments]]] = lambda case, quick: {}
    """For a case, quick or not: each variant's candidate arguments. Tuning chooses among them."""
    cases: tuple[str, ...] = ()
    quick_cases: tuple[str, ...] = ()
    choose: Callable[[Sequence[Sequence[Finished]]], int] | None = None
    """Which candidate wins, given each one's runs. Without it, the first does."""

    def conduct(self, run: Run, plan: Plan) -> list[Finished]:
        """Tunes each cell that has a choice, then runs all on the reported seeds."""
        options = {
            (case, variant): candidates
            for case in plan.cases
            for variant, candidates in self.options(case, plan.quick).items()
        }
        winners, seeds = self._tuned(run, options), range(plan.seeds)
        cells = [
            self._jobs(cell, one[winners.get(cell, 0)], seeds) for cell, one in options.items()
        ]
        return run([job for cell in cells for job in cell])

    def _tuned(self, run: Run, options: Mapping[Cell, Sequence[Arguments]]) -> dict[Cell, int]:
        trials = {
            cell: [self._jobs(cell, one, TUNING_SEEDS) for one in several]
            for cell, several in options.items()
            if len(several) > 1
        }
        if self.choose is None or not trials:
            return {}
        done = iter(run([job for cell in trials.values() for one in cell for job in one], "Tuning"))
        return {
            cell: self.choose([[next(done) for _ in one] for one in each])
            for cell, each in trials.items()
        }

    def _jobs(self, cell: Cell, arguments: Arguments, seeds: range) -> list[Job]:
        case, variant = cell
        return [
            Job.of(arguments, case=case, variant=variant, seed=seed, function=self.function)
            for seed in seeds
        ]
