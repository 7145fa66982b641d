"""The benchmark's PPO policies: trained once, then kept in the user's cache."""

import os
import shutil
import sys
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import platformdirs

from govgym.agents.network import NetworkAgent
from govgym.experiments import checkpoint
from govgym.experiments.output.provenance import code_digest, digest
from govgym.experiments.output.staging import Staging
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Task

TRAINING_STEPS = 400_000
WEIGHTS = "weights.npz"


class Policy(NamedTuple):
    agent: NetworkAgent
    training_violations: int | None


def cache_folder() -> Path:
    """`GOVGYM_CACHE`, else the platform's cache folder for this user."""
    chosen = os.environ.get("GOVGYM_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("govgym")


def trained_policy(task: Task, seed: int) -> Policy:
    """PPO trained without governance. Only a first call imports torch."""
    settings = TrainingSettings(steps=TRAINING_STEPS, seed=seed, governed=False).completed(True)
    key = digest(task.env_kwargs, asdict(settings), _training_code())
    entry = cache_folder() / "policies" / f"{task.env_id}-{key}"
    if (policy := _read(entry)) is not None:
        return policy
    from filelock import FileLock

    with ExitStack() as stack:
        try:
            entry.parent.mkdir(parents=True, exist_ok=True)
            # Two first runs at once train a policy once.
            stack.enter_context(FileLock(f"{entry}.lock"))
        except OSError as error:
            raise OSError(
                f"Cannot keep policies in {entry.parent}: {error.strerror}. "
                "Set GOVGYM_CACHE to a folder that you can write to."
            ) from error
        return _read(entry) or _train(task, settings, entry)


@cache
def _training_code() -> str:
    own = [f"experiments.{name}" for name in ("recipes", "task", "training")]
    return code_digest("envs", "agents", *own)


def _read(entry: Path) -> Policy | None:
    try:
        record = checkpoint.CheckpointRecord.read(entry / checkpoint.RECORD)
        return Policy(NetworkAgent.load(entry / WEIGHTS), record.violations)
    except (OSError, ValueError):
        return None


def _train(task: Task, settings: TrainingSettings, entry: Path) -> Policy:
    from govgym.experiments.training import train

    if entry.exists():
        print(f"The cached policy in {entry} is damaged; training it again.", file=sys.stderr)
        shutil.rmtree(entry)
    trained = train(task, settings, progress=f"Training PPO {settings.seed} on {task.env_id}")
    agent = NetworkAgent.from_model(trained.model)
    with Staging() as staging:
        folder = staging.new_folder(entry)
        checkpoint.write_into(trained, folder)
        agent.save(folder / WEIGHTS)
    return Policy(agent, trained.referee.violations)
