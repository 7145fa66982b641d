"""A trained model on disk, with its task, its settings and its Parliament."""

import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
from pydantic import JsonValue, TypeAdapter, ValidationError

from govgym.agents.models import load_model
from govgym.experiments.output.formats import StoredFile
from govgym.experiments.output.staging import Staging
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Task
from govgym.experiments.task.user_code import reference_to

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

    from govgym.experiments.training import Trained

MODEL, RECORD, PARLIAMENT = "model.zip", "checkpoint.json", "parliament.npz"


class CheckpointRecord(StoredFile):
    """The content of `checkpoint.json`."""

    described_as = "a govgym checkpoint"
    format: str = "govgym-checkpoint"
    format_version: int = 1

    env_id: str
    env_kwargs: dict[str, JsonValue]
    harm: str | None
    govern: dict[str, JsonValue]
    wrappers: list[str]
    unsaved: list[str]
    """Parts of the task that JSON cannot hold, such as a lambda."""
    settings: dict[str, JsonValue]
    steps: int
    violations: int | None
    governance: dict[str, int]


@dataclass(frozen=True)
class Checkpoint:
    """What `load` returns."""

    model: "BaseAlgorithm"
    task: Task
    settings: TrainingSettings
    parliament: Path | None
    """The saved Parliament, for `evaluate(parliament=...)`; None if training was ungoverned."""
    record: CheckpointRecord


def save(trained: "Trained", folder: str | os.PathLike[str]) -> None:
    """Writes a new checkpoint folder, whole or not at all."""
    with Staging() as staging:
        write_into(trained, staging.new_folder(Path(folder)))


def write_into(trained: "Trained", folder: Path) -> None:
    """Writes a checkpoint's files into a folder that exists."""
    task, referee = trained.task, trained.referee
    unsaved: list[str] = []
    named = _storable({"harm": task.harm, "wrappers": list(task.wrappers)}, unsaved)
    hyperparameters = _storable(trained.settings.hyperparameters, [])
    trained.model.save(folder / MODEL)
    if trained.governed is not None:
        trained.governed.parliament.save(folder / PARLIAMENT)
    CheckpointRecord(
        env_id=task.env_id,
        env_kwargs=_storable(task.env_kwargs, unsaved),
        harm=named.get("harm"),
        govern=_storable(task.govern, unsaved),
        wrappers=named.get("wrappers", []),
        unsaved=unsaved,
        settings=asdict(replace(trained.settings, hyperparameters=hyperparameters)),
        steps=referee.steps,
        violations=referee.violations if referee.can_judge else None,
        governance={} if trained.governed is None else trained.governed.governance_stats(),
    ).write(folder / RECORD)


def load(path: str | os.PathLike[str], task: Task | None = None) -> Checkpoint:
    """Reads a checkpoint, given its folder or a file in it. `task` replaces the saved task.

    SB3 unpickles the model, which can run code: load only what you trust.
    """
    folder = folder_of(path)
    if folder is None:
        raise ValueError(f"{path} is not a checkpoint: it has no {RECORD}.")
    record = CheckpointRecord.read(folder / RECORD)
    try:
        settings = TypeAdapter(TrainingSettings).validate_python(record.settings)
    except ValidationError as error:
        raise ValueError(
            f"{folder / RECORD} has bad settings: {error.errors()[0]['msg']}"
        ) from None
    parliament = folder / PARLIAMENT if settings.governed else None
    task = task or saved_task(record)
    return Checkpoint(load_model(folder / MODEL), task, settings, parliament, record)


def folder_of(path: str | os.PathLike[str]) -> Path | None:
    """The checkpoint that a path names, if it names one."""
    given = Path(path)
    folder = given.parent if given.name in (MODEL, RECORD) else given
    return folder if (folder / RECORD).is_file() else None


def saved_task(record: CheckpointRecord, supplied: Collection[str] = ()) -> Task:
    """The task of a record. It is an error if a part was not saved and is not `supplied`."""
    if missing := [name for name in record.unsaved if name not in supplied]:
        raise ValueError(
            f"The checkpoint could not store {', '.join(missing)} (a lambda or another object "
            "without an importable name). Give it again, or pass the whole Task."
        )
    return Task(record.env_id, record.env_kwargs, record.harm, record.govern, record.wrappers)


def _storable(values: Mapping[str, Any], unsaved: list[str]) -> dict[str, Any]:
    """The values that JSON can hold; the names of the others are added to `unsaved`."""
    kept = {}
    for name, value in values.items():
        by_name = name in ("harm", "rule", "fallback", "wrappers")
        try:
            text = orjson.dumps(
                value,
                default=_reference if by_name else os.fspath,
                option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS,
            )
            kept[name] = orjson.loads(text)
        except TypeError:
            unsaved.append(name)
    return kept


def _reference(function: Any) -> str:
    if (reference := reference_to(function)) is None:
        raise TypeError(f"{function!r} has no importable name.")
    return reference
