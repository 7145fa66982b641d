"""`checkpoint.json`: a run's task, its settings and its counts."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from pydantic import JsonValue, TypeAdapter, ValidationError

from govgym.experiments.output.formats import StoredFile
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Task
from govgym.experiments.task.user_code import reference_to
from govgym.governance import Constitution

MODEL, RECORD, PARLIAMENT, CURVES = "model.zip", "checkpoint.json", "parliament.npz", "tensorboard"

_BY_NAME = ("harm", "rule", "fallback", "dynamics", "wrappers")


class CheckpointRecord(StoredFile):
    """The content of `checkpoint.json`."""

    described_as = "a govgym checkpoint"
    format: str = "govgym-checkpoint"
    format_version: int = 2

    env_id: str
    env_kwargs: dict[str, JsonValue]
    harm: str | dict[str, str] | None
    govern: dict[str, JsonValue]
    wrappers: list[str]
    unsaved: list[str]
    """Parts of the task that JSON cannot hold, such as a lambda."""
    settings: dict[str, JsonValue]
    finished: bool = True
    steps: int = 0
    """Those of teaching too."""
    teaching_steps: int = 0
    violations: int | None = None
    governance: dict[str, int | float] = {}  # noqa: RUF012 (pydantic copies it)
    audit_head: tuple[int, str] | None = None
    """Where the run's audit log ended, if it has one."""

    @classmethod
    def of(cls, task: Task, settings: TrainingSettings, **counts: Any) -> Self:
        hyperparameters = _storable(settings.hyperparameters, [])
        stored = asdict(replace(settings, hyperparameters=hyperparameters))
        return cls(**stored_task(task), settings=stored, **counts)

    @classmethod
    def read(cls, path: Path) -> Self:
        record = super().read(path)
        return record if record.format_version > 1 else record._from_version_1(path.parent)

    def _from_version_1(self, folder: Path) -> Self:
        """Version 1 never taught, and held only the path of a constitution's file.

        That file may have changed or gone, but the saved Parliament has its content.
        """
        govern = dict(self.govern)
        if isinstance(govern.get("constitution"), str) and (folder / PARLIAMENT).is_file():
            with np.load(folder / PARLIAMENT) as saved:
                govern["constitution"] = json.loads(saved["header"].tobytes())["constitution"]
        settings = self.settings | {"teach": False, "teach_steps": 0}
        return self.model_copy(update={"format_version": 2, "govern": govern, "settings": settings})

    def training_settings(self) -> TrainingSettings:
        try:
            return TypeAdapter(TrainingSettings).validate_python(self.settings)
        except ValidationError as error:
            raise ValueError(f"{RECORD} has bad settings: {error.errors()[0]['msg']}") from None


def stored_task(task: Task) -> dict[str, Any]:
    """A task as the fields of a record."""
    unsaved: list[str] = []
    named = _storable({"harm": task.harm, "wrappers": list(task.wrappers)}, unsaved)
    return {
        "env_id": task.env_id,
        "env_kwargs": _storable(task.env_kwargs, unsaved),
        "harm": named.get("harm"),
        "govern": _storable(task.self_contained().govern, unsaved),
        "wrappers": named.get("wrappers", []),
        "unsaved": unsaved,
    }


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
        try:
            text = orjson.dumps(
                value,
                default=_reference if name in _BY_NAME else _plain,
                option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS,
            )
            kept[name] = orjson.loads(text)
        except TypeError:
            unsaved.append(name)
    return kept


def _plain(value: Any) -> Any:
    if not isinstance(value, Constitution):
        return os.fspath(value)
    if any(callable(clause.when) for clause in (*value.contracts, *value.commitments)):
        raise TypeError("A condition is a function.")
    return value.model_dump(mode="json")


def _reference(function: Any) -> str:
    if (reference := reference_to(function)) is None:
        raise TypeError(f"{function!r} has no importable name.")
    return reference
