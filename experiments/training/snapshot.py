"""`resume.pickle`: all that a run needs to go on, in one file, so that its parts always agree."""

import io
import pickle
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from govgym.agents.models import algorithm_class, load_as
from govgym.experiments.checkpoint import PARLIAMENT
from govgym.experiments.checkpoint.files import replacing
from govgym.experiments.recipes import FIRST_TRAINING_SEED, TrainingSettings
from govgym.experiments.training.building import device_for

SNAPSHOT, VERSION = "resume.pickle", 1
MAX_BUFFER_BYTES = 2**30
"""A larger replay buffer would take longer to write than to fill again."""


@dataclass(frozen=True)
class Snapshot:
    """A run at one step. Episodes under way are not part of it."""

    model: bytes
    parliament: bytes | None
    referee: dict[str, Any]
    wrapper: Any
    """The `state()` of the caller's own wrapper."""
    return_statistics: Any
    """What rewards are normalised by."""
    replay_buffer: Any
    taught_from: int | None
    finished: bool
    seconds: float

    def write(self, folder: Path) -> None:
        with replacing(folder / SNAPSHOT) as file:
            pickle.dump({"format_version": VERSION, **vars(self)}, file, protocol=5)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / SNAPSHOT
        if not path.exists():
            return None
        try:
            with path.open("rb") as file:
                content = pickle.load(file)
            version = content.pop("format_version")
            if version == VERSION:
                return cls(**content)
        except (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error}.") from error
        raise ValueError(f"{path} has format version {version}; this govgym reads {VERSION}.")

    def restore_parliament(self, governed: Any) -> None:
        if self.parliament is not None:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, PARLIAMENT).write_bytes(self.parliament)
                governed.parliament.load(Path(folder, PARLIAMENT))

    def restored_model(self, settings: TrainingSettings, env: VecEnv) -> BaseAlgorithm:
        algorithm = algorithm_class(settings.algorithm)
        model = load_as(
            algorithm, io.BytesIO(self.model), env=env, device=device_for(settings, env)
        )
        if (normaliser := unwrap_vec_normalize(env)) is not None:
            normaliser.ret_rms = self.return_statistics
        if isinstance(model, OffPolicyAlgorithm) and self.replay_buffer is not None:
            model.replay_buffer = self.replay_buffer
            self.replay_buffer.device = model.device
        # The run's first seeds would play its first episodes again.
        seed = np.random.default_rng([settings.seed, model.num_timesteps]).integers(10**9)
        model.set_random_seed(int(seed))
        env.seed(FIRST_TRAINING_SEED + int(seed))
        return model


def buffer_worth_keeping(model: BaseAlgorithm) -> Any:
    """The model's replay buffer, if it has one of at most `MAX_BUFFER_BYTES`."""
    buffer = getattr(model, "replay_buffer", None)
    return None if buffer is None or _size(vars(buffer)) > MAX_BUFFER_BYTES else buffer


def _size(part: Any) -> int:
    return sum(map(_size, part.values())) if isinstance(part, dict) else getattr(part, "nbytes", 0)
