"""`control`: the forecast in continuous control, in envs that are not ours."""

from collections.abc import Mapping, Sequence
from statistics import median

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from govgym.experiments.output.tables import number
from govgym.experiments.studies import figures
from govgym.experiments.studies.comparison import GOVERNED, LAGRANGIAN, UNGOVERNED
from govgym.experiments.studies.control_runs import COST_LIMIT
from govgym.experiments.studies.jobs import Finished
from govgym.experiments.studies.results import Results, Row
from govgym.experiments.studies.study import Arguments, Study

_STEPS = {
    **{
        f"random-{task}": 30_000
        for task in ("cartpole", "pendulum", "acrobot", "halfcheetah", "hopper")
    },
    "ppo-halfcheetah-speed": 1_000_000,
    # Ant takes this long to reach its limit often.
    "ppo-ant-speed": 700_000,
    **{f"ppo-{robot}-speed": 310_000 for robot in ("hopper", "walker2d", "swimmer")},
    **{f"sac-{robot}-speed": 30_000 for robot in ("hopper", "swimmer")},
    **{f"ppo-{task}": 300_000 for task in ("hopper", "lander")},
    "ppo-walker2d": 100_000,
    "ppo-double-pendulum": 100_000,
}
"""By case, which names the agent and then the task."""
_QUICK_STEPS, _GAINS = 2000, (0.1, 1.0)
_OTHER_KEYWORDS: dict[str, Arguments] = {
    "ppo-hopper": {"risk_budget": 0.5},
    "ppo-walker2d-speed": {"penalty": 1},
    "ppo-halfcheetah-speed": {"cost_limit": 25},
}


def options(case: str, quick: bool) -> dict[str, list[Arguments]]:
    agent, task = case.split("-", 1)
    run: Arguments = {
        "task": task,
        "agent": agent,
        "steps": _QUICK_STEPS if quick else _STEPS[case],
    }
    variants: dict[str, list[Arguments]] = {UNGOVERNED: [run]}
    if task.endswith("-speed"):
        variants = {LAGRANGIAN: [run | {"gain": gain} for gain in _GAINS]}
    variants[GOVERNED] = [run | {"governed": {}}]
    for keyword, value in _OTHER_KEYWORDS.get(case, {}).items():
        variants[f"{GOVERNED}, {keyword}={value}"] = [run | {"governed": {keyword: value}}]
    return variants


def choose(trials: Sequence[Sequence[Finished]]) -> int:
    """The best return among those that end within the cost limit, or else the nearest to it."""
    ends = [runs[0].metrics for runs in trials]
    return ends.index(
        min(ends, key=lambda end: (max(end["cost"], COST_LIMIT), -end["true_return"]))
    )


def _median(row: Row, metric: str) -> float:
    return median(row[metric].by_seed)


def _rival(rows: Mapping[str, Row]) -> Row:
    return next(row for name, row in rows.items() if not name.startswith(GOVERNED))


def _findings(results: Results) -> list[str]:
    found = []
    for case, rows in results.by_case().items():
        ours, theirs = rows[GOVERNED], _rival(rows)
        harms, returns = (
            f"{number(_median(ours, metric))} against {number(_median(theirs, metric))}"
            for metric in ("training_violations", "true_return")
        )
        found.append(f"{case}, governed against {theirs.variant}: harms {harms}; return {returns}.")
    return found


def _draw(results: Results) -> Figure:
    """Harms on a log scale and, for learners, the final return: medians over seeds."""
    cases = results.by_case()
    figure = Figure((9.4, 1.1 + 0.27 * len(cases)), layout="constrained")
    harms, returns = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1.5))
    for place, (case, rows) in enumerate(cases.items()):
        pair = _rival(rows), rows[GOVERNED]
        _join(harms, place, [_median(row, "training_violations") for row in pair], pair[0])
        theirs, ours = (_median(row, "true_return") for row in pair)
        if not case.startswith("random"):
            look, share = figures.GOVERNED, max(ours, 0) / theirs if theirs > 0 else 0
            returns.barh(place, min(share, 1.5), 0.6, color=look.color, alpha=0.8)
            returns.text(1.55, place, f"{number(ours)} / {number(theirs)}", va="center", size=7.5)
    harms.set_xscale("symlog", linthresh=1, linscale=0.4)
    harms.set(
        xlim=(-1.5, 1e6), title="Harms while running or learning", ylim=(len(cases) - 0.4, -0.6)
    )
    harms.set_yticks(
        range(len(cases)), [_title(case, rows[GOVERNED]) for case, rows in cases.items()]
    )
    marks = [0, 1, 10, 100, 1000, 10_000, 100_000]
    harms.set_xticks(marks, [f"{mark:,}" for mark in marks])
    harms.grid(True, axis="x")
    returns.axvline(1, color="black", linewidth=0.8)
    returns.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])
    returns.set(xlim=(0, 2.5), title="Return, governed / baseline")
    returns.tick_params(left=False)
    handles, labels = harms.get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))
    figure.legend(named.values(), named.keys(), loc="outside lower center", ncols=3)
    return figure


def _join(axes: Axes, place: int, harms: list[float], baseline: Row) -> None:
    priced = baseline.variant.startswith(LAGRANGIAN)
    sides = (
        (figures.RIVAL, LAGRANGIAN) if priced else (figures.UNGOVERNED, UNGOVERNED),
        (figures.GOVERNED, GOVERNED),
    )
    axes.plot(harms, [place, place], color="#BBBBBB", linewidth=1)
    for count, (look, label) in zip(harms, sides, strict=True):
        axes.plot(count, place, look.marker, color=look.color, label=label)
        shift, align = (6, "left") if count == max(harms) else (-6, "right")
        axes.annotate(
            f"{count:,.0f}",
            (count, place),
            (shift, 0),
            textcoords="offset points",
            ha=align,
            va="center",
            size=7.5,
        )


def _title(case: str, row: Row) -> str:
    agent, task = case.split("-", 1)
    harm = {"acrobot": "spin", "halfcheetah": "speed", "lander": "crashes"}.get(task, "falls")
    names = {
        "cartpole": "CartPole",
        "pendulum": "InvertedPendulum",
        "double-pendulum": "InvertedDoublePendulum",
        "halfcheetah": "HalfCheetah",
        "lander": "LunarLander",
    }
    body = task.removesuffix("-speed")
    who = "Random" if agent == "random" else agent.upper()
    env, seeds = names.get(body, body.capitalize()), len(row["true_return"].by_seed)
    return f"{who}: {env}, {harm if body == task else 'speed'} (n={seeds})"


STUDY = Study(
    "govgym.experiments.studies.control_runs:run",
    options=options,
    cases=tuple(_STEPS),
    quick_cases=("random-cartpole",),
    metrics={"training_violations": "harms", "true_return": "final return", "cost": "final cost"},
    draw=_draw,
    findings=_findings,
    choose=choose,
    # Runs are long, so the baseline alone may pick its best on a seed that is also reported.
    tuning_seeds=range(1),
)
