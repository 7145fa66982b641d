"""`safe-training` and `ways-to-train`: comparisons in seven envs with discrete actions."""

from collections import defaultdict
from importlib.util import find_spec

from matplotlib.figure import Figure

from govgym.experiments.output.tables import number
from govgym.experiments.studies import comparison, figures
from govgym.experiments.studies.comparison import GOVERNED, LAGRANGIAN, UNGOVERNED
from govgym.experiments.studies.courses import COURSES
from govgym.experiments.studies.results import Results
from govgym.experiments.studies.study import Arguments
from govgym.experiments.studies.words import listed, versus

_EPISODES, _QUICK_EPISODES, _QUICK_STEPS = 100, 10, 16_000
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
    if case == "lava" and find_spec("minigrid") is None:
        raise ValueError("The lava case needs MiniGrid: install govgym's extra `studies`.")
    course, family = COURSES[case], algorithm.removeprefix("maskable_")
    options: Options = defaultdict(list)
    for learner in list(course.learners[family].values())[:networks]:
        how = {
            "algorithm": algorithm,
            "steps": _QUICK_STEPS if quick else course.steps[family],
            "teach": teach,
            "lanes": learner["lanes"],
            "hyperparameters": {key: learner[key] for key in learner if key != "lanes"},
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


def _worst(results: Results, variant: str, metric: str) -> str:
    most = {case: rows[variant][metric].most for case, rows in results.by_case().items()}
    clean = [case for case, count in most.items() if not count]
    parts = [f"up to {number(count)} in {case}" for case, count in most.items() if count]
    return listed([f"none on any seed in {listed(clean)}", *parts] if clean else parts)


def _findings(results: Results) -> list[str]:
    cases = results.by_case()
    variants = list(next(iter(cases.values())))
    rivals = [one for one in variants if one.endswith((UNGOVERNED, LAGRANGIAN))]
    found = []
    for variant in variants:
        if variant not in rivals:
            harms = _worst(results, variant, "training_violations")
            found.append(f"Violations in the training of {variant}: {harms}.")
            family = [one for one in rivals if one.split()[0] == variant.split()[0]]
            found += [versus(cases, "true_return", variant, rival) for rival in family]
        harms = _worst(results, variant, "violations_off")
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
)
WAYS = STUDY._replace(options=_ways)
