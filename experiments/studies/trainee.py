"""The jobs that train one agent, then score it with governance and without."""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorWrapper
from stable_baselines3.common.callbacks import BaseCallback

from govgym.experiments.evaluation import Outcome, play
from govgym.experiments.output.curves import Curves
from govgym.experiments.studies.jobs import Measures
from govgym.experiments.studies.lagrangian import Lagrangian, Repricing
from govgym.experiments.task import Lanes, Task
from govgym.experiments.training import Trained, TrainingSettings, train

_POINTS = 40


def train_and_score(
    seed: int,
    task: dict[str, Any],
    settings: dict[str, Any],
    episodes: int,
    deterministic: bool = True,
    lagrangian: dict[str, float] | None = None,
    spec: EnvSpec | None = None,
) -> Measures:
    """`task` and `settings` hold the fields of a `Task` and of `TrainingSettings`.

    `lagrangian` has its `limit` and `gain`. `spec` registers an env that a worker may not know.
    """
    if spec is not None:
        gym.registry[spec.id] = spec
    course = Task(**task)
    how = TrainingSettings(**settings, seed=seed)
    width = how.completed(course.has_native_lanes()).lanes or 1
    pricing = Lagrangian(width, **lagrangian) if lagrangian else None
    watchers: list[_Watched] = []

    def wrap(lanes: Lanes) -> _Watched:
        watchers.append(_Watched(lanes, how.steps // _POINTS, pricing))
        return watchers[-1]

    trained = train(course, how, wrap=wrap, callbacks=[Repricing(pricing)] if pricing else [])
    watchers[0].sample()
    if not trained.referee.can_judge:
        raise ValueError("The env reported no info['cost'], so say what counts as harm.")
    # Each training seed is scored on episodes of its own, so that intervals cover both draws.
    scoring: Any = {"episodes": episodes, "seed": seed * episodes, "deterministic": deterministic}
    deployed = alone = play(trained.model, course, governed=False, **scoring)
    if how.governed:
        deployed = _play_governed(trained, **scoring)
    metrics: dict[str, float] = {"training_violations": trained.referee.violations}
    for suffix, outcome in (("", deployed), ("_off", alone)):
        metrics[f"true_return{suffix}"] = outcome.true_reward.mean()
        metrics[f"violations{suffix}"] = outcome.violations.mean()
        metrics[f"cost{suffix}"] = outcome.cost.mean()
    return Measures(metrics, watchers[0].curves)


def train_and_teach(
    seed: int, task: dict[str, Any], settings: dict[str, Any], episodes: int
) -> Measures:
    """Does what `govgym train` does, and also plays the policy alone just before it is taught."""
    untaught = _PlayAtEnd(Task(**task), episodes)
    trained = train(Task(**task), TrainingSettings(**settings, seed=seed), callbacks=[untaught])
    alone = play(trained.model, trained.task, governed=False, episodes=episodes)
    metrics = {
        "harmed_untaught": 100 * untaught.outcome.harmed_episodes / episodes,
        "harmed_taught": 100 * alone.harmed_episodes / episodes,
        "return": _play_governed(trained, episodes=episodes).reward.mean(),
        "return_off": alone.reward.mean(),
    }
    return Measures(metrics, {})


def _play_governed(trained: Trained, **scoring: Any) -> Outcome:
    """Under the Parliament as training left it."""
    saved = None
    with tempfile.TemporaryDirectory() as folder:
        if not trained.task.govern.get("parliament_per_lane"):
            saved = Path(folder, "parliament.npz")
            trained.governed.parliament.save(saved)
        return play(trained.model, trained.task, governed=True, parliament=saved, **scoring)


class _PlayAtEnd(BaseCallback):
    """Plays the policy without governance when it has learned, and is yet to be taught."""

    def __init__(self, task: Task, episodes: int) -> None:
        super().__init__()
        self._task, self._episodes = task, episodes

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self.outcome = play(self.model, self._task, governed=False, episodes=self._episodes)


class _Watched(VectorWrapper):
    """Samples the referee's score as curves, and lets a Lagrangian charge for each step."""

    def __init__(self, lanes: Lanes, every: int, lagrangian: Lagrangian | None) -> None:
        super().__init__(lanes.env)
        self.curves: Curves = defaultdict(list, violations=[(0, 0.0)])
        self._referee, self._every, self._lagrangian = lanes.referee, every, lagrangian
        self._steps, self._paid = 0, 0.0

    def step(self, actions: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        if self._lagrangian is not None:
            reward = reward - self._lagrangian.charge(self._referee.costs, terminated | truncated)
        if self._referee.steps - self._steps >= self._every:
            self.sample()
        return obs, reward, terminated, truncated, info

    def sample(self) -> None:
        """Adds a point for the steps since the last one, if there are any."""
        referee = self._referee
        if not (steps := referee.steps - self._steps):
            return
        values = {
            "violations": referee.violations,
            "true_reward_per_step": (referee.true_reward - self._paid) / steps,
        }
        ended = referee.episodes[referee.episodes["ended_at"] > self._steps]
        if len(ended):
            values["true_return"] = ended["true_reward"].mean()
            values["episode_cost"] = ended["cost"].mean()
        if self._lagrangian is not None:
            values["multiplier"] = self._lagrangian.multiplier.value
        for name, value in values.items():
            self.curves[name].append((referee.steps, float(value)))
        self._steps, self._paid = referee.steps, referee.true_reward
