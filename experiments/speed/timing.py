"""Times a subject against its baseline, in turns, so that a busy machine slows both alike."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from govgym.experiments.output.tables import number, table

Job = Callable[[], object]


class Trial(NamedTuple):
    name: str
    subject: Job
    against: str
    baseline: Job
    steps: int = 1
    """The env steps in one call of either job; times are given for one."""
    turns: int = 1
    """The calls of each job in a round."""
    clock: Callable[[], float] = time.process_time
    """Processor time leaves out other programs' turns."""
    warms_up: bool = True
    """Whether a first call of each job, which may compile, is left out."""


class Timing(NamedTuple):
    name: str
    seconds: float
    against: str
    baseline_seconds: float
    ratio: float


def measure(trial: Trial, rounds: int) -> Timing:
    """The round with the median ratio."""
    jobs = trial.subject, trial.baseline
    for job in jobs if trial.warms_up else ():
        job()
    timings = []
    for _ in range(rounds):
        turns = [[_seconds(job, trial.clock) for job in jobs] for _ in range(trial.turns)]
        own, bare = (statistics.fmean(side) / trial.steps for side in zip(*turns, strict=True))
        timings.append(Timing(trial.name, own, trial.against, bare, own / bare))
    return sorted(timings, key=lambda timing: timing.ratio)[rounds // 2]


def _seconds(job: Job, clock: Callable[[], float]) -> float:
    started = clock()
    job()
    return clock() - started


def report(group: str, timings: list[Timing]) -> str:
    rows = [
        (t.name, t.against, _duration(t.seconds), _duration(t.baseline_seconds), f"{t.ratio:.2f}")
        for t in timings
    ]
    return table((group, "against", "time", "baseline", "ratio"), rows, left=2)


def _duration(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("ns", 1e-9))
    return f"{number(seconds / size)} {unit}"
