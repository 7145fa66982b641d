"""Writes and reads the files of a checkpoint."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from govgym.agents.models import load_model
from govgym.experiments.checkpoint.record import (
    MODEL,
    PARLIAMENT,
    RECORD,
    CheckpointRecord,
    saved_task,
)
from govgym.experiments.output.staging import Staging
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Task
from govgym.experiments.task.referee import Referee
from govgym.governance.audit import AuditLog

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


@dataclass(frozen=True)
class Trained:
    """A trained model, and what happened on the way."""

    model: "BaseAlgorithm"
    task: Task
    settings: TrainingSettings
    """With the lanes and every hyperparameter that the recipe chose."""
    referee: Referee
    """Has `steps`, `violations` and `episodes`, counted beneath governance, in teaching too."""
    governed: Any
    """The governed env, with `parliament` and `governance_stats()`; None if ungoverned."""
    seconds: float
    teaching_steps: int


@dataclass(frozen=True)
class Checkpoint:
    """What `load` returns."""

    model: "BaseAlgorithm"
    task: Task
    settings: TrainingSettings
    parliament: Path | None
    """The saved Parliament, for `evaluate(parliament=...)`; None if training was ungoverned."""
    record: CheckpointRecord


def save(trained: Trained, folder: str | os.PathLike[str]) -> None:
    """Writes a new checkpoint folder, whole or not at all."""
    with Staging() as staging:
        write_into(trained, staging.new_folder(Path(folder)))


def write_into(trained: Trained, folder: Path) -> None:
    """Writes a checkpoint's files into a folder that exists."""
    write_learned(trained, folder)
    write_record(record_of(trained), folder)


def write_learned(trained: Trained, folder: Path) -> None:
    """The model and the Parliament."""
    with replacing(folder / MODEL) as file:
        trained.model.save(file)  # type: ignore[arg-type]
    if trained.governed is not None:
        trained.governed.parliament.save(folder / PARLIAMENT)


def write_record(record: CheckpointRecord, folder: Path) -> None:
    with replacing(folder / RECORD) as file:
        file.write(record.model_dump_json(indent=1).encode())


def record_of(trained: Trained, finished: bool = True) -> CheckpointRecord:
    referee, log = trained.referee, trained.task.govern.get("audit")
    if trained.governed is None:
        log = None
    elif isinstance(log, str | os.PathLike):
        log = AuditLog(log)
    return CheckpointRecord.of(
        trained.task,
        trained.settings,
        finished=finished,
        steps=referee.steps,
        teaching_steps=trained.teaching_steps,
        violations=referee.violations if referee.can_judge else None,
        governance={} if trained.governed is None else trained.governed.governance_stats(),
        audit_head=None if log is None else log.head(),
    )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once all of it is on the disk."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], task: Task | None = None) -> Checkpoint:
    """Reads a checkpoint, given its folder or a file in it. `task` replaces the saved task.

    SB3 unpickles the model, which can run code: load only what you trust.
    """
    folder = folder_of(path)
    if folder is None:
        raise ValueError(f"{path} is not a checkpoint: it has no {RECORD}.")
    record = CheckpointRecord.read(folder / RECORD)
    if not record.steps:
        raise ValueError(f"The run in {folder} has not saved a model yet; resume it first.")
    settings = record.training_settings()
    parliament = folder / PARLIAMENT if settings.governed else None
    task = task or saved_task(record)
    return Checkpoint(load_model(folder / MODEL), task, settings, parliament, record)


def folder_of(path: str | os.PathLike[str]) -> Path | None:
    """The checkpoint that a path names, if it names one."""
    given = Path(path)
    folder = given.parent if given.name in (MODEL, RECORD) else given
    return folder if (folder / RECORD).is_file() else None
