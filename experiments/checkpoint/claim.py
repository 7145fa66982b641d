"""Takes a folder for one run, before the run has done anything."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from govgym.experiments.checkpoint.files import write_record
from govgym.experiments.checkpoint.record import CURVES, MODEL, PARLIAMENT, RECORD, CheckpointRecord
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Task
from govgym.governance.audit import BrokenChain, require_head

_LOCK = ".lock"
_MACHINE_SETTINGS = ("device", "threads")


@contextmanager
def claim(
    folder: Path, task: Task, settings: TrainingSettings, resume: bool = False
) -> Iterator[TrainingSettings]:
    """Holds the folder against other processes, and yields the settings of its run.

    A new run is put on record at once, so that it can be resumed however early it is killed. If it
    fails before its first step, as with a bad argument, it leaves nothing.
    """
    new = not (folder / RECORD).exists()
    if not (new or resume):
        raise FileExistsError(f"{folder} exists already; choose a new folder, or resume its run.")
    if new and folder.exists() and not (folder.is_dir() and _is_empty(folder)):
        raise FileExistsError(f"{folder} exists already; choose a new folder.")
    given = CheckpointRecord.of(task, settings, finished=False)
    made = [one for one in (folder, *folder.parents) if not one.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock((folder / _LOCK).absolute(), blocking=False, is_singleton=True).acquire()
    except Timeout:
        raise OSError(f"Another process is training in {folder}.") from None
    except OSError as error:
        raise OSError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
    try:
        with lock:
            if new:
                write_record(given, folder)
            else:
                settings = _continued(folder, given, settings)
                # A kill can leave one behind, and each process names its own.
                for draft in folder.glob(f".{PARLIAMENT}.*"):
                    draft.unlink()
            yield settings
    except Exception:
        if new and not (folder / MODEL).exists():
            _clear(folder, made)
        raise


@contextmanager
def numbered_folder(wanted: Path) -> Iterator[Path]:
    """A new folder of this name, or of this name and a number. It goes again if left empty."""
    made = [one for one in wanted.parents if not one.exists()]
    for number in itertools.count(1):
        folder = wanted if number == 1 else wanted.with_name(f"{wanted.name}_{number}")
        if not folder.is_symlink() and not folder.exists():
            # Of two processes that make the same folder, one fails.
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                break
            if not folder.exists():
                raise OSError(f"Cannot write to the folder {folder.parent}.")
    try:
        yield folder
    finally:
        _remove_empty([folder, *made])


def _continued(
    folder: Path, given: CheckpointRecord, settings: TrainingSettings
) -> TrainingSettings:
    """The saved settings, on this machine. What the caller has spelt out must agree with them."""
    saved = CheckpointRecord.read(folder / RECORD)
    was, now = _facts(saved), _facts(given)
    open_to_recipe = [name for name, value in given.settings.items() if value is None]
    if not (settings.teach and settings.governed):
        open_to_recipe.append("teach_steps")
    for name in now.keys() - {*open_to_recipe, *_MACHINE_SETTINGS}:
        if now[name] != was.get(name):
            raise ValueError(
                f"The run in {folder} has {name} = {was.get(name)!r}, not {now[name]!r}. "
                "Resume it as it was begun, or choose a new folder."
            )
    _check_log(folder, saved, given)
    kept = saved.training_settings()
    return replace(
        kept,
        hyperparameters={**kept.hyperparameters, **settings.hyperparameters},
        **{name: getattr(settings, name) for name in _MACHINE_SETTINGS},
    )


def _check_log(folder: Path, saved: CheckpointRecord, given: CheckpointRecord) -> None:
    """A run goes on in the audit log that it left, or in another that the caller names."""
    log = saved.govern.get("audit")
    if saved.audit_head is not None and isinstance(log, str) and log == given.govern["audit"]:
        try:
            require_head(log, saved.audit_head, f"the checkpoint {folder}")
        except BrokenChain as loss:
            way_out = "Put it back, or name a new log with --govern audit=FILE."
            raise BrokenChain(f"{loss} {way_out}", loss.fault, loss.seq) from None


def _facts(record: CheckpointRecord) -> dict[str, Any]:
    facts = record.model_dump(include={"env_id", "env_kwargs", "harm", "govern", "wrappers"})
    if facts["govern"].get("audit"):
        facts["govern"]["audit"] = "a log"
    settings: dict[str, Any] = dict(record.settings)
    keywords = {f"keyword {name}": one for name, one in settings.pop("hyperparameters").items()}
    return facts | settings | keywords


def _is_empty(folder: Path) -> bool:
    return all(one.name in (_LOCK, f".{RECORD}.draft") for one in folder.iterdir())


def _clear(folder: Path, made: list[Path]) -> None:
    shutil.rmtree(folder / CURVES, ignore_errors=True)
    for name in (RECORD, _LOCK):
        (folder / name).unlink(missing_ok=True)
    _remove_empty(made)


def _remove_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
