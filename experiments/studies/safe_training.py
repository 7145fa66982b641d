"""`safe-training`: every method is tuned by one rule, then trained on fresh seeds."""

from collections.abc import Sequence
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from govgym.experiments.output.tables import number
from govgym.experiments.studies import figures
from govgym.experiments.studies.courses import COURSES, Course
from govgym.experiments.studies.jobs import Finished
from govgym.experiments.studies.results import Results, Row
from govgym.experiments.studies.study import TUNING_SEEDS, Arguments, Study
from govgym.experiments.studies.words import Cases, listed, versus

UNGOVERNED, LAGRANGIAN, RECIPE = "PPO ungoverned", "PPO Lagrangian", "PPO penalty"
GOVERNED = ("PPO replacement", RECIPE, "PPO masks", "DQN replacement", "DQN penalty")
METHODS = (UNGOVERNED, LAGRANGIAN, *GOVERNED[:3], "DQN ungoverned", *GOVERNED[3:])
TOLERANCE = 0.1
EPISODES = 100
_QUICK = {"steps": 16_000, "episodes": 10}
_METRICS = {
    "training_violations": "violations in training",
    "true_return": "true return",
    "violations": "violations",
    "true_return_off": "true return, off",
    "violations_off": "violations, off",
}


def candidates(course: Course, method: str) -> list[Arguments]:
    """The arguments of `train_and_score` that a method may choose among."""
    family, kind = method.lower().split()
    knobs: dict[str, list[Arguments]] = {
        "ungoverned": [{}],
        "lagrangian": [{"multiplier": list(one)} for one in course.multipliers],
        "penalty": [{"govern": {"penalty": one}} for one in course.penalties],
    }
    shared = {
        "task": course.task,
        "algorithm": "maskable_ppo" if kind == "masks" else family,
        "steps": course.steps[family],
        "episodes": EPISODES,
    }
    return [
        shared | {"learner": learner} | knob
        for learner in course.learners[family].values()
        for knob in knobs.get(kind, [{"govern": {}}])
    ]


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


def _options(case: str, quick: bool) -> dict[str, list[Arguments]]:
    if case == "lava" and find_spec("minigrid") is None:
        raise ValueError("The lava case needs MiniGrid: install govgym's extra `studies`.")
    options = {method: candidates(COURSES[case], method) for method in METHODS}
    return {name: [each[0] | _QUICK] for name, each in options.items()} if quick else options


def _where(cases: Cases, method: str, metric: str) -> tuple[list[str], list[str]]:
    """The cases in which every seed scored zero, and the others with their worst seed."""
    scores = {case: rows[method][metric] for case, rows in cases.items()}
    return (
        [case for case, score in scores.items() if not score.most],
        [f"{case} (up to {number(score.most)})" for case, score in scores.items() if score.most],
    )


def _in_training(cases: Cases) -> str:
    worst = {
        case: max(rows[method]["training_violations"].most for method in GOVERNED)
        for case, rows in cases.items()
    }
    clean = listed([case for case, most in worst.items() if not most])
    others = "".join(f" In {case} it had up to {number(n)}." for case, n in worst.items() if n)
    none = f"Governed training had no violation, by any method on any seed, in {clean}."
    return (none if clean else "Governed training had violations.") + others


def _taken_off(cases: Cases, method: str) -> str:
    safe, unsafe = _where(cases, method, "violations_off")
    parts = [f"is safe on every seed in {listed(safe)}"] * bool(safe)
    parts += [f"has violations in {listed(unsafe)}"] * bool(unsafe)
    return f"With no governance after training, {method} {', and '.join(parts)}."


def _recipe(case: str, row: Row) -> str:
    govern: Any = row.arguments["govern"]
    return (
        f"In {case}, PPO with `penalty={govern['penalty']}` returns {row['true_return']} with "
        f"governance, and {row['true_return_off']} with it off."
    )


def _findings(results: Results) -> list[str]:
    cases = results.by_case()
    idle = [
        f"{method} in {case} ({count} of {results.seeds} seeds)"
        for case, rows in cases.items()
        for method, row in rows.items()
        if (count := sum(one < COURSES[case].learned for one in row["true_return"].by_seed))
    ]
    return [
        _in_training(cases),
        *(versus(cases, "true_return", RECIPE, one) for one in METHODS[:2]),
        versus(cases, "true_return", "DQN penalty", "DQN ungoverned"),
        *(versus(cases, "true_return_off", one, LAGRANGIAN) for one in GOVERNED[:2]),
        *(_taken_off(cases, method) for method in METHODS[1:5]),
        *(_recipe(one, cases[one][RECIPE]) for one in ("gridworld", "frozenlake") if one in cases),
        *[f"These did not learn the task as its designer meant it: {listed(idle)}."] * bool(idle),
    ]


def _draw(results: Results) -> Figure:
    looks = {one: figures.UNGOVERNED for one in METHODS if one not in GOVERNED}
    shown = {name: heading for name, heading in _METRICS.items() if name != "violations"}
    return figures.bars(results, shown, looks | {LAGRANGIAN: figures.RIVAL})


def headline(results: Results) -> Figure:
    """The README's figure: PPO alone, with the safe-RL baseline, and governed."""
    metrics = {"training_violations": "violations in training", "true_return": "final true return"}
    variants = {
        UNGOVERNED: ("PPO", figures.UNGOVERNED),
        LAGRANGIAN: ("PPO with a Lagrangian penalty", figures.RIVAL),
        RECIPE: ("PPO, governed, with a penalty on interventions", figures.GOVERNED),
    }
    return figures.columns(results, metrics, variants)


_BUDGETS = "\n".join(
    f"| {case} | {course.steps['ppo']:,} | {course.steps['dqn']:,} | {course.learned:,} |"
    for case, course in COURSES.items()
)

STUDY = Study(
    "govgym.experiments.studies.trainee:train_and_score",
    _options,
    cases=tuple(COURSES),
    quick_cases=("gridworld",),
    metrics=_METRICS,
    draw=_draw,
    findings=_findings,
    choose=best,
    method=f"""\
Each seed trains one agent, which then plays {EPISODES} unseen episodes with its best actions. True
return and violations are for one episode, and *off* is the same policy with governance taken off.
[The recipe](studies.md#a-policy-that-is-safe-on-its-own) for a policy that stays safe is *PPO
penalty*.

- *replacement* trains behind `govern`, *penalty* adds `penalty=`, and *masks* is MaskablePPO.
- *Lagrangian* is ungoverned, and pays a penalty on true violations whose weight is learned by dual
  ascent. It hears of harm only afterwards, while governance has evidence beforehand.
- Methods of one algorithm get the same steps and the same choice of networks. Each is tuned on
  {len(TUNING_SEEDS)} other seeds: of the settings within {TOLERANCE:.0%} of its best true return,
  it takes the one with the fewest violations when on its own. Tuning's violations are not counted.
- `frozenlake` is the slippery `FrozenLake8x8-v1`, and `cliffwalking` is `CliffWalking-v1`; both are
  governed from their transition tables. `lava` is `MiniGrid-LavaGapS5-v0` with a 3×3 view, governed
  by learning, which must see harm before it can block it.

| case | steps of PPO | steps of DQN | true return that counts as learned |
|---|--:|--:|--:|
{_BUDGETS}""",
)
