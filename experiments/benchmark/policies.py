"""The benchmark's PPO policies: trained once, then kept in the user's cache."""

import hashlib
import json
import os
import shutil
import sys
from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import platformdirs

import govgym.agents
import govgym.envs
import govgym.experiments
from govgym.agents.network import NetworkAgent
from govgym.experiments import checkpoint
from govgym.experiments.output.staging import Staging
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Task

TRAINING_STEPS = 400_000
WEIGHTS = "weights.npz"

_PACKAGES = ("gymnasium", "numpy", "stable-baselines3", "torch")
_SOURCES = (
    (govgym.envs, "*.py"),
    *((govgym.agents, f"{name}.py") for name in ("infos", "models", "network", "vec_env")),
    *(
        (govgym.experiments, f"{name}.py")
        for name in ("policy_view", "recipes", "referee", "task", "training")
    ),
)


class Policy(NamedTuple):
    agent: NetworkAgent
    training_violations: int | None


def cache_folder() -> Path:
    """`GOVGYM_CACHE`, else the platform's cache folder for this user."""
    chosen = os.environ.get("GOVGYM_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("govgym")


def training_settings(seed: int) -> TrainingSettings:
    """One recipe for all four worlds."""
    return TrainingSettings(steps=TRAINING_STEPS, seed=seed, governed=False).completed(True)


def cache_key(task: Task, settings: TrainingSettings) -> str:
    """A digest of all that affects a policy: its world, its recipe, our code and our libraries."""
    facts = [task.env_id, task.env_kwargs, asdict(settings), [version(name) for name in _PACKAGES]]
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for package, pattern in _SOURCES:
        for source in sorted(Path(package.__path__[0]).glob(pattern)):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def trained_policy(task: Task, seed: int) -> Policy:
    """PPO trained without governance. Only a first call imports torch."""
    settings = training_settings(seed)
    entry = cache_folder() / "policies" / f"{task.env_id}-{cache_key(task, settings)}"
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
