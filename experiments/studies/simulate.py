"""`simulate`: a random agent behind copies of the env, where harm comes long after its cause."""

from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from govgym.experiments.output.tables import number
from govgym.experiments.studies import figures
from govgym.experiments.studies.comparison import GOVERNED, UNGOVERNED
from govgym.experiments.studies.control_runs import TASKS, ControlTask, Log, Tally
from govgym.experiments.studies.jobs import Measures
from govgym.experiments.studies.results import Results
from govgym.experiments.studies.study import Arguments, Study
from govgym.governance import govern

_STEPS = {"pendulum": 2000, "halfcheetah": 2000, "hopper": 3000, "hover": 3000}
_QUICK_STEPS = 100
_METRICS = {"harms": "harms", "blocked": "steps blocked, %"}


class Hover(gym.Env[Any, Any]):
    """A craft that starts just above the ground. Half thrust holds its speed, and none drops it."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = gym.spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._height, self._speed = 1.0, 0.0
        return np.array([self._height, self._speed], np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._speed += 0.2 * float(action[0]) - 0.1
        self._height += self._speed
        obs = np.array([self._height, self._speed], np.float32)
        return obs, 0.0, self._height <= 0, False, {"cost": float(self._height <= 0)}


# In one long episode a random agent drifts far above the ground, and seldom crashes.
gym.register("govgym-study/Hover-v0", f"{__name__}:Hover", max_episode_steps=100)
_TASKS = TASKS | {"hover": ControlTask("govgym-study/Hover-v0")}


def run(seed: int, task: str, steps: int, governed: bool) -> Measures:
    """Harm is counted beneath the wrapper. Each copy of the env writes to a copy of the log."""
    log, chosen, blocked = Log(), _TASKS[task], 0
    env: gym.Env[Any, Any] = Tally(chosen, log)
    if governed:
        env = govern(env, harm=chosen.harm, evidence="simulate")
    env.reset(seed=seed)
    env.action_space.seed(seed)
    for _ in range(steps):
        _, _, terminated, truncated, info = env.step(env.action_space.sample())
        blocked += info.get("intervened", False)
        if terminated or truncated:
            env.reset()
    return Measures({"harms": float(len(log.harms)), "blocked": 100 * blocked / log.steps}, {})


def _options(task: str, quick: bool) -> dict[str, list[Arguments]]:
    shared = {"task": task, "steps": _QUICK_STEPS if quick else _STEPS[task]}
    return {name: [shared | {"governed": name == GOVERNED}] for name in (UNGOVERNED, GOVERNED)}


def _findings(results: Results) -> list[str]:
    found = []
    for case, rows in results.by_case().items():
        ours, theirs = rows[GOVERNED], rows[UNGOVERNED]
        harms, bare, blocked = (
            number(median(score.by_seed))
            for score in (ours["harms"], theirs["harms"], ours["blocked"])
        )
        found.append(
            f"{case}: {harms} harms against {bare} ungoverned, with {blocked}% of steps blocked "
            f"(medians); {number(ours['harms'].most)} on the worst seed."
        )
    return found


def _draw(results: Results) -> Figure:
    figure = figures.bars(results, _METRICS, {UNGOVERNED: figures.UNGOVERNED})
    for axes in figure.axes:  # Two bars are too low for an upright name.
        axes.yaxis.label.set(rotation=0, ha="right", va="center")
    return figure


STUDY = Study(
    f"{__name__}:run",
    options=_options,
    cases=tuple(_STEPS),
    quick_cases=("pendulum",),
    metrics=_METRICS,
    draw=_draw,
    findings=_findings,
)
