"""What every study is given, and what it must offer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from govgym.experiments.studies.jobs import Finished, Job

FIRST_TUNING_SEED = 10_000
"""Settings are chosen on seeds from here up, and reported on smaller ones."""


class Run(Protocol):
    def __call__(self, jobs: Sequence[Job], label: str = ...) -> list[Finished]: ...


class Plan(NamedTuple):
    cases: Sequence[str]
    seeds: int
    quick: bool


class Study(NamedTuple):
    conduct: Callable[[Run, Plan], list[Finished]]
    cases: tuple[str, ...]
    quick_cases: tuple[str, ...]
    metrics: dict[str, str]
    """The table's columns, and their headings."""
