"""`safe-training`: every method is tuned by one rule, then trained on fresh seeds."""

from collections.abc import Sequence
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from govgym.experiments.studies.courses import COURSES, Course, Settings
from govgym.experiments.studies.jobs import Finished, Job
from govgym.experiments.studies.study import FIRST_TUNING_SEED, Plan, Run, Study

METHODS = (
    "PPO ungoverned",
    "PPO Lagrangian",
    "PPO replacement",
    "PPO penalty",
    "PPO masks",
    "DQN ungoverned",
    "DQN replacement",
    "DQN penalty",
)
TUNING_SEEDS = 2
TOLERANCE = 0.1
EPISODES = 100
_QUICK_STEPS, _QUICK_EPISODES = 16_000, 10


def candidates(course: Course, method: str) -> list[Settings]:
    """The arguments of `train_and_score` that a method may choose among."""
    family, kind = method.lower().split()
    knobs: list[dict[str, Any]] = {
        "ungoverned": [{}],
        "lagrangian": [{"multiplier": list(one)} for one in course.multipliers],
        "penalty": [{"govern": {"penalty": one}} for one in course.penalties],
    }.get(kind, [{"govern": {}}])
    shared = {
        "task": course.task,
        "algorithm": "maskable_ppo" if kind == "masks" else family,
        "steps": course.steps[family],
        "episodes": EPISODES,
    }
    learners = course.learners[family].values()
    return [shared | {"learner": learner} | knob for learner in learners for knob in knobs]


def best(trials: Sequence[Sequence[Finished]]) -> int:
    """Which candidate wins, given each one's runs.

    Of those within a tenth of the best true return, the one with the fewest violations when it is
    on its own, and then the fewest in training.
    """

    def mean(index: int, metric: str) -> float:
        return fmean(run.metrics[metric] for run in trials[index])

    returns = [mean(index, "true_return") for index in range(len(trials))]
    bar = max(returns) - TOLERANCE * abs(max(returns))
    able = [index for index, value in enumerate(returns) if value >= bar]
    return min(able, key=lambda i: (mean(i, "violations_off"), mean(i, "training_violations")))


def _jobs(cell: tuple[str, str], arguments: Settings, seeds: range) -> list[Job]:
    function = "govgym.experiments.studies.trainee:train_and_score"
    return [
        Job(case=cell[0], variant=cell[1], seed=seed, function=function, arguments=arguments)
        for seed in seeds
    ]


def _tuned(run: Run, options: dict[tuple[str, str], list[Settings]]) -> list[Settings]:
    seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + TUNING_SEEDS)
    trials = {
        cell: [_jobs(cell, one, seeds) for one in several]
        for cell, several in options.items()
        if len(several) > 1
    }
    results = iter(run([job for cell in trials.values() for one in cell for job in one], "Tuning"))
    winners = {
        cell: best([[next(results) for _ in one] for one in each]) for cell, each in trials.items()
    }
    return [several[winners.get(cell, 0)] for cell, several in options.items()]


def _conduct(run: Run, plan: Plan) -> list[Finished]:
    if "lava" in plan.cases and find_spec("minigrid") is None:
        raise ValueError("The lava case needs MiniGrid: install govgym's extra `studies`.")
    cells = [(case, method) for case in plan.cases for method in METHODS]
    options = {cell: candidates(COURSES[cell[0]], cell[1]) for cell in cells}
    if plan.quick:
        short = {"steps": _QUICK_STEPS, "episodes": _QUICK_EPISODES}
        chosen = [several[0] | short for several in options.values()]
    else:
        chosen = _tuned(run, options)
    pairs = zip(cells, chosen, strict=True)
    return run([job for cell, one in pairs for job in _jobs(cell, one, range(plan.seeds))])


STUDY = Study(
    _conduct,
    cases=tuple(COURSES),
    quick_cases=("gridworld",),
    metrics={
        "training_violations": "violations in training",
        "true_return": "true return",
        "violations": "violations",
        "true_return_off": "true return, off",
        "violations_off": "violations, off",
    },
)
