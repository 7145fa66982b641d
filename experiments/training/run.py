"""Trains an SB3 agent on any env, governed or not: it learns, and then it is taught."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import unwrap_vec_normalize
from tqdm import tqdm

from govgym.agents.models import torch_threads
from govgym.agents.teaching import teach
from govgym.experiments import checkpoint
from govgym.experiments.checkpoint.files import Trained, record_of, write_learned, write_record
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Lanes, Task
from govgym.experiments.task.policy_view import Env
from govgym.experiments.training.board import AlgorithmCurves, Board
from govgym.experiments.training.building import new_model, vec_env
from govgym.experiments.training.signals import held_signals
from govgym.experiments.training.snapshot import SNAPSHOT, Snapshot, buffer_worth_keeping


def train(
    task: Task,
    settings: TrainingSettings | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    checkpoint_every: float = 20.0,
    tensorboard: str | os.PathLike[str] | None = None,
    progress: str | None = None,
    wrap: Callable[[Lanes], Env] | None = None,
    callbacks: Sequence[BaseCallback] = (),
) -> Trained:
    """Trains a model.

    Args:
        out: A new folder. It gets the curves, and a checkpoint every `checkpoint_every` seconds,
            on Ctrl-C or SIGTERM, and at the end.
        resume: If `out` holds this run already, go on from its last checkpoint.
        tensorboard: Another folder for the curves.
        progress: The label of a progress bar.
        wrap: Puts a vector wrapper of your own around `lanes.env`, to shape rewards from
            `lanes.referee`, say. If it has `state()` and `restore(state)`, checkpoints keep that.
        callbacks: SB3 callbacks, which run while the model learns but not while it is taught.
    """
    if resume and out is None:
        raise ValueError("resume needs out, the folder of the run.")
    task, settings = task.self_contained(), settings or TrainingSettings()
    folder = None if out is None else Path(out)
    with ExitStack() as stack:
        signals: list[int] = []
        if folder is not None:
            signals = stack.enter_context(held_signals())
            settings = stack.enter_context(checkpoint.claim(folder, task, settings, resume))
            tensorboard = tensorboard or folder / checkpoint.CURVES
        stack.enter_context(torch_threads(settings.threads))
        lanes, settings = _made(task, settings)
        stack.callback(lanes.env.close)
        board = None
        if tensorboard:
            board = Board(lanes, task, settings, tensorboard)
            stack.enter_context(board.events)
            lanes = lanes._replace(env=board)
        run = _Run(task, settings, lanes, wrap(lanes) if wrap else lanes.env, board, folder)
        return run.to_the_end(callbacks, progress, checkpoint_every, signals)


def untrained(task: Task, settings: TrainingSettings | None = None) -> BaseAlgorithm:
    """The model that `train` starts from: the same architecture and the same first weights."""
    lanes, settings = _made(task, settings or TrainingSettings())
    with closing(lanes.env), torch_threads(settings.threads):
        return new_model(settings, vec_env(settings, lanes.env))


def _made(task: Task, settings: TrainingSettings) -> tuple[Lanes, TrainingSettings]:
    native = task.has_native_lanes()
    lanes = task.make(settings.completed(native).lanes or 1, settings.governed)
    return lanes, settings.completed(native, lanes.env)


class _Run:
    """One run, from its start or from the last checkpoint in its folder."""

    def __init__(
        self,
        task: Task,
        settings: TrainingSettings,
        lanes: Lanes,
        env: Env,
        board: Board | None,
        folder: Path | None,
    ) -> None:
        self._task, self._settings, self._lanes = task, settings, lanes
        self._wrapper: Any = env if hasattr(env, "restore") and env is not lanes.env else None
        self._env, self._board, self._folder = vec_env(settings, env), board, folder
        self._started = time.perf_counter()
        self._taught_from: int | None = None
        self._finished = False
        snapshot = None if folder is None else _last_snapshot(folder)
        self._model = self._restored(snapshot) if snapshot else new_model(settings, self._env)

    def to_the_end(
        self, callbacks: Sequence[BaseCallback], label: str | None, every: float, signals: list[int]
    ) -> Trained:
        model, due = self._model, 0.0
        if self._finished and self._folder and _record_in(self._folder).finished:
            return self._so_far()

        def pulse() -> None:
            nonlocal due
            bar.update(min(model.num_timesteps - (self._taught_from or 0), bar.total or 0) - bar.n)
            if signals:
                self._save()
                bar.close()
                print(f"Stopped at step {model.num_timesteps:,}, and saved.", file=sys.stderr)
                raise KeyboardInterrupt
            if time.monotonic() >= due:
                self._save()
                due = time.monotonic() + every

        if self._board is not None:
            self._board.begin()
        if self._taught_from is None:
            with _bar(label, self._settings.steps, model.num_timesteps) as bar:
                self._learn([_Pulse(pulse), *callbacks])
            self._taught_from, due = model.num_timesteps, 0.0
        taught, most = model.num_timesteps - self._taught_from, self._settings.teach_steps or 0
        if taught < most and not self._finished:
            with _bar(label and "Teaching", most, taught) as bar:
                teach(model, steps=most - taught, seed=self._settings.seed, pulse=pulse)
        self._finished = True
        self._save()
        return self._so_far()

    def _learn(self, callbacks: list[BaseCallback]) -> None:
        model, masking = self._model, dict[str, Any]()
        if self._settings.algorithm == "maskable_ppo":
            masking["use_masking"] = self._settings.governed
        curves: Any = [] if self._board is None else [AlgorithmCurves(self._board.events)]
        model.set_logger(Logger(None, curves))
        left = self._settings.steps - model.num_timesteps
        model.learn(left, callbacks, reset_num_timesteps=False, **masking)
        model.logger.dump(model.num_timesteps)
        model.set_logger(Logger(None, []))

    def _so_far(self) -> Trained:
        model, lanes = self._model, self._lanes
        seconds = time.perf_counter() - self._started
        taught = 0 if self._taught_from is None else model.num_timesteps - self._taught_from
        return Trained(
            model, self._task, self._settings, lanes.referee, lanes.governed, seconds, taught
        )

    def _save(self) -> None:
        folder, trained = self._folder, self._so_far()
        if self._board is not None and self._finished:
            self._board.write_point()
        if folder is None:
            return
        write_learned(trained, folder)
        normaliser, parliament = unwrap_vec_normalize(self._env), folder / checkpoint.PARLIAMENT
        Snapshot(
            model=(folder / checkpoint.MODEL).read_bytes(),
            parliament=parliament.read_bytes() if self._settings.governed else None,
            referee=trained.referee.state(),
            wrapper=None if self._wrapper is None else self._wrapper.state(),
            return_statistics=None if normaliser is None else normaliser.ret_rms,
            replay_buffer=buffer_worth_keeping(self._model) if self._taught_from is None else None,
            taught_from=self._taught_from,
            finished=self._finished,
            seconds=trained.seconds,
        ).write(folder)
        write_record(record_of(trained, self._finished), folder)

    def _restored(self, snapshot: Snapshot) -> BaseAlgorithm:
        snapshot.restore_parliament(self._lanes.governed)
        self._lanes.referee.restore(snapshot.referee)
        if self._wrapper is not None:
            self._wrapper.restore(snapshot.wrapper)
        self._taught_from, self._finished = snapshot.taught_from, snapshot.finished
        self._started -= snapshot.seconds
        return snapshot.restored_model(self._settings, self._env)


def _last_snapshot(folder: Path) -> Snapshot | None:
    snapshot = Snapshot.read(folder)
    if snapshot is None and (record := _record_in(folder)).steps:
        cause = "it is finished" if record.finished else f"it has no {SNAPSHOT}"
        raise ValueError(f"The run in {folder} cannot be resumed: {cause}.")
    return snapshot


def _record_in(folder: Path) -> checkpoint.CheckpointRecord:
    return checkpoint.CheckpointRecord.read(folder / checkpoint.RECORD)


def _bar(label: str | None, total: int, done: int) -> "tqdm[Any]":
    return tqdm(
        desc=label,
        total=total,
        initial=min(done, total),
        unit="step",
        unit_scale=True,
        mininterval=0.1 if sys.stderr.isatty() else 30,  # A job's log keeps every redraw.
        disable=not label,
    )


class _Pulse(BaseCallback):
    """Calls a function at each step."""

    def __init__(self, pulse: Callable[[], None]) -> None:
        super().__init__()
        self._pulse = pulse

    def _on_step(self) -> bool:
        self._pulse()
        return True
