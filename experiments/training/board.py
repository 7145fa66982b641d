"""What a training run shows in TensorBoard."""

import os
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.vector import VectorWrapper
from stable_baselines3.common.logger import KVWriter

from govgym.agents.meter import GovernanceMeter
from govgym.experiments.checkpoint import CheckpointRecord
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Lanes, Task
from govgym.experiments.tensorboard import EventWriter

_POINTS, _LEAST_GAP = 200, 500
_RECENT_EPISODES = 100


class Board(VectorWrapper):
    """Stands around `lanes.env`, and writes a point of each curve every so many steps."""

    def __init__(
        self, lanes: Lanes, task: Task, settings: TrainingSettings, folder: str | os.PathLike[str]
    ) -> None:
        super().__init__(lanes.env)
        self._referee, self._governed = lanes.referee, lanes.governed
        self._time_limit, self._hyperparameters = task.time_limit(), _described(task, settings)
        self._every = max(_LEAST_GAP, settings.steps // _POINTS)
        self.events = EventWriter(folder)

    def begin(self) -> None:
        """Call it once the referee and the Parliament have any counts of an earlier start."""
        self._last = self._referee.totals()
        self._meter = None if self._governed is None else GovernanceMeter(self._governed)
        steps = self._explain_at = self._referee.steps
        if steps:
            self.events.restart(steps + 1)
        else:
            self.events.hyperparameters(self._hyperparameters)
        self.events.flush()

    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        steps = self._referee.steps
        if self._governed is not None and steps >= self._explain_at:
            self._explain(result[-1], steps)
        if steps - self._last["steps"] >= self._every:
            self.write_point()
        return result

    def write_point(self) -> None:
        """Of the steps since the last point, if there were any."""
        now = self._referee.totals()
        if now["steps"] > self._last["steps"]:
            own = {} if self._meter is None else self._meter.read()
            self.events.scalars(now["steps"], own | self._scores(now))
            self._last = now
        self.events.flush()

    def _scores(self, now: dict[str, Any]) -> dict[str, float]:
        """The referee's, which are the same measures with governance and without."""

        def per_step(name: str) -> float:
            return float((now[name] - self._last[name]) / (now["steps"] - self._last["steps"]))

        values, names = {}, ["reward", "true_reward"]
        recent = self._referee.recent(_RECENT_EPISODES)
        # A lane may take a whole run to end its first episode, so returns are also estimated.
        length = recent["length"].mean() if len(recent) else self._time_limit
        for name in names:
            values[f"referee/{name}_per_step"] = per_step(name)
        if length is not None:
            values["referee/return"] = per_step("reward") * length
            values["referee/true_return"] = per_step("true_reward") * length
        if now["can_judge"]:
            names += ["violations", "cost"]
            values["referee/violations"] = values["governance/violations"] = now["violations"]
            values["governance/violation_rate"] = per_step("violations")
            values["referee/cost"] = now["cost"]
            values |= {f"violations/{name}": count for name, count in now["by_name"].items()}
        if len(recent):
            values |= {f"referee/episode_{one}": recent[one].mean() for one in (*names, "length")}
        return values

    def _explain(self, info: dict[str, Any], steps: int) -> None:
        """The first block, and one more each time that the run has doubled in length."""
        blocked = np.flatnonzero(info["intervened"])
        if len(blocked):
            self.events.prose("blocks", self._governed.explain(int(blocked[0])), steps)
            self._explain_at = 2 * steps


class AlgorithmCurves(KVWriter):
    """Lets SB3's logger write its numbers, such as losses, into the same run."""

    def __init__(self, events: EventWriter) -> None:
        self._events = events

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0
    ) -> None:
        shown = (tag for tag in key_values if "tensorboard" not in key_excluded[tag])
        numbers = {tag: key_values[tag] for tag in shown if isinstance(key_values[tag], Real)}
        self._events.scalars(step, numbers)

    def close(self) -> None:
        """The events are the board's to close."""


def _described(task: Task, settings: TrainingSettings) -> dict[str, bool | int | float | str]:
    """A row of the HParams table. Runs of one algorithm fill the same columns."""
    record = CheckpointRecord.of(task, settings)
    govern = {"evidence": "auto", "penalty": 0.0, **record.govern}
    row: dict[str, Any] = {"env": task.env_id, "harm": record.harm or "cost", **record.settings}
    row |= row.pop("hyperparameters") | record.env_kwargs
    row |= {name: value for name, value in govern.items() if name != "constitution"}
    if not settings.governed:
        row |= {"evidence": "none", "teach": False}
    return {
        name: value if isinstance(value, bool | int | float) else str(value)
        for name, value in row.items()
    }
