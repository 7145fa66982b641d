"""`safe-training` and `ways-to-train`: comparisons in seven envs with discrete actions."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.figure import Figure

from govgym.experiments.studies import comparison, figures
from govgym.experiments.studies.comparison import GOVERNED, LAGRANGIAN, UNGOVERNED
from govgym.experiments.studies.courses import COURSES, require_installed
from govgym.experiments.studies.jobs import Finished
from govgym.experiments.studies.results import Results
from govgym.experiments.studies.study import Arguments
from govgym.experiments.studies.words import listed, versus, worst

_EPISODES, _QUICK_EPISODES, _QUICK_STEPS = 100, 10, 16_000
_NOT_SB3 = ("lanes", "normalize_reward")
_METRICS = {
    "training_violations": "violations in training",
    "true_return": "true return",
    "violations": "violations",
    "true_return_off": "true return, off",
    "violations_off": "violations, off",
}

Options = dict[str, list[Arguments]]


def _methods(
    case: str,
    quick: bool,
    algorithm: str,
    teach: bool,
    penalised: bool = False,
    networks: int | None = None,
) -> Options:
    """Each method's candidates, with each of the course's networks."""
    require_installed(case)
    course, family = COURSES[case], algorithm.removeprefix("maskable_")
    options: Options = defaultdict(list)
    for learner in list(course.learners[family].values())[:networks]:
        how = {
            "algorithm": algorithm,
            "steps": _QUICK_STEPS if quick else course.steps[family],
            "teach": teach,
            **{key: learner[key] for key in learner if key in _NOT_SB3},
            "hyperparameters": {key: learner[key] for key in learner if key not in _NOT_SB3},
        }
        episodes = _QUICK_EPISODES if quick else _EPISODES
        shared = {"task": course.task, "settings": how, "episodes": episodes}
        penalties = course.penalties if penalised else ()
        for name, candidates in comparison.methods(shared, 0.0, course.gains, penalties).items():
            options[name] += candidates
    return {name: each[:1] if quick else each for name, each in options.items()}


def _compared(case: str, quick: bool) -> Options:
    """With the course's first network, which suits the baselines best; governance is not tuned."""
    options = _methods(case, quick, "ppo", teach=True, networks=1)
    return {f"PPO {name}": each for name, each in options.items()}


def _ways(case: str, quick: bool) -> Options:
    ways = {}
    for algorithm in ("ppo", "dqn"):
        plain, name = _methods(case, quick, algorithm, teach=False), algorithm.upper()
        ways[f"{name} ungoverned"] = plain[UNGOVERNED]
        ways[f"{name} replacement"] = plain[GOVERNED]
        ways[f"{name} penalty"] = _methods(case, quick, algorithm, False, penalised=True)[GOVERNED]
        if algorithm == "ppo":
            ways["PPO masks"] = _methods(case, quick, "maskable_ppo", teach=False)[GOVERNED]
    return ways


def _best_that_learns(trials: Sequence[Sequence[Finished]]) -> int:
    """A candidate that is safe by doing nothing must not win over one that does the task."""
    learned = COURSES[trials[0][0].job.case].learned
    least = [min(run.metrics["true_return"] for run in runs) for runs in trials]
    able = [i for i, one in enumerate(least) if one >= learned] or list(range(len(trials)))
    return able[comparison.best([trials[i] for i in able])]


def _findings(results: Results) -> list[str]:
    cases = results.by_case()
    variants = list(next(iter(cases.values())))
    rivals = [one for one in variants if one.endswith((UNGOVERNED, LAGRANGIAN))]
    found = []
    for variant in variants:
        if variant not in rivals:
            harms = worst(cases, variant, "training_violations")
            found.append(f"Violations in the training of {variant}: {harms}.")
            family = [one for one in rivals if one.split()[0] == variant.split()[0]]
            found += [versus(cases, "true_return", variant, rival) for rival in family]
        harms = worst(cases, variant, "violations_off")
        found.append(f"Violations in an episode of {variant} on its own: {harms}.")
    idle = [
        f"{row.variant} in {row.case} ({count} of {results.seeds} seeds)"
        for row in results.rows
        if (count := sum(one < COURSES[row.case].learned for one in row["true_return"].by_seed))
    ]
    if idle:
        found.append(f"These did not learn the task as its designer meant it: {listed(idle)}.")
    return found


def _draw(results: Results) -> Figure:
    looks = {f"{name} {UNGOVERNED}": figures.UNGOVERNED for name in ("PPO", "DQN")}
    shown = {name: heading for name, heading in _METRICS.items() if name != "violations"}
    return figures.bars(results, shown, looks | {f"PPO {LAGRANGIAN}": figures.RIVAL})


STUDY = comparison.STUDY._replace(
    options=_compared,
    cases=tuple(COURSES),
    quick_cases=("gridworld",),
    metrics=_METRICS,
    draw=_draw,
    findings=_findings,
    choose=_best_that_learns,
)
WAYS = STUDY._replace(options=_ways)
