"""What every study is given, and what it must offer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from govgym.experiments.studies.jobs import Finished, Job
from govgym.experiments.studies.results import Results
from govgym.experiments.studies.runner import Runner

Arguments = dict[str, Any]

MAX_SEEDS = 1000
# Settings are chosen on seeds that no table reports.
TUNING_SEEDS = range(10_000, 10_002)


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
    choose: Callable[[Sequence[Sequence[Finished]]], int] = lambda trials: 0
    """Which candidate wins, given each one's runs. By default the first does."""
    tuning_seeds: range = TUNING_SEEDS

    def conduct(self, run: Runner, plan: Plan) -> list[Finished]:
        """Tunes each cell that has a choice, then runs all on the reported seeds."""
        cells = {
            (case, variant): candidates
            for case in plan.cases
            for variant, candidates in self.options(case, plan.quick).items()
        }
        trials = {
            cell: [self._jobs(cell, one, self.tuning_seeds) for one in candidates]
            for cell, candidates in cells.items()
            if len(candidates) > 1
        }
        tried = iter(
            run([job for each in trials.values() for one in each for job in one], "Tuning")
        )
        jobs = []
        for cell, candidates in cells.items():
            runs = [[next(tried) for _ in one] for one in trials.get(cell, ())]
            winner = self.choose(runs) if runs else 0
            jobs += self._jobs(cell, candidates[winner], range(plan.seeds))
        return run(jobs)

    def _jobs(self, cell: tuple[str, str], arguments: Arguments, seeds: range) -> list[Job]:
        case, variant = cell
        return [
            Job.of(arguments, case=case, variant=variant, seed=seed, function=self.function)
            for seed in seeds
        ]
